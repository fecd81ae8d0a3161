"""Each domain against quadrature: losses, gradients, fits, samples and log Z."""

import copy
import math
import pickle

import harmonium as hm
import numpy as np
import pytest
import torch
from torch.testing import assert_close


def gauss(count, low, high):
    x, w = (torch.from_numpy(a) for a in np.polynomial.legendre.leggauss(count))
    return low + (high - low) * (x + 1) / 2, w * (high - low) / 2


def product(first, second):
    a, b = torch.meshgrid(first[0], second[0], indexing="ij")
    return a.flatten(), b.flatten(), first[1].outer(second[1]).flatten()


def circle(count=48):
    return (torch.arange(count).double() / count - 0.5) * 2 * math.pi, torch.full(
        (count,), 2 * math.pi / count, dtype=torch.float64
    )


def disc(v):
    return 1 - v.square().sum(1)


def grid(name):
    """Points, and the volume that each stands for."""
    if name == "angle":
        a, b, w = product(circle(), circle())
        return torch.stack([a, b], 1), w
    if name == "interval":
        a, b, w = product(gauss(48, -1, 2), gauss(48, -1, 2))
        return torch.stack([a, b], 1), w
    if name == "sphere":
        z, a, w = product(gauss(40, -1, 1), circle())
        return torch.stack([(1 - z * z).sqrt() * a.cos(), (1 - z * z).sqrt() * a.sin(), z], 1), w
    if name == "simplex":
        a, b, w = product(gauss(48, 0, 1), gauss(48, 0, 1))
        return torch.stack([a, (1 - a) * b, (1 - a) * (1 - b)], 1), w * (1 - a)
    r, a, w = product(gauss(40, 0, 1), circle())
    return torch.stack([r * a.cos(), r * a.sin()], 1), w * r


UNITS = {
    "angle": lambda: hm.angle(2),
    "interval": lambda: hm.interval(2, -1, 2),
    "sphere": lambda: hm.sphere(1, 3),
    "simplex": lambda: hm.simplex(1, 3),
    "region": lambda: hm.region(2, disc),
}


def metric(name, v):
    """G at each point, written out apart from the library."""
    eye, outer = torch.eye(v.shape[1]).to(v), v[:, :, None] * v[:, None]
    return {
        "angle": lambda: eye.expand_as(outer),
        "interval": lambda: ((v + 1) * (2 - v)).diag_embed(),
        "sphere": lambda: eye - outer,
        "simplex": lambda: v.diag_embed() - outer,
        "region": lambda: disc(v)[:, None, None] * eye,
    }[name]()


def features(name, v, singular=False):
    a, b = v[:, 0], v[:, 1]
    if name == "angle":
        return torch.stack([a.cos(), b.sin(), (a - b).cos()], 1)
    if singular:
        edges = {
            "interval": lambda: (a + 1) * (2 - b),
            "simplex": lambda: a * v[:, 2],
            "region": lambda: disc(v),
        }
        return torch.stack([a, b, edges[name]().log()], 1)
    return torch.stack([a, b, a * b], 1)


class Field(hm.Model):
    def __init__(self, name, hidden=0, singular=False, theta=(1.0, -0.7, 1.3)):
        super().__init__()
        self.name, self.singular = name, singular
        self.visible("v", UNITS[name]())
        self.theta = torch.nn.Parameter(torch.tensor(theta))
        if hidden:
            self.hidden("h", hm.binary(hidden))
            self.W = torch.nn.Parameter(torch.randn(3, hidden))

    def energy(self, v, h):
        z = features(self.name, v, self.singular)
        return -(z @ self.theta) - ((z @ self.W * h["h"]).sum(1) if hasattr(self, "W") else 0)

    def by_hand(self, v):
        z = features(self.name, v, self.singular)
        return -(z @ self.theta) - (
            torch.nn.functional.softplus(z @ self.W).sum(1) if hasattr(self, "W") else 0
        )


