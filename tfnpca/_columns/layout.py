"""Where a table's numbers and categories stand in a row."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tfnpca._core.arrays import Array, ArrayNamespace


@dataclass(frozen=True)
class Layout:
    """Which of a table's columns are numbers, and which are categories.

    Attributes:
        categories: For each column, how many categories it has, or None if it holds numbers.
    """

    categories: tuple[int | None, ...]

    @cached_property
    def numeric(self) -> np.ndarray:
        """The positions of the columns of numbers."""
        return np.flatnonzero([count is None for count in self.categories])

    @cached_property
    def categorical(self) -> np.ndarray:
        """The positions of the columns of categories."""
        return np.flatnonzero([count is not None for count in self.categories])

    @cached_property
    def sizes(self) -> np.ndarray:
        """The outcomes of each categorical column: its categories, and then the unseen one."""
        return np.array([count + 1 for count in self.categories if count is not None], int)

    @cached_property
    def starts(self) -> np.ndarray:
        """Where each categorical column's outcomes begin, in the list of them all."""
        return np.asarray(np.cumsum(self.sizes) - self.sizes)

    @cached_property
    def spans(self) -> list[slice]:
        """Each categorical column's outcomes, in the list of them all."""
        pairs = zip(self.starts.tolist(), self.sizes.tolist(), strict=True)
        return [slice(start, start + size) for start, size in pairs]

    def numbers(self, xp: ArrayNamespace, x: Array) -> Array:
        return xp.take(x, self.numeric, axis=1) if len(self.categorical) else x

    def outcomes(self, xp: ArrayNamespace, x: Array) -> Array:
        """Each category's place in the list of all outcomes. A missing one counts as unseen."""
        codes = xp.take(x, self.categorical, axis=1)
        unseen = xp.asarray(self.sizes - 1, np.float64)
        known = xp.where(codes >= 0, xp.minimum(codes, unseen), unseen)
        return xp.asarray(known + xp.asarray(self.starts, np.float64), np.int32)

    def codes(self, x: Array) -> list[Array]:
        """A vector for each categorical column."""
        return [x[:, column] for column in self.categorical.tolist()]

    def joined(self, xp: ArrayNamespace, numbers: Array, codes: list[Array]) -> Array:
        """Rows, from their numbers and a vector for each categorical column."""
        if not codes:
            return numbers
        side_by_side = xp.concat([numbers, *(code[:, None] for code in codes)], axis=1)
        return xp.take(side_by_side, np.argsort(np.r_[self.numeric, self.categorical]), axis=1)
