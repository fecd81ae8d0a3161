"""Models that the library has made, as modules."""

import weakref
from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor, nn

from . import _flags, _native
from ._model import Hidden, Model
from ._native import Batch, Error


class BuiltIn(Model):
    """A model that is written in C++. Its parameters are the library's own tensors."""

    def __init__(self, native: _native.Model, name: str, options: dict[str, str]) -> None:
        super().__init__()
        self._name, self._options = name, options
        self._visible = native.modelled()
        self._context = native.visible()[len(self._visible) :]
        self._hidden = native.hidden()
        self._attach(native)
        self.train(native.is_training())

    def energy(self, v: Tensor, h: Hidden) -> Tensor:
        return self._mirror().energy(v, [h[name] for name, _ in self._hidden])

    def initialise(self, data: Batch) -> None:
        with torch.no_grad():
            self._mirror().initialise(data)

    def penalty(self, batch: Batch) -> Tensor | None:
        return self._mirror().penalty(batch)

    def constrain(self) -> None:
        with torch.no_grad():
            self._mirror().constrain()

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

    def _mirror(self) -> _native.Model:
        for table, name, known in self._mirrored:
            if table.get(name) is not known and isinstance(known, nn.Parameter):
                raise Error(f"a built-in model's parameter '{name}' was replaced; set its values with copy_")
        self._keep_tensors()
        native: _native.Model = self._native
        return native

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_arguments": ((), {})}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        with torch.random.fork_rng(devices=[]):
            native = _native.make_model(self._name, self._options)[0]
        values = {**dict(self.named_parameters()), **dict(self.named_buffers())}
        self._attach(native)
        for name, tensor in (*self.named_parameters(), *self.named_buffers()):
            tensor.data = values[name].data
            tensor.requires_grad_(values[name].requires_grad)
        native.train(self.training)
        native.force_paths(*self._paths)


def wrapper_of(native: _native.Model) -> Model:
    known = getattr(native, "wrapper", lambda: None)()
    return BuiltIn(native, "", {}) if known is None else known


def model(name: str, **options: Any) -> Model:
    """A built-in model, as in model("rbm", columns=784, hidden=500)."""
    native, used = _native.make_model(name, _flags.options(options))
    return BuiltIn(native, name, used)


def model_names() -> list[str]:
    """Those that `model` and `run` take."""
    return [name for name in _native.model_names() if not name.startswith("python/")]
