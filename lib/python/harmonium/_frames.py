"""Data frames of pandas, Polars and PyArrow, as Arrow tables and back."""

import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._native import Error

_TICKS_IN_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def is_frame(data: Any) -> bool:
    return hasattr(data, "__arrow_c_stream__") or hasattr(data, "iloc")


def _library(data: Any) -> str:
    return "pandas" if hasattr(data, "iloc") else type(data).__module__.partition(".")[0]


def _pyarrow() -> Any:
    try:
        import pyarrow
    except ImportError:
        raise Error("data frames are read through PyArrow; install pyarrow") from None
    return pyarrow


def _arrow_column(column: Any) -> Any:
    """Of pandas. What Arrow has no type for, such as mixed objects or a category of intervals, is text."""
    import pandas as pd

    pa = _pyarrow()
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.cat.rename_categories(str)
    try:
        return pa.array(column, from_pandas=True)
    except pa.ArrowException:
        return pa.array(column.map(str, na_action="ignore"), from_pandas=True)


def as_table(data: Any) -> Any:
    """A frame, a series or a list of words, as a `pyarrow.Table`. An index is no column."""
    pa = _pyarrow()
    if hasattr(data, "to_frame"):
        data = data.to_frame()
    if isinstance(data, pa.Array | pa.ChunkedArray) or not is_frame(data):
        return pa.table({"column 0": data})
    if _library(data) != "pandas":
        return pa.table(data)
    names = [name if isinstance(name, str) else f"column {name}" for name in data.columns]
    return pa.Table.from_arrays([_arrow_column(data.iloc[:, i]) for i in range(len(names))], names)


def as_numbers(data: Any) -> NDArray[Any]:
    """A frame of numbers as rows. A column of lists of one length, such as embeddings, gives several."""
    pa, table, blocks = _pyarrow(), as_table(data), []
    for name, column in zip(table.column_names, table.columns, strict=True):
        cells = column.combine_chunks()
        while hasattr(cells, "value_lengths"):
            if cells.null_count or np.ptp(cells.value_lengths().to_numpy()) > 0:
                raise Error(f"the lists in the column {name!r} differ in length; pad them, or leave it out")
            cells = cells.flatten()
        if pa.types.is_boolean(cells.type) or pa.types.is_decimal(cells.type):
            cells = cells.cast(pa.float64())
        if not (pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type)):
            raise Error(
                f"the column {name!r} holds {cells.type}, and not numbers; encode it, or leave it out"
            )
        blocks.append(cells.to_numpy(zero_copy_only=False).reshape(len(table), -1))
    return np.concatenate(blocks, axis=1)


def typed(kind: Any, numbers: NDArray[np.float64] | None, texts: Sequence[str | None]) -> Any:
    """The library's cells as an Arrow array of this type, or of a dictionary's values. A time is seconds."""
    pa = _pyarrow()
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    if numbers is None or (texts and not pa.types.is_primitive(kind)) or pa.types.is_null(kind):
        cells = pa.array(texts or numbers, from_pandas=True)
        if pa.types.is_timestamp(kind):
            cells = cells.cast(pa.timestamp(kind.unit))
        return cells if pa.types.is_null(kind) else cells.cast(kind)
    holes = np.isnan(numbers)
    if pa.types.is_temporal(kind):
        ticks = 1 / 86400 if kind == pa.date32() else _TICKS_IN_A_SECOND[getattr(kind, "unit", "ms")]
        whole = np.rint(np.nan_to_num(numbers) * ticks).astype(f"int{kind.bit_width}")
        return pa.array(whole, mask=holes).cast(kind)
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        numbers = np.rint(numbers)
        if pa.types.is_integer(kind):
            limits = np.iinfo(kind.to_pandas_dtype())
            numbers = numbers.clip(limits.min, limits.max)
    return pa.array(numbers, mask=holes).cast(kind, safe=False)


