"""Samplers, questions, runs and files, from Python."""

import json
import os
import re
import signal
import subprocess
import sys

import harmonium as hm
import numpy as np
import pandas as pd
import pytest
import torch
from support import ROOT, Rbm, all_bits
from torch.testing import assert_close


def command(*words):
    output = subprocess.run(
        [os.environ["HARMONIUM_COMMAND"], *map(str, words), "--json"], capture_output=True, check=True
    )
    return json.loads(output.stdout)


def strong_rbm():
    model = Rbm(4, 3).double()
    with torch.no_grad():
        model.W.normal_()
    return model


def bits(count=200):
    return torch.randint(2, (count, 2)).repeat(1, 2).float()


class FlipLoss(hm.Objective):
    supports = ("binary",)

    def prepare(self, model, data):
        self.register_buffer("calls", torch.zeros(()))

    def after_step(self, model):
        self.calls = self.calls + 1

    def evaluate(self, model, batch, draws):
        loss = batch.mean(torch.nn.functional.softplus(-hm.flip_differences(model, batch.values)).sum(1))
        return loss, {"half": loss / 2}


@pytest.mark.parametrize("sampler", ["gibbs", "single-site", "gwg", hm.Sampler(temperatures=3)])
def test_samples_follow_enumeration(sampler):
    model, states = strong_rbm(), all_bits(4)
    mean = (-model(states)).softmax(0).detach() @ states
    values = hm.sample(model, 2000, 40, sampler).values
    assert ((values.mean(0) - mean).abs() < 4.5 * (mean * (1 - mean) / 2000).sqrt()).all()


def test_conditionals_and_likelihoods_follow_enumeration():
    model, states = strong_rbm(), all_bits(4)
    log_p = (-model(states)).log_softmax(0).detach()
    assert hm.log_likelihood(model, states).log_likelihood == pytest.approx(log_p.mean().item())
    assert_close(hm.hidden_given(model, states)["h"].mean(), (states @ model.W).sigmoid())
    assert_close(hm.reconstruct(model, states), ((states @ model.W).sigmoid() @ model.W.T).sigmoid())
    assert_close(hm.condition_on(model, [[0, 0, 0, np.nan]]).mean[0, 3], log_p[:2].softmax(0)[1])
    assert hm.check(model, ["pl"])
    assert "<math" in hm.explain(model)._repr_html_()


def test_an_objective_written_in_python_is_checked_and_trains_as_the_built_in_one(tmp_path):
    data, options = bits(), {"epochs": 3, "verbose": False, "hidden": 3}
    assert hm.check(Rbm(3, 2), FlipLoss())
    ours, theirs = (
        hm.run("rbm", data, tmp_path / name, objective, lr=0.01, model_options={}, **options)
        for name, objective in (("ours", FlipLoss()), ("theirs", hm.objective("pl", Rbm(4, 3))))
    )
    assert_close(ours.model.W, theirs.model.W)
    assert "half" in ours.history[-1].metrics
    objective = FlipLoss()
    hm.train(Rbm(4, 3), objective, data, epochs=3)
    assert objective.calls == 6


def test_a_run_stops_at_ctrl_c_and_resumes_to_the_same_bits(tmp_path):
    def interrupt(epoch):
        if epoch.epoch == 2:
            signal.raise_signal(signal.SIGINT)

    data = bits()
    first, second = Rbm(4, 3), Rbm(4, 3)
    second.load_state_dict(first.state_dict())
    options = {"objective": "sml", "epochs": 5, "verbose": False}
    hm.run(first, data, tmp_path / "whole", **options)
    with pytest.raises(KeyboardInterrupt):
        hm.run(second, data, tmp_path / "parts", on_epoch=interrupt, **options)
    resumed = []
    hm.run(second, data, tmp_path / "parts", resume=True, on_epoch=resumed.append, **options)
    assert [epoch.epoch for epoch in resumed] == [3, 4, 5]
    assert torch.equal(first.W, second.W)
    assert torch.equal(hm.load(tmp_path / "parts").W, first.W)
    page = hm.report(
        [tmp_path / "whole", tmp_path / "parts"], tmp_path / "report.html", steps=5, verbose=False
    )
    assert "<math" in page.read_text()


