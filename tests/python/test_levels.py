"""Energies over levels of noise, and the weights of modes that lie apart."""

import itertools
import math
import warnings

import harmonium as hm
import pytest
import torch
from torch import nn
from torch.testing import assert_close

WEIGHTS = torch.tensor([0.7, 0.2, 0.1])
CENTRES = torch.tensor([[-4.0, 0.0], [4.0, 1.0], [0.0, 7.0]])
CODES = torch.tensor([[0] * 14, [1] * 7 + [0] * 7, [0] * 7 + [1] * 7]).float()
STATES = torch.tensor(list(itertools.product([0.0, 1.0], repeat=14)))


def points(rows):
    return CENTRES[torch.multinomial(WEIGHTS, rows, True)] + 0.3 * torch.randn(rows, 2)


def bits(rows):
    return (CODES[torch.multinomial(WEIGHTS, rows, True)] - (torch.rand(rows, 14) < 0.01).float()).abs()


def masses(model, states, centres):
    """Of the states that lie nearest to each centre, by a sum over them all."""
    with torch.no_grad():
        p = (-model(hm.prepare(model, states).float())).softmax(0)
    return torch.bincount(torch.cdist(states, centres).argmin(1), p, len(centres))


def in_the_plane(model):
    return masses(model, torch.cartesian_prod(*[torch.linspace(-25, 25, 500)] * 2), CENTRES)


class Mixture(hm.Model):
    """Gaussians under noise, normalised at every level."""

    def __init__(self, lowest=0.0, highest=0.0):
        super().__init__()
        self.visible("v", hm.real(2))
        self.hidden("h", hm.one_hot(1, 3))
        self.noise_levels(lowest, highest)
        self.centres = nn.Parameter(CENTRES.clone())
        self.logits = nn.Parameter(WEIGHTS.log())

    def energy(self, v, h):
        variance = 0.09 + self.level_of(v).square()
        each = (v[:, None] - self.centres).square().sum(2) / (2 * variance) - self.logits.log_softmax(0)
        return (each * h["h"][:, 0]).sum(1) + (2 * math.pi * variance[:, 0]).log()


def mixture_free_energy(model, v, log_variance):
    variance = 0.09 + log_variance.exp()
    each = model.logits.log_softmax(0) - torch.cdist(v, model.centres).square() / (2 * variance)
    return (2 * math.pi * variance[:, 0]).log() - each.logsumexp(1)


class Network(hm.Model):
    def __init__(self, units, context=0, levels=True, width=48):
        super().__init__()
        self.visible("v", units)
        if context:
            self.context("c", hm.real(context))
        self.levels = levels
        if levels:
            self.noise_levels()
        sizes = (units.width + context + 2 * levels, width, width)
        layers = [part for pair in itertools.pairwise(sizes) for part in (nn.Linear(*pair), nn.SiLU())]
        self.net = nn.Sequential(*layers, nn.Linear(width, 1))
        self.spring = 0.02 * (units.support == "real")

    def energy(self, v, h):
        level = [self.level_of(v), self.level_of(v).log() / 3] if self.levels else []
        return self.net(torch.cat([2 * v - 1, *level], 1))[:, 0] + self.spring * v.square().sum(1)


def started(model, name, rows):
    hm.objective(name, model)(model, rows)
    return model


@pytest.mark.parametrize("general", [False, True])
def test_each_row_has_a_level_of_its_own(general):
    model, v, tau = Mixture().double(), points(30).double(), torch.randn(30, 1).double()
    model.force_general_path(general)
    expected = mixture_free_energy(model, v.requires_grad_(), tau.requires_grad_())
    by_v, by_tau = torch.autograd.grad(expected.sum(), (v, tau))
    v, levels = v.detach(), (tau.detach() / 2).exp()
    assert_close(hm.free_energy_at(model, v, levels), expected)
    assert_close(hm.score_at(model, v, levels), -by_v)
    assert_close(tuple(hm.slopes_at(model, v, levels)), (-by_v, by_tau[:, 0]))


