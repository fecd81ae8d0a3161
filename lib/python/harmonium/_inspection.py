"""Checks of a model, and an account of what was derived from it."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field
from html import escape
from typing import Any, NamedTuple

from . import _native
from ._calls import library_call
from ._model import Model
from ._objective import Objective, as_batch, as_objective, objective, objective_names
from ._wording import translated


class CheckRow(NamedTuple):
    check: str
    parameters: str
    status: str
    error: float
    tolerance: float
    detail: str


@dataclass(frozen=True, repr=False)
class CheckReport:
    """True if no check failed. It prints as a table."""

    passed: bool
    rows: list[CheckRow]
    table: str

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return self.table


class Route(NamedTuple):
    """The path is "fast", "general", "sampled" or "refused". The reason says why it is not fast."""

    path: str
    reason: str
    cost: str


class Term(NamedTuple):
    """One term of F in a step of `sm` or `pl`. Its cost is in plain gradients of the energy."""

    term: str
    route: str
    gradients: float
    operation: str
    remedy: str


@dataclass(frozen=True, repr=False)
class Explanation:
    """It prints as text, and a notebook shows its formulas typeset."""

    hidden_families: dict[str, str]
    visible_families: dict[str, str]
    routes: dict[str, Route]
    objectives: dict[str, Route]
    order: str
    exact: bool
    assumed_smooth: bool
    formulas: str
    latex: str
    gradients: float
    terms: list[Term]
    _mathml: list[tuple[str, list[str], str]] = field(default_factory=list)

    def _summary(self) -> str:
        lines = [f"p({name}|v): {family}" for name, family in self.hidden_families.items()]
        lines += [f"coupled: {self.order}"] if self.order else []
        lines += [f"p({name}|h): {family}" for name, family in self.visible_families.items()]
        lines += ["", "objective    path     cost of a batch"]
        for name, (path, reason, cost) in self.objectives.items():
            lines.append(f"  {name:<10} {path:<8} {cost}" + (f" ({reason})" if reason else ""))
        if self.terms:
            lines += ["", f"a step of sm or pl costs about {self.gradients:.1f} plain gradients"]
        for term, route, gradients, operation, remedy in self.terms:
            lines.append(f"  {gradients:>7.1f}  {term}: {route}")
            lines += [f"{'':11}slow because of {operation}"] if operation else []
            lines += [f"{'':11}{remedy}"] if remedy else []
        lines += (
            ["", "smoothness is not checked: assume_smooth vouches for it"] if self.assumed_smooth else []
        )
        return "\n".join(lines)

    def __repr__(self) -> str:
        return f"{self._summary()}\n\n{self.formulas}"

    def _repr_html_(self) -> str:
        parts = []
        for title, equations, note in self._mathml:
            parts.append(f"<h4>{escape(title)}</h4>")
            parts += [f'<math display="block">{equation}</math>' for equation in equations]
            parts += [f"<p>{escape(note)}</p>"] if note else []
        return "\n".join([*parts, f"<pre>{escape(self._summary())}</pre>"])


@library_call
def explain(model: Model) -> Explanation:
    """The families of the conditionals, the formulas, and the cost of each objective and term."""
    native = model._mirror()
    hidden, visible, routes, order, exact, assumed_smooth = _native.explain(native)
    costs = {
        name: Route(*map(translated, _native.explain_objective(native, objective(name, model)._mirror())))
        for name in objective_names(model)
    }
    gradients, terms = _native.explain_step(native)
    return Explanation(
        hidden,
        visible,
        {name: Route(*map(translated, route)) for name, route in routes.items()},
        costs,
        order,
        exact,
        assumed_smooth,
        translated(_native.formulas_as_text(native)),
        _native.formulas_as_latex(native),
        gradients,
        [Term(term, route, cost, translated(cause), remedy) for term, route, cost, cause, remedy in terms],
        [(title, parts, translated(note)) for title, parts, note in _native.formulas_as_mathml(native)],
    )


@library_call
def explain_tapes(model: Model) -> str:
    """The steps that the free energy, score matching and their gradients are compiled into."""
    return _native.explain_tapes(model._mirror())


@library_call
def check(model: Model, objectives: str | Sequence[str] | Objective = (), seed: int = 0) -> CheckReport:
    """Holds gradients against finite differences, and what is derived against enumeration or quadrature.

    Use a small model. By default it checks every built-in objective that suits.
    """
    if isinstance(objectives, Objective):
        # The check leaves an objective in float64.
        own = copy.deepcopy(objectives)
        passed, rows, table = _native.check_objective(model._mirror(), own._mirror(), seed)
    else:
        names = [objectives] if isinstance(objectives, str) else list(objectives)
        passed, rows, table = _native.check(model._mirror(), names, seed)
    return CheckReport(passed, [CheckRow(*row[:-1], translated(row[-1])) for row in rows], translated(table))


@library_call
def self_check(model: Model, objective: str | Objective, rows: Any) -> None:
    """What training does before its first step, for a loop of your own. It is quick, and raises `Error`."""
    batch = as_batch(model, rows)
    own = as_objective(objective, model)
    _native.self_check(model._mirror(), own._started(model, batch), batch)
