"""PyTorch's ordinary tools, inside an energy and around it."""

import copy
import os
import subprocess
import sys

import harmonium as hm
import pytest
import torch
from histories import brute_loss
from support import Custom, Rbm, all_bits, enumerated_free_energy, loss_and_gradient, over_reals, rows
from torch import distributions, linalg, nn
from torch.testing import assert_close

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore:The .grad attribute")


def factor(m):
    return m.A.tril(-1) + m.A.diag().exp().diag()


def covariance(m):
    return factor(m) @ factor(m).T


def mixture(m):
    parts = distributions.Independent(distributions.Normal(m.A, m.A.exp()), 1)
    return distributions.MixtureSameFamily(distributions.Categorical(logits=m.A[0]), parts)


TERMS = {
    "Normal": lambda m, v, u: -distributions.Normal(m.A[0], m.A[1].exp()).log_prob(v).sum(1),
    "Normal of numbers": lambda m, v, u: -distributions.Normal(0.5, 2.0).log_prob(u).sum(1),
    "Normal of rows": lambda m, v, u: -distributions.Normal(u[:, 0], u[:, 1].sigmoid() + 1).log_prob(v[:, 2]),
    "StudentT": lambda m, v, u: -distributions.StudentT(m.A[0, 0].exp(), 0.0, 1.0).log_prob(u).sum(1),
    "mixture": lambda m, v, u: -mixture(m).log_prob(v),
    "scale_tril": lambda m, v, u: -distributions.MultivariateNormal(m.A[0], scale_tril=factor(m)).log_prob(v),
    "covariance": lambda m, v, u: -distributions.MultivariateNormal(m.A[0], covariance(m)).log_prob(v),
    "precision": lambda m, v, u: -distributions.MultivariateNormal(m.A[0], None, covariance(m)).log_prob(v),
    "low rank": lambda m, v, u: (
        -distributions.LowRankMultivariateNormal(m.A[0], m.W, m.A[1].exp()).log_prob(v)
    ),
    "solve": lambda m, v, u: (linalg.solve(covariance(m), v.T).T * v).sum(1),
    "solve on the right": lambda m, v, u: linalg.solve(covariance(m), v, left=False).cos().sum(1),
    "solve_triangular": lambda m, v, u: linalg.solve_triangular(factor(m), v.T, upper=False).square().sum(0),
    "cholesky_solve": lambda m, v, u: (torch.cholesky_solve(v.T, factor(m)) * v.T).sum(0),
    "lu_solve": lambda m, v, u: linalg.lu_solve(*linalg.lu_factor(covariance(m)), v.T).sin().sum(0),
    "vmap": lambda m, v, u: torch.vmap(lambda x: (x @ m.A).tanh().dot(x))(v),
    "vmap over weights": lambda m, v, u: torch.vmap(lambda w: (v @ w).cos())(m.A).sum(0),
    "vmap of grad": lambda m, v, u: (
        torch.vmap(torch.func.grad(lambda x: (x @ m.A).sin().sum()))(v).square().sum(1)
    ),
    "phases": lambda m, v, u: (torch.exp(1j * v) @ m.A.to(torch.complex128)).real.sum(1),
    "order parameter": lambda m, v, u: torch.exp(1j * u).mean(1).abs().square(),
    "spectrum": lambda m, v, u: (m.A[0].exp() * torch.fft.fft(v).abs() ** 2).sum(1),
    "polar": lambda m, v, u: (torch.polar(torch.ones_like(u), u) * (1 + 2j)).imag.sum(1),
    "checkpoint": lambda m, v, u: torch.utils.checkpoint.checkpoint(
        lambda x: (x @ m.A).tanh(), v, use_reentrant=False
    ).sum(1),
}


def assert_right_by_sm(model, plain=None, general=False):
    plain, v = plain or copy.deepcopy(model), rows(5, 3)
    expected = loss_and_gradient(brute_loss("sm", plain.energy, v, False), plain)
    model.force_general_path(general)
    loss = hm._native.with_forced_thresholds({"least_chunks"}, lambda: hm.objective("sm", model)(model, v))
    assert_close(loss_and_gradient(loss, model), expected)


@pytest.mark.parametrize("general", [False, True])
@pytest.mark.parametrize("name", TERMS)
def test_a_tool_works_inside_an_energy(name, general, capfd):
    model = over_reals(lambda m, v, u: TERMS[name](m, v, u) + u.cos().sum(1) + m.A.sum() * v[:, 0])
    model.A = nn.Parameter(0.3 * torch.randn(3, 3, dtype=torch.float64))
    assert_right_by_sm(model, general=general)
    hm.self_check(model, "sm", rows())
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("wrap", [nn.utils.parametrizations.spectral_norm, nn.utils.spectral_norm])
@pytest.mark.parametrize("general", [False, True])
def test_spectral_norm_takes_one_iteration_a_loss(wrap, general):
    def make():
        torch.manual_seed(0)
        model = over_reals(lambda m, v, u: m.layer(v).tanh().sum(1) + u.cos().sum(1))
        model.layer = wrap(nn.Linear(3, 5).double())
        return model

    model, plain = make(), make()
    for _ in range(3):
        assert_right_by_sm(model, plain, general)
    assert_close(model.state_dict(), plain.state_dict())
    history = hm.train(model, "sm", 0.7 * rows(200), epochs=10, lr=0.02).history
    assert history[-1].metrics["loss"] < history[0].metrics["loss"]


