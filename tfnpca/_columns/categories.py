"""Decides which categories a model names, and renumbers a table's codes to match.

A file or a DataFrame numbers whatever categories it happens to have. A model has its own numbering,
which `infer_schema` fixes when it is fitted, and which `recoded` brings every later table to.
"""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from tfnpca._columns.layout import UNSEEN
from tfnpca._columns.schema import CategoricalColumn, Category, Schema
from tfnpca._core.errors import DataWarning
from tfnpca._core.names import CategoryIndex, listed, spelling
from tfnpca._core.rows import Rows, spool

# By a column's position, the categories that its codes stand for.
Categories: TypeAlias = Mapping[int, Sequence[Category]]


@dataclass(frozen=True)
class IndicatorSettings:
    """Which categories get an indicator of their own. The others share one, called "other".

    Attributes:
        most: A column's indicators, "other" among them. Each is one more feature to fit.
        common_rows: A category that has this many rows is common.
        common_share: So is one that has this share of the rows, in a smaller table.
    """

    most: int = 200
    common_rows: int = 5
    common_share: float = 0.005


INDICATORS = IndicatorSettings()
_FEWEST_ROWS_TO_NAME = 2  # the category of a single row would identify that row in a saved model


@dataclass(frozen=True)
class ColumnType:
    """A categorical column's type in a DataFrame, from which decoded rows get the same type.

    Attributes:
        name: Such as `category`, `bool` or `Enum`.
        categories: Those that the type itself declares, in its order.
        ordered: Whether that order has a meaning.
    """

    name: str = "str"
    categories: tuple[Category, ...] = ()
    ordered: bool = False


def infer_schema(
    rows: Rows, categories: Categories, types: Mapping[int, ColumnType], *, allow_missing: bool
) -> Schema | None:
    """The schema of a model of `rows`, or None if it is to take only complete rows of numbers.

    Args:
        rows: The rows to fit, with the table's own codes.
        categories: What those codes stand for.
        types: Of the categorical columns, by position, if the table is a DataFrame.
        allow_missing: Whether the model is to accept missing values.
    """
    if not categories and not allow_missing:
        return None
    categorical = tuple(
        _categorical_column(rows, column, categories[column], types.get(column, ColumnType()))
        for column in sorted(categories)
    )
    return Schema(rows.shape[0], categorical, allow_missing)


def _categorical_column(
    rows: Rows, column: int, categories: Sequence[Category], column_type: ColumnType
) -> CategoricalColumn:
    codes = np.asarray(rows.array[rows.index, column])
    counts = np.bincount(codes[~np.isnan(codes)].astype(int), minlength=len(categories))

    # The common categories keep the table's order. The rare ones follow, by their counts.
    common_count = _count_common(counts, len(rows))
    by_count = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    present = [*sorted(by_count[:common_count]), *by_count[common_count:]]
    named = [categories[code] for code in present if counts[code] >= _FEWEST_ROWS_TO_NAME]
    unnamed = {
        spelling(categories[code]) for code in present if counts[code] < _FEWEST_ROWS_TO_NAME
    }

    # A single rare category with a name has the last indicator to itself.
    indicators = max(1, min(common_count + 1, len(present)))
    is_last_shared = not named or bool(unnamed) or len(present) > indicators
    declared = [item for item in column_type.categories if spelling(item) not in unnamed]
    return CategoricalColumn(
        column=column,
        categories=tuple(named),
        indicators=indicators,
        other=is_last_shared,
        dtype=column_type.name,
        dtype_categories=tuple(declared),
        ordered=column_type.ordered,
    )


def _count_common(counts: np.ndarray, row_count: int) -> int:
    """How many categories are common, given the number of rows that each has."""
    enough_rows = min(INDICATORS.common_rows, INDICATORS.common_share * row_count)
    is_common = counts >= max(_FEWEST_ROWS_TO_NAME, enough_rows)
    return min(int(np.sum(is_common)), INDICATORS.most - 1)


def recoded(
    values: np.ndarray,
    categories: Categories,
    schema: Schema | None,
    names: Sequence[str] | None,
    *,
    warn: bool = True,
) -> np.ndarray:
    """A table's values, with the schema's code for each category, or `UNSEEN` if it has none.

    Args:
        values: `[rows, columns]`, with the table's own codes. It is not changed. If it is mapped
            from disk, so is the result.
        categories: What those codes stand for.
        schema: The model's.
        names: Of the columns, for the warning.
        warn: Whether to give a `DataWarning` that lists the unseen categories.
    """
    if schema is None or not schema.categorical:
        return values
    new_codes = {}
    for categorical in schema.categorical:
        index = CategoryIndex(categorical.categories)
        in_table = categories.get(categorical.column, ())
        new_codes[categorical.column] = [index.find(category) for category in in_table]
    if warn:
        _warn_of_unseen(new_codes, categories, names)

    # A missing value is looked up at -1, where it stays NaN.
    lookups = {column: np.array([*codes, np.nan]) for column, codes in new_codes.items()}

    def recode(chunk: np.ndarray) -> np.ndarray:
        for column, lookup in lookups.items():
            old_codes = np.nan_to_num(chunk[:, column], nan=-1).astype(int)
            chunk[:, column] = lookup[old_codes]
        return chunk

    chunks = map(recode, Rows.of(values).chunks())
    return spool(chunks) if isinstance(values, np.memmap) else np.concatenate(list(chunks))


def _warn_of_unseen(
    new_codes: Mapping[int, list[int]], categories: Categories, names: Sequence[str] | None
) -> None:
    unseen = []
    for column, codes in new_codes.items():
        name = repr(names[column]) if names else column + 1
        for category, code in zip(categories.get(column, ()), codes, strict=True):
            if code == UNSEEN:
                unseen.append(f"{spelling(category)!r} in column {name}")
    if unseen:
        warnings.warn(
            "The model was fitted on one row of these categories or none, so they count as none "
            f"of those that it knows: {listed(unseen)}.",
            DataWarning,
            stacklevel=3,
        )
