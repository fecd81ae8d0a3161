"""Refusals are true, and in Python's words."""

import json
import re

import harmonium as hm
import pytest
import torch
from harmonium._wording import translated
from histories import brute_loss
from support import Custom, Rbm, loss_and_gradient, over_reals, rows
from torch import nn
from torch.testing import assert_close


def differences(v):
    points = v.view(len(v), 3, -1)
    first, second = torch.triu_indices(3, 3, 1)
    return points[:, first] - points[:, second]


def distances(v):
    return differences(v).norm(dim=2)


def lennard_jones(r, m):
    return (4 * m.a.exp() * ((m.b.exp() / r) ** 12 - (m.b.exp() / r) ** 6)).flatten(1).sum(1)


def all_pairs(v):
    points = v.view(len(v), 3, -1)
    return (points[:, :, None] - points[:, None]).square().sum(3)


def model_with(term):
    model = Custom(hm.real(6), None, lambda m, v, h, u: term(m, v, u) + 0.5 * v.square().sum(1))
    model.a, model.b = (nn.Parameter(torch.tensor(value, dtype=torch.float64)) for value in (0.5, -1.0))
    return model


EYE = torch.eye(3, dtype=torch.float64)
SMOOTH = {
    "relu cubed": lambda m, v, u: (u.relu() ** 3).sum(1),
    "abs cubed": lambda m, v, u: (m.a * u.abs()).pow(3).sum(1),
    "abs squared": lambda m, v, u: (u.abs() ** 2 + u.abs() * u.abs()).sum(1),
    "abs to 2.5": lambda m, v, u: (u.abs() ** 2.5).sum(1),
    "products": lambda m, v, u: (u * u * u.relu() + u.abs() * u.abs() * u.abs()).sum(1),
    "clamp": lambda m, v, u: ((u - 1).clamp(min=0).T ** 4).sum(0),
    "fixed wall": lambda m, v, u: m.a * (v.square().sum(1) - 4).relu() ** 2,
    "norm cubed": lambda m, v, u: (v - m.W[:, 0]).norm(dim=1) ** 3,
    "LL' first": lambda m, v, u: ((v @ (m.W @ m.W.T)) * v).sum(1).log1p(),
    "LL' in turn": lambda m, v, u: (0.5 * (v @ m.W @ m.W.T) * v).sum(-1).log1p(),
    "LL' by einsum": lambda m, v, u: torch.einsum("bi,ij,bj->b", v, m.W @ m.W.T, v).log1p(),
    "LL' by four": lambda m, v, u: torch.einsum("bi,ik,jk,bj->b", v, m.W, m.W, v).log1p(),
    "LL' by bmm": lambda m, v, u: (v[:, None] @ (m.W @ m.W.T) @ v[:, :, None]).flatten().log1p(),
    "Mahalanobis": lambda m, v, u: (
        1 + ((u - m.a) * torch.linalg.solve(m.W.T @ m.W, (u - m.a).T).T).sum(1)
    ).sqrt(),
    "Lennard-Jones": lambda m, v, u: lennard_jones(distances(v), m),
    "Lennard-Jones by squares": lambda m, v, u: (lambda s: m.a * s * (s - 1))(
        differences(v).square().sum(2) ** -3
    ).sum(1),
    "all pairs": lambda m, v, u: ((all_pairs(v) + EYE) ** -3).triu(1).sum((1, 2)),
    "masked": lambda m, v, u: (m.a / all_pairs(v).masked_fill(EYE > 0, 1).sqrt()).sum((1, 2)),
    "logarithm": lambda m, v, u: -m.a * distances(v).log().sum(1),
    "log gas": lambda m, v, u: -m.a * differences(v[:, :3]).abs().log().sum((1, 2)),
    "circular gas": lambda m, v, u: -m.a * (differences(v[:, :3]) / 2).sin().square().log().sum((1, 2)),
    "Yukawa and springs": lambda m, v, u: (lambda r: (-m.a * r).exp() / r + (r - 1) ** 2)(distances(v)).sum(
        1
    ),
    "attracting at first": lambda m, v, u: (m.b / distances(v)).sum(1),
}