@pytest.mark.parametrize("hidden", [hm.binary(6), hm.one_hot(2, 3), hm.at_most_one(2, 3)])
def test_flips_under_gains_that_follow_the_level(hidden):
    class Gated(hm.Model):
        def __init__(self):
            super().__init__()
            self.visible("v", hm.binary(20))
            self.hidden("h", hidden)
            self.noise_levels()
            self.W, self.G = nn.Parameter(torch.randn(20, 6)), nn.Parameter(torch.randn(6))

        def energy(self, v, h):
            return -(v @ self.W * (self.level_of(v) * self.G).exp() * h["h"].flatten(1)).sum(1)

    model, v, levels = Gated().double(), torch.randint(2, (9, 20)).double(), torch.rand(9, 1).double()
    flipped = [hm.free_energy_at(model, (v - unit).abs(), levels) for unit in torch.eye(20).double()]
    expected = torch.stack(flipped, 1) - hm.free_energy_at(model, v, levels)[:, None]
    assert_close(hm.flip_differences_at(model, v, levels), expected)


@pytest.mark.parametrize(
    ("name", "units", "context"),
    [
        *itertools.product(["dsm", "dual", "ed"], [hm.real(3)], [0, 2]),
        *itertools.product(["score-entropy", "ed"], [hm.binary(4), hm.spin(4), hm.one_hot(2, 3)], [0]),
        ("score-entropy", hm.binary(4), 1),
        ("mcml", hm.real(3), 0),
    ],
)
def test_gradients_agree_with_finite_differences(name, units, context):
    report = hm.check(Network(units, context, width=4), [name])
    assert report, str(report)
    assert any(name in row.check and row.status == "ok" for row in report.rows), str(report)


@pytest.mark.parametrize("units", [hm.binary(3), hm.spin(3), hm.one_hot(3, 4)])
def test_the_true_noisy_distribution_is_where_the_score_entropy_rests(units):
    """Independent units under noise are known in closed form. Their gradient is zero within its error."""
    states = max(2, units.states)
    truth = torch.rand(3, states).add(0.2).log().log_softmax(1)

    def columns(v):
        on = (v + 1) / 2 if units.support == "spin" else v
        return v.unflatten(1, (3, 4)) if states > 2 else torch.stack([1 - on, on], 2)

    class Independent(hm.Model):
        def __init__(self):
            super().__init__()
            self.visible("v", units)
            self.noise_levels()
            self.logits, self.drift = nn.Parameter(truth.clone()), nn.Parameter(torch.zeros(()))

        def energy(self, v, h):
            p = self.level_of(v)
            chances = (1 - p[:, None]) * self.logits.softmax(1) + p[:, None] / states
            return self.drift * p[:, 0] - (columns(v) * chances.log()).sum((1, 2))

    model = Independent()
    objective, gradients = hm.objective("score-entropy", model), []
    for _ in range(60):
        codes = torch.multinomial(truth.exp(), 1000, True).T
        rows = hm.to_units(model, 2 * codes - 1 if units.support == "spin" else codes)
        parts = torch.autograd.grad(objective(model, rows), (model.logits, model.drift))
        gradients.append(torch.cat([part.flatten() for part in parts]))
    gradients = torch.stack(gradients)
    assert (gradients.mean(0).abs() < 4.5 * gradients.std(0) / math.sqrt(60)).all()


def test_the_range_comes_from_the_data_and_a_level_can_be_named(tmp_path):
    model, v = started(Mixture(), "dual", points(2000)), points(5)
    lowest, highest = model.level_range()
    assert lowest < 0.1 < 8 < highest
    assert started(Mixture(), "dual", 100 * points(2000)).level_range()[1] == pytest.approx(
        100 * highest, 0.2
    )
    assert started(Mixture(highest=3), "dsm", points(2000)).level_range()[1] == 3
    assert model.present_level() == lowest
    model.set_level(2)
    assert_close(model(v), mixture_free_energy(model, v, torch.full((5, 1), math.log(4))))
    hm.save(model, tmp_path / "model.safetensors")
    again = hm.load(tmp_path / "model.safetensors")
    assert (again.level_range(), again.present_level()) == ((lowest, highest), 2)
    with pytest.raises(hm.Error, match="outside the model's range"):
        model.set_level(1000)


