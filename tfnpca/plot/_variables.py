"""A column that colours the rows, as categories or as a quantity."""

from collections.abc import Hashable
from dataclasses import dataclass

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.colors import to_hex
from numpy.typing import ArrayLike

from tfnpca._core.names import natural_order, plain

MISSING = -1
MISSING_COLOUR = "#cfcfcf"
QUANTITY_COLOURS = matplotlib.colormaps["viridis"]
BLANK = "(blank)"

_OTHER_COLOUR = "#777777"
_TAB20 = matplotlib.colormaps["tab20"]
_GREYS = (14, 15)  # their places in that map; grey is kept for "other" and "missing"
_PALETTE = [
    *(to_hex(_TAB20(i)) for shade in (0, 1) for i in range(shade, 20, 2) if i not in _GREYS),
    "#1b1b5e",
    "#4d5b12",
]
MAX_CATEGORIES = len(_PALETTE)  # the eye tells no more colours apart


@dataclass(frozen=True, eq=False)
class Categories:
    """Each row's index into `labels`, or `MISSING`.

    Attributes:
        has_other: Whether the last label stands for several rare categories.
    """

    name: str
    codes: np.ndarray
    labels: list[str]
    has_other: bool = False

    @classmethod
    def of(cls, name: str, codes: np.ndarray, labels: list[str]) -> "Categories":
        """Without the labels that no row has, and with the rarest merged if there are too many."""
        counts = np.bincount(codes[codes != MISSING], minlength=len(labels))
        present = int(np.count_nonzero(counts))
        has_other = present > MAX_CATEGORIES
        count = MAX_CATEGORIES - 1 if has_other else present
        kept = np.sort(np.argsort(-counts, kind="stable")[:count])
        new_codes = np.full(len(labels) + 1, count, np.int8)
        new_codes[kept] = np.arange(count)
        new_codes[MISSING] = MISSING
        new_labels = [labels[i] or BLANK for i in kept]
        if has_other:
            new_labels.append(f"({present - count:,} others)")
        return cls(name, new_codes[codes], new_labels, has_other)

    @property
    def colours(self) -> list[str]:
        """One for each label."""
        named = len(self.labels) - self.has_other
        return _PALETTE[:named] + [_OTHER_COLOUR] * self.has_other


@dataclass(frozen=True, eq=False)
class Quantity:
    """A number for each row, or NaN."""

    name: str
    values: np.ndarray


Variable = Categories | Quantity


def variable_of(name: Hashable, cells: ArrayLike) -> Variable:
    """Numbers are a quantity, unless they are a few whole ones. Anything else is categories."""
    series = pd.Series(cells)
    if series.dtype.kind == "M":  # as years, so that a colour bar's ticks can be read
        series = series.dt.year + (series.dt.dayofyear - 1 + series.dt.hour / 24) / 366
        return Quantity(str(name), series.to_numpy(float, na_value=np.nan))
    if series.dtype.kind in "iuf":
        values = series.to_numpy(float, na_value=np.nan)
        values = np.where(np.isinf(values), np.nan, values)
        if not _are_few_and_whole(np.unique(values[~np.isnan(values)])):
            return Quantity(str(name), values)
    if series.dtype == object:
        series = series.map(lambda cell: cell if isinstance(cell, Hashable) else str(cell))
    codes, distinct = pd.factorize(series.mask(series.astype(object).isin([""])))
    labels = list(map(plain, distinct))
    is_declared = isinstance(series.dtype, pd.CategoricalDtype)
    if series.dtype.kind == "O" and not is_declared:
        values = pd.to_numeric(np.array(labels, object), errors="coerce").astype(float)
        if np.isfinite(values).all() and not _are_few_and_whole(values):
            return Quantity(str(name), np.r_[values, np.nan][codes])
    if is_declared or series.dtype.kind in "iuf":
        order = np.asarray(distinct.argsort())
    else:
        order = np.array(sorted(range(len(labels)), key=lambda i: natural_order(labels[i])), int)
    ranks = np.r_[np.argsort(order), MISSING]
    return Categories.of(str(name), ranks[codes], [labels[i] for i in order])


def _are_few_and_whole(distinct: np.ndarray) -> bool:
    return len(distinct) <= MAX_CATEGORIES and bool(np.all(distinct % 1 == 0))
