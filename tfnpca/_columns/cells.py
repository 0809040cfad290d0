"""Puts imputed values into a typed column, for Parquet files and DataFrames alike."""

from collections.abc import Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, Any

import numpy as np

from tfnpca._core.names import CategoryIndex, spelling

if TYPE_CHECKING:
    import pyarrow as pa


def as_integers(values: Sequence[Any], dtype: str) -> list[int]:
    """The nearest that an integer type such as `UInt8` or `int64[pyarrow]` can hold."""
    limits = np.iinfo(dtype.lower().partition("[")[0])
    return [min(max(round(float(value)), limits.min), limits.max) for value in values]


def as_decimals(values: Sequence[Any], places: int) -> list[Decimal]:
    return [Decimal(f"{float(value):.{places}f}") for value in values]


def as_booleans(values: Sequence[Any]) -> list[bool]:
    """Of labels, or of expected values from 0 to 1."""
    return [spelling(x) in ("True", "1") if isinstance(x, str) else x >= 0.5 for x in values]


def like_known(labels: Sequence[Any], known: Sequence[Any]) -> list[Any]:
    """Each label as the object among `known` that it stands for, such as an interval, if any."""
    index = CategoryIndex(known)
    places = map(index.find, labels)
    return [known[i] if i >= 0 else label for i, label in zip(places, labels, strict=True)]


def arrow_with_cells(column: "pa.Array", rows: Sequence[int], values: Sequence[Any]) -> "pa.Array":
    """A copy with these numbers or labels in these rows, and with the same type.

    Only a column that cannot hold them, as when it has nothing but nulls, takes theirs.
    """
    import pyarrow as pa

    if not len(rows):
        return column
    kind = column.type
    if pa.types.is_dictionary(kind):
        flat = arrow_with_cells(column.dictionary_decode(), rows, values)
        # The stored categories come first, since their order may have a meaning.
        coded = pa.concat_arrays([column.dictionary.cast(flat.type), flat]).dictionary_encode()
        indices = coded.indices[len(column.dictionary) :].cast(kind.index_type)
        return pa.DictionaryArray.from_arrays(indices, coded.dictionary, ordered=kind.ordered)
    if pa.types.is_string_view(kind):  # which Arrow cannot take rows of
        return arrow_with_cells(column.cast(pa.large_string()), rows, values).cast(kind)
    try:
        if pa.types.is_boolean(kind):
            new = pa.array(as_booleans(values))
        elif pa.types.is_integer(kind) and not isinstance(values[0], str):
            new = pa.array(as_integers(values, str(kind)), kind)
        elif pa.types.is_decimal(kind):
            new = pa.array(as_decimals(values, kind.scale), kind)
        else:
            new = pa.array(values).cast(kind)
    except (ValueError, NotImplementedError):
        new = pa.array(values)
    order = np.arange(len(column))
    order[list(rows)] = len(column) + np.arange(len(rows))
    return pa.concat_arrays([column.cast(new.type), new]).take(order)