@pytest.mark.parametrize("level", [None, 1.0])
def test_annealing_down_the_levels_finds_the_weights_and_log_z(level):
    model = started(Mixture(), "dual", points(2000))
    if level:
        model.set_level(level)
    for method in ("ais", "raise"):
        found = hm.log_likelihood(model, points(500), method=method)
        assert abs(found.log_z) < 4 * found.log_z_error < 0.5
    assert found.own_log_z == pytest.approx(0, abs=0.01)
    assert hm.log_likelihood(model, points(500), method="own").log_z == pytest.approx(0, abs=0.01)
    drawn = hm.sample(model, 2000, sampler="hmc", seed=1)
    shares = torch.bincount(torch.cdist(drawn.values, CENTRES).argmin(1)) / 2000
    assert drawn.temperatures > 1
    assert ((shares - WEIGHTS).abs() < 4 * (WEIGHTS * (1 - WEIGHTS) / 1000).sqrt()).all()


def test_mlp_weighs_clusters_with_no_flag_and_resumes(tmp_path):
    rows = points(4000)
    run = hm.run("mlp", rows, tmp_path, steps=4000, verbose=False)
    assert_close(in_the_plane(run.model), WEIGHTS, atol=0.03, rtol=0)
    again = hm.run("mlp", rows, tmp_path, steps=4000, verbose=False, resume=True)
    assert_close(again.model.state_dict(), run.model.state_dict())
    plain = hm.run("mlp", rows, tmp_path / "plain", "sm", epochs=0, verbose=False).model
    assert "noise_range" not in plain.state_dict()


@pytest.mark.parametrize("name", ["hopfield", "ssrbm", "grbm", "mixture"])
def test_other_real_models_weigh_clusters_with_no_flag(name, tmp_path):
    model = hm.run(name, points(8000), tmp_path, steps=4000, verbose=False).model
    assert_close(in_the_plane(model), WEIGHTS, atol=0.04, rtol=0)


@pytest.mark.parametrize("name", ["score-entropy", "ed"])
def test_binary_modes_get_their_weights(name):
    model = Network(hm.binary(14), levels=name != "ed")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        hm.train(model, name, bits(8000), epochs=40)
    assert_close(masses(model, STATES, CODES), WEIGHTS, atol=0.03, rtol=0)


def test_energy_discrepancy_weighs_clusters_in_the_plane():
    model = Network(hm.real(2), levels=False)
    hm.train(model, "ed", points(8000), epochs=40)
    assert_close(in_the_plane(model), WEIGHTS, atol=0.03, rtol=0)


def test_a_local_objective_that_misses_the_weights_says_so():
    class Free(hm.Model):
        def __init__(self, logits):
            super().__init__()
            self.visible("v", hm.real(2))
            self.centres = nn.Parameter(CENTRES + 0.1)
            self.register_buffer("logits", logits)

        def energy(self, v, h):
            return -(self.logits - (v[:, None] - self.centres).square().sum(2) / 0.18).logsumexp(1)

    with pytest.warns(UserWarning, match=r"3 separated clusters.*0\.33.*\bed\b"):
        hm.train(Free(torch.zeros(3)), "sm", points(3000), epochs=5)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        hm.train(Free(WEIGHTS.log()), "sm", points(3000), epochs=5)


def test_refusals_name_the_remedy():
    with pytest.raises(hm.Error, match="noise_levels"):
        hm.objective("dual", hm.model("grbm", columns=2))
    with pytest.raises(hm.Error, match="all real or all discrete"):
        hm.objective("dsm", Network(hm.positive(2)))
    with pytest.raises(hm.Error, match="leave out the option 'sigma'"):
        hm.objective("dsm", Mixture(), sigma=0.1)
    with pytest.raises(hm.Error, match="0 < lowest < highest"):
        Mixture(2, 1)
    with pytest.raises(hm.Error, match="trained over levels"):
        hm.log_likelihood(Mixture(), points(10), method="own")
