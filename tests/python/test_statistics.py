"""Comparisons, standard errors and efficiencies, against enumeration and repeated fits."""

import math
import os

import harmonium as hm
import numpy as np
import pandas as pd
import pytest
import torch
from support import all_bits
from torch.testing import assert_close

REPEATS = int(os.environ.get("REPEATS", "60"))


def ising(count, scale):
    model = hm.model("ising", shape=count).double()
    J = scale * torch.randn(count, count, dtype=torch.float64).triu(1)
    model.J.data.copy_(J + J.T)
    model.field.data.normal_(std=scale)
    return model


def energies(model, s):
    return (-0.5 * (s @ model.J * s).sum(1) - s @ model.field).detach()


def draws(model, count):
    states = 2 * all_bits(len(model.field)) - 1
    return states[torch.multinomial((-energies(model, states)).softmax(0), count, True)]


def fitted(rows, objective="pl", weights=None):
    model = hm.model("ising", shape=rows.shape[1]).double()
    hm.train(model, objective, rows, weights=weights, epochs=0, lbfgs=300, self_check=False)
    return model


def assert_covers(covered, what, repeats=None):
    share = np.mean(covered)
    print(f"{what}: {100 * share:.1f}% of {len(covered)}")
    assert abs(share - 0.95) <= 3.1 * math.sqrt(0.95 * 0.05 / (repeats or len(covered)))


@pytest.mark.parametrize("method", ["exact", "ais"])
def test_the_intervals_of_compare_cover_the_exact_differences(method):
    truth, models = ising(6, 0.4), [ising(6, 0.5), ising(6, 0.5)]
    states = 2 * all_bits(6) - 1
    weights = (-energies(truth, states)).softmax(0)

    def exact(model):
        margins = 2 * states * (states @ model.J + model.field).detach()
        return {
            "pl": weights @ -margins.sigmoid().log().sum(1),
            "rm": weights @ (-margins).sigmoid().square().sum(1),
            "log-likelihood": weights @ (-energies(model, states)).log_softmax(0),
        }

    covered = {name: [] for name in exact(truth)}
    for seed in range(REPEATS):
        # With so many rows and so short an annealing, the error of log Z is a large part of the whole.
        rows = draws(truth, 300 if method == "exact" else 10_000)
        for one in hm.compare(models, rows, method, chains=50, temperatures=20, seed=seed).differences:
            gap = exact(models[0])[one.measure] - exact(models[1])[one.measure]
            covered[one.measure].append(abs(one.difference - gap.item()) < 1.96 * one.error)
    for name, values in covered.items():
        assert_covers(values, f"{name} by {method}")


def test_runs_with_other_preprocessing_are_compared_in_the_units_of_the_data(tmp_path):
    x = 20 * torch.randn(1500, 3).double() @ torch.randn(3, 3).double() + 100
    runs = [str(tmp_path / name) for name in ("standardised", "whitened", "reduced")]
    for run, flags in zip(
        runs, [{"standardise": True}, {"whiten": "pca"}, {"whiten": "pca", "components": 2}], strict=True
    ):
        hm.run("factor-analysis", x[:1000], out=run, hidden=1, epochs=3, **flags)
    (found,) = hm.compare(runs[:2], x[1000:]).differences
    raw = [
        hm.log_likelihood(model, hm.prepare(model, x[1000:])).log_likelihood
        + model.preprocessing.log_jacobian()
        for model in map(hm.load, runs[:2])
    ]
    assert found.measure == "log-likelihood"
    assert found.difference == pytest.approx(raw[0] - raw[1], abs=4 * found.error)
    with pytest.raises(hm.Error, match=r"standardised and .*reduced cannot be compared"):
        hm.compare(runs, x[1000:])
    assert "trained on these rows" in hm.compare(runs[:2], x[:1000]).notes[0]


def test_a_model_is_no_better_than_itself():
    model = ising(4, 0.5)
    assert [one.better for one in hm.compare([model, model], draws(model, 100)).differences] == [None] * 3


def test_products_with_the_hessian_give_the_errors_of_the_dense_sandwich():
    rows = draws(ising(12, 0.2), 2000)
    model = fitted(rows)
    value, error = hm.estimate(model, "pl", rows, lambda m: m.J[2, 5])
    assert value == model.J[2, 5]
    assert_close(error, hm.standard_errors(model, "pl", rows)["J"][2, 5], rtol=1e-4, atol=0)
    assert_close(hm.estimate(model, "pl", rows, lambda m: m.J[2, 5].exp()).error, value.exp() * error)