@pytest.mark.parametrize("name", SMOOTH)
def test_what_is_smooth_enough_is_accepted(name):
    model, v = model_with(SMOOTH[name]), rows(5, 6)
    expected = loss_and_gradient(brute_loss("sm", model.energy, v, False), model)
    assert_close(loss_and_gradient(hm.objective("sm", model)(model, v), model), expected)


@pytest.mark.parametrize(
    ("term", "verdict"),
    [
        (lambda m, v, u: u.relu().sum(1), "wrong answer"),
        (lambda m, v, u: (u.abs() ** 3 + u.abs()).sum(1), "wrong answer"),
        (lambda m, v, u: ((1 + u.abs()) ** 3).sum(1), "wrong answer"),
        (lambda m, v, u: u.abs().sum(1) ** 3, "wrong answer"),
        (lambda m, v, u: (u.abs() * u.abs().flip(1) ** 2).sum(1), "wrong answer"),
        (lambda m, v, u: v[:, 0].abs() - v[:, 1].abs().log(), "wrong answer"),
        (lambda m, v, u: (1 / v.abs()).atan().sum(1), "wrong answer"),
        (lambda m, v, u: (u.relu() ** 2).sum(1), "curvature does jump"),
        (lambda m, v, u: (u * u.abs()).sum(1), "curvature does jump"),
        (lambda m, v, u: u.abs().cosh().sum(1), "not proved"),
        (lambda m, v, u: (u.clamp(min=0) + (-u.abs()).exp().log1p()).sum(1), "not proved"),
        (lambda m, v, u: (v * v.flip(1)).sum(1).add(100).log(), "not proved"),
        (lambda m, v, u: ((v @ -(m.W @ m.W.T)) * v).sum(1).mul(1e-3).log1p(), "not proved"),
        (lambda m, v, u: -(1 / distances(v)).sum(1), "attracts"),
        (lambda m, v, u: m.a.exp() * distances(v).log().sum(1), "attracts"),
        (lambda m, v, u: (1 / differences(v)).sum((1, 2)), "attracts"),
    ],
)
def test_a_refusal_says_what_is_known(term, verdict):
    with pytest.raises(hm.Error, match=verdict) as refusal:
        hm.objective("sm", model_with(term))
    assert ("wrong answer" in str(refusal.value)) == (verdict == "wrong answer")
    assert verdict != "not proved" or "model.assume_smooth()" in str(refusal.value)


class Mixed(hm.Model):
    def __init__(self):
        super().__init__()
        self.visible("x", hm.real(2))
        self.visible("s", hm.positive(1))
        self.context("c", hm.real(1))
        self.a = nn.Parameter(torch.tensor(0.5, dtype=torch.float64))

    def energy(self, v, h):
        x, s, c = (self.columns_of(v, name) for name in "xsc")
        return ((x - self.a * c.relu()).square() / s).sum(1) + (s + 1 / s + v[:, [2]].sqrt().log())[:, 0]


def test_a_positive_unit_may_divide_and_context_may_have_a_kink():
    model, v = Mixed(), rows(5, 4)
    v[:, 2] = v[:, 2].exp()
    x = v.clone().requires_grad_()
    slope = torch.autograd.grad(model.energy(x, {}).sum(), x, create_graph=True)[0]
    bends = torch.stack(
        [torch.autograd.grad(slope[:, i].sum(), x, retain_graph=True)[0][:, i] for i in range(3)], 1
    )
    s, plain = v[:, 2], 0.5 * slope[:, :3].square() - bends
    expected = plain[:, :2].sum(1) + s.square() * plain[:, 2] - 2 * s * slope[:, 2]
    assert_close(hm.objective("sm", model)(model, v), expected.mean())


class Gas(hm.Model):
    def __init__(self, beta):
        super().__init__()
        self.visible("v", hm.real(3))
        self.beta = nn.Parameter(torch.tensor(beta))

    def energy(self, v, h):
        return 0.5 * v.square().sum(1) - self.beta * differences(v).abs().log().sum((1, 2))