def like_column(data: Any, name: str, cells: list[float | str]) -> list[Any]:
    """The library's cells as values of a frame's column, if it has one of that name."""
    pa, table = _pyarrow(), as_table(data)
    if name not in table.column_names or table.column(name).null_count == len(table):
        return cells
    kind = table.column(name).type
    words = [cell if isinstance(cell, str) else None for cell in cells]
    if _library(data) == "pandas" and pa.types.is_dictionary(kind):
        known = {str(level): level for level in data.iloc[:, table.column_names.index(name)].cat.categories}
        return [known.get(cell, cell) if isinstance(cell, str) else cell for cell in cells]
    try:
        return list(
            (typed(kind, None, words) if any(words) else typed(kind, np.array(cells), [])).to_pylist()
        )
    except pa.ArrowException:
        return cells  # The model spells them in a way that this type has no cast from, as with $1,200.


def _filled_series(column: Any, holes: NDArray[np.bool_], cells: Any) -> Any:
    import pandas as pd

    values = cells.to_pandas(integer_object_nulls=True, date_as_object=column.dtype == object)
    if isinstance(column.dtype, pd.CategoricalDtype):
        known = {str(level): level for level in column.cat.categories}
        values = pd.Series([known.get(word, word) for word in cells.to_pylist()], dtype=object)
        column = column.cat.add_categories(
            [word for word in values.dropna().unique() if str(word) not in known]
        )
    elif column.isna().all() and not pd.api.types.is_numeric_dtype(values):
        column = column.astype(object) if pd.api.types.is_float_dtype(column) else column
    array = (column.sparse.to_dense() if isinstance(column.dtype, pd.SparseDtype) else column).array.copy()
    array[holes] = values.to_numpy() if column.dtype == object else values.astype(array.dtype).array
    return pd.Series(array, column.index, column.dtype)


def with_holes_filled(
    data: Any,
    versions: int,
    values: NDArray[np.float64],
    names: list[str],
    texts: list[list[str | None]],
    are_words: list[bool],
) -> Any:
    """That many copies of a frame, in its own types, with its holes taken from the library's columns."""
    pa, table = _pyarrow(), as_table(data)
    own = [unicodedata.normalize("NFC", name) for name in table.column_names]
    places = [own.index(name) for name in names if name in own] or range(min(len(own), len(names)))
    sources = [i for i, name in enumerate(names) if name in own] or places
    table = pa.concat_tables([table] * versions)
    if _library(data) == "pandas":
        data = data.iloc[np.tile(np.arange(len(data)), versions)].copy()
    for place, source in zip(places, sources, strict=True):
        column = table.column(place)
        holes = column.is_null(nan_is_null=True).to_numpy() & ~np.isnan(values[:, source])
        if not holes.any():
            continue
        words = [texts[source][row] for row in np.flatnonzero(holes)] if texts[source] else []
        kind = (
            pa.null()
            if column.null_count == len(column) and are_words[source] and pa.types.is_floating(column.type)
            else column.type
        )
        cells = typed(kind, None if are_words[source] else values[holes, source], words)
        if _library(data) == "pandas":
            data.isetitem(place, _filled_series(data.iloc[:, place], holes, cells))
            continue
        table = table.set_column(place, table.field(place).name, _filled_column(column, holes, cells))
    if _library(data) == "polars":
        return type(data)(table).cast(
            {name: kind for name, kind in data.schema.items() if data[name].null_count() < len(data)}
        )
    return data if _library(data) == "pandas" else table


def _filled_column(column: Any, holes: NDArray[np.bool_], cells: Any) -> Any:
    import pyarrow.compute as pc

    pa, kind = _pyarrow(), column.type
    plain = pa.large_string() if pa.types.is_string_view(cells.type) else cells.type
    if not pa.types.is_dictionary(kind):
        filled = pc.replace_with_mask(column.cast(plain).combine_chunks(), holes, cells.cast(plain))
        return filled.cast(cells.type)
    whole = column.combine_chunks()
    levels = pa.concat_arrays([whole.dictionary.cast(plain), cells.cast(plain)]).unique()
    codes = pc.replace_with_mask(
        whole.indices, holes, pc.index_in(cells.cast(plain), levels).cast(kind.index_type)
    )
    return pa.DictionaryArray.from_arrays(codes, levels.cast(kind.value_type), ordered=kind.ordered)
