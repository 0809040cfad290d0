"""The rows of a table with categories or missing values, as the stages of a fit take them."""

import warnings
from collections.abc import Sequence

import numpy as np

from tfnpca._columns.schema import Schema
from tfnpca._core.arrays import NUMPY
from tfnpca._core.errors import EmptyRowsWarning, InputError
from tfnpca._core.names import listed
from tfnpca._core.rows import Rows, spool
from tfnpca._layers.scaler import check_magnitudes


def observed_rows(rows: Rows, names: Sequence[str] | None) -> tuple[Rows, bool]:
    """The rows in which some value is known, and whether any of them has a missing value.

    Args:
        rows: A table, with NaN for a missing value.
        names: The columns' names, for messages.
    """
    column_is_known = np.zeros(rows.shape, bool)
    counts = []
    for x in rows.chunks():
        is_known = ~np.isnan(x)
        check_magnitudes(np.max(np.abs(x), axis=0, where=is_known, initial=0))
        column_is_known |= is_known.any(axis=0)
        counts.append(is_known.sum(axis=1))
    _refuse_empty_columns(np.flatnonzero(~column_is_known).tolist(), names)

    known_in_row = np.concatenate(counts)
    is_empty = known_in_row == 0
    if is_empty.any():
        warnings.warn(
            "No cell of these rows is known, so the fit leaves them out: "
            f"{listed(rows.index[is_empty] + 1)}. Rows count from 1.",
            EmptyRowsWarning,
            stacklevel=2,
        )
    if np.count_nonzero(known_in_row) < 2:
        raise InputError("Fitting needs at least 2 rows in which a cell is known.")
    has_missing = (known_in_row[~is_empty] < len(column_is_known)).any()
    return rows.subset(~is_empty), bool(has_missing)


def _refuse_empty_columns(columns: list[int], names: Sequence[str] | None) -> None:
    if columns:
        empty = [repr(names[column]) if names else column + 1 for column in columns]
        raise InputError(
            "No cell of these columns is known in the rows to fit, so nothing can impute them: "
            f"{listed(empty)}. Leave them out."
        )


def with_indicators(rows: Rows, schema: Schema | None) -> Rows:
    """The rows as the components take them, with each category as its one-hot indicators."""
    if schema is None or not schema.categorical:
        return rows
    array = spool(schema.to_indicators(NUMPY, x) for x in Rows.of(rows.array).chunks())
    imputed = None
    if rows.imputed is not None:
        marks = Rows.of(rows.imputed).chunks()
        imputed = spool(chunk[:, schema.feature_columns] for chunk in marks)
    return Rows(array, rows.index, imputed, schema.is_indicator)