def test_the_repulsion_of_eigenvalues_is_recovered():
    # Those of the Gaussian symplectic ensemble repel with the power 4. This is Dumitriu and Edelman's form.
    sides = torch.distributions.Chi2(torch.tensor([8.0, 4.0])).sample((20000,)).div(2).sqrt()
    values = torch.linalg.eigvalsh(torch.randn(20000, 3).diag_embed() + sides.diag_embed(-1))
    model = Gas(3.0)
    hm.train(model, "sm", values, epochs=0, lbfgs=20)
    assert abs(model.beta.item() - 4) < 4.5 * hm.standard_errors(model, "sm", values)["beta"].item()


@pytest.mark.parametrize("whole_run", [False, True])
def test_a_run_that_ends_with_an_attracting_pole_fails(whole_run, tmp_path):
    def train(objective):
        if whole_run:
            return hm.run(Gas(-0.5), rows(50), tmp_path / objective, objective, epochs=1, verbose=False)
        return hm.train(Gas(-0.5), objective, rows(50), epochs=1)

    with pytest.raises(hm.Error, match="pole that 'log' gives model 'Gas' attracts"):
        train("sm")
    assert train("nce").model.beta < 0


class Huber(hm.Model):
    def __init__(self):
        super().__init__()
        self.visible("v", hm.real(3))
        self.a = nn.Parameter(torch.tensor(1.0))

    def energy(self, v, h):
        return self.a * torch.where(v.abs() < 1, 0.5 * v.square(), v.abs() - 0.5).sum(1)


@pytest.mark.parametrize("by_flag", [False, True])
def test_the_user_may_vouch_for_an_energy(by_flag, tmp_path):
    model = Huber()
    with pytest.raises(hm.Error, match="assume_smooth"):
        hm.objective("sm", model)
    assert not hm.explain(model).assumed_smooth and "--" not in repr(hm.explain(model))
    if not by_flag:
        model.assume_smooth()
    hm.run(model, rows(50), tmp_path, "sm", epochs=1, verbose=False, assume_smooth=by_flag or None)
    assert json.loads((tmp_path / "settings.json").read_text())["assume-smooth"] == "true"
    for own in (model, hm.load(tmp_path)):
        assert hm.explain(own).assumed_smooth and "assume_smooth vouches" in repr(hm.explain(own))
        assert hm.objective("sm", own)(own, rows().float()).isfinite()


def with_member(member):
    model = over_reals(lambda m, v, u: (v @ m.members[0]).cos().sum(1))
    model.members = [member(model.W)]
    return model


@pytest.mark.parametrize(
    ("work", "advice"),
    [
        (lambda: over_reals(lambda m, v, u: u.sum(1) * v.max().item())(rows()), "torch.where"),
        (
            lambda: hm.score(over_reals(lambda m, v, u: torch.no_grad()(torch.sin)(u).sum(1)), rows()),
            "torch.no_grad",
        ),
        (
            lambda: hm.train(Custom(hm.real(3), None, lambda m, v, h, u: u.tanh().sum(1)), "sm", rows()),
            "self_check=False",
        ),
        (
            lambda: hm.train(over_reals(lambda m, v, u: (u * m.W.detach()[0]).cos().sum(1)), "sm", rows()),
            "self_check=False",
        ),
        (lambda: hm.train(with_member(lambda W: 2 * W), "sm", rows()), "Read the parameter itself"),
        (
            lambda: hm.train(with_member(lambda W: nn.Parameter(torch.ones(3, 4).double())), "sm", rows()),
            "nn.Parameter",
        ),
        (lambda: hm.train(Rbm(3, 2), "cd", rows().sign().relu(), lbfgs=3), "lbfgs="),
        (lambda: hm.train(Rbm(3, 2), "pl", rows()), "binarise=True"),
    ],
)
def test_a_message_uses_pythons_names(work, advice):
    with pytest.raises(hm.Error) as refusal:
        work()
    assert advice in str(refusal.value)
    assert not re.search(r"::|--[a-z]|C\+\+|LibTorch|NoGrad|register_parameter", str(refusal.value))


def test_flags_become_keywords_and_the_users_text_stays():
    message = b"add --whiten pca, --patches 16 or --set model.size=N; --drop-missing drops a--b and '--lr'"
    assert translated(message) == (
        'add whiten="pca", patches=16 or model_options={"size": N}; drop_missing=True drops a--b and \'--lr\''
    )