def test_entries_that_a_rotation_changes_are_warned_of():
    rows = torch.randn(2000, 2).double() @ torch.randn(2, 7).double() + torch.randn(2000, 7).double()
    model = hm.model("factor-analysis", shape=7, hidden=2).double()
    hm.train(model, "sm", rows, epochs=5, lbfgs=300)
    with pytest.warns(UserWarning, match="do not determine 1 of"):
        hm.estimate(model, "sm", rows, lambda m: torch.stack([m.W[0, 1], m.W[0].square().sum()]))


def test_a_model_of_thousands_of_entries_has_errors_for_those_that_are_asked():
    # Each coupling of independent spins is estimated like a correlation, with a little lost to the others.
    rows = 2.0 * (torch.rand(3000, 120) < 0.5).double() - 1
    model = fitted(rows)
    with pytest.raises(hm.Error, match="free entries.*hm.estimate"):
        hm.standard_errors(model, "pl", rows)
    errors = hm.estimate(model, "pl", rows, lambda m: m.J[0, 1:3]).error
    assert_close(errors, torch.full_like(errors, 1 / math.sqrt(3000 - 120)), rtol=0.1, atol=0)


@pytest.mark.filterwarnings("ignore:.*off centre")
def test_intervals_carry_the_information_that_holes_take_away():
    truth, covered, ratios = ising(4, 0.3), [], []
    for _ in range(REPEATS // 2):
        whole = draws(truth, 600)
        rows = whole.scatter(1, torch.randint(4, (600, 1)), math.nan)  # No row is complete.
        model = fitted(rows)
        errors = hm.standard_errors(model, "pl", rows)["J"]
        pairs = errors.triu(1) > 0
        covered += ((model.J - truth.J).abs() < 1.96 * errors)[pairs].tolist()
        ratios.append((errors[pairs] * math.sqrt(600)).mean())
    assert_covers(covered, "with holes", len(covered) // 2)
    assert min(ratios) > 1.3  # Each pair is seen in half of the rows.


def test_maximum_likelihood_has_the_inverse_fisher_information():
    model = ising(4, 0.5)
    s = 2 * all_bits(4) - 1
    i, j = torch.triu_indices(4, 4, 1)
    statistics = torch.cat([s[:, i] * s[:, j], s], 1)
    least = statistics.T.cov(correction=0, aweights=(-energies(model, s)).softmax(0)).inverse().diagonal()
    found = hm.efficiency(model, ["ml", "pl"])
    assert found["ml"].overall == pytest.approx(1, abs=1e-5)
    assert_close(found["ml"].variances["J"][i, j], least[:6])
    assert_close(found["pl"].least_variances["field"], least[6:])
    assert found["pl"].worst < found["pl"].overall < 1


@pytest.mark.parametrize("objective", ["pl", "rm", "mpf", "gsm"])
def test_the_predicted_variances_are_those_of_repeated_fits(objective):
    model, states = ising(4, 0.35), 2 * all_bits(4) - 1
    law = torch.distributions.Multinomial(100_000, (-energies(model, states)).softmax(0))
    errors = torch.stack(
        [
            (fitted(states, objective, law.sample()).J - model.J).square().sum().detach()
            for _ in range(REPEATS)
        ]
    )
    predicted = hm.efficiency(model, objective)[objective].variances["J"].sum() / 100_000
    assert abs(errors.mean() - predicted) < 3.5 * errors.std() / math.sqrt(REPEATS)


def questionnaire(count):
    """Likert items, a skewed number and a bit in a chain, in which only the third link is negative."""
    u = np.random.default_rng(1).normal(size=(count, 8))
    for j in range(1, 8):
        u[:, j] = (-0.5 if j == 3 else 0.5) * u[:, j - 1] + 0.866 * u[:, j]
    frame = pd.DataFrame(1 + np.digitize(u, [-1.2, -0.4, 0.4, 1.2])).add_prefix("q")
    frame["q1"], frame["q5"] = np.exp(u[:, 1]), np.where(u[:, 5] > 0, "yes", "no")
    scale = np.array(["Strongly disagree", "Disagree", "Neutral", "Agree", "Strongly agree"])
    return frame.assign(q3=scale[frame["q3"] - 1])


def test_a_network_takes_a_questionnaire_as_it_is(tmp_path):
    frame = questionnaire(700)
    frame = frame.mask(np.random.default_rng(2).random(frame.shape) < 0.1)
    J = hm.run("network", frame, out=tmp_path).model.J.detach()
    assert J.diagonal(1).sign().tolist() == [1, 1, -1, 1, 1, 1, 1]
    assert J.triu(2).count_nonzero() <= 3
    hm.report(tmp_path, out=tmp_path / "report.html", skip=["loglik"])
    assert "the strongest" in (tmp_path / "report.html").read_text()
