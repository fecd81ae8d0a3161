"""Each term's own route: awkward terms, registered operations, and what `explain` says of them."""

import harmonium as hm
import numpy as np
import pytest
import torch
from scipy import special
from torch import nn
from torch.testing import assert_close


class Summed(hm.Model):
    """A layer of filters, and one more term."""

    def __init__(self, term, units=hm.real, columns=6):
        super().__init__()
        self.visible("v", units(columns))
        self.W = nn.Parameter(torch.randn(columns, columns) / columns**0.5)
        self.register_buffer("graph", torch.eye(columns).roll(1, 0).add(torch.eye(columns)).to_sparse())
        self.term = term

    def energy(self, v, h):
        return nn.functional.softplus(v @ self.W).sum(1) + v.square().sum(1) + self.term(self, v)


def loss_and_gradients(model, name, v):
    loss = hm.objective(name, model)(model, v)
    return loss, torch.autograd.grad(loss, list(model.parameters()), materialize_grads=True)


def assert_paths_agree(model, name, v, **tolerances):
    assert hm.explain(model).objectives[name].path == "fast"
    fast = loss_and_gradients(model, name, v)
    model.force_general_path()
    assert_close(fast, loss_and_gradients(model, name, v), **tolerances)


def shifted(m, v):
    x = torch.zeros_like(v)
    x[:, 1:] = v[:, :-1]
    return (x * v).sin() @ m.W[0]


AWKWARD = {
    "a write through a view": shifted,
    "a sparse graph": lambda m, v: torch.sparse.mm(m.graph, v.T).T.tanh() @ m.W[0],
    "phases": lambda m, v: torch.exp(1j * v * m.W[0]).mean(1).abs() ** 2,
    "a complex function with no rule": lambda m, v: torch.complex(v[:, :2], m.W[0, :2]).sinh().real.sum(1),
    "another type": lambda m, v: (v[:, :2] * m.W[0, :2]).double().exp().sum(1).log().to(v.dtype),
    "determinants": lambda m, v: (lambda x: (x @ x.mT + torch.eye(2)).logdet())(v.view(-1, 2, 3) * m.W[0, 0]),
}


@pytest.mark.parametrize("name", ["sm", "pl"])
@pytest.mark.parametrize("term", AWKWARD)
def test_an_awkward_term_leaves_the_others_their_routes(term, name):
    model = Summed(AWKWARD[term], hm.real if name == "sm" else hm.spin, 6)
    routes = {x.term: x.route for x in hm.explain(model).terms}
    assert routes["softplus(mm(v))"] == ("closed form" if name == "sm" else "rank-one changes")
    v = torch.randn(40, 6)
    assert_paths_agree(model, name, v if name == "sm" else v.sign(), rtol=1e-4, atol=1e-4)


def test_a_sparse_buffer_is_saved(tmp_path):
    model, other = (Summed(AWKWARD["a sparse graph"]) for _ in range(2))
    model.graph = torch.randn(6, 6).relu().to_sparse()
    hm.save(model, tmp_path / "model.safetensors")
    v = torch.randn(3, 6)
    assert_close(hm.load(tmp_path / "model.safetensors", model=other)(v), model(v))


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.GRU(2, 3, 2, batch_first=True, bidirectional=True),
        lambda: nn.LSTM(2, 4, bias=False, proj_size=3),
        lambda: nn.RNN(2, 3, batch_first=True),
    ],
)
def test_a_recurrent_layer_is_its_equations(make):
    def term(m, v):
        steps = v.view(-1, 3, 2)
        outputs = (
            m.layer(steps)[0] if m.layer.batch_first else m.layer(steps.transpose(0, 1))[0].transpose(0, 1)
        )
        return outputs.square().sum((1, 2))

    model = Summed(term)
    model.layer = make()
    v = torch.randn(5, 6).double()
    assert_close(model.double()(v), model.energy(v, {}))
    assert_paths_agree(model, "sm", v)


def from_numpy(function):
    return lambda x: torch.as_tensor(function(x.numpy()))


def test_a_registered_function_may_come_from_scipy():
    dawson = hm.register_operation("dawson", from_numpy(special.dawsn), lambda x: 1 - 2 * x * dawson(x))
    model = Summed(lambda m, v: dawson(v @ m.W).sum(1)).double()
    assert {term.route for term in hm.explain(model).terms} == {"closed form"}
    report = hm.check(model, "sm")
    assert report and report.rows[0].check == "registered rules"
    assert_paths_agree(model, "sm", torch.randn(5, 6).double())


def test_a_custom_function_is_named_and_registering_it_is_the_remedy():
    class Cube(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return x**3

        @staticmethod
        def backward(context, upstream):
            return 3 * context.saved_tensors[0] ** 2 * upstream

    (term,) = hm.explain(Summed(lambda m, v: Cube.apply(v).sin().sum(1))).terms
    assert "custom autograd function" in term.operation and "register_operation" in term.remedy
    cube = hm.register_operation("cube", Cube.apply)
    assert_paths_agree(Summed(lambda m, v: cube(v).sin().sum(1)).double(), "sm", torch.randn(5, 6).double())


def test_a_faulty_rule_is_named():
    def on_spins(function):
        return Summed(lambda m, v: function(v @ m.W).sum(1), hm.spin, 3)

    wrong = hm.register_operation("wrong", torch.sin, lambda x: 1.01 * x.cos())
    assert "derivative 1 of 'registered::wrong'" in hm.check(on_spins(wrong), "pl").rows[0].detail
    scale = nn.Parameter(torch.ones(()))
    with pytest.raises(hm.Error, match="reads a parameter"):
        hm.explain(on_spins(hm.register_operation("scaled", lambda x: scale * x)))
    opaque = hm.register_operation("opaque", from_numpy(np.sin), lambda x: from_numpy(np.cos)(x.detach()))
    with pytest.raises(hm.Error, match="cannot follow the slopes"):
        hm.score_terms(Summed(lambda m, v: opaque(v).sum(1)), torch.randn(3, 6))


def test_a_slow_term_is_named_with_its_cause():
    model = Summed(lambda m, v: (1 + 0.1 * v.tanh()).prod(1), columns=64)
    slow, *others = hm.explain(model).terms
    assert (slow.operation, slow.route) == ("prod", "a pass for each of 64 units")
    assert "exp(sum(log x))" in slow.remedy
    assert all(term.gradients < 3 and not term.operation for term in others)


def test_a_kink_on_new_ground_is_found():
    @torch.library.custom_op("test_routes::far_kink", mutates_args=())
    def far_kink(x: torch.Tensor) -> torch.Tensor:
        return (x - 20).abs()

    far_kink.register_autograd(
        lambda context, upstream: upstream * (context.saved_tensors[0] - 20).sign(),
        setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
    )
    model = Summed(lambda m, v: far_kink(v).sum(1)).double()
    v = torch.randn(20, 6).double()
    hm.score_terms(model, v)
    with pytest.raises(hm.Error, match="kink"):
        hm.score_terms(model, v + 20)