def test_built_in_models_pass_between_python_and_the_command_line(tmp_path):
    data = 5 + 3 * np.random.default_rng(0).normal(size=(100, 3))
    np.save(tmp_path / "x.npy", data)
    command(
        "train", "--model", "grbm", "--data", tmp_path / "x.npy", "--epochs", 2, "--out", tmp_path / "run"
    )
    model = hm.load(tmp_path / "run")
    with torch.no_grad():
        model.W.mul_(2)
    hm.save(model, tmp_path / "changed.safetensors")
    theirs = command(
        "loss",
        "--params",
        tmp_path / "changed.safetensors",
        "--objective",
        "sm",
        "--data",
        tmp_path / "x.npy",
    )
    ours = hm.objective("sm", model)(model, hm.to_units(model, hm.prepare(model, data)))
    assert ours.item() == pytest.approx(theirs["loss"], rel=1e-5)


def test_a_data_frame_is_imputed_and_predicted(tmp_path):
    random = np.random.default_rng(0)
    large = random.random(300) < 0.5
    frame = pd.DataFrame(
        {
            "kind": np.where(large, "ox", "hen, red"),
            "weight": 10 * large + random.normal(size=300),
            "tall": large,
        }
    )
    model = hm.run("table", frame, tmp_path, verbose=False).model
    holes = frame.astype({"tall": "boolean", "kind": "category"}).set_index(frame.index + 7)
    for place in range(3):
        holes.iloc[place::3, place] = None
    filled = hm.impute(model, holes)
    assert filled.index.equals(holes.index) and filled.dtypes.equals(holes.dtypes)
    assert (filled["kind"].to_numpy() == frame["kind"].to_numpy()).all()
    assert (filled["tall"].to_numpy() == large).all()
    assert np.abs(filled["weight"].to_numpy() - frame["weight"].to_numpy()).max() < 5
    assert hm.impute(model, holes, draws=2)["kind"].isin(["ox", "hen, red"]).sum() == 600
    assert hm.predict(model, frame[["weight", "tall", "kind"]], "kind").scores["error"] == 0


def test_a_warning_is_pythons():
    with pytest.warns(UserWarning, match="scale"):
        hm.train(hm.model("grbm", columns=2, hidden=2), "sm", 100 * torch.randn(20, 2), epochs=0)


def test_the_tutorial_runs(tmp_path):
    code = "\n".join(
        re.findall(r"```python\n(.*?)```", (ROOT / "docs/guides/python.md").read_text(), re.DOTALL)
    )
    assert "hm.run(" in code
    result = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "report.html").exists()


def test_the_page_on_noise_levels_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for code in re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/guides/noise-levels.md").read_text(), re.DOTALL
    ):
        exec(code, names)
    assert names["weights"].tolist() == pytest.approx([0.7, 0.2, 0.1], abs=0.05)
    assert names["model"].present_level() == 1


def test_the_page_on_pytorch_projects_runs(tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/guides/pytorch.md").read_text(), re.DOTALL)
    (script,) = (block for block in blocks if block.startswith("# ranks.py"))
    blocks.remove(script)
    (tmp_path / "ranks.py").write_text(script)
    on_loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    for words in (
        ["-c", "\n".join(blocks)],
        ["-m", "torch.distributed.run", *on_loopback, "--nproc-per-node=2", "ranks.py"],
    ):
        environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo"}
        result = subprocess.run(
            [sys.executable, *words], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stderr
    assert hm.load(tmp_path / "rbm.safetensors").W.shape == (8, 4)


def test_the_page_on_domains_finds_its_three_edges(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for language, code in re.findall(
        r"```(python|sh)\n(.*?)```", (ROOT / "docs/guides/domains.md").read_text(), re.DOTALL
    ):
        if language == "python":
            exec(code, {})
            continue
        for line in code.splitlines():
            subprocess.run(
                [os.environ["HARMONIUM_COMMAND"], *line.split()[1:]], check=True, capture_output=True
            )
    edges = pd.read_csv("edges.csv").query("score > 0")
    assert list(zip(edges.i, edges.j, strict=True)) == [(1, 2), (2, 3), (3, 4)]
    assert "the strongest 3 of 3 couplings" in (tmp_path / "graph.html").read_text()
