"""Tables in memory: what reaches the library, what comes back, and what is kept."""

import datetime
import pickle

import harmonium as hm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import torch
from harmonium.sklearn import EnergyModel

ROWS = 240


@pytest.fixture(scope="module")
def whole():
    """Every column follows `level`, so each hole has one right value."""
    random = np.random.default_rng(0)
    level = random.integers(0, 3, ROWS)
    return pd.DataFrame(
        {
            "# colour": np.array(["#ff0000", "#00ff00", "#0000ff"])[level],
            "dose": pd.Categorical(np.array([10, 20, 30])[level]),
            "digits": np.array(["007", "12", "900"])[level],
            "size": pd.Categorical.from_codes(level, ["small", "medium", "large"], ordered=True),
            "region": np.array(["NA", "EU", "AS"])[level],
            "legs": pd.array(2 * level, dtype="Int8"),
            "tall": pd.array(level == 2, dtype="boolean"),
            "day": pd.to_datetime("2024-03-01")
            + pd.to_timedelta(100 * level + random.integers(0, 20, ROWS), "D"),
            "weight": (50 * level + random.normal(size=ROWS)).astype(np.float32),
        }
    ).set_axis(np.arange(ROWS)[::-1] + 5)


@pytest.fixture(scope="module")
def holes(whole):
    return whole.mask(np.arange(ROWS)[:, None] % 12 == np.arange(whole.shape[1]))


@pytest.fixture(scope="module")
def model(holes, tmp_path_factory):
    return hm.run("table", holes, tmp_path_factory.mktemp("run"), verbose=False).model


def as_arrow(frame):
    return pa.Table.from_pandas(frame, preserve_index=False)


def as_polars(frame):
    return pl.from_arrow(as_arrow(frame.assign(dose=frame["dose"].cat.rename_categories(str))))


def test_a_frame_comes_back_in_its_own_types(model, whole, holes):
    assert model.preprocessing.column_names == list(whole)
    filled = hm.impute(model, holes[holes.columns[::-1]])[list(whole)]
    exact = list(whole)[:-2]
    pd.testing.assert_frame_equal(filled[exact], whole[exact])
    assert filled.dtypes.equals(whole.dtypes)
    assert ((filled["day"] - whole["day"]).abs() < datetime.timedelta(days=25)).all()
    assert (filled["day"] == filled["day"].dt.normalize()).all()
    assert (filled["weight"] - whole["weight"]).abs().max() < 5
    assert hm.impute(model, holes, draws=2).dtypes.equals(whole.dtypes)


def test_pandas_polars_and_pyarrow_get_the_same_answers(model, holes):
    expected = hm.impute(model, holes)
    table = as_arrow(holes)
    filled = hm.impute(model, pa.concat_tables([table.slice(0, 100), table.slice(100)]))
    assert filled.schema.types == table.schema.types
    assert filled.to_pydict() == as_arrow(expected).to_pydict()
    frame = hm.impute(model, as_polars(holes))
    assert frame.schema == as_polars(holes).schema
    assert frame.to_dict(as_series=False) == as_polars(expected).to_dict(as_series=False)


def test_predictions_have_the_columns_type(model, whole):
    assert hm.predict(model, whole, "dose").columns["dose"] == list(whole["dose"])
    assert hm.predict(model, whole, "size").columns["size"] == list(whole["size"])
    assert isinstance(hm.predict(model, whole, "day").columns["lower"][0], datetime.datetime)


def test_a_masked_array_keeps_its_type(tmp_path):
    counts = np.random.default_rng(0).integers(0, 50, (100, 1)) + np.array([0, 7])
    masked = np.ma.array(np.where(counts % 5 == 0, -999, counts), mask=counts % 5 == 0)
    filled = hm.impute(hm.run("table", masked, tmp_path, verbose=False).model, masked)
    assert filled.dtype == masked.dtype and not filled.mask.any()
    assert np.abs(filled - counts).max() <= 1


def test_a_sparse_array_and_text_labels_are_read(tmp_path):
    bits = np.random.default_rng(0).random((200, 3)) < 0.5
    labels = ["yes" if row[0] else "never" for row in bits]
    rows = scipy.sparse.csr_array(bits.astype(float))
    trained = hm.run("class-rbm", rows, tmp_path, labels=labels, hidden=4, epochs=100, lr=0.05, verbose=False)
    assert hm.predict(trained.model, rows).columns["label"] == labels


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_dropped_columns_are_written_nowhere(whole, tmp_path):
    frame = whole.assign(secret="Kirschwasser", nested=[[1]] * ROWS)
    hm.run("table", frame, tmp_path, epochs=1, drop_columns=["secret", "nested"], verbose=False)
    assert not any(b"Kirschwasser" in content for content in contents(tmp_path).values())
    numbers = np.random.default_rng(0).normal(size=(50, 3))
    hm.run("grbm", numbers, tmp_path, epochs=1, drop_columns=[1], overwrite=True, verbose=False)
    (copy,) = tmp_path.glob("data-*")
    assert np.array_equal(np.load(copy), numbers * [1, 0, 1])


def test_a_refused_run_leaves_the_folder_as_it_was(tmp_path):
    rows = torch.randn(50, 2, generator=torch.Generator().manual_seed(0))
    first = hm.model("grbm", columns=2, hidden=2)
    hm.run(first, rows, tmp_path / "run", "sm", epochs=1, verbose=False)
    before = contents(tmp_path / "run")
    for flags in ({}, {"overwrite": True, "lr": -1}, {"resume": True}):
        with pytest.raises(hm.Error):
            hm.run(hm.model("grbm", columns=2, hidden=2), rows + 1, tmp_path / "run", "sm", epochs=2, **flags)
        assert contents(tmp_path / "run") == before
    assert hm.run(first, rows, tmp_path / "run", "sm", epochs=2, resume=True, verbose=False).kept_epoch == 2
    with pytest.raises(hm.Error):
        hm.run("rbm", rows, tmp_path / "new")
    assert not (tmp_path / "new").exists()


def test_a_run_from_a_frame_resumes_to_the_same_bits(holes, tmp_path):
    straight = hm.run("table", holes, tmp_path / "a", epochs=3, verbose=False).model
    hm.run("table", holes, tmp_path / "b", epochs=1, verbose=False)
    resumed = hm.run("table", holes, tmp_path / "b", epochs=3, resume=True, verbose=False).model
    assert torch.equal(straight.root, resumed.root)
    assert "share of rows" in hm.report(tmp_path / "b", tmp_path / "r.html", verbose=False).read_text()


@pytest.mark.parametrize("name", [None, "table"])
def test_a_pickled_estimator_holds_no_row(name):
    rows = np.random.default_rng(0).normal(size=(100, 2))
    estimator = EnergyModel(name, hidden=2, epochs=2, random_state=0).fit(rows)
    pickled = pickle.dumps(estimator)
    ready = hm.prepare(estimator.model_, rows).numpy()
    assert not any(value.tobytes() in pickled for value in np.concatenate([rows, ready]).flat)
    assert np.array_equal(pickle.loads(pickled).score_samples(rows), estimator.score_samples(rows))


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_run_leaves_the_callers_generator_alone(device, tmp_path):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    state = torch.get_rng_state if device == "cpu" else torch.cuda.get_rng_state
    before = state()
    hm.run("grbm", "ring", tmp_path, epochs=1, device=device, verbose=False)
    assert torch.equal(state(), before)
