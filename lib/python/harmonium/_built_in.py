"""Models that the library has made, as modules."""

import operator
import weakref
from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor, nn

from . import _flags, _native
from ._calls import library_call
from ._model import Hidden, Model
from ._native import Batch, Error


class BuiltIn(Model):
    """A model that is written in C++. Its parameters are the library's own tensors."""

    _twin: _native.Model | None = None

    def __init__(self, native: _native.Model, name: str, options: dict[str, str]) -> None:
        super().__init__()
        self._name, self._options = name, options
        self._visible = native.modelled()
        self._context = native.visible()[len(self._visible) :]
        self._hidden = native.hidden()
        self._assumed_smooth = native.is_assumed_smooth()
        self._attach(native)
        self.train(native.is_training())

    @library_call
    def energy(self, v: Tensor, h: Hidden) -> Tensor:
        return self._mirror().energy(v, [h[name] for name, _ in self._hidden])

    @library_call
    def initialise(self, data: Batch) -> None:
        with torch.no_grad():
            self._in_place().initialise(data)

    @library_call
    def penalty(self, batch: Batch) -> Tensor | None:
        return self._mirror().penalty(batch)

    @library_call
    def constrain(self) -> None:
        with torch.no_grad():
            self._in_place().constrain()

    def train(self, mode: bool = True) -> Self:
        self._native.train(mode)
        return super().train(mode)

    def extra_repr(self) -> str:
        return ", ".join(
            [self._name.rpartition("/")[2], *(f"{name}={text}" for name, text in self._options.items())]
        )

    def _attach(self, native: _native.Model) -> None:
        self._native = native
        native.wrapper = weakref.ref(self)
        self._expose(native)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        self._keep_tensors()
        return self

    def _replaced_parameter(self) -> str | None:
        replaced = (
            name
            for table, name, known in self._mirrored
            if table.get(name) is not known and isinstance(known, nn.Parameter)
        )
        return next(replaced, None)

    def _in_place(self) -> _native.Model:
        if (name := self._replaced_parameter()) is not None:
            raise Error(f"a built-in model's parameter '{name}' was replaced; set its values with copy_")
        self._keep_tensors()
        native: _native.Model = self._native
        return native

    def _mirror(self) -> _native.Model:
        """Other tensors may stand in the place of ours, as under `functional_call` or a parametrization.
        A twin then gets copies of them, through which their gradients flow."""
        if all(table.get(name) is known for table, name, known in self._mirrored):
            native: _native.Model = self._native
            return native
        twin = _native.make_model(self._name, self._options, False)[0]
        for path, tensor in (*twin.parameters().items(), *twin.buffers().items()):
            given = operator.attrgetter(path)(self)
            if given.shape != tensor.shape:
                raise Error(
                    f"'{path}' has the shape {list(given.shape)}, but the model needs {list(tensor.shape)}"
                )
            tensor.requires_grad_(False).data = torch.empty_like(given)
            tensor.copy_(given)
        twin.train(self.training)
        twin.wrapper = weakref.ref(self)
        self._configure(twin, self._twin or self._native)
        self._twin = twin
        return twin

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_arguments": ((), {}), "_twin": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        native = _native.make_model(self._name, self._options, False)[0]
        self._attach(native)
        native.train(self.training)
        self._configure(native)


def wrapper_of(native: _native.Model) -> Model:
    known = getattr(native, "wrapper", lambda: None)()
    return BuiltIn(native, "", {}) if known is None else known


def model(name: str, **options: Any) -> Model:
    """A built-in model, as in model("rbm", columns=784, hidden=500)."""
    native, used = _native.make_model(name, _flags.options(options), True)
    return BuiltIn(native, name, used)


def model_names() -> list[str]:
    """Those that `model` and `run` take."""
    return [name for name in _native.model_names() if not name.startswith("python/")]
