"""Where a table's numbers and categories stand in a row, as the density needs to know it.

The density gives a probability to each *outcome* of a categorical column: to each of its
categories, and last to an unseen one. It holds the outcomes of all such columns side by side.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tfnpca._core.arrays import Array, ArrayNamespace

UNSEEN = -1  # the code of a category that the model has no name for


@dataclass(frozen=True)
class Layout:
    """Which of a table's columns are numbers, and which are categories.

    Attributes:
        categories: For each column, how many categories it has, or None if it holds numbers.
    """

    categories: tuple[int | None, ...]

    @cached_property
    def numeric(self) -> np.ndarray:
        """The positions of the numeric columns."""
        return np.flatnonzero([count is None for count in self.categories])

    @cached_property
    def categorical(self) -> np.ndarray:
        """The positions of the categorical columns."""
        return np.flatnonzero([count is not None for count in self.categories])

    @cached_property
    def sizes(self) -> np.ndarray:
        """`[categorical columns]`: how many outcomes each has."""
        return np.array([count + 1 for count in self.categories if count is not None], int)

    @cached_property
    def starts(self) -> np.ndarray:
        """`[categorical columns]`: where each one's outcomes begin, among all the outcomes."""
        return np.asarray(np.cumsum(self.sizes) - self.sizes)

    @cached_property
    def spans(self) -> list[slice]:
        """Each categorical column's outcomes, among all the outcomes."""
        pairs = zip(self.starts.tolist(), self.sizes.tolist(), strict=True)
        return [slice(start, start + size) for start, size in pairs]

    def numbers(self, xp: ArrayNamespace, x: Array) -> Array:
        """`[rows, numeric columns]` of the rows `x`."""
        return xp.take(x, self.numeric, axis=1) if len(self.categorical) else x

    def codes(self, x: Array) -> list[Array]:
        """`[rows]` for each categorical column of `x`."""
        return [x[:, column] for column in self.categorical.tolist()]

    def outcomes(self, xp: ArrayNamespace, x: Array) -> Array:
        """`[rows, categorical columns]`: each code's place among all the outcomes.

        A missing value counts as an unseen category.
        """
        codes = xp.take(x, self.categorical, axis=1)
        unseen = xp.asarray(self.sizes - 1, np.float64)
        within_column = xp.where(codes >= 0, xp.minimum(codes, unseen), unseen)
        return xp.asarray(within_column + xp.asarray(self.starts, np.float64), np.int32)

    def joined(self, xp: ArrayNamespace, numbers: Array, codes: list[Array]) -> Array:
        """`[rows, columns]`: puts what `numbers` and `codes` give back in the table's order."""
        if not codes:
            return numbers
        side_by_side = xp.concat([numbers, *(code[:, None] for code in codes)], axis=1)
        table_order = np.argsort(np.concatenate([self.numeric, self.categorical]))
        return xp.take(side_by_side, table_order, axis=1)