@pytest.mark.parametrize("inner", ["python", "grbm", "mpot", "mlp", "ssrbm", "mixture", "hopfield"])
def test_one_model_works_inside_another(inner):
    model, v = over_reals(lambda m, v, u: 0.5 * m.inner(v) + u.cos().sum(1)), rows(30)
    sizes = {"covariance": 4} if inner == "mpot" else {}
    model.inner = (
        over_reals(lambda m, v, u: (v @ m.W.exp()).cos().sum(1))
        if inner == "python"
        else hm.model(inner, columns=3, hidden=2, **sizes).double()
    )
    assert_right_by_sm(model)
    assert_right_by_sm(model, general=True)
    model.force_general_path(False)
    before = copy.deepcopy(model.inner.state_dict())
    hm.train(model, "sm", v, epochs=2)
    assert any(not torch.equal(value, before[name]) for name, value in model.inner.state_dict().items())


def test_a_product_of_binary_experts_has_the_gradient_of_what_ran():
    model = Custom(hm.binary(30), None, lambda m, v, h, u: m.beta * m.expert(v) + u.cos().sum(1))
    model.expert, model.beta, v = (
        hm.model("rbm", columns=30, hidden=30).double(),
        1.0,
        (rows(900, 30) > 0).double(),
    )
    expected = loss_and_gradient(brute_loss("pl", model.energy, v, False), model)
    loss = hm.objective("pl", model)(model, v)
    model.beta = 2.0
    assert_close(loss_and_gradient(loss, model), expected)


def test_random_draws_under_a_checkpoint_are_refused():
    checkpoint = torch.utils.checkpoint.checkpoint
    model = over_reals(lambda m, v, u: checkpoint(nn.functional.dropout, u, use_reentrant=False).sin().sum(1))
    with pytest.raises(RuntimeError, match="out of the checkpoint"):
        model(rows())


# Inductor would need a compiler and minutes. Its front end, where the trouble lies, is the same.
def compiled(thing):
    return torch.compile(thing, backend="aot_eager")


@pytest.mark.parametrize("make", [lambda: Rbm(4, 3), lambda: hm.model("rbm", columns=4, hidden=3)])
def test_a_model_and_a_loss_can_be_compiled(make):
    model, v = make(), all_bits(4).float()
    pl = hm.objective("pl", model)
    for ours, plain in (
        (lambda x: compiled(model)(x).sum(), lambda x: model(x).sum()),
        (
            compiled(lambda x: 2 * pl(model, x) + hm.encode(model, x).sum()),
            lambda x: 2 * pl(model, x) + hm.encode(model, x).sum(),
        ),
        (lambda x: compiled(pl)(compiled(model), x), lambda x: pl(model, x)),
    ):
        for batch in (v, v[:5], v[:7]):
            assert_close(loss_and_gradient(ours(batch), model), loss_and_gradient(plain(batch), model))


@pytest.mark.parametrize("how", ["wrapped", "in place", "function"])
def test_a_compiled_part_works_inside_an_energy(how):
    model = over_reals(lambda m, v, u: m.activation(m.layer(v)).sum(1) + u.cos().sum(1))
    model.layer, model.activation = nn.Linear(3, 4).double(), lambda x: x.tanh()
    plain = copy.deepcopy(model)
    if how == "wrapped":
        model.layer = compiled(model.layer)
    elif how == "in place":
        model.layer.compile(backend="aot_eager")
    else:
        model.activation = compiled(model.activation)
    model.energy(rows(), {})
    assert_right_by_sm(model, plain)
    assert hm.explain(model).routes["score_terms"].path == "fast"


@pytest.mark.filterwarnings("ignore:.*torch.jit.*deprecated")
@pytest.mark.parametrize("general", [False, True])
def test_a_scripted_part_works_inside_an_energy(general, tmp_path):
    model = over_reals(lambda m, v, u: m.layer(v).sum(1) + u.cos().sum(1))
    model.layer = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2), nn.Sigmoid()).double()
    plain = copy.deepcopy(model)
    model.layer = torch.jit.script(model.layer)
    for _ in range(3):
        assert_right_by_sm(model, plain, general)
    hm.train(model, "sm", rows(30), epochs=2)
    assert not torch.equal(next(model.layer.parameters()), plain.layer[0].weight)


def test_a_distribution_of_plain_numbers_leaves_hidden_units_independent():
    def energy(m, v, h, u):
        return -distributions.Normal(h @ m.W.T, m.deviation).log_prob(v).sum(1) - h.sum(1)

    model, v = Custom(hm.real(3), hm.binary(2), energy), rows()
    for model.deviation in (1.0, 0.5):
        assert_close(model(v), enumerated_free_energy(model, v))


class Fourier(hm.Model):
    def __init__(self):
        super().__init__()
        self.visible("v", hm.real(3))
        self.register_buffer("basis", torch.randn(3, 3, dtype=torch.complex64))
        self.weights = nn.Parameter(torch.zeros(3))

    def energy(self, v, h):
        return (v.to(self.basis.dtype) @ self.basis).abs().square() @ self.weights.exp()


def test_a_complex_buffer_is_saved(tmp_path):
    model, v = Fourier(), rows(40).float()
    hm.run(model, v, tmp_path, "dsm", epochs=1, verbose=False)
    assert_close(hm.load(tmp_path)(v), model(v))


def test_autocast_changes_nothing():
    model, v = Rbm(30, 30), (torch.randn(30, 30) > 0).float()
    with torch.autocast("cpu"):
        loss = hm.objective("pl", model)(model, v)
    assert torch.equal(loss, hm.objective("pl", model)(model, v))


def test_no_misuse_crashes_the_interpreter():
    script = os.path.join(os.path.dirname(__file__), "misuses.py")
    result = subprocess.run([sys.executable, "-B", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-300:] + result.stderr[-2000:]
