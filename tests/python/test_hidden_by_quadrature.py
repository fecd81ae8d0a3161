"""Hidden units with potentials of their own, and on domains, against sums over a fine grid."""

import math

import harmonium as hm
import pytest
import torch
from test_domains import circle, gauss, grid
from torch.testing import assert_close


def line(low, high):
    points, weights = zip(
        *(gauss(20, a, a + (high - low) / 40) for a in (low + k * (high - low) / 40 for k in range(40))),
        strict=True,
    )
    return torch.cat(points), torch.cat(weights)


def levels():
    return torch.arange(5).double(), torch.ones(5).double()


# The units, one unit's energy given its input u and a parameter a, and the points and weights to sum it over.
KINDS = {
    "double well": (lambda: hm.real(2), lambda h, u, a: (h**2 - 1 - a) ** 2 - u * h, lambda: line(-5, 5)),
    "deep wells": (
        lambda: hm.real(2),
        lambda h, u, a: a.exp() * 20 * (h**2 - 9) ** 2 - u * h,
        lambda: line(-3.75, 3.75),
    ),
    "log cosh": (
        lambda: hm.real(2),
        lambda h, u, a: a.exp() * (2 * h).cosh().log() + h**2 - u * h,
        lambda: line(-10, 10),
    ),
    "tanh coupling": (
        lambda: hm.real(2),
        lambda h, u, a: a.exp() * h**2 - u * h.tanh(),
        lambda: line(-10, 10),
    ),
    "positive": (
        lambda: hm.positive(2),
        lambda h, u, a: a.exp() * h**3 - 2 * h.log() - u * h,
        lambda: line(0, 10),
    ),
    "bounded": (lambda: hm.interval(2, -1, 2), lambda h, u, a: a * h**2 - u * h, lambda: line(-1, 2)),
    "von Mises": (
        lambda: hm.angle(2),
        lambda h, u, a: -2 * a.exp() * (h - a).cos() - u * h.sin(),
        lambda: circle(200),
    ),
    "two harmonics": (
        lambda: hm.angle(2),
        lambda h, u, a: a * (2 * h).cos() - 2 * (h - u).cos(),
        lambda: circle(200),
    ),
    "levels": (lambda: hm.ordered(2, 5), lambda h, u, a: a * h**2 - u * h, levels),
    "sphere": (
        lambda: hm.sphere(2, 3),
        lambda h, u, a: -u * (h[..., 0] + h[..., 1]) - a * h[..., 2],
        lambda: grid("sphere"),
    ),
}


class Summed(hm.Model):
    def __init__(self, kind):
        super().__init__()
        self.kind = kind
        self.visible("v", hm.real(3))
        self.hidden("h", KINDS[kind][0]())
        self.W, self.a = (
            torch.nn.Parameter(0.5 * torch.randn(3, 2)),
            torch.nn.Parameter(torch.tensor([0.2, 0.4])),
        )

    def energy(self, v, h):
        return 0.5 * v.square().sum(1) + KINDS[self.kind][1](h["h"], v @ self.W, self.a).sum(1)

    def logits(self, v):
        """[points, rows, units]"""
        h, w = KINDS[self.kind][2]()
        return w.log()[:, None, None] - KINDS[self.kind][1](h[:, None, None], v @ self.W, self.a)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("general", [False, True])
def test_free_energy_and_score_matching(kind, general):
    torch.manual_seed(0)
    model, v = Summed(kind).double(), torch.randn(6, 3).double().requires_grad_()
    model.force_general_path(general)
    F = 0.5 * v.square().sum(1) - model.logits(v).logsumexp(0).sum(1)
    (g,) = torch.autograd.grad(F.sum(), v, create_graph=True)
    laplacian = sum(torch.autograd.grad(g[:, i].sum(), v, create_graph=True)[0][:, i] for i in range(3))
    expected, loss = (
        (0.5 * g.square().sum(1) - laplacian).mean(),
        hm.objective("sm", model)(model, v.detach()),
    )
    assert_close(model(v), F, rtol=1e-9, atol=1e-9)
    assert_close(loss, expected)
    assert_close(*(torch.autograd.grad(x, model.parameters()) for x in (loss, expected)))
    if not general:
        assert_close(
            model.float()(v.float()), F.float(), rtol=1e-5, atol=1e-3 if kind == "deep wells" else 1e-5
        )


@pytest.mark.parametrize("kind", KINDS)
def test_draws_and_checks(kind):
    torch.manual_seed(0)
    model, v = Summed(kind).double(), torch.randn(1, 3).double()
    p, h = (
        model.logits(v).detach().softmax(0)[:, 0, 0],
        KINDS[kind][2]()[0].reshape(-1, 3 if kind == "sphere" else 1),
    )
    draws = hm.hidden_given(model, v.expand(4000, -1)).sample()[:, : h.shape[1]]
    for function in (torch.sin, torch.cos):
        mean = p @ function(h)
        assert (
            (function(draws).mean(0) - mean).abs() < 4.5 * (p @ (function(h) - mean).square() / 4000).sqrt()
        ).all()
    if (
        kind != "deep wells"
    ):  # Saturated, their energy of 10⁵ leaves the two paths only eight digits to share.
        report = hm.check(model, "sm")
        assert report, str(report)


def test_a_heavy_tail_a_far_mode_and_a_potential_that_does_not_confine():
    class One(hm.Model):
        def __init__(self, potential):
            super().__init__()
            self.visible("v", hm.real(1))
            self.hidden("h", hm.real(1))
            self.potential, self.a = potential, torch.nn.Parameter(torch.ones((), dtype=torch.float64))

        def energy(self, v, h):
            return self.potential(h["h"], self.a * v).sum(1)

    v = torch.tensor([[2.0]], dtype=torch.float64)
    assert One(lambda h, u: u * h.square().log1p())(v).item() == pytest.approx(
        -math.log(math.pi / 2), abs=1e-12
    )
    # ∫ exp(−eʰ + uh) dh = Γ(u)
    assert One(lambda h, u: h.exp() - u * h)(5000 * v).item() == pytest.approx(-math.lgamma(10000), rel=1e-12)
    with pytest.raises(hm.Error, match="does not fall off"):
        One(lambda h, u: u * h**3)(v)
