"""A table's columns of labels, and the indicators that stand for them in the model.

A row holds each label as its place in the column's `labels`. NaN is a gap, and -1 an unseen label.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from tfnpca._columns.layout import Layout
from tfnpca._core.arrays import Array, ArrayNamespace
from tfnpca._core.specs import Spec, saved_as


class CategoricalColumn(Spec, tag="categorical_column"):
    """One column of labels.

    Attributes:
        labels: Those that at least two fitted rows have. One of a single row would identify it.
        indicators: How many it has.
        other: Whether the last indicator stands for every label that has none of its own.
        dtype: What pandas calls the column's type.
        dtype_categories: Of a pandas categorical, in its order, which counts if it is `ordered`.
    """

    column: int
    categories: tuple[str | bool | int | float, ...] = saved_as("labels")
    indicators: int = saved_as("indicators")
    other: bool = False
    dtype: str = "str"
    dtype_categories: tuple[str | bool | int | float, ...] = saved_as("categories", ())
    ordered: bool = False


class Schema(Spec, tag="table"):
    """A table of `count` columns, which may have `gaps`."""

    count: int
    categorical: tuple[CategoricalColumn, ...] = saved_as("labelled", ())
    allows_missing: bool = saved_as("gaps", False)

    @cached_property
    def feature_columns(self) -> np.ndarray:
        """For each of the model's features, the column that it comes from."""
        sizes = np.ones(self.count, int)
        for one in self.categorical:
            sizes[one.column] = one.indicators
        return np.repeat(np.arange(self.count), sizes)

    @cached_property
    def starts(self) -> np.ndarray:
        """Each column's first feature."""
        return np.searchsorted(self.feature_columns, np.arange(self.count))

    @cached_property
    def is_indicator(self) -> np.ndarray:
        return np.isin(self.feature_columns, [one.column for one in self.categorical])

    @cached_property
    def layout(self) -> Layout:
        counts = {one.column: len(one.categories) for one in self.categorical}
        return Layout(tuple(counts.get(column) for column in range(self.count)))

    def span(self, one: CategoricalColumn) -> slice:
        start = int(self.starts[one.column])
        return slice(start, start + one.indicators)

    def expand(self, xp: ArrayNamespace, x: Array) -> Array:
        """Each label becomes its indicators, which are all NaN for a gap.

        An unseen label counts as "other". In a column without that indicator, all are zero.
        """
        if not self.categorical:
            return x
        slot = np.arange(len(self.feature_columns)) - self.starts[self.feature_columns]
        last = np.bincount(self.feature_columns)[self.feature_columns] - 1
        has_other = np.isin(
            self.feature_columns, [one.column for one in self.categorical if one.other]
        )
        x = xp.take(x, self.feature_columns, axis=1)
        own = xp.minimum(x, xp.asarray(last, x.dtype))
        own = xp.where(x < 0, xp.asarray(np.where(has_other, last, -1), x.dtype), own)
        hit = xp.equal(own, xp.asarray(slot, x.dtype))
        return xp.where(self.is_indicator, xp.asarray(hit, x.dtype) + 0 * x, x)

    def expand_probabilities(
        self, xp: ArrayNamespace, numbers: Array, probabilities: Array
    ) -> Array:
        """The features, with labels' probabilities, from `[rows, outcomes]`, as indicators."""
        parts = [numbers]
        for one, span in zip(self.categorical, self.layout.spans, strict=True):
            own = probabilities[:, span.start : span.start + one.indicators - one.other]
            parts += [own, 1 - xp.sum(own, axis=1, keepdims=True)] if one.other else [own]
        numbers_first = np.argsort(self.is_indicator, kind="stable")
        return xp.take(xp.concat(parts, axis=1), np.argsort(numbers_first), axis=1)

    def contract(self, xp: ArrayNamespace, x: Array) -> Array:
        """Each column of labels takes the one whose indicator is the largest.

        It is -1, and so never a wrong label, if that is "other" or if the indicators are all off.
        """
        codes = []
        for one in self.categorical:
            indicators = x[:, self.span(one)]
            code = xp.asarray(xp.argmax(indicators, axis=1), x.dtype)
            is_unknown = (
                code >= one.indicators - 1 if one.other else xp.sum(indicators, axis=1) < 0.5
            )
            codes.append(xp.where(is_unknown, xp.zeros_like(code) - 1, code))
        return self.joined(xp, x, codes)

    def joined(self, xp: ArrayNamespace, x: Array, codes: list[Array]) -> Array:
        """Rows with the numbers among the features `x`, and a vector for each column of labels."""
        if not self.categorical:
            return x
        return self.layout.joined(xp, xp.take(x, np.flatnonzero(~self.is_indicator), axis=1), codes)

    def feature_names(self, names: Sequence[str] | None) -> list[str]:
        """Such as `mass`, `island = Dream`."""
        found = [str(names[j] if names else j + 1) for j in self.feature_columns]
        for one in self.categorical:
            labels = [*one.categories[: one.indicators - one.other], *["(other)"] * one.other]
            found[self.span(one)] = [f"{found[self.starts[one.column]]} = {x}" for x in labels]
        return found

    def totals(self, values: np.ndarray) -> np.ndarray:
        """Sums the last axis over each column's features."""
        return np.add.reduceat(values, self.starts, axis=-1)
