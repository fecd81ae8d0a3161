"""The reference losses, and the energies that are easy to get wrong."""

import json

import harmonium as hm
import numpy as np
import pytest
import torch
from support import ROOT, Custom, Rbm, enumerated_free_energy, hyvarinen, loss_and_gradient, over_reals, rows
from torch import nn
from torch.testing import assert_close


class Grbm(hm.Model):
    def __init__(self, arrays):
        super().__init__()
        self.visible("v", hm.real(len(arrays["W"])))
        self.hidden("h", hm.binary(len(arrays["hidden_bias"])))
        for name, values in arrays.items():
            self.register_parameter(name, nn.Parameter(values))

    def energy(self, v, h):
        sigma = self.log_sigma.exp()
        return 0.5 * (((v - self.visible_bias) / sigma) ** 2).sum(1) - (
            (v / sigma @ self.W + self.hidden_bias) * h["h"]
        ).sum(1)


class Mpot(Grbm):
    def __init__(self, arrays):
        super().__init__(arrays)
        self.hidden("s", hm.positive(len(arrays["log_gamma"])))

    def energy(self, v, h):
        scales = h["s"] * (1 + (v @ self.C) ** 2 / 2) + (1 - self.log_gamma.exp()) * h["s"].log()
        return (
            scales.sum(1)
            + (v * (v / 2 - self.visible_bias)).sum(1)
            - ((v @ self.W + self.hidden_bias) * h["h"]).sum(1)
        )


def written_in_python(kind, file):
    arrays = {name: torch.tensor(values) for name, values in np.load(file).items()}
    if kind != "rbm":
        return {"grbm": Grbm, "mpot": Mpot}[kind](arrays)
    model = Rbm(*arrays["W"].shape).double()
    model.load_state_dict(arrays)
    return model


@pytest.mark.parametrize("name", ["rbm", "rbm-saturated", "grbm", "grbm-saturated", "mpot"])
@pytest.mark.parametrize("how", ["fast", "general", "built in"])
def test_reference_losses(name, how):
    folder = ROOT / "tests/reference" / name
    expected = json.loads((folder / "expected.json").read_text())
    kind, file = expected["model"], folder / "params.npz"
    model = hm.load(file, kind) if how == "built in" else written_in_python(kind, file)
    model.force_general_path(how == "general")
    route = hm.explain(model).routes["flip_differences" if kind == "rbm" else "score_terms"]
    assert route.path == ("general" if how == "general" else "fast")
    data = np.load(folder / "data.npy")
    assert_close(model(data), torch.tensor(expected["free_energy"], dtype=torch.float64))
    for objective, result in expected["objectives"].items():
        parts = [
            [result["loss"]],
            *(np.ravel(result["gradient"][key]) for key, _ in model.named_parameters()),
        ]
        wanted = torch.tensor(np.concatenate(parts))
        actual = loss_and_gradient(hm.objective(objective, model)(model, data), model)
        assert_close(actual, wanted, rtol=0, atol=1e-9 * wanted.abs().max().item())


def test_a_buffer_that_switches_on_a_quartic_is_noticed():
    model = Custom(hm.real(3), hm.real(2), lambda m, v, h, u: (h * h / 2 - h * u + m.c * h**4).sum(1))
    model.register_buffer("c", torch.zeros((), dtype=torch.float64))
    v = rows()
    assert_close(model(v), -0.5 * (v @ model.W).square().sum(1) - np.log(2 * np.pi))
    model.c = model.c + 1
    h = torch.arange(-6, 6, 0.01, dtype=torch.float64)[:, None, None]
    assert_close(model(v), -(0.01 * (h * (v @ model.W) - h * h / 2 - h**4).exp()).sum(0).log().sum(1))


def far(v):
    return (v[:, 0] - 10).relu()


@pytest.mark.parametrize(
    "term",
    [
        lambda v, h: far(v) * h[:, 0] * h[:, 1],
        lambda v, h: h[:, [1, 0]] @ torch.tensor([1.0, 3.0], dtype=h.dtype),
        lambda v, h: h[:, 0] * (5 if len((v > 10).nonzero()) else 1),
        lambda v, h: h[:, 0] * (5 if v.max() > 10 else 1),
        lambda v, h: h[:, 0] * (5 if max(v[:, 0].tolist()) > 10 else 1),
        lambda v, h: h[:, 0] * (5 if v.detach().numpy().max() > 10 else 1),
        lambda v, h: h[:, 0] * torch.from_numpy(np.asarray(v.detach())[:, 0] > 10),
    ],
)
def test_what_happens_only_far_away_is_right_or_refused(term):
    model = Custom(hm.real(3), hm.binary(2), lambda m, v, h, u: (u * h).sum(1) + term(v, h))
    for v in (rows(), rows() + 20):
        try:
            derived = model(v)
        except hm.Error as error:
            assert "rows" in str(error)
        else:
            assert_close(derived, enumerated_free_energy(model, v))


