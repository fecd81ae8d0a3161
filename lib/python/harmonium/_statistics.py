"""Whether a model fits, which of several is better, and how sure its parameters are."""

import copy
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from . import _frames, _native
from ._calls import library_call
from ._data import Sources
from ._model import Model, as_tensor
from ._objective import Objective, as_objective
from ._saved import PathLike, load
from ._wording import translated


class Misfit(NamedTuple):
    """Of one column or a pair, in standard errors. The p-value allows for the search over all of them."""

    columns: tuple[int, ...]
    names: tuple[str, ...]
    z: float
    p_value: float


@dataclass(frozen=True, repr=False)
class Assessment:
    """`columns` and `pairs` begin with the worst. `rows` has the mean square of each row's residuals.

    `modes` has the data's and the model's share in each separated cluster, if there are several.
    """

    p_value: float
    tests: dict[str, float]
    columns: list[Misfit]
    pairs: list[Misfit]
    rows: Tensor
    modes: Tensor | None
    summary: str

    def __repr__(self) -> str:
        return self.summary


class Difference(NamedTuple):
    """The first model's mean less the second's. `better` is None if that is within 1.96 errors of zero."""

    first: str
    second: str
    measure: str
    difference: float
    error: float
    better: str | None


class Comparison(NamedTuple):
    """`differences` suits a data frame's constructor. `notes` say what was left out, and why."""

    differences: list[Difference]
    notes: list[str]


class Estimate(NamedTuple):
    """Both have the shape of the function's result."""

    value: Tensor
    error: Tensor


class Efficiency(NamedTuple):
    """Beside maximum likelihood, which has 1. Variances are for one row, so divide them by the number."""

    overall: float
    worst: float
    variances: dict[str, Tensor]
    least_variances: dict[str, Tensor]


def _maybe_tensor(values: Any) -> Tensor | None:
    return None if values is None else as_tensor(values)


@library_call
def assess(
    model: Model, rows: Any, weights: Any = None, weigh_modes: bool = True, seed: int = 0, **flags: Any
) -> Assessment:
    """Stein tests of whether held-out rows are draws from the model.

    A tensor or an array holds rows as `prepare` gives them. A file or a data frame is raw, and takes flags.
    """
    if flags or isinstance(rows, str | os.PathLike) or _frames.is_frame(rows):
        with Sources() as sources:
            words = sources.flags(rows, {"weights": weights, "seed": seed, **flags})
            found = _native.assess_raw(model._mirror(), model.preprocessing, words, weigh_modes)
    else:
        found = _native.assess(
            model._mirror(), model.preprocessing, as_tensor(rows), _maybe_tensor(weights), weigh_modes, seed
        )
    p_value, tests, columns, pairs, residuals, modes, names, summary = found

    def misfit(column: int, other: int, z: float, p: float) -> Misfit:
        places = (column,) if other < 0 else (column, other)
        return Misfit(places, tuple(names[place] for place in places), z, p)

    return Assessment(
        p_value,
        tests,
        [misfit(*one) for one in columns],
        [misfit(*one) for one in pairs],
        residuals,
        modes,
        summary,
    )


@library_call
def compare(
    models: Sequence[Model | PathLike] | Mapping[str, Model | PathLike],
    data: Any,
    method: str = "auto",
    chains: int = 100,
    temperatures: int = 0,
    **flags: Any,
) -> Comparison:
    """Paired differences between models or runs on the same raw data, in each loss and in likelihood.

    `method`, `chains` and `temperatures` are those of `log_likelihood`. The method "none" leaves it out.
    """
    named = (
        list(models.items())
        if isinstance(models, Mapping)
        else [
            (f"model {k}" if isinstance(one, Model) else os.fspath(one), one) for k, one in enumerate(models)
        ]
    )
    opened = [one if isinstance(one, Model) else load(one) for _, one in named]
    candidates = [
        (name, model._mirror(), model.preprocessing, _objective_of(source))
        for (name, source), model in zip(named, opened, strict=True)
    ]
    with Sources() as sources:
        rows, notes = _native.compare(candidates, sources.flags(data, flags), method, chains, temperatures)
    return Comparison([Difference(*row[:-1], row[-1] or None) for row in rows], [*map(translated, notes)])


def _objective_of(source: Model | PathLike) -> str:
    if isinstance(source, Model) or not (settings := Path(source) / "settings.json").exists():
        return ""
    return _native.objective_of_run(settings.parent)


@library_call
def standard_errors(
    model: Model, objective: str | Objective, rows: Any, weights: Any = None
) -> dict[str, Tensor]:
    """Sandwich errors of each parameter, for a model that minimises the objective on these rows."""
    own = copy.deepcopy(as_objective(objective, model))
    return _native.standard_errors(model._mirror(), own._mirror(), as_tensor(rows), _maybe_tensor(weights))


@library_call
def estimate(
    model: Model,
    objective: str | Objective,
    rows: Any,
    function: Callable[[Any], Tensor],
    weights: Any = None,
) -> Estimate:
    """Any smooth function of the model's parameters, with its standard error, at any size of model.

    `function` takes the model, as in `lambda m: m.J[0, 1] - m.J[0, 2]`, and may return a tensor of any shape.
    """
    trained = {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
    with torch.enable_grad():
        value = function(model)
        if not isinstance(value, Tensor) or not value.requires_grad:
            raise _native.Error(
                "the function must return a tensor that is computed from the model's parameters"
            )
        gradients = []
        for entry in value.flatten():
            slopes = torch.autograd.grad(entry, list(trained.values()), retain_graph=True, allow_unused=True)
            gradients.append({name: g for name, g in zip(trained, slopes, strict=True) if g is not None})
    value = value.detach().clone()
    own = copy.deepcopy(as_objective(objective, model))
    errors = _native.standard_errors_of(
        model._mirror(), own._mirror(), as_tensor(rows), _maybe_tensor(weights), gradients
    )
    return Estimate(value, errors.view(value.shape))


@library_call
def efficiency(
    model: Model, objectives: str | Sequence[str] = (), samples: int = 20_000, seed: int = 0
) -> dict[str, Efficiency]:
    """How precise each estimator would be if this model were true, as the rows grow many.

    By default they are those of pl, rm, mpf, gsm and sm that suit. Few states are enumerated, not sampled.
    """
    names = (
        [objectives] if isinstance(objectives, str) else objectives or _native.estimators_for(model._mirror())
    )
    rows, weights = _native.states_or_samples(model._mirror(), samples, seed)
    found = {}
    for name in names:
        own = as_objective(name, model)
        found[name] = Efficiency(*_native.efficiency(model._mirror(), own._mirror(), rows, weights, seed))
    return found
