"""Tests of fit, on rows that are drawn here without the library. REPEATS=500 gives the manual's figures."""

import itertools
import math
import os

import harmonium as hm
import numpy as np
import pandas as pd
import pytest
import torch
from support import all_bits
from torch import nn

REPEATS = int(os.environ.get("REPEATS", "40"))
ROWS = 500


class Given(hm.Model):
    """A fixed energy of the visible blocks."""

    def __init__(self, blocks, function):
        super().__init__()
        for k, units in enumerate(blocks):
            self.visible(f"v{k}", units)
        self.scale = nn.Parameter(torch.ones((), dtype=torch.float64))
        self.function = function

    def energy(self, v, h):
        return self.scale * self.function(v)


def uniform(*shape):
    return torch.rand(*shape, dtype=torch.float64)


def normal(*shape):
    return torch.randn(*shape, dtype=torch.float64)


def chain(x):
    return (x[:, 1:] * x[:, :-1]).sum(1)


def by_rejection(blocks, function, propose):
    """The proposals are uniform, and the energy's least value is taken from a million of them."""
    floor = function(propose(1_000_000)).min() - 0.05

    def draw(count):
        kept = []
        while sum(map(len, kept)) < count:
            x = propose(20_000)
            kept.append(x[uniform(len(x)).log() < floor - function(x)])
        return torch.cat(kept)[:count]

    return Given(blocks, function), draw


def by_enumeration(blocks, function, values, columns, as_units=lambda x: x, log_measure=lambda x: 0):
    states = torch.tensor(list(itertools.product(values, repeat=columns)), dtype=torch.float64)
    weights = (log_measure(states) - function(as_units(states))).softmax(0)
    return Given(blocks, function), lambda count: states[torch.multinomial(weights, count, True)]


def gaussian(covariance):
    root, precision = torch.linalg.cholesky(covariance), covariance.inverse()
    model = Given([hm.real(len(root))], lambda v: 0.5 * (v @ precision * v).sum(1))
    return model, lambda count: normal(count, len(root)) @ root.T


def gamma():
    law = torch.distributions.Gamma(torch.tensor([0.7, 2, 5], dtype=torch.float64), 1.0)
    model = Given([hm.positive(3)], lambda v: (v - (law.concentration - 1) * v.log()).sum(1))
    return model, lambda count: law.sample((count,))


def mixed():
    """Two bits, an angle, and two numbers whose means they set."""

    def means(v):
        return torch.stack([v[:, 0] - v[:, 1], v[:, 2].cos()], 1)

    def draw(count):
        v = torch.cat([(uniform(count, 2) < 0.5).double(), 2 * math.pi * uniform(count, 1)], 1)
        return torch.cat([v, means(v) + normal(count, 2)], 1)

    blocks = [hm.binary(2), hm.angle(1), hm.real(2)]
    return Given(blocks, lambda v: 0.5 * (v[:, 3:] - means(v)).square().sum(1)), draw


def in_disc(count):
    x = 2 * uniform(count, 2) - 1
    return x[x.square().sum(1) < 1]


def parts(count):
    x = -uniform(count, 4).log()
    return x / x.sum(1, keepdim=True)


def directions(count):
    return nn.functional.normalize(normal(count, 2, 3), dim=2).flatten(1)


def one_hot(codes):
    return nn.functional.one_hot(codes.long(), 3).flatten(1).double()


