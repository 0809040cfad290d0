"""A table's categorical columns, and the indicators that stand for them in the components.

A *column* is the user's, and a *feature* is what the components see. A column of numbers is one
feature. A categorical column is one indicator for each of its common categories:

    columns    size  grade         features   size  grade = large  grade = small
               3.2   1                        3.2   0              1

A row holds a category as its code, which is its position in `CategoricalColumn.categories`. NaN
is a missing value, and `UNSEEN` is a category that the model has no name for.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import TypeAlias

import numpy as np

from tfnpca._columns.layout import UNSEEN, Layout
from tfnpca._core.arrays import Array, ArrayNamespace
from tfnpca._core.specs import Spec, saved_as

Category: TypeAlias = str | bool | int | float  # what JSON can hold


class CategoricalColumn(Spec, tag="categorical_column"):
    """One categorical column of a table.

    Attributes:
        column: Its position in the table.
        categories: Those that at least two fitted rows have, the common ones first. A category
            of a single row is not stored, since it would identify that row.
        indicators: How many features it becomes.
        other: Whether the last indicator is shared by all categories that have none of their own.
        dtype: The name of its type in the DataFrame that was fitted.
        dtype_categories: The categories that this type declares, in its order.
        ordered: Whether that order has a meaning.
    """

    column: int
    categories: tuple[Category, ...] = saved_as("labels")
    indicators: int
    other: bool = False
    dtype: str = "str"
    dtype_categories: tuple[Category, ...] = saved_as("categories", default=())
    ordered: bool = False

    @property
    def common_count(self) -> int:
        """How many of the categories have an indicator of their own."""
        return self.indicators - 1 if self.other else self.indicators


class Schema(Spec, tag="table"):
    """The columns of a table, as a model takes them.

    Attributes:
        count: How many columns there are.
        categorical: Those that hold categories, from left to right. The others hold numbers.
        allows_missing: Whether the model was fitted to accept missing values.
    """

    count: int
    categorical: tuple[CategoricalColumn, ...] = saved_as("labelled", default=())
    allows_missing: bool = saved_as("gaps", default=False)

    # Which features belong to which column

    @cached_property
    def feature_columns(self) -> np.ndarray:
        """`[features]`: the column that each feature comes from."""
        sizes = np.ones(self.count, int)
        for categorical in self.categorical:
            sizes[categorical.column] = categorical.indicators
        return np.repeat(np.arange(self.count), sizes)

    @cached_property
    def starts(self) -> np.ndarray:
        """`[columns]`: each column's first feature."""
        return np.searchsorted(self.feature_columns, np.arange(self.count))

    @cached_property
    def is_indicator(self) -> np.ndarray:
        """`[features]`: marks the features of the categorical columns."""
        positions = [categorical.column for categorical in self.categorical]
        return np.isin(self.feature_columns, positions)

    def span(self, categorical: CategoricalColumn) -> slice:
        """The features of a categorical column."""
        start = int(self.starts[categorical.column])
        return slice(start, start + categorical.indicators)

    def totals(self, values: np.ndarray) -> np.ndarray:
        """`[..., columns]`: sums `[..., features]` over each column's features."""
        return np.add.reduceat(values, self.starts, axis=-1)

    def feature_names(self, names: Sequence[str] | None) -> list[str]:
        """Such as `mass` and `island = Dream`. Columns without `names` are numbered from 1."""
        result = [str(names[j] if names else j + 1) for j in self.feature_columns]
        for categorical in self.categorical:
            span = self.span(categorical)
            column_name = result[span.start]
            categories = list(categorical.categories[: categorical.common_count])
            if categorical.other:
                categories.append("(other)")
            result[span] = [f"{column_name} = {category}" for category in categories]
        return result

    @cached_property
    def layout(self) -> Layout:
        """The same columns as the density takes them, which tells rare categories apart too."""
        counts: list[int | None] = [None] * self.count
        for categorical in self.categorical:
            counts[categorical.column] = len(categorical.categories)
        return Layout(tuple(counts))

    # From columns to features, and back

    def to_indicators(self, xp: ArrayNamespace, x: Array) -> Array:
        """`[rows, features]` for `[rows, columns]`: each code becomes its indicators.

        They are all NaN for a missing value. A rare or unseen category counts as "other". In a
        column without that indicator, an unseen category has all its indicators zero.
        """
        if not self.categorical:
            return x
        columns = self.feature_columns
        # For each feature: its place among its column's indicators, and that of the last one.
        place = np.arange(len(columns)) - self.starts[columns]
        last_place = np.bincount(columns)[columns] - 1
        with_other = [categorical.column for categorical in self.categorical if categorical.other]
        place_if_unseen = np.where(np.isin(columns, with_other), last_place, UNSEEN)

        x = xp.take(x, columns, axis=1)
        active_place = xp.minimum(x, xp.asarray(last_place, x.dtype))
        active_place = xp.where(x < 0, xp.asarray(place_if_unseen, x.dtype), active_place)
        is_active = xp.equal(active_place, xp.asarray(place, x.dtype))
        indicators = xp.asarray(is_active, x.dtype) + 0 * x  # 0 * NaN keeps a missing value NaN
        return xp.where(self.is_indicator, indicators, x)

    def expected_features(self, xp: ArrayNamespace, numbers: Array, probabilities: Array) -> Array:
        """`[rows, features]`, with each indicator's expected value.

        Args:
            xp: The array library.
            numbers: `[rows, numeric columns]`.
            probabilities: `[rows, outcomes]`, for the outcomes that `layout` lists.
        """
        parts = [numbers]
        for categorical, span in zip(self.categorical, self.layout.spans, strict=True):
            common = probabilities[:, span.start : span.start + categorical.common_count]
            parts.append(common)
            if categorical.other:
                parts.append(1 - xp.sum(common, axis=1, keepdims=True))
        numbers_first = np.argsort(self.is_indicator, kind="stable")
        return xp.take(xp.concat(parts, axis=1), np.argsort(numbers_first), axis=1)

    def to_categories(self, xp: ArrayNamespace, x: Array) -> Array:
        """`[rows, columns]` for `[rows, features]`: the largest indicator gives the code.

        It is `UNSEEN`, and so never a wrong category, if that indicator is "other", or if the
        indicators add up to nearer 0 than 1.
        """
        codes = []
        for categorical in self.categorical:
            indicators = x[:, self.span(categorical)]
            code = xp.asarray(xp.argmax(indicators, axis=1), x.dtype)
            if categorical.other:
                is_unseen = code >= categorical.common_count
            else:
                is_unseen = xp.sum(indicators, axis=1) < 0.5
            codes.append(xp.where(is_unseen, xp.zeros_like(code) + UNSEEN, code))
        return self.joined(xp, x, codes)

    def joined(self, xp: ArrayNamespace, x: Array, codes: list[Array]) -> Array:
        """`[rows, columns]`: the numbers among the features `x`, with these `[rows]` of codes."""
        if not self.categorical:
            return x
        numbers = xp.take(x, np.flatnonzero(~self.is_indicator), axis=1)
        return self.layout.joined(xp, numbers, codes)
