"""Finds the cells and columns that would spoil a table's fit, and names them."""

import warnings
from collections.abc import Sequence

import numpy as np

from tfnpca._errors import DataWarning
from tfnpca._rows import Rows

_EDGE = 0.005  # the share of a column, at each end, that lies outside its bulk
_WILD = 10  # widths of the bulk beyond it
_MOST = 0.02  # of the rows; more than that are heavy tails, not mistakes
_NAMED = 5


def _listed(items: list[str]) -> str:
    more = f", and {len(items) - _NAMED:,} more" if len(items) > _NAMED else ""
    return ", ".join(items[:_NAMED]) + more


def screened(rows: Rows, columns: Sequence[str] | None) -> Rows:
    """The rows that have no wild cell. Warns of those that do, and of constant columns."""
    names = [repr(name) for name in columns] if columns else range(1, rows.shape[0] + 1)
    sample = np.sort(rows.sample(max(2000, 2**22 // rows.shape[0])).take(), axis=0).astype(float)
    edge = int(np.ceil(_EDGE * len(sample))) if len(sample) >= 20 else 0
    low, high = sample[edge], sample[-1 - edge]
    # A column that is nearly all one value is rare, not wild.
    margin = np.where(high > low, _WILD * (high - low), np.inf)
    first, varies, wild = rows.take(slice(1)), np.zeros(rows.shape, bool), []
    for x in rows.chunks():
        varies |= (x != first).any(axis=0)
        wild.append(((x < low - margin) | (x > high + margin)).any(axis=1))
    if not varies.all():
        constant = _listed([f"{names[j]}" for j in np.flatnonzero(~varies)])
        warnings.warn(
            f"These columns are constant in training: {constant}. No leading component rebuilds "
            "another value there, and a row that has one scores as very unlikely.",
            DataWarning,
            stacklevel=2,
        )
    bad = rows.subset(found := np.concatenate(wild))
    if not 0 < len(bad) <= max(1, _MOST * len(rows)):
        return rows
    x = bad.take()
    cells = np.argwhere((x < low - margin) | (x > high + margin))
    named = [f"{x[i, j]:g} in row {bad.index[i] + 1:,} of column {names[j]}" for i, j in cells]
    warnings.warn(
        f"These cells lie far outside their columns, so the fit leaves their rows out: "
        f"{_listed(named)}. Rows count from 1. If a value is real, take the column's logarithm.",
        DataWarning,
        stacklevel=2,
    )
    return rows.subset(~found)
