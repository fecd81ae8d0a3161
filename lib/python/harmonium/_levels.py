"""What follows from an energy that reads the level of noise, with a level for each row."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from . import _native
from ._calls import differentiable_call, library_call
from ._mirrored import default_generator
from ._model import Model


class LevelSlopes(NamedTuple):
    """The score, and the slope of F by the level's coordinate: its log variance, or its log-odds."""

    score: Tensor
    by_level: Tensor


def _with_levels(model: Model, v: Any, levels: Tensor | float) -> tuple[_native.Model, Tensor, Tensor]:
    rows = model._rows(v)
    column = torch.as_tensor(levels, dtype=rows.dtype, device=rows.device).reshape(-1, 1)
    return model._mirror(), rows, column.expand(len(rows), 1) if len(column) == 1 else column


@library_call
def draw_levels(model: Model, rows: int, generator: torch.Generator | None = None) -> Tensor:
    """Levels whose coordinate is uniform over the model's range, [rows, 1]."""
    return _native.draw_levels(model._mirror(), rows, default_generator(generator))


@differentiable_call
def free_energy_at(model: Model, v: Any, levels: Tensor | float) -> Tensor:
    """As `free_energy`."""
    return _native.free_energy_at(*_with_levels(model, v, levels))


@differentiable_call
def score_at(model: Model, v: Any, levels: Tensor | float) -> Tensor:
    """As `score`."""
    return _native.score_at(*_with_levels(model, v, levels))


@differentiable_call
def flip_differences_at(model: Model, v: Any, levels: Tensor | float) -> Tensor:
    """As `flip_differences`."""
    return _native.flip_differences_at(*_with_levels(model, v, levels))


@differentiable_call
def slopes_at(model: Model, v: Any, levels: Tensor | float) -> LevelSlopes:
    """Both derivatives, from one pass."""
    return LevelSlopes(*_native.slopes_at(*_with_levels(model, v, levels)))