def exact(model):
    """The grid, its probabilities, and log Z."""
    v, w = grid(model.name)
    logits = w.log() - copy.deepcopy(model).double().by_hand(v).detach()
    return v, logits.softmax(0), logits.logsumexp(0).item()


def slope(model, v):
    v = v.clone().requires_grad_()
    return torch.autograd.grad(model.by_hand(v).sum(), v, create_graph=True)[0]


CASES = [(name, False) for name in UNITS] + [(name, True) for name in ("interval", "simplex", "region")]


@pytest.mark.parametrize(("name", "singular"), CASES)
@pytest.mark.parametrize("general", [False, True])
def test_the_loss_is_the_fisher_divergence_up_to_a_constant(name, singular, general):
    torch.manual_seed(0)
    truth = Field(name, singular=singular, theta=(1.0, -0.7, 2.0)).double()
    model = Field(name, 0 if singular else 2, singular, (0.2, 0.3, 0.5)).double()
    model.force_general_path(general)
    model.assume_smooth(singular and name == "region")
    v, p, _ = exact(truth)
    G = metric(name, v) @ metric(name, v) if singular else metric(name, v)
    g, true_g = slope(model, v), slope(truth, v).detach()
    expected = p @ torch.einsum("ni,nij,nj->n", 0.5 * g - true_g, G, g)
    loss = hm.objective("sm", model)(model, v, p * len(p))
    assert_close(loss, expected)
    assert_close(*(torch.autograd.grad(x, model.parameters()) for x in (loss, expected)))


@pytest.mark.parametrize("name", UNITS)
def test_the_checks_pass(name):
    torch.manual_seed(0)
    report = hm.check(Field(name, 2))
    assert report, str(report)


@pytest.mark.parametrize(("name", "singular"), CASES)
def test_training_finds_planted_parameters_within_their_standard_errors(name, singular):
    torch.manual_seed(0)
    truth, model = Field(name, singular=singular), Field(name, singular=singular, theta=(0.0, 0.0, 0.0))
    model.assume_smooth(singular and name == "region")
    v, p, _ = exact(truth)
    rows = v[torch.multinomial(p, 20000, replacement=True)]
    assert hm.train(model, "sm", rows).reason == "the quadratic loss is solved"
    errors = hm.standard_errors(model, "sm", rows)["theta"]
    assert errors.max() < 0.3
    assert ((model.theta - truth.theta).abs() < 4 * errors).all()


@pytest.mark.parametrize(("name", "singular"), [*CASES[:5], ("simplex", True)])
def test_samples_and_log_z(name, singular):
    torch.manual_seed(0)
    model = Field(name, 0 if singular else 2, singular)
    v, p, log_z = exact(model)
    samples = hm.sample(model, 1000, steps=60, seed=0).values
    z = features(name, v)
    mean, variance = p @ z, p @ (z - p @ z).square()
    assert ((features(name, samples).mean(0) - mean).abs() < 4 * (variance / 1000).sqrt()).all()
    found = hm.log_likelihood(model, samples, temperatures=100)
    assert found.log_z_error < 0.1
    assert abs(found.log_z - log_z) < 4 * found.log_z_error


@pytest.mark.parametrize("name", UNITS)
def test_conditioning_on_the_first_column(name):
    torch.manual_seed(0)
    model, first = Field(name), 0.4
    t, w = gauss(60, 0, 1)
    turn, radius = 2 * math.pi * t, math.sqrt(1 - first**2)
    rest = {
        "angle": [turn],
        "interval": [3 * t - 1],
        "sphere": [radius * turn.cos(), radius * turn.sin()],
        "simplex": [(1 - first) * t, (1 - first) * (1 - t)],
        "region": [radius * (2 * t - 1)],
    }[name]
    v = torch.stack([torch.full_like(t, first), *rest], 1).float()
    p, z = (w.log() - model.by_hand(v).detach()).softmax(0).float(), features(name, v)[:, 1]
    row = torch.where(torch.arange(v.shape[1]) == 0, v[0], math.nan)
    result = hm.condition_on(model, row[None], draws=800, chains=800, steps=60)
    draws = result.draws[:, 0]
    assert (draws[:, 0] == row[0]).all()
    hm.to_units(model, torch.cat([draws, result.mean]))  # It refuses points off the domain.
    assert abs(features(name, draws)[:, 1].mean() - p @ z) < 4 * math.sqrt(p @ (z - p @ z).square() / 800)


