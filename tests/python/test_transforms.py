"""`torch.compile` without a break, the transforms of `torch.func`, and Laplacians without a model."""

import copy

import harmonium as hm
import pytest
import torch
from support import Rbm, loss_and_gradient, over_reals, rows
from torch import func, nn
from torch.testing import assert_close


def whole(function):
    torch.compiler.reset()
    return torch.compile(function, backend="aot_eager", fullgraph=True)


@pytest.mark.parametrize("name", ["sm", "dsm", "nce", "pl", "sml"])
@pytest.mark.parametrize("built_in", [False, True])
def test_a_loss_compiles_whole(name, built_in):
    real = name in ("sm", "dsm", "nce")
    own = over_reals(lambda m, v, u: u.cos().sum(1)) if real else Rbm(3, 2).double()
    model = hm.model("grbm" if real else "rbm", columns=3, hidden=2).double() if built_in else own
    twin = copy.deepcopy(model)
    ours, plain = hm.objective(name, model), hm.objective(name, twin)
    step = whole(lambda x: ours(model, x) + 2 * ours(model, x))
    for count in (8, 5, 7):
        v = rows(count) if real else (rows(count) > 0).double()
        torch.manual_seed(count)
        expected = loss_and_gradient(plain(twin, v) + 2 * plain(twin, v), twin)
        torch.manual_seed(count)
        assert_close(loss_and_gradient(step(v), model), expected)


def test_a_compiled_loss_sees_a_parameter_that_its_graph_has_changed():
    model, v = over_reals(lambda m, v, u: u.cos().sum(1)), rows()
    sm = hm.objective("sm", model)

    def halved(x):
        with torch.no_grad():
            model.W.mul_(0.5)
        return sm(model, x)

    assert_close(loss_and_gradient(whole(halved)(v), model), loss_and_gradient(sm(model, v), model))


@pytest.mark.parametrize("built_in", [False, True])
def test_the_transforms_of_a_model_agree_with_autograd(built_in):
    model = (
        hm.model("pot", columns=3, hidden=2).double()
        if built_in
        else over_reals(lambda m, v, u: u.cos().sum(1))
    )
    v, parameters = rows(4), dict(model.named_parameters())

    def of_row(x):
        return model(x[None])[0]

    assert_close(func.vmap(func.grad(of_row))(v), -hm.score(model, v))
    hessian = torch.autograd.functional.hessian(of_row, v[0])
    assert_close(func.hessian(of_row)(v[0]), hessian)
    assert_close(func.jacrev(lambda x: hm.score(model, x[None])[0])(v[0]), -hessian)
    error, variance, curvature = func.vmap(lambda x: hm.score_terms(model, x[None]))(v)
    assert_close((curvature - variance)[0, 0], hessian.trace())

    each = func.vmap(func.grad(lambda p, x: func.functional_call(model, p, x[None])[0]), (None, 0))(
        parameters, v
    )
    expected = torch.autograd.grad(model(v)[2], list(parameters.values()))
    assert_close([gradient[2] for gradient in each.values()], list(expected))
    ensemble = {name: torch.stack([x, 2 * x]).detach() for name, x in parameters.items()}
    assert_close(func.vmap(lambda p: func.functional_call(model, p, v))(ensemble)[0], model(v))


class Loss(nn.Module):
    def __init__(self, model, name):
        super().__init__()
        self.model, self.objective = model, hm.objective(name, model)

    def forward(self, v):
        return self.objective(self.model, v)


@pytest.mark.parametrize("name", ["sm", "dsm"])
def test_the_gradient_of_a_loss_belongs_to_its_draws(name):
    loss, v = Loss(over_reals(lambda m, v, u: u.cos().sum(1)), name), rows()

    def at(W):
        torch.manual_seed(1)
        return func.grad_and_value(lambda W: func.functional_call(loss, {"model.W": W}, v))(W)

    W, step = loss.model.W.detach(), 1e-6 * torch.randn_like(loss.model.W)
    assert_close((at(W + step)[1] - at(W - step)[1]) / 2, (at(W)[0] * step).sum(), rtol=1e-5, atol=0)


def test_persistent_chains_are_refused_under_a_transform():
    loss, v = Loss(Rbm(3, 2), "sml"), (rows() > 0).float()
    with pytest.raises(hm.Error, match="changes a buffer"):
        func.grad(lambda p: func.functional_call(loss, p, v))(dict(loss.named_parameters()))


def by_hessians(function, x):
    flat = [
        torch.autograd.functional.hessian(lambda y: function(y[None]).sum(), row, create_graph=True)
        for row in x
    ]
    return torch.stack([hessian.view(x[0].numel(), -1).trace() for hessian in flat])


NETWORKS = {
    "dense": lambda: nn.Sequential(
        nn.Flatten(), nn.Linear(12, 7), nn.Tanh(), nn.Linear(7, 5), nn.ReLU(), nn.Linear(5, 1)
    ),
    "convolutional": lambda: nn.Sequential(
        nn.Conv1d(3, 2, 2), nn.SiLU(), nn.Flatten(), nn.Linear(6, 1), nn.Flatten(0)
    ),
}


@pytest.mark.parametrize("kind", NETWORKS)
def test_a_modules_laplacian_is_differentiable(kind):
    network = NETWORKS[kind]().double()
    laplacian = hm.laplacian(network)
    for count in (5, 1):
        x = torch.randn(count, 3, 4, dtype=torch.float64, requires_grad=True)
        ours, theirs = laplacian(x), by_hessians(network, x)
        assert_close(ours, theirs)
        by = [x, *network.parameters()]
        assert_close(
            *(torch.autograd.grad(y.square().sum(), by, materialize_grads=True) for y in (ours, theirs))
        )


def test_a_function_may_read_any_tensor():
    raw, scale, x = torch.randn(3, 2, dtype=torch.float64, requires_grad=True), torch.ones(2), rows(4)

    def function(x):
        return (scale * (x @ W).sin()).sum(1) + x.norm(dim=1)

    laplacian = hm.laplacian(function)
    for factor in (1, 2):
        W = factor * raw.tanh()
        scale.mul_(factor)
        ours, theirs = laplacian(x), by_hessians(function, x)
        assert_close(ours, theirs)
        assert_close(*(torch.autograd.grad(y.sum(), raw, retain_graph=True) for y in (ours, theirs)))
    assert_close(hm.laplacian(lambda x: x**3)(x[:, 0]), 6 * x[:, 0])
    with pytest.raises(hm.Error, match="one number a row"):
        hm.laplacian(torch.sin)(x)
    with pytest.raises(hm.Error, match="mixes rows"):
        hm.laplacian(lambda x: (x - x.mean(0)).square().sum(1))(x)


def test_every_public_name_has_a_docstring():
    assert [name for name in hm.__all__ if name != "__version__" and not getattr(hm, name).__doc__] == []
