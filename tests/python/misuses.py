"""Odd things to do with a model. Each may work or raise, but must harm neither Python nor the model."""

import copy
import gc
import warnings

import harmonium as hm
import torch
from support import Rbm, over_reals, rows
from torch import func, nn
from torch.autograd import forward_ad


def loss_of(model, v):
    return hm.objective("pl" if model._visible[0][1].support == "binary" else "sm", model)(model, v)


class Subclass(torch.Tensor):
    pass


def dual(model, v):
    with forward_ad.dual_level():
        return model(forward_ad.make_dual(v, torch.ones_like(v)))


def after(change):
    def misuse(model, v):
        twin = copy.deepcopy(model)
        loss = loss_of(twin, v)
        change(twin)
        loss.backward()
        return loss_of(twin, v)

    return misuse


def resized(model):
    for parameter in model.parameters():
        parameter.data = parameter.data.flatten()[:1].clone()


def in_energy(work):
    def misuse(model, v):
        own = over_reals(lambda m, x, u: work(m, x, u))
        own.lazy = nn.LazyLinear(2, dtype=torch.float64) if work is lazy else None
        return loss_of(own, rows()).backward()

    return misuse


def lazy(m, x, u):
    return m.lazy(x).tanh().sum(1)


def swallowed(m, x, u):
    try:
        x @ x
    except RuntimeError:
        return u.cos().sum(1)
    return u.cos().sum(1)


MISUSES = {
    "vmap": lambda m, v: torch.vmap(m)(v[None].expand(2, -1, -1)),
    "grad": lambda m, v: func.grad(lambda x: m(x).sum())(v),
    "hessian": lambda m, v: func.hessian(lambda x: m(x).sum())(v[:1]),
    "grad by parameters": lambda m, v: func.grad(lambda p: func.functional_call(m, p, v).sum())(
        dict(m.named_parameters())
    ),
    "ensemble": lambda m, v: torch.vmap(lambda p: func.functional_call(m, p, v))(
        func.stack_module_state([m, copy.deepcopy(m)])[0]
    ),
    "vmap of a loss": lambda m, v: torch.vmap(lambda x: loss_of(m, x))(v[None]),
    "functionalize": lambda m, v: func.functionalize(lambda x: loss_of(m, x))(v),
    "forward mode": dual,
    "jit.trace": lambda m, v: torch.jit.trace(m, v)(v),
    "jit.script": lambda m, v: torch.jit.script(m)(v),
    "fx": lambda m, v: torch.fx.symbolic_trace(m),
    "make_fx": lambda m, v: torch.fx.experimental.proxy_tensor.make_fx(
        lambda x: loss_of(m, x), tracing_mode="symbolic", _allow_non_fake_inputs=True
    )(v),
    "export": lambda m, v: torch.export.export(m, (v,)),
    "fullgraph": lambda m, v: torch.compile(m, fullgraph=True, backend="eager")(v),
    "meta": lambda m, v: loss_of(copy.deepcopy(m).to("meta"), v.to("meta")),
    "half": lambda m, v: loss_of(copy.deepcopy(m).half(), v.half()),
    "sparse": lambda m, v: loss_of(m, v.to_sparse()),
    "nested": lambda m, v: loss_of(m, torch.nested.nested_tensor(list(v))),
    "subclass": lambda m, v: loss_of(m, v.as_subclass(Subclass)),
    "no rows": lambda m, v: loss_of(m, v[:0]),
    "one axis": lambda m, v: loss_of(m, v[0]),
    "expanded": lambda m, v: loss_of(m, v[:1].expand(40, -1)).backward(),
    "not finite": lambda m, v: loss_of(m, v / 0).backward(),
    "no model": lambda m, v: hm.objective("nce", m)(None, v),
    "no chains": lambda m, v: hm.advance(m, hm.Chains(None)),
    "units out of range": lambda m, v: hm.flip_differences(m, v, torch.tensor([10**6])),
    "a statistic out of range": lambda m, v: hm.hidden_given(m, v)["h"].expected_statistic(9),
    "a covariance out of range": lambda m, v: hm.hidden_given(m, v)["h"].covariance(-3, 9),
    "a column out of range": lambda m, v: hm.log_conditional(m, v, -(10**6)),
    "second order": lambda m, v: torch.autograd.grad(
        loss_of(m, v), list(m.parameters()), create_graph=True, allow_unused=True
    ),
    "another model": lambda m, v: (lambda own: (own(m, v), own(hm.model("mlp", columns=v.shape[1]), v)))(
        hm.objective("fpcd", m)
    ),
    "fewer parameters": lambda m, v: (lambda own: (own(m, v), own.after_step(over_reals(None))))(
        hm.objective("fpcd", m)
    ),
    "cast before backward": after(lambda m: m.to(torch.float16)),
    "resize before backward": after(resized),
    "delete before backward": after(lambda m: delattr(m, "W")),
    "recursion": in_energy(lambda m, x, u: m(x)),
    "explain inside": in_energy(lambda m, x, u: hm.explain(m)),
    "cast inside": in_energy(lambda m, x, u: m.half() and u.sum(1)),
    "new parameter inside": in_energy(
        lambda m, x, u: setattr(m, "W", nn.Parameter(m.W.clone())) or u.cos().sum(1)
    ),
    "sparse inside": in_energy(
        lambda m, x, u: torch.sparse.mm(torch.eye(3).double().to_sparse(), x.T).cos().sum(0)
    ),
    "script inside": in_energy(lambda m, x, u: torch.jit.script(nn.Softsign())(u).sum(1)),
    "backward inside": in_energy(lambda m, x, u: u.sum().backward(retain_graph=True) or u.cos().sum(1)),
    "lazy": in_energy(lazy),
    "swallowed error": in_energy(swallowed),
    "cycle": in_energy(lambda m, x, u: setattr(m, "itself", m) or u.cos().sum(1)),
}


def main():
    warnings.simplefilter("ignore")
    makers = {
        "python": lambda: Rbm(30, 30),
        "rbm": lambda: hm.model("rbm", columns=30, hidden=30),
        "grbm": lambda: hm.model("grbm", columns=30, hidden=30),
    }
    v = (torch.randn(30, 30) > 0).float()
    for name, misuse in MISUSES.items():
        for kind, make in makers.items():
            for analysed in (False, True):
                model = make()
                expected = loss_of(model if analysed else copy.deepcopy(model), v)
                print(name, kind, analysed, end=": ", flush=True)
                try:
                    misuse(model, v)
                    print("works")
                except Exception as error:
                    print(type(error).__name__, str(error)[:100].replace("\n", " "))
                assert torch.equal(loss_of(model, v), expected)
        gc.collect()


if __name__ == "__main__":
    main()