CASES = {
    "real": lambda: gaussian(0.5 ** (torch.arange(10) - torch.arange(10)[:, None]).abs().double()),
    "positive": gamma,
    "binary": lambda: by_enumeration([hm.binary(10)], lambda v: v.sum(1) - chain(v), [0, 1], 10),
    "rare bits": lambda: by_enumeration([hm.binary(8)], lambda v: 4 * v.sum(1) - chain(v), [0, 1], 8),
    "spin": lambda: by_enumeration([hm.spin(6)], lambda v: -0.4 * chain(v), [-1, 1], 6),
    "one-hot": lambda: by_enumeration(
        [hm.one_hot(4, 3)], lambda v: v[:, 0] - (v[:, 3:] * v[:, :-3]).sum(1), range(3), 4, one_hot
    ),
    "ordered": lambda: by_enumeration(
        [hm.ordered(4, 5)], lambda v: 0.4 * (v - 2).square().sum(1) - 0.2 * chain(v - 2), range(5), 4
    ),
    "counts": lambda: by_enumeration(
        [hm.unbounded_counts(3)],
        lambda v: 0.1 * chain(v) - v.sum(1),
        range(25),
        3,
        log_measure=lambda x: -(x + 1).lgamma().sum(1),
    ),
    "angle": lambda: by_rejection(
        [hm.angle(3)],
        lambda v: -(v[:, 1:] - v[:, :-1]).cos().sum(1) - v[:, 0].sin(),
        lambda count: 2 * math.pi * uniform(count, 3),
    ),
    "interval": lambda: by_rejection(
        [hm.interval(3, -1, 2)],
        lambda v: 0.3 * v.square().sum(1) - 0.3 * chain(v),
        lambda n: 3 * uniform(n, 3) - 1,
    ),
    "sphere": lambda: by_rejection(
        [hm.sphere(2, 3)], lambda v: v[:, 0] - (v[:, :3] * v[:, 3:]).sum(1), directions
    ),
    "simplex": lambda: by_rejection([hm.simplex(1, 4)], lambda v: 2 * v[:, 0] - 4 * chain(v), parts),
    "region": lambda: by_rejection(
        [hm.region(2, lambda v: 1 - v.square().sum(1))], lambda v: v[:, 0] - 2 * chain(v), in_disc
    ),
    "mixed": mixed,
}


def assessments(model, draw, **options):
    return [hm.assess(model, draw(ROWS), seed=seed, **options) for seed in range(REPEATS)]


@pytest.mark.parametrize("name", CASES)
def test_a_true_model_is_rejected_one_time_in_twenty(name):
    p = torch.tensor([found.p_value for found in assessments(*CASES[name](), weigh_modes=REPEATS > 100)])
    rate = (p < 0.05).double().mean().item()
    print(f"{name}: {100 * rate:.1f}% of {REPEATS}")
    reach = 3.1 * math.sqrt(0.05 * 0.95 / REPEATS)
    # Two rare bits are hardly ever on together, so no outcome of their pair can be significant.
    assert (0 if name == "rare bits" else 0.05 - reach) <= rate <= 0.05 + reach


@pytest.mark.parametrize("name", CASES)
def test_an_energy_that_is_half_as_steep_again_is_rejected(name):
    model, draw = CASES[name]()
    model.scale.data.fill_(1.5)
    assert hm.assess(model, draw(3000)).p_value < 0.01


def correlated(kind, correlations):
    """A model of ten independent columns, and rows in which they have these correlations."""
    if kind == "normal":
        return gaussian(torch.eye(10).double())[0], gaussian(correlations)[1]
    latent = gaussian((math.pi / 2 * correlations).sin())[1]
    return Given([hm.binary(10)], lambda v: 0 * v.sum(1)), lambda count: (latent(count) > 0).double()


@pytest.mark.parametrize("kind", ["normal", "binary"])
def test_one_wrong_pair_is_found_and_named(kind):
    correlations = torch.eye(10).double()
    correlations[2, 7] = correlations[7, 2] = 0.5
    found = assessments(*correlated(kind, correlations), weigh_modes=False)
    share = np.mean(
        [one.p_value < 0.05 and one.pairs[0].columns == (2, 7) and one.pairs[0].z > 0 for one in found]
    )
    print(f"one pair, {kind}: {100 * share:.1f}%")
    assert share >= 0.8


