"""Data from files, and data in memory for the parts of the library that read files."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from . import _flags, _frames, _native, _saved
from ._calls import library_call
from ._model import Model, as_tensor

_MEMORY = Path("<memory>")  # Where staged files lie that are never written.


class Data(NamedTuple):
    """`values` is [rows, columns], with each category as its code."""

    values: Tensor
    labels: Tensor | None
    weights: Tensor | None
    column_names: list[str]


class Prediction(NamedTuple):
    """`columns` suits a data frame's constructor. `scores` are over the rows that hold the target."""

    columns: dict[str, list[Any]]
    scores: dict[str, float]


class Sources(ExitStack):
    """Lends the library data in memory, as files of a folder. A run writes them there once it has started."""

    def __init__(self, folder: Path = _MEMORY) -> None:
        super().__init__()
        self.folder = folder

    def _keep(self, staged: _native.StagedFile) -> str:
        self.callback(staged.close)
        return staged.path

    def model(self, model: Model, name: str) -> str:
        path = self._keep(_native.StagedFile(self.folder / name))
        _saved.save(model, path)
        return path

    def source(self, data: Any, flags: dict[str, Any] | None = None) -> str:
        """A file or a named set as it is. The columns that the flags drop lose their values first."""
        if isinstance(data, str | os.PathLike):
            return os.fspath(data)
        roles = {name: (flags or {}).get(name) for name in ("drop_columns", "transpose", "labels", "weights")}
        words = _flags.flags(roles)
        plain = isinstance(data, Tensor) or hasattr(data, "toarray")
        if not plain and not _frames.is_frame(data) and (array := np.asanyarray(data)).dtype.kind in "OUSTM":
            columns = array.reshape(len(array), -1).T
            data = _frames.as_table(columns[0]) if len(columns) == 1 else array.astype(float)
        if _frames.is_frame(data):
            return self._keep(
                _native.stage_table(self.folder, _frames.as_table(data).__arrow_c_stream__(), words)
            )
        return self._keep(_native.stage_array(self.folder, as_tensor(data).detach().cpu().to_dense(), words))

    def flags(self, data: Any, flags: dict[str, Any]) -> list[str]:
        """Any of the flags that name data may hold some in memory."""
        flags = dict(flags)
        for name in ("labels", "weights", "validation_labels", "validation_weights", "validation"):
            if not isinstance(flags.get(name), int | float | None):
                flags[name] = self.source(flags[name], flags if name == "validation" else None)
        return _flags.flags({"data": None if data is None else self.source(data, flags), **flags})


def load_data(source: _saved.PathLike, **flags: Any) -> Data:
    """What the command line reads, with its flags, as in load_data("mnist", binarise=True)."""
    return Data(*_native.load_data(_flags.flags({"data": source, **flags})))


@library_call
def prepare(model: Model, data: Any, **flags: Any) -> Tensor:
    """Raw data after the model's preprocessing, as rows for `log_likelihood` or `to_units`.

    The data are a file, a named set, an array, or a data frame, whose columns are matched by name.
    """
    with Sources() as sources:
        return _native.load_for(model._mirror(), model.preprocessing, sources.flags(data, flags))[0]


@contextmanager
def _question(model: Model, data: Any, flags: dict[str, Any]) -> Iterator[list[str]]:
    with Sources() as sources, _saved.lending(model):
        yield sources.flags(data, {"init": sources.model(model, "model.safetensors"), **flags})


@library_call
def impute(model: Model, data: Any, draws: int = 0, **flags: Any) -> Any:
    """Raw data with each hole filled: a number by its conditional mean, a category by its likeliest value.

    The result is of the data's own kind, and a frame keeps its columns' types. With `draws`, that many copies
    follow one another, each filled by a draw.
    """
    with _question(model, data, flags) as words:
        values, names, texts, are_words = _native.impute(words, draws)
    if _frames.is_frame(data):
        return _frames.with_holes_filled(data, max(1, draws), values.numpy(), names, texts, are_words)
    if isinstance(data, Tensor):
        return values.to(data.device, data.dtype if data.is_floating_point() else values.dtype)
    array = values.numpy()
    if isinstance(data, np.ma.MaskedArray):
        whole = array if data.dtype.kind == "f" else np.rint(np.nan_to_num(array))
        return np.ma.array(whole.astype(data.dtype), mask=np.isnan(array))
    if getattr(data, "dtype", None) == np.float32:
        array = array.astype(np.float32)
    return type(data)(array) if hasattr(data, "toarray") else array


@library_call
def predict(model: Model, data: Any, target: str | int = "", level: float = 0.9, **flags: Any) -> Prediction:
    """One raw column from the others: a category with its probabilities, or a number with an interval."""
    with _question(model, data, flags) as words:
        names, columns, scores = _native.predict(words, str(target), level)
    answers: dict[str, list[Any]] = dict(zip(names, columns, strict=True))
    if _frames.is_frame(data):
        is_number = names[1:3] == ["lower", "upper"]
        for name in names[: 3 if is_number else 1]:
            if not is_number or any(isinstance(cell, str) for cell in answers[name]):
                answers[name] = _frames.like_column(data, names[0], answers[name])
    return Prediction(answers, scores)
