"""Takes a table of any library apart, into numbers and categories. narwhals tells the types."""

import datetime
import numbers
import sys
from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np
import scipy.sparse

from tfnpca._columns.roles import NONE, Role, role_by_form, role_of_text, roles_of_numbers
from tfnpca._core.errors import InputError
from tfnpca._core.names import listed, natural_order, spelling

Label = str | bool | int | float
Name = str | int

_TELLING_ROWS = 1_000  # of a column tell whether it holds dates, or counts the rows
_TIMES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)


class Kind(Enum):
    NUMBERS = auto()
    LABELS = auto()
    TIMES = auto()


def is_dataframe(X: Any) -> bool:
    return bool(nw.dependencies.is_into_dataframe(X))


def is_missing(cell: object) -> bool:
    pandas = sys.modules.get("pandas")
    if cell is None or (pandas and (cell is pandas.NA or cell is pandas.NaT)):
        return True
    return isinstance(cell, numbers.Number | np.generic) and bool(cell != cell)


def _is_time(cell: object) -> bool:
    return isinstance(cell, _TIMES) or type(cell).__name__ == "Period"


def storable(label: Any) -> Label:
    """As JSON can hold it."""
    label = label.item() if isinstance(label, np.generic) else label
    return label if isinstance(label, Label) else str(label)


@dataclass
class Column:
    """A narwhals Series, or a column of an array."""

    name: Name
    source: Any

    @cached_property
    def cells(self) -> list[Any]:
        """As Python's objects. None is a missing one."""
        if not isinstance(self.source, nw.Series):
            return [None if is_missing(cell) else cell for cell in self.source.tolist()]
        cells = self.source.to_list()
        for i in np.flatnonzero(self.source.is_null().to_numpy()).tolist():
            cells[i] = None
        return cells

    @cached_property
    def is_typed_number(self) -> bool:
        if isinstance(self.source, nw.Series):
            return self.source.dtype.is_numeric()
        return self.source.dtype.kind in "iuf"

    @cached_property
    def kind(self) -> Kind:
        if self.is_typed_number:
            return Kind.NUMBERS
        dtype = self.source.dtype
        if isinstance(self.source, nw.Series) and dtype.is_temporal():
            return Kind.TIMES
        if isinstance(dtype, nw.Categorical | nw.Enum):
            return Kind.LABELS
        known = (cell for cell in self.cells if cell is not None)
        odd = (x for x in known if not isinstance(x, numbers.Number) or isinstance(x, bool))
        first = next(odd, None)
        if first is None:
            return Kind.NUMBERS
        return Kind.TIMES if _is_time(first) else Kind.LABELS

    def numbers(self) -> np.ndarray:
        """As floats, with NaN for a missing cell."""
        if self.is_typed_number and not isinstance(self.source, nw.Series):
            return np.asarray(self.source, float)
        if self.is_typed_number and self.source.dtype.is_integer():  # Arrow casts none above 2^53
            return np.where(
                self.source.is_null().to_numpy(), np.nan, self.source.fill_null(0).to_numpy()
            )
        if self.is_typed_number:
            return np.asarray(self.source.cast(nw.Float64).to_numpy(), float)
        if self.kind is Kind.TIMES:
            raise InputError(
                f"Column {self.name!r} holds dates or times. Turn them into numbers, or pass "
                'categorical="auto", which leaves them out.'
            )
        values = np.full(len(self.cells), np.nan)
        for i, cell in enumerate(self.cells):
            try:
                values[i] = np.nan if cell is None or cell == "" else float(cell)
            except (ValueError, TypeError) as error:
                if isinstance(cell, dict | list):  # no option would take it
                    raise
                raise InputError(
                    f"Column {self.name!r} holds text, such as {cell!r}. To take it as labels, "
                    'name it in categorical, or pass categorical="auto".'
                ) from error
        return values

    @cached_property
    def _spelled(self) -> tuple[list[str], dict[str, Label]]:
        """Each cell's spelling, and the first label that has each."""
        cells = self.cells
        if not all(issubclass(kind, Hashable) for kind in set(map(type, cells))):  # such as lists
            cells = [None if cell is None else storable(cell) for cell in cells]
        texts = {
            cell: NONE if is_missing(cell) else spelling(storable(cell))
            for cell in dict.fromkeys(cells)
        }
        labels = {text: storable(cell) for cell, text in reversed(texts.items()) if text}
        return list(map(texts.__getitem__, cells)), labels

    @cached_property
    def counts(self) -> Counter[str]:
        """How many cells have each spelling. `NONE` is that of the blank ones."""
        return Counter(self._spelled[0])

    def codes(self, *, blank_is_none: bool) -> tuple[np.ndarray, list[Label]]:
        """Each cell's index among the column's labels, which are in natural order."""
        texts, labels = self._spelled
        if blank_is_none:
            labels = labels | {NONE: NONE}
        order = sorted(sorted(labels), key=natural_order)
        places = {NONE: np.nan} | {text: i for i, text in enumerate(order)}
        codes = np.fromiter(map(places.__getitem__, texts), float, len(texts))
        return codes, [labels[text] for text in order]

    @property
    def dtype(self) -> str:
        """What pandas calls the type or, for any other library, what narwhals does."""
        if not isinstance(self.source, nw.Series):
            return "object" if self.source.dtype.kind in "OUS" else str(self.source.dtype)
        if self.source.implementation.is_pandas():
            return str(self.source.to_native().dtype)
        return type(self.source.dtype).__name__

    def type_fields(self) -> dict[str, Any]:
        """The fields of `CategoricalColumn` from which that type is made again."""
        if self.dtype == "category":
            native = self.source.to_native().cat
            categories = tuple(map(storable, native.categories))
            return {"dtype": "category", "dtype_categories": categories, "ordered": native.ordered}
        if self.dtype == "Enum":
            categories = tuple(self.source.dtype.categories)
            return {"dtype": "Enum", "dtype_categories": categories, "ordered": True}
        return {"dtype": self.dtype}

    def role(self) -> Role:
        name = self.name if isinstance(self.name, str) else "column"
        if self.kind is Kind.TIMES:
            return Role.DATE
        if self.kind is Kind.NUMBERS:
            return roles_of_numbers([name], self.numbers()[:_TELLING_ROWS, np.newaxis])[0]
        is_declared = isinstance(self.source.dtype, nw.Categorical | nw.Enum)
        if not is_declared and role_by_form(list(self.counts)[:_TELLING_ROWS]) == Role.DATE:
            return Role.DATE
        role = role_of_text(name, self.counts)
        return Role.CATEGORY if role == Role.EMPTY else role


