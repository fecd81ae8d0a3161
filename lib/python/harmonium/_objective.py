"""Estimators: the built-in ones, and the class for a new one."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import torch
from torch import Tensor

from . import _flags, _native
from ._mirrored import Mirrored, default_generator
from ._model import Model, as_tensor
from ._native import Batch

Draws = Mapping[str, Tensor]


def as_batch(model: Model, rows: Any, weights: Any = None) -> Batch:
    if isinstance(rows, Batch):
        return rows
    values = model._rows(rows)
    return Batch(values, None if weights is None else as_tensor(weights).to(values))


class Objective(Mirrored):
    """An estimator, generic over models. Calling it with a model and rows gives the loss, a scalar tensor.

    Its own parameters are trained with the model's, and its parameters and buffers are checkpointed.
    """

    supports: Sequence[str] = ()
    """Those of the visible units that it accepts, such as "real"; empty for all."""
    sum_over_rows = True
    """Whether a data set's loss is the mean of its batches'. If not, only the gradient has a meaning."""
    takes_context = False
    """Whether it fits p(v | context) where the model has context."""
    _prepared = False

    def __init__(self) -> None:
        super().__init__()
        self.terms: dict[str, Tensor] = {}
        """Scalars that the last call reported beside the loss."""

    def evaluate(
        self, model: Model, batch: Batch, draws: Draws
    ) -> Tensor | tuple[Tensor, Mapping[str, Tensor]]:
        """The loss, perhaps with terms to report. It must be a fixed function of the parameters."""
        raise NotImplementedError(f"{type(self).__name__} has no evaluate(self, model, batch, draws)")

    def draw(self, model: Model, batch: Batch, generator: torch.Generator) -> Draws:
        """All the noise or samples of one evaluation."""
        return {}

    def require(self, model: Model) -> None:
        """Raises `Error` for a model that does not suit."""

    def prepare(self, model: Model, data: Batch) -> None:
        """Registers, once, any buffers that depend on the model or the data. Runs without gradients."""

    def after_step(self, model: Model) -> None:
        """Training calls it after each update. In a loop of your own, `fpcd` needs it."""

    def forward(
        self, model: Model, rows: Any, weights: Any = None, generator: torch.Generator | None = None
    ) -> Tensor:
        """`weights` should have mean 1 over the whole data set."""
        batch = as_batch(model, rows, weights)
        loss, terms = self._started(model, batch)(model._mirror(), batch, default_generator(generator))
        self.terms = {name: term.detach() for name, term in terms.items()}
        return loss

    def _started(self, model: Model, batch: Batch) -> _native.Objective:
        return self._mirror(model)

    def _mirror(self, model: Model | None = None) -> _native.Objective:
        if self._native is None or not self._state_is_mirrored():
            self._native = _native.Objective(self)
            self._note_state()
        native: _native.Objective = self._native
        return native

    def _prepare_once(self, model: Model, data: Batch) -> None:
        if not self._prepared:
            self._change_state("prepare", model, data)
        self._prepared = True
        self._note_state()


class BuiltInObjective(Objective):
    """Buffers such as chains exist only once it has seen data. Values that are loaded before then wait."""

    def __init__(self, name: str, model: Model, options: dict[str, str]) -> None:
        super().__init__()
        self._name, self._options = name, options
        self._waiting: dict[str, Tensor] = {}
        self._mirror(model)

    def after_step(self, model: Model) -> None:
        with torch.no_grad():
            self._mirror(model).after_step(model._mirror())

    def extra_repr(self) -> str:
        return ", ".join([self._name, *(f"{name}={text}" for name, text in self._options.items())])

    def _mirror(self, model: Model | None = None) -> _native.Objective:
        if self._native is None and model is not None:
            self._native = _native.make_objective(self._name, model._mirror(), self._options)
            self._expose(self._native)
        native: _native.Objective = self._native
        return native

    def _started(self, model: Model, batch: Batch) -> _native.Objective:
        native = self._mirror(model)
        if not self._prepared:
            native.start(model._mirror(), batch)
            self._expose(native)
            self._prepared = True
            for name, tensor in self.state_dict(keep_vars=True).items():
                if name in self._waiting:
                    tensor.data = self._waiting.pop(name).to(tensor, copy=True)
        return native

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        self._keep_tensors()
        return self

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: Any) -> None:
        if self._prepared:
            super()._load_from_state_dict(state, prefix, *rest)
        else:
            self._waiting = {
                name.removeprefix(prefix): value.clone()
                for name, value in state.items()
                if name.startswith(prefix)
            }

    def __getstate__(self) -> dict[str, Any]:
        waiting = {**self.state_dict(), **self._waiting}
        return {**super().__getstate__(), "_prepared": False, "_waiting": waiting}


def objective(name: str, model: Model, **options: Any) -> Objective:
    """A built-in objective, as in objective("cd", model, k=5). Refuses a model that it does not suit."""
    return BuiltInObjective(name, model, _flags.options(options))


def objective_names(model: Model) -> list[str]:
    """The built-in objectives that suit the model."""
    return [name for name in _native.objective_names(model._mirror()) if not name.startswith("python/")]


def as_objective(given: str | Objective, model: Model) -> Objective:
    return objective(given, model) if isinstance(given, str) else given
