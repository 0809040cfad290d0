"""A column that colours the rows, as categories or as a quantity."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Self

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.colors import to_hex

from tfnpca._core.names import natural_order, plain

MISSING = -1  # the code of a missing value, which indexes the last item of a list
MISSING_COLOUR = "#cfcfcf"
MISSING_LABEL = "(missing)"
BLANK = "(blank)"  # stands for the category that is empty text
QUANTITY_COLOURS = matplotlib.colormaps["viridis"]

_OTHER_COLOUR = "#777777"
_DAYS_IN_A_YEAR = 366  # at most, so that no date runs into the next year


def _palette() -> list[str]:
    """matplotlib's ten dark colours and then its ten light ones, and two more for its greys."""
    colours = [to_hex(matplotlib.colormaps["tab20"](i)) for i in range(20)]
    del colours[14:16]  # grey is for "other" and "missing"
    return [*colours[::2], *colours[1::2], "#1b1b5e", "#4d5b12"]


_PALETTE = _palette()
MAX_CATEGORIES = len(_PALETTE)  # the eye tells no more colours apart


@dataclass(frozen=True, eq=False)
class Categorical:
    """A category for each row.

    Attributes:
        codes: `[rows]`, each an index into `categories`, or `MISSING`.
        has_other: Whether the last category stands for several rare ones.
    """

    name: str
    codes: np.ndarray
    categories: list[str]
    has_other: bool = False

    @classmethod
    def of(cls, name: str, codes: np.ndarray, categories: list[str]) -> Self:
        """Without the categories that no row has. If there are too many, the rarest are merged."""
        counts = np.bincount(codes[codes != MISSING], minlength=len(categories))
        present = int(np.count_nonzero(counts))
        has_other = present > MAX_CATEGORIES
        shown_count = MAX_CATEGORIES - 1 if has_other else present
        shown = np.sort(np.argsort(-counts, kind="stable")[:shown_count])

        new_codes = np.full(len(categories) + 1, shown_count, np.int8)  # the code of "other"
        new_codes[shown] = np.arange(shown_count)
        new_codes[MISSING] = MISSING
        new_categories = [categories[i] or BLANK for i in shown]
        if has_other:
            new_categories.append(f"({present - shown_count:,} others)")
        return cls(name, new_codes[codes], new_categories, has_other)

    @property
    def colours(self) -> list[str]:
        """One for each category."""
        colours = _PALETTE[: len(self.categories)]
        if self.has_other:
            colours[-1] = _OTHER_COLOUR
        return colours


@dataclass(frozen=True, eq=False)
class Quantity:
    """A number for each row, or NaN."""

    name: str
    values: np.ndarray


Variable = Categorical | Quantity


def variable_of(cells: pd.Series) -> Variable:
    """Dates and numbers are a quantity, unless they are a few whole numbers."""
    name = "label" if cells.name is None else str(cells.name)
    if cells.dtype.kind == "M":  # as years, so that a colour bar's ticks can be read
        days = cells.dt.dayofyear - 1 + cells.dt.hour / 24
        years = cells.dt.year + days / _DAYS_IN_A_YEAR
        return Quantity(name, years.to_numpy(float, na_value=np.nan))
    is_numeric = cells.dtype.kind in "iuf"
    if is_numeric:
        values = cells.to_numpy(float, na_value=np.nan)
        values = np.where(np.isinf(values), np.nan, values)
        if not _are_few_and_whole(np.unique(values[~np.isnan(values)])):
            return Quantity(name, values)

    codes, distinct = _factorized(cells)
    texts = list(map(plain, distinct))
    is_declared = isinstance(cells.dtype, pd.CategoricalDtype)
    if cells.dtype.kind == "O" and not is_declared:  # perhaps numbers that are written as text
        values = pd.to_numeric(np.array(texts, object), errors="coerce").astype(float)
        if np.isfinite(values).all() and not _are_few_and_whole(values):
            return Quantity(name, np.append(values, np.nan)[codes])

    if is_declared or is_numeric:
        order = np.asarray(distinct.argsort())
    else:
        order = np.array(sorted(range(len(texts)), key=lambda i: natural_order(texts[i])), int)
    sorted_codes = np.append(np.argsort(order), MISSING)[codes]
    return Categorical.of(name, sorted_codes, [texts[i] for i in order])


def _factorized(cells: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """Each cell's index into the distinct ones. Empty text is `MISSING`, and a list is its text."""
    if cells.dtype == object:
        cells = cells.map(lambda cell: cell if isinstance(cell, Hashable) else str(cell))
    is_empty = cells.astype(object).isin([""])
    return pd.factorize(cells.mask(is_empty))


def _are_few_and_whole(distinct: np.ndarray) -> bool:
    return len(distinct) <= MAX_CATEGORIES and bool(np.all(distinct % 1 == 0))
