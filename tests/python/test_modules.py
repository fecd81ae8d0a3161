"""Models and objectives behave as PyTorch's modules do."""

import copy
import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
import weakref

import harmonium as hm
import pytest
import torch
from support import Custom, Rbm, all_bits, over_reals, rows
from torch import nn
from torch.testing import assert_close

KINDS = [
    lambda: Rbm(4, 3),
    lambda: hm.model("rbm", columns=4, hidden=3),
    lambda: hm.model("centred-rbm", columns=4, hidden=3),
]
COPIES = [copy.deepcopy, lambda module: pickle.loads(pickle.dumps(module))]


@pytest.mark.parametrize("make", KINDS)
@pytest.mark.parametrize("duplicate", COPIES)
def test_a_copy_is_equal_and_independent(make, duplicate):
    model, v = make(), all_bits(4)
    model(v.float())
    before = model.double()(v).detach()
    twin = duplicate(model)
    assert_close(twin(v), before)
    optimiser = torch.optim.SGD(twin.parameters(), lr=1)
    hm.objective("pl", twin)(twin, v[:3]).backward()
    optimiser.step()
    assert not torch.allclose(twin(v), before)
    assert_close(model(v), before)
    model.load_state_dict(twin.state_dict())
    assert_close(model(v), twin(v))


@pytest.mark.parametrize("make", KINDS)
def test_a_model_is_freed(make):
    model = make()
    hm.objective("pl", model)(model, all_bits(4).float()).backward()
    watched = weakref.ref(model)
    del model
    gc.collect()
    assert watched() is None


@pytest.mark.parametrize("how", ["deepcopy", "pickle", "state_dict"])
def test_an_objective_keeps_its_chains(how):
    model, v = Rbm(4, 3), all_bits(4).float()
    first = hm.objective("sml", model)
    first(model, v)
    second = hm.objective("sml", model) if how == "state_dict" else COPIES[how == "pickle"](first)
    if how == "state_dict":
        second.load_state_dict(first.state_dict())
    losses = [own(model, v, generator=torch.Generator().manual_seed(1)) for own in (first, second)]
    assert_close(*losses)


def test_an_objective_shows_its_parameters_before_its_first_call():
    model = over_reals(lambda m, v, u: u.square().sum(1))
    objective = hm.objective("nce", model)
    (log_z,) = objective.parameters()
    objective(model, rows(20)).backward()
    assert log_z.grad.abs() > 0


def test_modes_of_submodules_survive_training():
    model = over_reals(lambda m, v, u: m.norm(u).tanh().sum(1))
    model.norm = nn.BatchNorm1d(2).double().eval()
    hm.train(model, "sm", rows(20), epochs=1)
    assert model.training and not model.norm.training


def test_a_hook_may_assign_a_buffer():
    class Centred(Rbm):
        def initialise(self, data):
            self.centre = data.mean(data.values)

        def energy(self, v, h):
            return super().energy(v - self.centre, h)

    model = Centred(4, 3)
    model.register_buffer("centre", torch.zeros(4))
    hm.train(model, "pl", all_bits(4), epochs=1)
    assert_close(model.centre, torch.full((4,), 0.5))


@pytest.mark.parametrize("kind", [ZeroDivisionError, RuntimeError, KeyboardInterrupt])
@pytest.mark.parametrize("use", [hm.explain, hm.check, lambda model: hm.train(model, "sm", rows(), epochs=1)])
def test_an_exception_arrives_with_its_traceback(kind, use):
    def faulty(m, v, h, u):
        raise kind("mine")

    with pytest.raises(kind, match="mine") as caught:
        use(Custom(hm.real(3), None, faulty))
    assert traceback.extract_tb(caught.tb)[-1].name == "faulty"


def test_slips_are_named():
    with pytest.raises(hm.Error, match="declare it with hidden"):
        type("Slip", (Rbm,), {"energy": lambda self, v, h: h["g"]})(2, 2)(torch.ones(1, 2))
    with pytest.raises(hm.Error, match="must return a tensor"):
        Custom(hm.real(3), None, lambda m, v, h, u: None)(rows())
    with pytest.raises(hm.Error, match="These would work"):
        hm.objective("sm", Rbm(2, 2))


def test_a_long_call_lets_other_threads_run_and_can_be_interrupted():
    model = hm.model("rbm", columns=50, hidden=50)
    # The timer's thread can only fire while the call has released the lock.
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        hm.advance(model, torch.zeros(10, 50), steps=10**10)
    assert hm.advance(model, torch.zeros(10, 50)).v.shape == (10, 50)


def test_another_pytorch_is_refused_at_import():
    code = "import torch; torch.__version__ = '1.4.0'; import harmonium"
    assert (
        "but 1.4.0 is installed"
        in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )


def test_a_member_that_a_hook_changes_takes_effect_in_training():
    class Cooled(Custom):
        temperature = 2.0

        def constrain(self):
            self.temperature *= 0.9

    def trained(general):
        torch.manual_seed(0)
        model = Cooled(hm.real(3), None, lambda m, v, h, u: u.tanh().sum(1) / m.temperature + (v * v).sum(1))
        model.force_general_path(general)
        hm.train(model, "sm", torch.randn(100, 3), epochs=2, batch=10)
        return model.W

    assert_close(trained(general=False), trained(general=True))


def test_a_parametrization_that_is_cached_keeps_its_values_and_gradient():
    model = over_reals(lambda m, v, u: u.tanh().sum(1))
    nn.utils.parametrize.register_parametrization(model, "W", nn.Tanh())
    v, original = torch.randn(4, 3, dtype=torch.float64), model.parametrizations.W.original
    for _ in range(3):
        with torch.no_grad():
            original += 0.1
        with nn.utils.parametrize.cached():
            ours = model(v).sum() + model.W.sum()
        plain = model.energy(v, {}).sum() + original.tanh().sum()
        assert_close(*(torch.autograd.grad(loss, original) for loss in (ours, plain)))


def test_the_tapes_of_a_model_can_be_printed():
    assert "fused region" in hm.explain_tapes(over_reals(lambda m, v, u: u.tanh().sum(1)))
