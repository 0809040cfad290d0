"""Finds the cells and columns that would spoil a table's fit, and names them."""

import warnings
from collections.abc import Sequence

import numpy as np

from tfnpca._core.errors import DataWarning
from tfnpca._core.names import listed
from tfnpca._core.rows import Rows

_EDGE = 0.005  # the share of a column, at each end, that lies outside its bulk
_WILD = 10  # widths of the bulk beyond it
_MOST = 0.02  # of the rows; more than that are heavy tails, not mistakes
_NAMED = 5


def _limits(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """Beyond these a cell is wild. Gaps count for nothing."""
    n = rows.shape[0]
    sample = rows.sample(max(2**22 // n, min(2000, 2**23 // n))).take()
    sample = np.sort(sample, axis=0).astype(float)
    known = np.sum(~np.isnan(sample), axis=0)
    edge = np.where(known >= 20, np.ceil(_EDGE * known), 0).astype(int)
    low, high = sample[edge, np.arange(n)], sample[known - 1 - edge, np.arange(n)]
    # A column that is nearly all one value is rare, not wild.
    margin = np.where(high > low, _WILD * (high - low), np.inf)
    return low - margin, high + margin


def outlying_cells(rows: Rows, numeric: np.ndarray) -> np.ndarray:
    """The position and the column of each. There are none if many rows would have one."""
    (low, high), cells, start, count = _limits(rows), [], 0, 0
    is_number = np.isin(np.arange(rows.shape[0]), numeric)
    for x in rows.chunks():
        cells.append(np.argwhere(is_number & ((x < low) | (x > high))) + np.array([start, 0]))
        start, count = start + len(x), count + len(np.unique(cells[-1][:, 0]))
        if count > max(1, _MOST * len(rows)):
            return cells[0][:0]
    return np.concatenate(cells)


def without_outliers(rows: Rows, numeric: np.ndarray, columns: Sequence[str] | None) -> Rows:
    """The rows with no wild `numeric` cell. Warns of the others, and of constant columns."""
    names = [repr(name) for name in columns] if columns else range(1, rows.shape[0] + 1)
    low, high = np.full((2, *rows.shape), np.nan)
    for x in rows.chunks():
        low = np.fmin(low, np.fmin.reduce(x))
        high = np.fmax(high, np.fmax.reduce(x))
    if not (varies := low < high).all():
        constant = listed([names[j] for j in np.flatnonzero(~varies)], _NAMED)
        warnings.warn(
            f"These columns are constant in training: {constant}. No leading component rebuilds "
            "another value there, and a row that has one scores as very unlikely.",
            DataWarning,
            stacklevel=2,
        )
    if len(cells := outlying_cells(rows, numeric)):
        named = [
            f"{rows.array[i, j]:g} in row {i + 1:,} of column {names[j]}"
            for i, j in zip(rows.index[cells[:, 0]], cells[:, 1], strict=True)
        ]
        warnings.warn(
            "These cells lie far outside their columns, so the fit leaves their rows out: "
            f"{listed(named, _NAMED)}. Rows count from 1. If a value is real, take the column's "
            "logarithm.",
            DataWarning,
            stacklevel=2,
        )
    return rows.without(cells[:, 0])
