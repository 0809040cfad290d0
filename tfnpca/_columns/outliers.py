"""Finds the values and the columns that would spoil a table's fit, and warns of them.

An outlier here is a value so far from the rest of its column that it is probably a mistake, such
as -9999 for "not measured". Its squared error alone would decide the leading components.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tfnpca._core.errors import DataWarning
from tfnpca._core.names import listed
from tfnpca._core.rows import Rows


@dataclass(frozen=True)
class OutlierSettings:
    """What counts as an outlier. A column's *bulk* is its range without the extreme values.

    Attributes:
        tail_share: Of a column's values, at each end, that lie outside its bulk.
        fewest_values: In a column with fewer known values, the bulk is the whole range.
        bulk_widths: How far beyond the bulk an outlier lies, in widths of the bulk.
        most_rows_share: If more of the rows would have one, the data has heavy tails and not
            mistakes, and nothing is an outlier.
        sample_values: The bulk is measured on a sample of about this size, to bound the memory.
        sample_rows: A wide table's sample has this many rows, if that at most doubles its size.
    """

    tail_share: float = 0.005
    fewest_values: int = 20
    bulk_widths: float = 10
    most_rows_share: float = 0.02
    sample_values: int = 2**22
    sample_rows: int = 2000


OUTLIERS = OutlierSettings()
_MOST_LISTED = 5  # in a warning


def without_outliers(rows: Rows, numeric: np.ndarray, names: Sequence[str] | None) -> Rows:
    """The rows that have no outlier. Warns of the others, and of constant columns.

    Args:
        rows: Of a table.
        numeric: The positions of its numeric columns.
        names: Of all its columns, for the warnings. Without them, columns are numbered from 1.
    """
    if names:
        shown_names = [repr(name) for name in names]
    else:
        shown_names = [str(j + 1) for j in range(rows.shape[0])]
    _warn_of_constant_columns(rows, shown_names)
    cells = outlying_cells(rows, numeric)
    _warn_of_outliers(rows, cells, shown_names)
    return rows.without(cells[:, 0])


def outlying_cells(rows: Rows, numeric: np.ndarray) -> np.ndarray:
    """`[outliers, 2]`: each one's position among `rows`, and its column, which is in `numeric`."""
    low, high = _limits(rows)
    is_numeric = np.isin(np.arange(rows.shape[0]), numeric)
    most_rows = max(1, OUTLIERS.most_rows_share * len(rows))

    cells = []
    start = 0
    rows_with_outliers = 0
    for chunk in rows.chunks():
        is_outlier = is_numeric & ((chunk < low) | (chunk > high))
        rows_with_outliers += int(is_outlier.any(axis=1).sum())
        if rows_with_outliers > most_rows:
            return np.empty((0, 2), int)
        cells.append(np.argwhere(is_outlier) + np.array([start, 0]))
        start += len(chunk)
    return np.concatenate(cells)


def _limits(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """`[columns]` twice: below the first and above the second, a value is an outlier."""
    width = rows.shape[0]
    rows_if_wide = min(OUTLIERS.sample_rows, 2 * OUTLIERS.sample_values // width)
    sample = rows.sample(max(OUTLIERS.sample_values // width, rows_if_wide)).take()
    sample = np.sort(sample, axis=0).astype(float)  # missing values sort last

    known = np.sum(~np.isnan(sample), axis=0)
    tail = np.ceil(OUTLIERS.tail_share * known).astype(int)
    tail[known < OUTLIERS.fewest_values] = 0
    low = sample[tail, np.arange(width)]
    high = sample[known - 1 - tail, np.arange(width)]

    # In a column that is nearly all one value, another value is a rare event and no mistake.
    margin = np.where(high > low, OUTLIERS.bulk_widths * (high - low), np.inf)
    return low - margin, high + margin


def _warn_of_constant_columns(rows: Rows, names: Sequence[str]) -> None:
    low = np.full(rows.shape, np.nan)
    high = np.full(rows.shape, np.nan)
    for chunk in rows.chunks():
        low = np.fmin(low, np.fmin.reduce(chunk))
        high = np.fmax(high, np.fmax.reduce(chunk))
    varies = low < high
    if varies.all():
        return
    constant = listed([names[j] for j in np.flatnonzero(~varies).tolist()], _MOST_LISTED)
    warnings.warn(
        f"These columns are constant in training: {constant}. No leading component rebuilds "
        "another value there, and a row that has one scores as very unlikely.",
        DataWarning,
        stacklevel=3,
    )


def _warn_of_outliers(rows: Rows, cells: np.ndarray, names: Sequence[str]) -> None:
    if not len(cells):
        return
    outliers = [
        f"{rows.array[i, j]:g} in row {i + 1:,} of column {names[j]}"
        for i, j in zip(rows.index[cells[:, 0]], cells[:, 1], strict=True)
    ]
    warnings.warn(
        "These cells lie far outside their columns, so the fit leaves their rows out: "
        f"{listed(outliers, _MOST_LISTED)}. Rows count from 1. If a value is real, take the "
        "column's logarithm.",
        DataWarning,
        stacklevel=3,
    )
