"""Casts imputed values to a column's own type, for Parquet files and DataFrames alike."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from tfnpca._columns.schema import Category
from tfnpca._core.deferred import pyarrow as pa
from tfnpca._core.names import CategoryIndex, spelling


def as_integers(values: Sequence[Category], dtype: str) -> list[int]:
    """The nearest that an integer type such as `UInt8` or `int64[pyarrow]` can hold."""
    limits = np.iinfo(dtype.lower().partition("[")[0])
    rounded = [round(float(value)) for value in values]
    return [min(max(value, limits.min), limits.max) for value in rounded]


def as_decimals(values: Sequence[Category], places: int) -> list[Decimal]:
    return [Decimal(f"{float(value):.{places}f}") for value in values]


def as_booleans(values: Sequence[Category]) -> list[bool]:
    """Of categories, or of expected values from 0 to 1."""
    return [_is_true(value) for value in values]


def _is_true(value: Category) -> bool:
    if isinstance(value, str):
        return spelling(value) in ("True", "1")
    return value >= 0.5


def like_known(categories: Sequence[object], known: Sequence[object]) -> list[Any]:
    """Each category as the object among `known` that it stands for, or else as it is.

    A model stores a category such as a pandas `Interval` as text. This gives the object back.
    """
    index = CategoryIndex(known)
    result = []
    for category in categories:
        place = index.find(category)
        result.append(known[place] if place >= 0 else category)
    return result


def arrow_with_cells(
    column: "pa.Array", rows: Sequence[int], values: Sequence[Category]
) -> "pa.Array":
    """A copy of an Arrow column that has these numbers or categories in these rows.

    It keeps its type. Only a column that cannot hold the values, as when it has nothing but
    nulls, takes their type.
    """
    if not len(rows):
        return column
    if pa.types.is_dictionary(column.type):
        decoded = arrow_with_cells(column.dictionary_decode(), rows, values)
        return _dictionary_encoded_like(column, decoded)
    if pa.types.is_string_view(column.type):  # which Arrow cannot take rows of
        return arrow_with_cells(column.cast(pa.large_string()), rows, values).cast(column.type)

    # Arrow's arrays cannot be written to, so the values are appended and then moved into place.
    new = _arrow_array(values, column.type)
    order = np.arange(len(column))
    order[list(rows)] = len(column) + np.arange(len(rows))
    return pa.concat_arrays([column.cast(new.type), new]).take(order)


def _dictionary_encoded_like(column: "pa.Array", decoded: "pa.Array") -> "pa.Array":
    """The column's own categories come first, since their order may have a meaning."""
    declared = column.dictionary.cast(decoded.type)
    encoded = pa.concat_arrays([declared, decoded]).dictionary_encode()
    indices = encoded.indices[len(declared) :].cast(column.type.index_type)
    return pa.DictionaryArray.from_arrays(indices, encoded.dictionary, ordered=column.type.ordered)


def _arrow_array(values: Sequence[Category], dtype: "pa.DataType") -> "pa.Array":
    """In that type if it can hold them, and otherwise in their own."""
    try:
        if pa.types.is_boolean(dtype):
            return pa.array(as_booleans(values))
        if pa.types.is_integer(dtype) and not isinstance(values[0], str):
            return pa.array(as_integers(values, str(dtype)), dtype)
        if pa.types.is_decimal(dtype):
            return pa.array(as_decimals(values, dtype.scale), dtype)
        return pa.array(values).cast(dtype)
    except (ValueError, NotImplementedError):
        return pa.array(values)
