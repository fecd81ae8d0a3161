"""What follows from an energy. Layers are flat, and results are differentiable in the parameters."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from . import _native
from ._calls import differentiable_call, library_call
from ._mirrored import default_generator
from ._model import Model, as_tensor


class Conditionals:
    """The distribution of one layer given the other."""

    def __init__(self, native: _native.Conditionals) -> None:
        self._native = native

    def __getitem__(self, name: str) -> _native.Conditional:
        """One block's units."""
        return self._native.block(name)

    def mean(self) -> Tensor:
        """[rows, layer width]"""
        return self._native.mean()

    def sample(self, generator: torch.Generator | None = None) -> Tensor:
        """One draw for each row."""
        return self._native.sample(default_generator(generator))


class ScoreTerms(NamedTuple):
    """The latent-variable theorem: score matching's loss of a row is error + variance - curvature."""

    error: Tensor
    variance: Tensor
    curvature: Tensor


@differentiable_call
def free_energy(model: Model, v: Any) -> Tensor:
    """F(v), the energy with the hidden units summed out, [rows]."""
    return _native.free_energy(model._mirror(), model._rows(v))


@differentiable_call
def log_partition(model: Model) -> Tensor:
    """log Z, by enumerating the layer with fewer states."""
    return _native.log_partition(model._mirror())


@library_call
def hidden_given(model: Model, v: Any) -> Conditionals:
    """p(h|v)."""
    return Conditionals(_native.hidden_given(model._mirror(), model._rows(v)))


@library_call
def visible_given(model: Model, h: Any) -> Conditionals:
    """p(v|h). Refused where the visible units are not independent given h."""
    return Conditionals(_native.visible_given(model._mirror(), model._rows(h)))


@differentiable_call
def score(model: Model, v: Any) -> Tensor:
    """The gradient of log p(v), [rows, width]. Differentiable in v too."""
    return _native.score(model._mirror(), model._rows(v))


@differentiable_call
def score_along(model: Model, v: Any, directions: Any) -> tuple[Tensor, Tensor]:
    """The score, and its derivative along a direction for each row."""
    return _native.score_along(model._mirror(), model._rows(v), model._rows(directions))


@differentiable_call
def score_terms(model: Model, v: Any) -> ScoreTerms:
    """Each is [rows]. Refuses an energy that is not smooth."""
    return ScoreTerms(*_native.score_terms(model._mirror(), model._rows(v)))


@differentiable_call
def flip_differences(model: Model, v: Any, units: Tensor | None = None) -> Tensor:
    """F(v with one unit changed) - F(v), [rows, width]. `units` lists those wanted, in place of all."""
    return _native.flip_differences(model._mirror(), model._rows(v), units)


@differentiable_call
def count_differences(model: Model, v: Any, step: int) -> Tensor:
    """The same for adding `step`, which is 1 or -1, to each count."""
    return _native.count_differences(model._mirror(), model._rows(v), step)


@differentiable_call
def log_conditional(model: Model, v: Any, column: int) -> Tensor:
    """log p(unit | all other units) of a discrete unit, [rows]."""
    return _native.log_conditional(model._mirror(), model._rows(v), column)


@differentiable_call
def encode(model: Model, v: Any) -> Tensor:
    """E[h|v], the matching autoencoder's codes."""
    return _native.encode(model._mirror(), model._rows(v))


@differentiable_call
def decode(model: Model, h: Any) -> Tensor:
    """E[v|h]."""
    return _native.decode(model._mirror(), model._rows(h))


@differentiable_call
def reconstruct(model: Model, v: Any) -> Tensor:
    """Encodes, and then decodes."""
    return decode(model, encode(model, v))


@differentiable_call
def reconstruction_loss(model: Model, v: Any, h: Any) -> Tensor:
    """How far decode(model, h) is from v, [rows]."""
    return _native.reconstruction_loss(model._mirror(), model._rows(v), model._rows(h))


@differentiable_call
def contraction(model: Model, v: Any) -> Tensor:
    """The squared Frobenius norm of the encoder's Jacobian, [rows]."""
    return _native.contraction(model._mirror(), model._rows(v))


@library_call
def is_exact(model: Model) -> bool:
    """Whether all hidden units are summed out exactly."""
    return _native.is_exact(model._mirror())


@library_call
def require_smooth(model: Model) -> None:
    """Refuses a density with a kink, for an objective that integrates by parts."""
    _native.require_smooth(model._mirror())


@library_call
def couplings(model: Model, backgrounds: Any = None) -> Tensor:
    """J as [units, states, units, states]. A model with hidden units needs rows to find it around."""
    return _native.couplings(model._mirror(), None if backgrounds is None else model._rows(backgrounds))


def pair_scores(J: Tensor) -> Tensor:
    """One score for each pair of units, from `couplings`."""
    return _native.pair_scores(J)


@library_call
def to_units(model: Model, rows: Any) -> Tensor:
    """A file's rows as visible units: checked, in the model's type, and with codes made one-hot."""
    return _native.to_units(model._mirror(), as_tensor(rows))
