"""One column of a DataFrame or an array, read as numbers or as categories.

narwhals gives the columns of pandas, Polars and PyArrow one interface, and tells their types.
"""

import datetime
import numbers
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import narwhals as nw
import numpy as np

from tfnpca._columns.categories import ColumnType
from tfnpca._columns.roles import NONE, Role, role_by_form, role_of_text, roles_of_numbers
from tfnpca._columns.schema import Category
from tfnpca._core.errors import InputError
from tfnpca._core.names import natural_order, spelling

Name: TypeAlias = str | int
Cell: TypeAlias = Any  # a column of objects may hold anything

_VALUES_FOR_ROLE = 1_000  # are enough to tell whether a column holds dates, or counts the rows
_TIME_TYPES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)


class Content(Enum):
    """What a column's cells are. Booleans and text are categories."""

    NUMBERS = auto()
    CATEGORIES = auto()
    TIMES = auto()


class _Spellings(NamedTuple):
    """Cells that are spelled alike, such as `1`, `1.0` and `"1"`, are one category.

    Attributes:
        of_cells: Each cell's spelling, which is `NONE` for a blank or missing one.
        categories: For each spelling but that, the first cell that has it.
    """

    of_cells: list[str]
    categories: dict[str, Category]


def storable(cell: Cell) -> Category:
    """The cell as JSON can hold it. Anything but a number, a boolean or text becomes text."""
    if isinstance(cell, np.generic):
        cell = cell.item()
    return cell if isinstance(cell, Category) else str(cell)


def _is_missing(cell: Cell) -> bool:
    if cell is None:
        return True
    pandas = nw.dependencies.get_pandas()  # None unless the user has imported it
    if pandas and (cell is pandas.NA or cell is pandas.NaT):
        return True
    return isinstance(cell, numbers.Number | np.generic) and bool(cell != cell)


def _is_number(cell: Cell) -> bool:
    return isinstance(cell, numbers.Number) and not isinstance(cell, bool)


def _is_time(cell: Cell) -> bool:
    return isinstance(cell, _TIME_TYPES) or type(cell).__name__ == "Period"