def test_the_mean_of_an_angle_is_taken_on_the_circle():
    torch.manual_seed(0)
    mean = hm.condition_on(Field("angle", theta=(-4.0, 0.0, 0.0)), [[math.nan, 1.0]]).mean
    assert mean[0, 0].cos() < -0.99


class Mixed(hm.Model):
    """Its blocks are independent, so each one's loss and log Z can be had alone."""

    def __init__(self):
        super().__init__()
        self.parts = torch.nn.ModuleList(Field(name) for name in UNITS)
        for name in UNITS:
            self.visible(name, UNITS[name]())
        self.visible("size", hm.positive(1))

    def energy(self, v, h):
        own = sum(part.by_hand(self.columns_of(v, part.name)) for part in self.parts)
        return own + self.columns_of(v, "size").sum(1)


def test_a_mixed_row_adds_up_its_blocks():
    torch.manual_seed(0)
    model, blocks = Mixed(), []
    for part in model.parts:
        v, p, _ = exact(part)
        blocks.append(v[torch.multinomial(p, 500, replacement=True)].float())
    size = torch.empty(500, 1).exponential_()
    rows = torch.cat([*blocks, size], 1)
    alone = sum(
        hm.objective("sm", part)(part, block) for part, block in zip(model.parts, blocks, strict=True)
    )
    assert_close(hm.objective("sm", model)(model, rows), alone + (0.5 * size**2 - 2 * size).mean())
    found = hm.log_likelihood(model, rows, temperatures=100)
    assert abs(found.log_z - sum(exact(part)[2] for part in model.parts)) < 4 * found.log_z_error < 0.8


@pytest.mark.parametrize("name", UNITS)
def test_rows_with_holes_train_and_are_reported(name, tmp_path):
    torch.manual_seed(0)
    truth, model = Field(name), Field(name, theta=(0.0, 0.0, 0.0))
    v, p, log_z = exact(truth)
    rows = v[torch.multinomial(p, 1000, replacement=True)]
    holed = torch.where(torch.rand(rows.shape) < 0.1, math.nan, rows)
    hm.train(model, "sm", holed, epochs=5, lr=0.1)
    start = hm.objective("sm", truth)(truth, rows.float())
    assert hm.objective("sm", model)(model, rows.float()) < 0.7 * start < 0


def test_parts_that_are_zero_are_ordinary():
    torch.manual_seed(0)
    rows = (torch.distributions.Dirichlet(torch.tensor([0.5, 2, 3])).sample((2000,)) * 100).round() / 100
    assert (rows == 0).any()
    for model in (hm.model("composition", columns=3), Field("simplex", singular=True)):
        hm.train(model, "sm", rows)
        assert all(parameter.isfinite().all() for parameter in model.parameters())


@pytest.mark.parametrize(
    ("name", "row", "message"),
    [
        ("angle", [10, 270], "row 1, column 0 .* holds 10, .* if these are degrees"),
        ("interval", [0, 3], "row 1, column 1 .* runs from -1 to 2"),
        ("sphere", [1, 1, 0], "row 1, column 0 .* of length 1.41"),
        ("simplex", [20, 30, 50], "row 1, column 0 .* percentages"),
        ("region", [1, 1], "row 1, .* outside the region"),
    ],
)
def test_data_off_the_domain_are_refused_with_the_likely_cause(name, row, message):
    with pytest.raises(hm.Error, match=message):
        hm.train(Field(name), "sm", torch.stack([grid(name)[0][0], torch.tensor(row).double()]))


