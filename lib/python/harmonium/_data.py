"""Data from files, and data in memory for the parts of the library that read files."""

import hashlib
import io
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from . import _flags, _native, _saved
from ._calls import library_call
from ._model import Model


class Data(NamedTuple):
    """`values` is [rows, columns], with each category as its code."""

    values: Tensor
    labels: Tensor | None
    weights: Tensor | None
    column_names: list[str]


class Prediction(NamedTuple):
    """`columns` suits a data frame's constructor. `scores` are over the rows that hold the target."""

    columns: dict[str, list[float | str]]
    scores: dict[str, float]


def is_frame(data: Any) -> bool:
    return hasattr(data, "to_csv") and hasattr(data, "columns")


def as_source(data: Any, folder: Path) -> str:
    """A file or a named set. Data in memory are written into the folder, named by their content."""
    if isinstance(data, str | os.PathLike):
        return os.fspath(data)
    if is_frame(data):
        named = data.set_axis(
            [name if isinstance(name, str) else f"column {name}" for name in data.columns], axis=1
        )
        content, suffix = named.to_csv(index=False, na_rep="NA").encode(), ".csv"
    else:
        buffer = io.BytesIO()
        np.save(
            buffer,
            data.detach().cpu().numpy() if isinstance(data, Tensor) else np.asarray(data),
            allow_pickle=False,
        )
        content, suffix = buffer.getvalue(), ".npy"
    file = folder / f"data-{hashlib.sha256(content).hexdigest()[:12]}{suffix}"
    folder.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content)
    return str(file)


def source_flags(data: Any, folder: Path) -> dict[str, Any]:
    dialect = {"header": "yes", "separator": ",", "decimal": "."} if is_frame(data) else {}
    return {"data": as_source(data, folder), **dialect}


def load_data(source: _saved.PathLike, **flags: Any) -> Data:
    """What the command line reads, with its flags, as in load_data("mnist", binarise=True)."""
    return Data(*_native.load_data(_flags.flags({"data": source, **flags})))


@library_call
def prepare(model: Model, data: Any, **flags: Any) -> Tensor:
    """Raw data after the model's preprocessing, as rows for `log_likelihood` or `to_units`.

    The data are a file, a named set, an array, or a data frame, whose columns are matched by name.
    """
    with tempfile.TemporaryDirectory() as folder:
        words = _flags.flags({**source_flags(data, Path(folder)), **flags})
        return _native.load_for(model._mirror(), model.preprocessing, words)[0]


@contextmanager
def _question(model: Model, data: Any, flags: dict[str, Any]) -> Iterator[tuple[list[str], Path]]:
    with tempfile.TemporaryDirectory() as name, _saved.lending(model):
        folder = Path(name)
        _saved.save(model, folder / "model.safetensors")
        yield _flags.flags({"init": folder, **source_flags(data, folder), **flags}), folder


@library_call
def impute(model: Model, data: Any, draws: int = 0, **flags: Any) -> Any:
    """Raw data with each hole filled: a number by its conditional mean, a category by its likeliest value.

    A data frame gives a data frame, and an array an array. With `draws`, that many copies follow one another,
    each filled by a draw.
    """
    with _question(model, data, flags) as (words, folder):
        out = folder / ("filled.csv" if is_frame(data) else "filled.npy")
        _native.impute(words, draws, out)
        if not is_frame(data):
            return torch.from_numpy(np.load(out)) if isinstance(data, Tensor) else np.load(out)
        import pandas as pd

        texts = pd.read_csv(out, dtype=str, keep_default_na=False)
    whole = pd.concat([data] * max(1, draws))
    for place in range(data.shape[1]):
        column, filled = whole.iloc[:, place], texts.iloc[:, place].to_numpy()
        holes = column.isna().to_numpy()
        if not holes.any():
            continue
        if pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column):
            column = column.astype(column.dtype if pd.api.types.is_float_dtype(column) else float)
            column.iloc[holes] = (
                pd.to_numeric(pd.Series(filled[holes]), errors="coerce").to_numpy().astype(column.dtype.type)
            )
        else:
            spelled = {str(value): value for value in column.dropna().unique()}
            column = column.astype(object)
            column.iloc[holes] = [spelled.get(text, text) for text in filled[holes]]
            column = column.astype(
                "category" if data.dtypes.iloc[place] == "category" else data.dtypes.iloc[place]
            )
        whole.isetitem(place, column.array)
    return whole


@library_call
def predict(model: Model, data: Any, target: str | int = "", level: float = 0.9, **flags: Any) -> Prediction:
    """One raw column from the others: a category with its probabilities, or a number with an interval."""
    with _question(model, data, flags) as (words, _):
        names, columns, scores = _native.predict(words, str(target), level)
    return Prediction(dict(zip(names, columns, strict=True)), scores)