@dataclass
class Column:
    """One column of a `Table`.

    Attributes:
        name: Its name in a DataFrame, or its position in an array.
        series: A narwhals Series, or `[rows]` of an array.
    """

    name: Name
    series: Any

    # What it holds

    @property
    def _in_dataframe(self) -> bool:
        return isinstance(self.series, nw.Series)

    @cached_property
    def cells(self) -> list[Cell]:
        """As Python's objects, with None for a missing value."""
        if not self._in_dataframe:
            return [None if _is_missing(cell) else cell for cell in self.series.tolist()]
        cells = self.series.to_list()
        for i in np.flatnonzero(self.series.is_null().to_numpy()).tolist():
            cells[i] = None
        return cells

    @cached_property
    def has_numeric_dtype(self) -> bool:
        if self._in_dataframe:
            return self.series.dtype.is_numeric()
        return self.series.dtype.kind in "iuf"

    @property
    def _has_categorical_dtype(self) -> bool:
        return isinstance(self.series.dtype, nw.Categorical | nw.Enum)

    @cached_property
    def content(self) -> Content:
        """The column's type decides or, failing that, its first cell that is not a number."""
        if self.has_numeric_dtype:
            return Content.NUMBERS
        if self._in_dataframe and self.series.dtype.is_temporal():
            return Content.TIMES
        if self._has_categorical_dtype:
            return Content.CATEGORIES
        for cell in self.cells:
            if cell is not None and not _is_number(cell):
                return Content.TIMES if _is_time(cell) else Content.CATEGORIES
        return Content.NUMBERS

    def role(self) -> Role:
        """What the column seems to be for. One of text that is all blank counts as a category."""
        name = self.name if isinstance(self.name, str) else "column"
        if self.content is Content.TIMES:
            return Role.DATE
        if self.content is Content.NUMBERS:
            return roles_of_numbers([name], self.numbers()[:_VALUES_FOR_ROLE, np.newaxis])[0]
        some_texts = list(self.counts)[:_VALUES_FOR_ROLE]
        if not self._has_categorical_dtype and role_by_form(some_texts) == Role.DATE:
            return Role.DATE
        role = role_of_text(name, self.counts)
        return Role.CATEGORY if role == Role.EMPTY else role

    @property
    def dtype(self) -> str:
        """What NumPy or pandas calls the type or, in any other library, what narwhals does."""
        if not self._in_dataframe:
            return "object" if self.series.dtype.kind in "OUS" else str(self.series.dtype)
        if self.series.implementation.is_pandas():
            return str(self.series.to_native().dtype)
        return type(self.series.dtype).__name__

    def categorical_type(self) -> ColumnType:
        """`dtype`, with any categories that it declares."""
        if self.dtype == "category":
            declared = self.series.to_native().cat
            categories = tuple(map(storable, declared.categories))
            return ColumnType(self.dtype, categories, ordered=declared.ordered)
        if self.dtype == "Enum":
            return ColumnType(self.dtype, tuple(self.series.dtype.categories), ordered=True)
        return ColumnType(self.dtype)

    # As numbers

    def numbers(self) -> np.ndarray:
        """`[rows]` in float64, with NaN for a missing value.

        Raises:
            InputError: It holds times, or text that is no number.
        """
        if self.content is Content.TIMES:
            raise InputError(
                f"Column {self.name!r} holds dates or times. Turn them into numbers, or pass "
                'categorical="auto", which leaves them out.'
            )
        if not self.has_numeric_dtype:
            return np.array([self._parse(cell) for cell in self.cells], float)
        if not self._in_dataframe:
            return np.asarray(self.series, float)
        if self.series.dtype.is_integer():  # Arrow refuses to cast those above 2^53
            is_missing = self.series.is_null().to_numpy()
            return np.where(is_missing, np.nan, self.series.fill_null(0).to_numpy())
        return np.asarray(self.series.cast(nw.Float64).to_numpy(), float)

    def _parse(self, cell: Cell) -> float:
        try:
            return np.nan if cell is None or cell == "" else float(cell)
        except (ValueError, TypeError) as error:
            if isinstance(cell, dict | list):  # no option would take it
                raise
            raise InputError(
                f"Column {self.name!r} holds text, such as {cell!r}. To take it as categories, "
                'name it in categorical, or pass categorical="auto".'
            ) from error

    # As categories

    @cached_property
    def _spellings(self) -> _Spellings:
        cells = self.cells
        cell_types = set(map(type, cells))
        if not all(issubclass(cell_type, Hashable) for cell_type in cell_types):  # such as lists
            cells = [None if cell is None else storable(cell) for cell in cells]

        spelling_of = {}
        categories: dict[str, Category] = {}
        for cell in dict.fromkeys(cells):
            text = NONE if _is_missing(cell) else spelling(storable(cell))
            spelling_of[cell] = text
            if text != NONE:
                categories.setdefault(text, storable(cell))
        return _Spellings([spelling_of[cell] for cell in cells], categories)

    @cached_property
    def counts(self) -> Counter[str]:
        """How many cells have each spelling. The blank and missing ones are under `NONE`."""
        return Counter(self._spellings.of_cells)

    def codes(self, *, blank_is_none: bool) -> tuple[np.ndarray, list[Category]]:
        """`[rows]` of codes, and the categories that they stand for, in natural order.

        Args:
            blank_is_none: Whether a blank cell is the category `NONE`, and not a missing value.
        """
        texts, categories = self._spellings
        if blank_is_none:
            categories = categories | {NONE: NONE}
        in_order = sorted(sorted(categories), key=natural_order)  # the first sort breaks ties
        code_of = {NONE: np.nan} | {text: code for code, text in enumerate(in_order)}
        codes = np.array([code_of[text] for text in texts], float)
        return codes, [categories[text] for text in in_order]