@dataclass(frozen=True)
class Table:
    """A DataFrame of pandas, polars or pyarrow, or an array, whose names are its positions."""

    data: Any  # a narwhals DataFrame, or an array

    @classmethod
    def of(cls, X: Any) -> "Table":
        if is_dataframe(X):
            try:
                return cls(nw.from_native(X, eager_only=True))
            except nw.exceptions.DuplicateError as error:
                raise InputError(f"X has several columns of one name. {error}") from error
        if scipy.sparse.issparse(X) or np.ndim(X) != 2:
            raise InputError("With categorical columns, X must be a DataFrame or a dense 2D array.")
        is_list = isinstance(X, list | tuple)  # whose numbers must not become text
        return cls(np.asarray(X, object if is_list else None))

    @property
    def is_dataframe(self) -> bool:
        return isinstance(self.data, nw.DataFrame)

    @property
    def native(self) -> Any:
        return self.data.to_native() if self.is_dataframe else self.data

    @property
    def library(self) -> str:
        return str(self.data.implementation.value) if self.is_dataframe else "numpy"

    @cached_property
    def names(self) -> list[Name]:
        if not self.is_dataframe:
            return list(range(self.data.shape[1]))
        return [x if isinstance(x, str) else storable(x) for x in self.data.columns]  # type: ignore

    @cached_property
    def columns(self) -> list[Column]:
        sources = self.data.iter_columns() if self.is_dataframe else self.data.T
        return list(map(Column, self.names, sources))

    def places_without(self, left_out: Collection[Name]) -> list[int]:
        return [j for j, name in enumerate(self.names) if name not in left_out]

    def only(self, places: list[int]) -> "Table":
        return self if len(places) == len(self.names) else Table(self.data[:, places])

    def find(self, keys: Sequence[Any]) -> list[int]:
        """The positions that a mask, or a list of names and positions, stands for."""
        count = len(self.names)
        if np.asarray(keys).dtype == bool and len(keys) == count:
            return np.flatnonzero(keys).tolist()
        found = set()
        for key in keys:
            is_integer = isinstance(key, numbers.Integral) and not isinstance(key, bool)
            if isinstance(key, str) and key in self.names:
                found.add(self.names.index(key))
            elif is_integer and -count <= key < count:
                found.add(int(key) % count)
            else:
                choice = f"a position from 0 to {count - 1}, or a name: {listed(self.names)}"
                raise InputError(f"categorical has {key!r}, which is no column. Give {choice}.")
        return sorted(found)

    def as_numbers(
        self, labelled: Collection[int] = (), blank_is_none: Collection[int] = ()
    ) -> tuple[np.ndarray, dict[int, list[Label]]]:
        """The cells with indices in place of labels, and the labels that they stand for."""
        values = np.empty(self.data.shape)
        categories = {}
        for j, column in enumerate(self.columns):
            if j in labelled:
                values[:, j], categories[j] = column.codes(blank_is_none=j in blank_is_none)
            else:
                values[:, j] = column.numbers()
        return values, categories


def as_plain_numbers(X: Any) -> Any:
    """`X` itself if scikit-learn converts it rightly, and otherwise its cells as floats."""
    if is_dataframe(X):
        kinds = {getattr(dtype, "kind", "") for dtype in set(getattr(X, "dtypes", [None]))}
        if kinds <= set("iufb"):  # pandas' numbers, which may be float32 or sparse
            return X
        table = Table.of(X)
        values = table.as_numbers()[0]
        is_single = all(column.source.dtype == nw.Float32 for column in table.columns)
        return values.astype(np.float32) if is_single else values
    if isinstance(X, np.ndarray) and X.dtype.kind in "OU" and X.ndim == 2:
        return Table.of(X).as_numbers()[0]
    return X
