"""Estimators: the built-in ones, and the class for a new one."""

import copy
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from . import _distributed, _flags, _native
from ._calls import differentiable_call, library_call
from ._mirrored import Mirrored, default_generator
from ._model import Model, as_tensor
from ._native import Batch
from ._operator import traced_loss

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
    over_levels = False
    """Whether it fits the energy at every level of noise, and so needs a model that reads one."""
    _prepared = False
    _loaded = False
    """Whether its tensors hold the state of a started objective, which starting must not overwrite."""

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
        self,
        model: Model | DistributedDataParallel,
        rows: Any,
        weights: Any = None,
        generator: torch.Generator | None = None,
    ) -> Tensor:
        """`weights` should have mean 1 over the whole data set."""
        if isinstance(model, DistributedDataParallel):
            return _distributed.inside(
                model, self, lambda: self._loss(model.module, rows, weights, generator)
            )
        if (
            torch.compiler.is_dynamo_compiling()
            and not torch.compiler.is_exporting()
            and isinstance(model, Model)
            and isinstance(rows, Tensor)
            and isinstance(weights, Tensor | None)
            and generator is None
            and not torch.distributed.is_initialized()
        ):
            return traced_loss(self, model, rows, weights)
        return self._loss(model, rows, weights, generator)

    @differentiable_call
    def _loss(self, model: Model, rows: Any, weights: Any, generator: torch.Generator | None) -> Tensor:
        _distributed.require_synchronised(model)
        batch, native = as_batch(model, rows, weights), model._mirror()
        starts = not self._prepared
        own = (
            self._started(model, batch)
            if self._loaded or (starts and _distributed.is_active())
            else self._mirror()
        )
        if starts:
            _distributed.share_parameters(self)
        try:
            loss, terms = own(native, batch, default_generator(generator))
        finally:
            self._show_state()
        self.__dict__["terms"] = terms
        return loss

    def _started(self, model: Model, batch: Batch) -> _native.Objective:
        self._mirror().start(model._mirror(), batch)
        self._show_state()
        return self._mirror()

    def _show_state(self) -> None:
        """Registers what the library's side has made in starting."""

    def _later_state(self, saved: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
        """Tensors like those that starting will register. Only the saved ones tell what `prepare` makes."""
        return {} if type(self).prepare is Objective.prepare else saved

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        if hasattr(destination, "_metadata"):
            destination._metadata[prefix[:-1]]["started"] = self._prepared or self._loaded

    def _load_from_state_dict(
        self, state: dict[str, Any], prefix: str, metadata: dict[str, Any], *rest: Any
    ) -> None:
        """Buffers such as chains exist only once it has seen data, so loading may have to make them."""
        saved = {name.removeprefix(prefix): value for name, value in state.items() if name.startswith(prefix)}
        if not (self._prepared or self._loaded):
            own = {*self.state_dict(), *self._modules}
            new = {name: value for name, value in saved.items() if name.partition(".")[0] not in own}
            for name, like in (self._later_state(new) if new else {}).items():
                if name not in own and isinstance(like, Tensor) and "." not in name:
                    self.register_buffer(name, torch.zeros_like(like))
            self._loaded = metadata.get("started", bool(new))
        super()._load_from_state_dict(state, prefix, metadata, *rest)

    def _mirror(self) -> _native.Objective:
        if self._native is None or not self._state_is_mirrored():
            self._native = _native.Objective(self)
            self._note_state()
        native: _native.Objective = self._native
        return native

    def _prepare_once(self, model: Model, data: Batch) -> None:
        if not self._prepared:
            loaded = copy.deepcopy(self.state_dict()) if self._loaded else None
            self._change_state("prepare", model, data)
            self._prepared = True
            if loaded is not None:
                self.load_state_dict(loaded)


class BuiltInObjective(Objective):
    """An objective that is written in C++."""

    _model: Callable[[], Model | None] | None = None

    def __init__(self, name: str, model: Model, options: dict[str, str]) -> None:
        super().__init__()
        self._name, self._options = name, options
        self._model = weakref.ref(model)
        self._native = _native.make_objective(name, model._mirror(), options)
        self._expose(self._native)

    @library_call
    def after_step(self, model: Model | DistributedDataParallel) -> None:
        with torch.no_grad():
            self._mirror().after_step(unwrapped(model)._mirror())

    def extra_repr(self) -> str:
        return ", ".join([self._name, *(f"{name}={text}" for name, text in self._options.items())])

    def _mirror(self) -> _native.Objective:
        self._keep_tensors()
        native: _native.Objective = self._native
        return native

    def _started(self, model: Model, batch: Batch) -> _native.Objective:
        native = self._mirror()
        if not self._prepared:
            loaded = (
                {name: value.clone() for name, value in self.state_dict().items()} if self._loaded else None
            )
            native.start(model._mirror(), batch)
            for name in list(self._buffers):
                del self._buffers[name]
            self._show_state()
            if loaded is not None:
                self.load_state_dict(loaded)
        return native

    def _show_state(self) -> None:
        if not self._prepared and self._native.is_started():
            self._expose(self._native)
            self._prepared = True

    def _later_state(self, saved: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
        model = self._model() if self._model else None
        if model is None:
            return saved  # Starting compares them.
        trial = _native.objective_for_any_model(self._name, self._options)
        library_call(lambda own: trial.start_on_made_up_rows(own._mirror()))(model)
        return trial.buffers()

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        self._keep_tensors()
        return self

    def __getstate__(self) -> dict[str, Any]:
        started = self._prepared or self._loaded
        return {**super().__getstate__(), "_model": None, "_prepared": False, "_loaded": started}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # The first releases pickled the state a second time, under this name.
        waiting = state.pop("_waiting", {})
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        self._native = _native.objective_for_any_model(self._name, self._options)
        self._expose(self._native)
        if waiting:
            self.load_state_dict(waiting, strict=False)
            self._loaded = bool(self._buffers)


def unwrapped(model: Model | DistributedDataParallel) -> Model:
    inner: Model = model.module if isinstance(model, DistributedDataParallel) else model
    return inner


@library_call
def objective(name: str, model: Model | DistributedDataParallel, **options: Any) -> Objective:
    """A built-in objective, as in objective("cd", model, k=5). Refuses a model that it does not suit."""
    return BuiltInObjective(name, unwrapped(model), _flags.options(options))


@library_call
def objective_names(model: Model) -> list[str]:
    """The built-in objectives that suit the model."""
    return [name for name in _native.objective_names(model._mirror()) if not name.startswith("python/")]


def as_objective(given: str | Objective, model: Model) -> Objective:
    return objective(given, model) if isinstance(given, str) else given
