"""Models in files. The library makes models by name, so a Python model gets one: "python/CLASS"."""

import copy
import json
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from . import _flags, _native
from ._built_in import BuiltIn
from ._mirrored import Mirrored
from ._model import Model
from ._native import Error

PathLike = str | os.PathLike[str]


class _Lent(threading.local):
    def __init__(self) -> None:
        self.prototypes: dict[str, Mirrored] = {}
        self.latest: Mirrored | None = None


_lent = _Lent()


def name_of(module: Mirrored) -> str:
    return f"python/{type(module).__name__}"


def arguments_of(model: Model) -> str:
    """Those of its constructor as JSON, or "null" if they are not plain values."""
    try:
        return json.dumps(model._arguments)
    except (TypeError, ValueError):
        return "null"


def instance(name: str, arguments: str) -> Mirrored:
    """Called by the library. A file only ever names a class that this program has defined."""
    given = json.loads(arguments)
    kind = Model._classes.get(name.removeprefix("python/"))
    if name in _lent.prototypes:
        made = copy.deepcopy(_lent.prototypes[name])
    elif given is not None and kind is not None:
        made = kind(*given[0], **given[1])
    else:
        raise Error(
            f"'{name}' was constructed from more than plain values; construct it again, and pass it as model="
        )
    _lent.latest = made
    return made


@contextmanager
def lending(*modules: Any) -> Iterator[None]:
    """Meanwhile the library gets copies of these, whenever it asks for their classes."""
    for name in Model._classes:
        _native.register_model(f"python/{name}")
    before = dict(_lent.prototypes)
    for module in modules:
        if isinstance(module, Mirrored) and not hasattr(module, "_options"):
            _lent.prototypes[name_of(module)] = module
            if not isinstance(module, Model):
                _native.register_objective(name_of(module))
    try:
        yield
    finally:
        _lent.prototypes, _lent.latest = before, None


def save(model: Model, file: PathLike) -> None:
    """Writes the parameters and the preprocessing, in the command line's format."""
    name, options = (
        (model._name, model._options)
        if isinstance(model, BuiltIn)
        else (name_of(model), {"arguments": arguments_of(model)})
    )
    with lending():
        _native.save_model(file, name, options, model._mirror(), model.preprocessing, model._training_noise)


def load(path: PathLike, model: Model | str | None = None) -> Model:
    """From a run's folder or a saved model, in evaluation mode. Never runs code from the file.

    A Python model's class must have been defined. `model` is one to load into or, for bare arrays, the name
    of a built-in one.
    """
    with lending(model), torch.random.fork_rng(devices=[]):
        flags = _flags.flags({"init": path, "model": model if isinstance(model, str) else None})
        native, name, options, preprocessing, noise = _native.open_model(flags)
        made = _lent.latest
        loaded = (
            made if name.startswith("python/") and isinstance(made, Model) else BuiltIn(native, name, options)
        )
    if isinstance(model, Model):
        model.load_state_dict(loaded.state_dict())
        loaded = model.eval()
    loaded.preprocessing, loaded._training_noise = preprocessing, noise
    return loaded
