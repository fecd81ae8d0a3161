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
from ._calls import library_call
from ._mirrored import Mirrored
from ._model import Model
from ._native import Error

PathLike = str | os.PathLike[str]


class _Lent(threading.local):
    def __init__(self) -> None:
        self.prototypes: dict[str, Mirrored] = {}
        self.latest: Mirrored | None = None
        self.itself: Mirrored | None = None


_lent = _Lent()


def name_of(module: Mirrored) -> str:
    return f"python/{module._class_name()}"


def arguments_of(model: Model) -> str:
    """Those of its constructor as JSON, or "null" if they are not plain values."""
    try:
        return json.dumps(model._arguments)
    except (TypeError, ValueError):
        return "null"


def _copy_with_hooks(module: Mirrored) -> Mirrored:
    twin = copy.deepcopy(module)
    for ours, theirs in zip(module.parameters(), twin.parameters(), strict=True):
        for hook in (ours._backward_hooks or {}).values():
            theirs.register_hook(hook)
    return twin


def instance(name: str, arguments: str) -> Mirrored:
    """Called by the library. A file only ever names a class that this program has defined."""
    given = json.loads(arguments)
    kind = Model._classes.get(name.removeprefix("python/"))
    if name in _lent.prototypes:
        made = _lent.prototypes[name]
        made = made if made is _lent.itself else _copy_with_hooks(made)
    elif given is not None and kind is not None:
        with torch.random.fork_rng(devices=[]):
            made = kind(*given[0], **given[1])
    else:
        raise Error(
            f"'{name}' was constructed from more than plain values; construct it again, and pass it as model="
        )
    _lent.latest = made
    return made


@contextmanager
def lending(*modules: Any, itself: Any = None) -> Iterator[None]:
    """Meanwhile the library gets copies of these, whenever it asks for their classes, or else `itself`."""
    for name in list(Model._classes):
        _native.register_model(f"python/{name}", f"python/{name}")
        # The first releases saved a model with a parametrization under the name of its generated class.
        if f"Parametrized{name}" not in Model._classes:
            _native.register_model(f"python/Parametrized{name}", f"python/{name}")
    before, _lent.itself = (dict(_lent.prototypes), _lent.itself), itself
    for module in modules:
        if isinstance(module, Mirrored) and not hasattr(module, "_options"):
            _lent.prototypes[name_of(module)] = module
            if not isinstance(module, Model):
                _native.register_objective(name_of(module))
    try:
        yield
    finally:
        (_lent.prototypes, _lent.itself), _lent.latest = before, None


@contextmanager
def keeping_its_place(model: Any) -> Iterator[None]:
    """The library gives a model the type, device and path of a file or a run. This gives it back its own."""
    if not isinstance(model, Model):
        yield
        return
    places = [(tensor, tensor.dtype, tensor.device) for tensor in (*model.parameters(), *model.buffers())]
    try:
        yield
    finally:
        for tensor, dtype, device in places:
            if (tensor.dtype, tensor.device) != (dtype, device):
                tensor.grad = None
                tensor.data = tensor.data.to(device, dtype)
        model._reconfigure()


@library_call
def save(model: Model, file: PathLike) -> None:
    """Writes the parameters and the preprocessing, in the command line's format."""
    name, options = (
        (model._name, model._options)
        if isinstance(model, BuiltIn)
        else (name_of(model), {"arguments": arguments_of(model)})
    )
    with lending():
        _native.save_model(file, name, options, model._mirror(), model.preprocessing, model._training_noise)


@library_call
def load(path: PathLike, model: Model | str | None = None) -> Model:
    """From a run's folder or a saved model, in evaluation mode. Never runs code from the file.

    A Python model's class must have been defined. `model` is one to load into or, for bare arrays, the name
    of a built-in one.
    """
    with keeping_its_place(model), lending(model, itself=model):
        flags = _flags.flags({"init": path, "model": model if isinstance(model, str) else None})
        native, name, options, preprocessing, noise = _native.open_model(flags)
        made = _lent.latest
        loaded = (
            made if name.startswith("python/") and isinstance(made, Model) else BuiltIn(native, name, options)
        )
        smooth = native.is_assumed_smooth()
    if isinstance(model, Model):
        if loaded is not model:
            model.load_state_dict(loaded.state_dict())
        loaded = model.eval()
    loaded.assume_smooth(smooth or loaded._assumed_smooth)
    loaded.preprocessing, loaded._training_noise = preprocessing, noise
    return loaded
