"""Takes a DataFrame of any library, or an array, apart into numbers and codes of categories."""

import numbers
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeAlias

import narwhals as nw
import numpy as np
import scipy.sparse

from tfnpca._columns.column import Column, Name, storable
from tfnpca._columns.schema import Category
from tfnpca._core.errors import InputError
from tfnpca._core.names import listed

# Rows as a user holds them: an array, a sparse matrix, a tensor, nested lists, or a DataFrame of
# pandas, Polars or PyArrow. These share no type.
UserData: TypeAlias = Any


def is_dataframe(X: UserData) -> bool:
    return bool(nw.dependencies.is_into_dataframe(X))


@dataclass(frozen=True)
class UserTable:
    """A DataFrame or a 2D array, as named columns. An array's names are its positions.

    Attributes:
        data: A narwhals DataFrame, or an array.
    """

    data: Any

    @classmethod
    def of(cls, X: UserData) -> Self:
        """Wraps `X` without copying it, unless it is nested lists."""
        if is_dataframe(X):
            try:
                return cls(nw.from_native(X, eager_only=True))
            except nw.exceptions.DuplicateError as error:
                raise InputError(f"X has several columns of one name. {error}") from error
        if scipy.sparse.issparse(X) or np.ndim(X) != 2:
            raise InputError("With categorical columns, X must be a DataFrame or a dense 2D array.")
        if isinstance(X, list | tuple):
            return cls(np.asarray(X, object))  # or numbers beside text would become text
        return cls(np.asarray(X))

    @property
    def is_dataframe(self) -> bool:
        return isinstance(self.data, nw.DataFrame)

    @property
    def native(self) -> UserData:
        """The table in its own library."""
        return self.data.to_native() if self.is_dataframe else self.data

    @property
    def library(self) -> str:
        """Such as `numpy`, `pandas`, `polars` or `pyarrow`."""
        return str(self.data.implementation.value) if self.is_dataframe else "numpy"

    @property
    def row_count(self) -> int:
        return self.data.shape[0]

    @cached_property
    def names(self) -> list[Name]:
        if not self.is_dataframe:
            return list(range(self.data.shape[1]))
        names: list[Any] = self.data.columns  # pandas takes any object as a name
        return [name if isinstance(name, str) else storable(name) for name in names]  # type: ignore[misc]

    @cached_property
    def columns(self) -> list[Column]:
        series = self.data.iter_columns() if self.is_dataframe else self.data.T
        return list(map(Column, self.names, series))

    def only(self, positions: list[int]) -> "UserTable":
        """The table with the columns at these ascending positions."""
        return self if len(positions) == len(self.names) else UserTable(self.data[:, positions])

    def positions_of(self, keys: Sequence[Name | bool]) -> list[int]:
        """The columns that `categorical` lists, by names and positions or as a mask."""
        if np.asarray(keys).dtype == bool and len(keys) == len(self.names):
            return np.flatnonzero(keys).tolist()
        return sorted({self._position_of(key) for key in keys})

    def _position_of(self, key: Name) -> int:
        count = len(self.names)
        if isinstance(key, str) and key in self.names:
            return self.names.index(key)
        is_integer = isinstance(key, numbers.Integral) and not isinstance(key, bool)
        if is_integer and -count <= int(key) < count:
            return int(key) % count
        raise InputError(
            f"categorical has {key!r}, which is no column. Give a position from 0 to {count - 1}, "
            f"or a name: {listed(self.names)}."
        )

    def as_numbers(
        self, categorical: Collection[int] = (), blank_is_none: Collection[int] = ()
    ) -> tuple[np.ndarray, dict[int, list[Category]]]:
        """`[rows, columns]` in float64, and the categories that its codes stand for, by column.

        Args:
            categorical: The positions of the columns to read as categories.
            blank_is_none: Those of them in which a blank is a category, and not a missing value.
        """
        values = np.empty(self.data.shape)
        categories = {}
        for j, column in enumerate(self.columns):
            if j in categorical:
                values[:, j], categories[j] = column.codes(blank_is_none=j in blank_is_none)
            else:
                values[:, j] = column.numbers()
        return values, categories


def as_plain_numbers(X: UserData) -> UserData:
    """`X` itself if scikit-learn's `check_array` converts it rightly, and otherwise its floats.

    This way a null of any library is NaN, and an error names the column that holds text.
    """
    if isinstance(X, np.ndarray) and X.dtype.kind in "OU" and X.ndim == 2:
        return UserTable.of(X).as_numbers()[0]
    if not is_dataframe(X) or _is_numeric_pandas(X):
        return X
    table = UserTable.of(X)
    values, _ = table.as_numbers()
    is_float32 = all(column.series.dtype == nw.Float32 for column in table.columns)
    return values.astype(np.float32) if is_float32 else values


def _is_numeric_pandas(X: UserData) -> bool:
    """Whether all its types are pandas' numbers or booleans. Only pandas' types have a `kind`."""
    if not hasattr(X, "dtypes"):
        return False
    kinds = {getattr(dtype, "kind", "") for dtype in set(X.dtypes)}
    return kinds <= set("iufb")
