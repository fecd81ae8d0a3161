"""`train` with a loader, an optimiser and a scheduler of the user's own, against a loop written by hand."""

import copy
import sys

import harmonium as hm
import pyarrow as pa
import pytest
import torch
from support import over_reals, rows
from torch import nn, optim
from torch.testing import assert_close
from torch.utils.data import DataLoader, TensorDataset


def experts():
    return over_reals(lambda m, v, u: u.square().log1p().sum(1))


SCHEDULERS = {
    "epoch": lambda optimiser: optim.lr_scheduler.ExponentialLR(optimiser, 0.5),
    "step": lambda optimiser: optim.lr_scheduler.OneCycleLR(optimiser, 0.1, total_steps=12),
}


@pytest.mark.parametrize("interval", SCHEDULERS)
@pytest.mark.parametrize("labelled", [False, True])
def test_it_takes_the_steps_of_a_loop_by_hand(interval, labelled):
    data, model, seen, losses = rows(30), experts(), [], []
    loader = DataLoader(TensorDataset(data, torch.arange(30)) if labelled else data, batch_size=8)
    twin = copy.deepcopy(model)
    ours, theirs = (optim.AdamW(m.parameters(), 0.05, weight_decay=0.1) for m in (model, twin))
    scheduler, sm = SCHEDULERS[interval](theirs), hm.objective("sm", twin)
    for _ in range(3):
        for batch in data.split(8):
            theirs.zero_grad()
            losses.append(sm(twin, batch))
            losses[-1].backward()
            theirs.step()
            if interval == "step":
                scheduler.step()
        if interval == "epoch":
            scheduler.step()
    result = hm.train(
        model,
        "sm",
        loader,
        epochs=3,
        optimiser=ours,
        scheduler=SCHEDULERS[interval](ours),
        on_step=seen.append,
    )
    assert_close(model.state_dict(), twin.state_dict())
    assert [step.step for step in seen] == list(range(1, 13))
    assert [step.metrics["loss"] for step in seen] == pytest.approx([loss.item() for loss in losses])
    assert [epoch.step for epoch in result.history] == [0, 4, 8, 12]


def test_labels_are_the_context_of_a_model_that_has_one():
    class Shifted(hm.Model):
        def __init__(self):
            super().__init__()
            self.visible("x", hm.real(1))
            self.context("y", hm.one_hot(1, 2))
            self.means = nn.Parameter(torch.zeros(2))

        def energy(self, v, h):
            return 0.5 * (v[:, 0] - v[:, 1:] @ self.means).square()

    model, y = Shifted(), torch.arange(40) % 2
    x = torch.randn(40, 1) + 3 * y[:, None]
    hm.train(model, "sm", [(x, y)], epochs=2, optimiser=optim.LBFGS(model.parameters()))
    assert_close(model.means.detach(), torch.stack([x[y == 0].mean(), x[y == 1].mean()]), atol=1e-3, rtol=0)


def test_early_stopping_returns_the_best_epoch():
    model, held_out = experts(), rows(50)
    optimiser = optim.SGD(model.parameters(), 0.3)
    result = hm.train(model, "sm", rows(4), validation=held_out, epochs=200, patience=2, optimiser=optimiser)
    losses = [epoch.metrics["validation_loss"] for epoch in result.history]
    assert len(losses) == result.kept_epoch + 3
    assert hm.objective("sm", model)(model, held_out).item() == pytest.approx(min(losses))


def test_an_objectives_own_parameter_is_trained():
    model = experts()
    nce, seen = hm.objective("nce", model), []
    hm.train(model, nce, iter(rows(40).split(10)), on_step=lambda step: seen.append(step.metrics["log_z"]))
    assert len(set(seen)) == 4


def test_a_loaded_objective_loses_no_batch_of_a_generator():
    model = experts()
    started, loaded = hm.objective("nce", model), hm.objective("nce", model)
    started(model, rows(10))
    loaded.load_state_dict(started.state_dict())
    assert hm.train(model, loaded, iter(rows(40).split(10))).history[-1].step == 4


def test_mistakes_are_named():
    model, batches = experts(), list(rows(20).split(10))
    with pytest.raises(hm.Error, match="read only once"):
        hm.train(model, "sm", iter(batches), epochs=2)
    with pytest.raises(hm.Error, match="none of the model's parameters"):
        hm.train(model, "sm", batches, optimiser=optim.Adam(experts().parameters()))
    with pytest.raises(hm.Error, match="l1= is for"):
        hm.train(model, "sm", batches, l1={"W": 1.0})
    with pytest.raises(hm.Error, match="dict"):
        hm.train(model, "sm", iter([{"x": batches[0]}]))
    with pytest.raises(ZeroDivisionError):
        hm.train(model, "sm", batches, on_step=lambda _: 1 / 0)
    before = copy.deepcopy(model.state_dict())
    with pytest.raises(hm.Error, match="diverged"):
        hm.train(model, "sm", batches, optimiser=optim.SGD(model.parameters(), float("inf")))
    assert_close(model.state_dict(), before)


def test_arrow_batches_train_as_their_numbers_do():
    rows = torch.randn(60, 4, generator=torch.Generator().manual_seed(0))
    vectors = pa.FixedSizeListArray.from_arrays(rows[:, 1:].flatten().numpy(), 3)
    table = pa.table({"a": rows[:, 0].numpy(), "rest": vectors})

    def trained(batches, epochs):
        torch.manual_seed(0)
        return hm.train(hm.model("pot", columns=4, hidden=5), "sm", batches, epochs=epochs).model.C

    expected = trained(list(rows.split(20)), 2)
    assert torch.equal(trained(table.to_batches(20), 2), expected)
    assert torch.equal(trained(lambda: table.to_reader(20), 2), expected)
    assert torch.equal(trained(table.to_reader(20), 1), trained(list(rows.split(20)), 1))
    with pytest.raises(hm.Error, match="'word' holds string"):
        trained(table.append_column("word", pa.array(["x"] * 60)).to_batches(20), 1)


@pytest.mark.parametrize("notebook", [True, False])
def test_long_calls_show_progress_in_a_notebook_and_not_in_a_log(notebook, monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(hm._progress, "_DELAY", 0)
    if notebook:
        monkeypatch.setitem(sys.modules, "ipykernel", sys)
    model, rows = hm.model("rbm", columns=4, hidden=3), torch.rand(40, 4).round()
    for title, call in [
        ("training", lambda: hm.train(model, "pl", rows, epochs=2)),
        ("training", lambda: hm.train(model, "pl", list(rows.split(10)), epochs=2)),
        ("training", lambda: hm.run(model, rows, tmp_path, "pl", epochs=2)),
        ("sampling", lambda: hm.sample(model, 10, 5, plain=True)),
        ("annealing", lambda: hm.log_likelihood(model, rows, method="ais", temperatures=50)),
    ]:
        call()
        assert (f"\r{title} [" in capsys.readouterr().err) == notebook
