"""Markov chains, conditioning and likelihoods, in the model's own space."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from . import _native
from ._calls import library_call
from ._mirrored import default_generator
from ._model import Model, as_tensor
from ._progress import Progress
from ._wording import warn


class Sampler(NamedTuple):
    """The method is "auto", "gibbs", "single-site", "gwg", "hmc", "mala", "mixed" or "langevin".

    A step of "langevin" adds `step_size` times the score and normal `noise`, by default √(2·step_size), and
    clamps the result to a range. It makes no Metropolis test.
    """

    method: str = "auto"
    leapfrog_steps: int = 20
    adapt: bool = True
    temperatures: int = 1
    least_beta: float = 0.05
    step_size: float = 0.01
    noise: float | None = None
    clamp: tuple[float, float] | None = None


class Chains(NamedTuple):
    """The whole state of some Markov chains. `held` marks the units that each keeps as they are."""

    v: Tensor
    step_size: Tensor | None = None
    replicas: Tensor | None = None
    acceptance: Tensor | None = None
    hidden: Tensor | None = None
    held: Tensor | None = None


class Samples(NamedTuple):
    """Only plain chains may not have `mixed`. `temperatures` is 1 if no tempering was needed.

    `unadjusted` chains made no Metropolis test, so their states are no samples of the model's density.
    """

    values: Tensor
    method: str
    temperatures: int
    r_hat: float
    effective_sample_size: float
    mixed: bool
    plain: bool
    unadjusted: bool = False


class Conditioned(NamedTuple):
    """`exact` says of each row whether it needed no Markov chain, and `mixed` whether it can be trusted."""

    mean: Tensor
    draws: Tensor | None
    exact: Tensor
    mixed: Tensor
    r_hat: Tensor
    effective_sample_size: Tensor


class Likelihood(NamedTuple):
    """In nats for each row. `log_z_error` and `row_error` are standard errors.

    If the annealings have not `converged`, quote `log_z_bracket`. A model that was trained over levels of
    noise has an `own_log_z`, which `log_z` checks.
    """

    log_likelihood: float
    log_z: float
    log_z_error: float
    row_error: float
    method: str
    bound: bool
    converged: bool
    log_z_bracket: tuple[float, float]
    own_log_z: float | None = None


def _sampler(given: str | Sampler) -> Sampler:
    return Sampler(given) if isinstance(given, str) else given


def _seed(given: int | None) -> int:
    return int(torch.randint(2**62, ())) if given is None else given


@library_call
def advance(
    model: Model,
    chains: Chains | Tensor,
    steps: int = 1,
    sampler: str | Sampler = "auto",
    generator: torch.Generator | None = None,
) -> Chains:
    """The chains after more transitions that leave p(v) unchanged, as all but "langevin" do."""
    state = chains if isinstance(chains, Chains) else Chains(model._rows(chains))
    return Chains(
        *_native.advance(model._mirror(), state, steps, default_generator(generator), _sampler(sampler))
    )


@library_call
def sample(
    model: Model,
    count: int = 100,
    steps: int = 1000,
    sampler: str | Sampler = "auto",
    start: Any = None,
    seed: int | None = None,
    plain: bool = False,
) -> Samples:
    """The last states of `count` chains, with one-hot units as codes.

    They make at least `steps` transitions, and are tempered if they need it. `plain` chains make exactly that
    many, whether they mix or not.

    `model.preprocessing.invert` takes the samples to the data's units.
    """
    rows = None if start is None else as_tensor(start)
    with Progress("sampling") as progress:
        samples = Samples(
            *_native.draw_samples(
                model._mirror(), count, steps, _sampler(sampler), rows, _seed(seed), not plain, progress
            )
        )
    if not (samples.mixed or samples.unadjusted or math.isnan(samples.r_hat)):
        warn(f"the chains have not mixed (R-hat {samples.r_hat:.2f}); leave out plain=True")
    return samples


@library_call
def condition_on(
    model: Model,
    v: Any,
    draws: int = 0,
    steps: int = 150,
    chains: int = 0,
    sampler: str | Sampler = "auto",
    generator: torch.Generator | None = None,
    plain: bool = False,
    keep_unmixed: bool = False,
) -> Conditioned:
    """The distribution of the units that are NaN, given the others in their row.

    Rows whose chains do not mix within the budget are an error, unless `keep_unmixed` or `plain` is given.
    """
    return Conditioned(
        *_native.condition_on(
            model._mirror(),
            model._rows(v),
            default_generator(generator),
            draws,
            steps,
            chains,
            _sampler(sampler),
            not plain,
            keep_unmixed,
        )
    )


@library_call
def log_likelihood(
    model: Model,
    rows: Any,
    weights: Any = None,
    method: str = "auto",
    chains: int = 100,
    temperatures: int = 0,
    seed: int = 0,
) -> Likelihood:
    """The mean over rows with one-hot units as codes. Methods: "exact", "ais", "raise", "own" or "auto"."""
    masses = None if weights is None else as_tensor(weights)
    with Progress("annealing") as progress:
        return Likelihood(
            *_native.log_likelihood(
                model._mirror(), as_tensor(rows), masses, method, chains, temperatures, seed, progress
            )
        )
