"""What is saved, copied or returned is whole."""

import copy
import io
import json
import pickle
import shutil
import signal

import harmonium as hm
import numpy as np
import pytest
import torch
from support import ROOT, Rbm, all_bits
from torch import nn
from torch.nn.utils import parametrizations
from torch.testing import assert_close

RELEASED = ROOT / "tests/fixtures/version-1-c39308a"
QUIET = {"epochs": 3, "verbose": False}


def bits():
    return (torch.randn(60, 4, generator=torch.Generator().manual_seed(0)) > 0.5).float()


def through_torch_save(things):
    file = io.BytesIO()
    torch.save(things, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


COPIES = [copy.deepcopy, through_torch_save, lambda things: pickle.loads(pickle.dumps(things))]


class Fitted(Rbm):
    """Its hooks set everything but parameters."""

    def __init__(self):
        super().__init__(4, 3)
        self.scale, self.offset = 1.0, torch.zeros(4)
        self.register_buffer("centre", torch.zeros(4), persistent=False)
        self.register_buffer("spread", torch.ones(1))

    def initialise(self, data):
        self.scale = 1 + data.values.mean().item()
        self.offset = data.values[0] / 7
        self.centre = data.values.mean(0)
        self.spread = 1 + data.values.std(0)
        self.register_buffer("late", data.values.std())

    def constrain(self):
        self.scale *= 1.01

    def energy(self, v, h):
        x = (v - self.centre - self.offset.to(v)) / self.spread
        return self.scale * getattr(self, "late", 1) * super().energy(x, h)


@pytest.mark.filterwarnings("ignore:.*unregistered constant", "ignore:.*worse than")
def test_a_run_returns_saves_and_resumes_all_that_the_hooks_set(tmp_path):
    def interrupt(epoch):
        if epoch.epoch == 1:
            signal.raise_signal(signal.SIGINT)

    model, v = Fitted(), all_bits(4).float()
    second, third = copy.deepcopy(model), copy.deepcopy(model)
    result = hm.run(model, bits(), tmp_path / "whole", "pl", **QUIET)
    assert result.model is model and model.scale > 1 and model.centre.min() > 0
    assert hm.objective("pl", model)(model, bits()).item() == pytest.approx(
        result.history[-1].metrics["loss"]
    )
    assert_close(hm.load(tmp_path / "whole")(v), model(v))
    with pytest.raises(KeyboardInterrupt):
        hm.run(second, bits(), tmp_path / "parts", "pl", on_epoch=interrupt, **QUIET)
    hm.run(third, bits(), tmp_path / "parts", "pl", resume=True, **QUIET)
    assert torch.equal(third(v), model(v))


@pytest.mark.parametrize("make", [lambda: Rbm(4, 3), lambda: hm.model("rbm", columns=4, hidden=3)])
@pytest.mark.parametrize("whole_run", [False, True])
def test_frozen_parameters_and_hooks_are_respected(make, whole_run, tmp_path):
    model = make()
    model.hidden_bias.requires_grad_(False)
    model.W.register_hook(lambda slope: slope * torch.tensor([0.0, 1.0, 1.0]))
    model.W.grad = torch.full((4, 3), 1e6)
    W, bias = model.W.detach().clone(), model.hidden_bias.clone()
    if whole_run:
        hm.run(model, bits(), tmp_path, "pl", dtype="float64", **QUIET)
    else:
        hm.train(model, "pl", bits(), epochs=3, initialise=False)
    assert torch.equal(model.hidden_bias, bias) and not model.hidden_bias.requires_grad
    assert torch.equal(model.W[:, 0], W[:, 0]) and (model.W[:, 1:] != W[:, 1:]).all()


class Remembering(Rbm):
    def __init__(self):
        super().__init__(4, 3)
        self.memory = lambda: {}

    def get_extra_state(self):
        return self.memory()

    def set_extra_state(self, state):
        self.memory = lambda: state


def test_extra_state_is_saved(tmp_path):
    state = {
        "name": "é\n",
        3: (1.5, None, float("inf")),
        "table": torch.eye(2),
        "z": [1j, np.float32(2), np.arange(3)],
    }
    model = Remembering()
    model.set_extra_state(state)
    model.inner = Remembering()
    model.inner.set_extra_state([7])
    hm.save(model, tmp_path / "model.safetensors")
    target = Remembering()
    target.inner = Remembering()
    hm.load(tmp_path / "model.safetensors", target)
    assert repr(target.memory()) == repr(state) and target.inner.memory() == [7]
    model.set_extra_state({"function": print})
    with pytest.raises(hm.Error, match="get_extra_state.*Return numbers"):
        hm.save(model, tmp_path / "model.safetensors")
    assert hm.load(tmp_path / "model.safetensors", target).memory()["name"] == "é\n"


class Normalised(Rbm):
    def __init__(self, kind):
        super().__init__(4, 3)
        getattr(parametrizations, kind)(self, "W")


@pytest.mark.filterwarnings("ignore:.*worse than")
@pytest.mark.parametrize("kind", ["weight_norm", "spectral_norm", "orthogonal"])
def test_a_model_with_a_parametrization_trains_and_loads(kind, tmp_path):
    model, v = Normalised(kind), all_bits(4).float()
    history = hm.run(model, bits(), tmp_path, "pl", epochs=20, verbose=False).history
    assert history[-1].metrics["loss"] < history[0].metrics["loss"]
    assert_close(hm.load(tmp_path)(v), model(v))
    assert_close(copy.deepcopy(model)(v), model(v))


@pytest.mark.parametrize("duplicate", COPIES)
@pytest.mark.parametrize("optimiser_first", [False, True])
@pytest.mark.parametrize("name", ["rbm", "centred-rbm", "mlp"])
def test_a_copied_optimiser_trains_the_copied_model_and_objective(duplicate, optimiser_first, name):
    def step(model, objective, optimiser):
        optimiser.zero_grad()
        objective(model, bits(), generator=torch.Generator().manual_seed(1)).backward()
        optimiser.step()
        return {**model.state_dict(), **objective.state_dict()}

    model = hm.model(name, columns=4, hidden=3)
    objective = hm.objective("nce", model)
    things = model, objective, torch.optim.Adam([*model.parameters(), *objective.parameters()], 0.1)
    step(*things)
    order = slice(None, None, -1 if optimiser_first else 1)
    twins = duplicate(things[order])[order]
    for _ in range(2):
        assert_close(step(*twins), step(*things), rtol=0, atol=0)


class Counting(hm.Objective):
    def prepare(self, model, data):
        self.register_buffer("mean", data.values.mean(0))

    def evaluate(self, model, batch, draws):
        return batch.mean(model(batch.values)) * self.mean.sum()


@pytest.mark.parametrize("name", ["sml", "fpcd", "nce", "own"])
@pytest.mark.parametrize("trained", [False, True])
def test_an_objective_loads_and_gives_its_state_as_any_module(name, trained):
    def make():
        return Counting() if name == "own" else hm.objective(name, model)

    model = Rbm(4, 3)
    first, second = make(), make()
    make().load_state_dict(first.state_dict())
    hm.train(model, first, bits(), epochs=1) if trained else first(model, bits())
    state = copy.deepcopy(first.state_dict())
    assert state
    second.load_state_dict(state)
    for own in (second, copy.deepcopy(second)):
        assert_close(own.state_dict(), state)
        losses = [
            one(model, 1 - bits(), generator=torch.Generator().manual_seed(1))
            for one in (copy.deepcopy(first), own)
        ]
        assert_close(*losses)


def test_strict_loading_of_an_objective_is_strict():
    model = Rbm(4, 3)
    started = hm.objective("sml", model)
    started(model, bits())
    state = started.state_dict()
    for wrong, cause in (
        ({"nonsense": torch.zeros(1)}, "Unexpected key"),
        ({**state, "more": torch.zeros(1)}, "Unexpected key"),
        ({"chains": state["chains"]}, "Missing key"),
        ({**state, "chains": torch.zeros(3, 9)}, "size mismatch"),
    ):
        with pytest.raises(RuntimeError, match=cause):
            hm.objective("sml", model).load_state_dict(wrong)
    with pytest.raises(RuntimeError, match="Missing key"):
        hm.objective("nce", model).load_state_dict({})


def test_training_goes_on_from_an_objectives_loaded_state():
    model = Rbm(4, 3)
    first, second = hm.objective("sml", model), hm.objective("sml", model)
    first(model, bits())
    second.load_state_dict(first.state_dict())
    hm.train(model, second, 1 - bits(), epochs=0)
    assert_close(second.chains, first.chains)


def test_a_built_in_model_takes_a_parametrization():
    model, v = hm.model("rbm", columns=4, hidden=3), all_bits(4).float()
    parametrizations.weight_norm(model, "W")
    plain = -nn.functional.softplus(v @ model.W + model.hidden_bias).sum(1) - v @ model.visible_bias
    assert_close(*(torch.autograd.grad(free.sum(), list(model.parameters())) for free in (model(v), plain)))


@pytest.mark.filterwarnings("ignore:.*worse than")
def test_python_files_of_release_c39308a_open(tmp_path):
    expected, v = json.loads((RELEASED / "python/expected.json").read_text()), all_bits(5).float()[:4]
    assert_close(hm.load(RELEASED / "python/run")(v).tolist(), expected["run"])
    model = parametrizations.weight_norm(Rbm(5, 2), "W")
    assert_close(
        hm.load(RELEASED / "python/parametrized.safetensors", model)(v).tolist(), expected["parametrized"]
    )
    model, objective = torch.load(RELEASED / "python/pickled.pt", weights_only=False)
    assert_close(model(v).tolist(), expected["pickled"])
    assert objective.state_dict()["chains"].tolist() == expected["chains"]
    assert objective(model, v).isfinite()

    shutil.copytree(RELEASED / "python/run", tmp_path / "run")
    options = {"epochs": 3, "batch": 10, "objective_options": {"chains": 4}, "resume": True, "verbose": False}
    epochs = []
    hm.run(Rbm(5, 2), RELEASED / "bits.csv", tmp_path / "run", "sml", on_epoch=epochs.append, **options)
    assert [epoch.epoch for epoch in epochs] == [3]