@pytest.mark.parametrize("kind", ["normal", "binary"])
def test_a_weak_factor_is_found(kind):
    found = assessments(*correlated(kind, 0.15 + 0.85 * torch.eye(10).double()), weigh_modes=False)
    share = np.mean([one.p_value < 0.05 for one in found])
    print(f"a factor, {kind}: {100 * share:.1f}%")
    assert share >= 0.8


def test_the_wrong_column_and_the_odd_rows_are_named():
    model, draw = gaussian(torch.eye(6).double())
    x = draw(1000)
    x[:, 4] = math.sqrt(3) * (2 * uniform(1000) - 1)
    x[[17, 600]] *= 6
    found = hm.assess(model, x)
    assert found.p_value < 0.001
    assert found.columns[0].columns == (4,)
    assert set(found.rows.topk(2).indices.tolist()) == {17, 600}


def test_a_dependence_of_three_columns_is_found_by_the_kernel():
    x = normal(1000, 3)
    x[:, 2] = x[:, 2].abs() * (x[:, 0] * x[:, 1]).sign()
    assert hm.assess(gaussian(torch.eye(3).double())[0], x).tests["kernel"] < 0.01


@pytest.mark.parametrize(("share", "fits"), [(0.5, True), (0.75, False), (1.0, False)])
def test_the_weights_of_separated_modes_are_seen(share, fits):
    centres = torch.tensor([[-8.0, 0], [8, 3]], dtype=torch.float64)
    model = Given([hm.real(2)], lambda v: -(-0.5 * (v[:, None] - centres).square().sum(2)).logsumexp(1))
    found = hm.assess(model, centres[(uniform(ROWS) > share).long()] + normal(ROWS, 2))
    assert (found.tests["modes"] > 0.001) == fits
    assert (found.p_value > 0.001) == fits
    assert found.modes[0].tolist() == pytest.approx([share, 0.5], abs=4 * math.sqrt(0.25 / 300))


def test_holes_and_weights_leave_the_test_valid():
    model, draw = CASES["real"]()
    x = draw(1000)
    holed = x.where(uniform(1000, 10) > 0.2, math.nan)
    assert hm.assess(model, holed).p_value > 0.001
    assert hm.assess(model, holed + 0.3).p_value < 0.001
    # Rows that lie too high are draws from the model once their importance weights are given.
    shifted = x + 0.2
    weights = (model.energy(x, {}) - model.energy(shifted, {})).exp().detach()
    assert hm.assess(model, shifted, weights).p_value > 0.001


def test_hidden_units_that_are_sampled_are_drawn():
    model = hm.model("dbm", shape=6, hidden=[3, 3]).double()
    for parameter in model.parameters():
        parameter.data.normal_()
    weights = (-hm.free_energy(model, all_bits(6))).softmax(0)
    model.force_sampled_path()
    assert not hm.is_exact(model)
    assert hm.assess(model, all_bits(6)[torch.multinomial(weights, 2000, True)]).p_value > 0.001
    assert hm.assess(model, all_bits(6)[torch.multinomial(weights.sqrt(), 2000, True)]).p_value < 0.001


def test_the_rows_that_trained_the_model_are_refused(tmp_path):
    x = normal(600, 3)
    model = hm.model("factor-analysis", shape=3, hidden=1).double()
    hm.train(model, "sm", x[:400], epochs=1)
    for rows in (x[:400].flip(0), x[:200]):
        with pytest.raises(hm.Error, match="trained on these rows"):
            hm.assess(model, rows)
    assert len(hm.assess(model, x[400:]).rows) == 200

    frame = pd.DataFrame(x.numpy(), columns=["age", "height", "weight"])
    hm.run("factor-analysis", frame[:400], out=tmp_path, epochs=1)
    with pytest.raises(hm.Error, match="trained on these rows"):
        hm.assess(hm.load(tmp_path), frame[:400][::-1])
    assert {one.names[0] for one in hm.assess(hm.load(tmp_path), frame[400:]).columns} == set(frame)