def test_a_changed_python_attribute_is_followed():
    model = Custom(hm.real(3), hm.binary(2), lambda m, v, h, u: (u * h).sum(1) * m.beta)
    v = rows()
    for model.beta in (1, 2.5, 0):
        assert_close(model(v), enumerated_free_energy(model, v))


def absolute_through_a_view(m, v, u):
    u[:, :1].abs_()
    return u.sum(1)


@pytest.mark.parametrize(
    ("term", "cause"),
    [
        (lambda m, v, u: (v / v.max().item()).sum(1), "rows"),
        (lambda m, v, u: (v * v.roll(2, 0)).sum(1), "rows"),
        (lambda m, v, u: u.square().sqrt().sum(1), "sqrt"),
        (lambda m, v, u: v.norm(2, 1), "norm"),
        (absolute_through_a_view, "abs"),
        (lambda m, v, u: (u.detach() * u).sum(1), "detach|slope"),
    ],
)
def test_score_matching_refuses(term, cause):
    model = over_reals(term)
    with pytest.raises(hm.Error, match=cause):
        hm.objective("sm", model)(model, rows())


class Softplus(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return x.relu() + (-x.abs()).exp().log1p()

    @staticmethod
    def backward(context, upstream):
        return upstream * context.saved_tensors[0].sigmoid()


@pytest.mark.parametrize("general", [False, True])
@pytest.mark.parametrize(
    "term",
    [
        lambda m, v, u: m.network(v)[:, 0],
        lambda m, v, u: (u.tanh() * (v @ m.twin)).sum(1),
        lambda m, v, u: Softplus.apply(u).sum(1),
        lambda m, v, u: (2 / (1 + u**2)).sum(-1) + torch.einsum("bi,bj->b", u, v.sin()),
    ],
)
def test_score_matching_and_its_gradient_match_differences(term, general):
    model = over_reals(term)
    model.network = nn.Sequential(nn.Linear(3, 5), nn.LayerNorm(5), nn.GELU(), nn.Linear(5, 1)).double()
    model.twin = model.W
    model.force_general_path(general)
    v = rows()
    expected = loss_and_gradient(hyvarinen(lambda x: model.energy(x, {}), v, 2e-4), model)
    assert_close(
        loss_and_gradient(hm.objective("sm", model)(model, v), model), expected, rtol=1e-4, atol=1e-4
    )


def test_dropout_has_one_mask_for_a_row_and_its_flips():
    model = Custom(hm.binary(3), hm.binary(2), lambda m, v, h, u: (m.dropout(v[:, :2] @ m.W[:2]) * h).sum(1))
    model.dropout = nn.Dropout(0.5)
    v = torch.ones(20, 3, dtype=torch.float64)
    assert hm.flip_differences(model, v)[:, 2].abs().max() < 1e-12
    assert hm.encode(model, v).std(0).max() > 0
    assert_close(hm.encode(model.eval(), v), (-v[:, :2] @ model.W[:2]).sigmoid())


def test_a_high_power_stays_finite_in_float32():
    model = Custom(hm.real(1), None, lambda m, v, h, u: (1 + v**2 / 1000).pow(15).sum(1)).float()
    assert_close(model(torch.full((1, 1), 30.0)), torch.tensor([1.9**15]), rtol=1e-5, atol=0)


@pytest.mark.parametrize("general", [False, True])
def test_inference_mode_changes_nothing(general):
    model, v = over_reals(lambda m, v, u: u.cos().sum(1)), rows()
    model.force_general_path(general)
    with torch.inference_mode():
        score = hm.score(model, v)
    assert_close(score, (v @ model.W).sin() @ model.W.T - v)


def test_training_refuses_unregistered_tensors_and_improper_densities():
    scaled = over_reals(lambda m, v, u: (v @ m.scaled).square().sum(1))
    scaled.scaled = 0.3 * scaled.W
    loose = over_reals(lambda m, v, u: (u * m.loose[0]).square().sum(1))
    loose.loose = [nn.Parameter(torch.ones(2, dtype=torch.float64))]
    improper = Custom(hm.real(3), None, lambda m, v, h, u: u.tanh().sum(1) - 0.5 * v.square().sum(1))
    for model, cause in ((scaled, "'W'"), (loose, "not registered"), (improper, "normalised")):
        with pytest.raises(hm.Error, match=cause):
            hm.train(model, "sm", rows(20), epochs=1)
