import numpy as np
import pandas as pd
import pytest
from harmonium.sklearn import EnergyModel
from sklearn.utils.estimator_checks import parametrize_with_checks


@parametrize_with_checks([EnergyModel(hidden=3, epochs=2)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_scores_are_a_density_in_the_datas_own_units():
    frame = pd.DataFrame({"height": np.random.default_rng(0).normal(170, 10, 200)})
    estimator = EnergyModel(hidden=3, epochs=5, random_state=0).fit(frame)
    grid = pd.DataFrame({"height": np.arange(50.0, 300.0)})
    assert np.exp(estimator.score_samples(grid)).sum() == pytest.approx(1, abs=1e-6)
    assert list(estimator.set_output(transform="pandas").transform(frame)) == [
        f"energymodel{i}" for i in range(3)
    ]


def test_a_tables_scores_are_a_density_too():
    frame = pd.DataFrame({"weight": np.random.default_rng(0).lognormal(3, 0.5, 400)})
    estimator = EnergyModel("table", hidden=3, epochs=5, random_state=0).fit(frame)
    step = 0.002
    grid = pd.DataFrame({"weight": np.arange(-100, 400, step)})
    assert np.exp(estimator.score_samples(grid)).sum() * step == pytest.approx(1, abs=2e-3)