class OnAngles(hm.Model):
    def __init__(self, function):
        super().__init__()
        self.visible("x", hm.real(1))
        self.visible("phases", hm.angle(2))
        self.w, self.function = torch.nn.Parameter(torch.ones(2)), function

    def energy(self, v, h):
        return self.function(v[:, 1:], self.w).sum(1) + v[:, 0] ** 2


@pytest.mark.parametrize(
    ("periodic", "function"),
    [
        (True, lambda a, w: w * (2 * a - a.flip(1) + w).sin()),
        (True, lambda a, w: w * (a / 2).sin() ** 2),
        (True, lambda a, w: w * torch.exp(1j * a).real),
        (False, lambda a, w: (w * a).cos()),
        (False, lambda a, w: w * (a / 2).cos()),
        (False, lambda a, w: w * a.cos() + 1e-12 * a),
        (False, lambda a, w: w * a.cos() + (a - 100).relu()),
        (False, lambda a, w: w * (a * a).cos()),
    ],
)
def test_an_energy_must_be_periodic_in_its_angles(periodic, function):
    if periodic:
        assert OnAngles(function)(torch.zeros(1, 3)).isfinite()
        return
    with pytest.raises(hm.Error, match="not periodic in the angles of block 'phases'"):
        OnAngles(function)(torch.zeros(1, 3))


def test_a_region_far_from_the_origin_is_found_and_units_can_be_pickled():
    hm.region(2, lambda v: 0.01 - (v - v.new_tensor([41.8, -87.6])).square().sum(1))
    with pytest.raises(hm.Error, match="no point was found"):
        hm.region(2, lambda v: -1 - v.square().sum(1))
    for name in UNITS:
        model, v = Field(name), grid(name)[0][:5].float()
        assert UNITS[name]().support == name
        assert_close(hm.score_terms(pickle.loads(pickle.dumps(model)), v), hm.score_terms(model, v))


class Ordinal(hm.Model):
    def __init__(self, scale):
        super().__init__()
        self.visible("v", hm.ordered(2, 4))
        self.thresholds = torch.nn.Parameter(scale * torch.tensor([[0.5, -0.3, -1.0], [0.0, -0.8, 0.2]]))
        self.J = torch.nn.Parameter(torch.tensor(0.3 * scale))

    def energy(self, v, h):
        passed = (v[:, :, None] > torch.arange(3).to(v)).to(v)
        return -(passed * self.thresholds).sum((1, 2)) - self.J * v[:, 0] * v[:, 1]


def test_ordered_levels_against_enumeration():
    torch.manual_seed(0)
    truth, model, states = Ordinal(1), Ordinal(0), torch.cartesian_prod(*[torch.arange(4.0)] * 2)
    logits = -truth.energy(states, {}).detach()
    p = logits.softmax(0)
    hm.train(model, "pl", states, weights=p, epochs=0, lbfgs=100)
    assert_close(list(model.parameters()), list(truth.parameters()), atol=0.01, rtol=0)
    counts = (hm.sample(truth, 2000, steps=100, seed=0).values[:, None] == states).all(2).float().mean(0)
    assert ((counts - p).abs() < 4 * (p * (1 - p) / 2000).sqrt()).all()
    found = hm.log_likelihood(truth, states, temperatures=100)
    assert abs(found.log_z - logits.logsumexp(0)) < 4 * found.log_z_error + 1e-5
    assert hm.check(truth)
    with pytest.raises(hm.Error, match="levels from 0 to 3; if they count from 1"):
        hm.train(model, "pl", states + 1)


def test_a_likelihood_of_percentages_is_by_the_volume_of_all_parts_but_the_last(tmp_path):
    torch.manual_seed(0)
    rows = torch.distributions.Dirichlet(torch.ones(3)).sample((500,))
    run = hm.run("composition", 100 * rows, tmp_path, divide=100, verbose=False)
    assert run.trivial_log_likelihood == pytest.approx(-math.log(100**2 / 2))
