"""Analysis leaves no trace, and threads do not disturb each other."""

import copy
import threading
from concurrent.futures import ThreadPoolExecutor

import harmonium as hm
import numpy as np
import pytest
import torch
from harmonium.sklearn import EnergyModel
from histories import Network
from support import Rbm, all_bits, over_reals, rows
from torch import nn
from torch.testing import assert_close

INSPECTIONS = {
    "explain": hm.explain,
    "is_exact": hm.is_exact,
    "objective": lambda model: hm.objective("sm", model),
    "objective_names": hm.objective_names,
    "require_smooth": hm.require_smooth,
    "check": lambda model: hm.check(model, "sm"),
    "self_check": lambda model: hm.self_check(model, "sm", torch.linspace(-1, 1, 12).view(4, 3)),
}


@pytest.mark.parametrize("inspect", INSPECTIONS.values(), ids=INSPECTIONS)
@pytest.mark.parametrize("analysed_in_evaluation", [False, True])
def test_an_inspection_leaves_no_trace(inspect, analysed_in_evaluation):
    model, fired = Network("real", 3, 4, True, {"dropout", "spectral norm"}), []
    if analysed_in_evaluation:
        inspect(model.eval())
    model.train().last.eval()
    for parameter in model.parameters():
        parameter.grad = torch.ones_like(parameter)
        parameter.register_hook(lambda slope: fired.append(slope))
    earlier = sum(parameter.square().sum() for parameter in model.parameters())

    def traces():
        tensors = [*model.parameters(), *model.buffers()]
        return (
            [(id(x), x._version, x.data_ptr(), x.requires_grad, x.tolist()) for x in tensors],
            [parameter.grad.tolist() for parameter in model.parameters()],
            [module.training for module in model.modules()],
            torch.get_rng_state().tolist(),
            len(fired),
        )

    before = traces()
    result = inspect(model)
    assert result or not isinstance(result, hm.CheckReport)
    assert traces() == before
    for slope, parameter in zip(
        torch.autograd.grad(earlier, list(model.parameters())), model.parameters(), strict=True
    ):
        assert_close(slope, 2 * parameter)
    assert len(fired) == len(list(model.parameters()))


@pytest.mark.parametrize("make", [lambda: Rbm(4, 3), lambda: hm.model("rbm", columns=4, hidden=3)])
def test_a_graph_from_before_the_first_analysis_stays_valid(make):
    model, v = make(), all_bits(4).float()
    (model.W.square().sum() + model(v).mean()).backward()
    assert_close(model.W.grad, 2 * model.W - v.T @ (v @ model.W).sigmoid() / 16)


def test_a_refusal_leaves_the_running_statistics_alone():
    model = over_reals(lambda m, v, u: m.norm(u).tanh().sum(1))
    model.norm = nn.BatchNorm1d(2).double()
    before = copy.deepcopy(model.state_dict())
    with pytest.raises(hm.Error, match="mixes rows"):
        model(rows())
    assert_close(model.state_dict(), before)


@pytest.mark.parametrize("assigns", [False, True])
def test_a_buffer_that_the_energy_updates_moves_once_a_call(assigns):
    def counting(m, v, u):
        m.calls = m.calls + 1 if assigns else m.calls.add_(1)
        return (u * m.calls.clone()).cos().sum(1)

    model, v = over_reals(counting), rows()
    model.register_buffer("calls", torch.zeros((), dtype=torch.float64))
    for call in (1, 2):
        assert_close(model(v), (v @ model.W * call).cos().sum(1) + 0.5 * v.square().sum(1))
    hm.objective("sm", model)(model, v).backward()
    assert model.calls == 3


def test_a_buffer_that_is_filled_once_stays_filled():
    def cached(m, v, u):
        if not m.ready:
            m.table.fill_(2)
            m.ready = True
        return (u * m.table).cos().sum(1)

    model, v = over_reals(cached), rows()
    model.ready = False
    model.register_buffer("table", torch.zeros(2, dtype=torch.float64))
    hm.explain(model)
    assert_close(model(v), (v @ model.W * 2).cos().sum(1) + 0.5 * v.square().sum(1))


def test_an_analysis_does_not_touch_the_draws_of_another_thread():
    entered, drawn, draws = threading.Event(), threading.Event(), []

    def noisy(m, v, u):
        if not entered.is_set():
            entered.set()
            drawn.wait(60)
        return (u + torch.randn_like(u)).cos().sum(1)

    model = over_reals(noisy)
    torch.manual_seed(5)
    with ThreadPoolExecutor() as pool:
        analysis = pool.submit(hm.explain, model)
        entered.wait(60)
        draws.append(torch.rand(3))
        drawn.set()
        analysis.result()
    draws.append(torch.rand(3))
    assert_close(torch.cat(draws), torch.rand(6, generator=torch.Generator().manual_seed(5)))


@pytest.mark.parametrize("model", [None, Network("real", 3, 4, True, {"dropout"})])
def test_estimators_in_three_threads_are_one_model(model):
    data = np.random.default_rng(0).normal(size=(60, 3))

    def codes(_):
        return EnergyModel(model, epochs=3, random_state=0).fit(data).transform(data)

    before, alone = torch.get_rng_state(), codes(0)
    with ThreadPoolExecutor(3) as pool:
        for found in pool.map(codes, range(3)):
            np.testing.assert_array_equal(found, alone)
    assert torch.equal(torch.get_rng_state(), before)


def test_threads_may_share_a_model_or_a_layer():
    first, second, v = Network("real", 3, 4, True, set()), Network("real", 3, 4, True, set()), rows().float()
    second.first = first.first
    expected = [copy.deepcopy(model)(v) for model in (first, second)]

    def work(turn):
        model = (first, second)[turn % 2]
        hm.self_check(model, "sm", v)
        return model(v)

    with ThreadPoolExecutor(4) as pool:
        for turn, found in enumerate(pool.map(work, range(12))):
            assert_close(found, expected[turn % 2])
