"""A table's columns of labels, and the indicators that stand for them in the model.

A row holds each label as its place in the column's `labels`. NaN is a gap, and -1 an unseen label.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from tfnpca._specs import Array, Spec


class Labelled(Spec):
    """One column of labels.

    Attributes:
        indicators: How many it has. Any further labels are rare, and share the last one.
        dtype: What pandas calls the column's type.
        offsets: Added to a sample's indicators, so that each label comes as often as in the data.
        categories: Of a pandas categorical, in its own order, which counts if it is `ordered`.
    """

    column: int
    labels: tuple[str | bool | int | float, ...]
    indicators: int
    dtype: str = "str"
    offsets: tuple[float, ...] = ()
    categories: tuple[str | bool | int | float, ...] = ()
    ordered: bool = False


class Columns(Spec):
    """A table of `count` columns, which may have `gaps`."""

    count: int
    labelled: tuple[Labelled, ...] = ()
    gaps: bool = False

    @cached_property
    def source(self) -> np.ndarray:
        """For each of the model's features, the column that it comes from."""
        sizes = np.ones(self.count, int)
        for one in self.labelled:
            sizes[one.column] = one.indicators
        return np.repeat(np.arange(self.count), sizes)

    @cached_property
    def starts(self) -> np.ndarray:
        """Each column's first feature."""
        return np.searchsorted(self.source, np.arange(self.count))

    @cached_property
    def is_indicator(self) -> np.ndarray:
        return np.isin(self.source, [one.column for one in self.labelled])

    def span(self, one: Labelled) -> slice:
        start = int(self.starts[one.column])
        return slice(start, start + one.indicators)

    def expand(self, xp: Any, x: Array) -> Array:
        """Each label becomes its indicators: all zero if it is unseen, and all NaN for a gap."""
        if not self.labelled:
            return x
        slot = np.arange(len(self.source)) - self.starts[self.source]
        last = np.bincount(self.source)[self.source] - 1
        x = xp.take(x, self.source, axis=1)
        hit = xp.equal(xp.minimum(x, xp.asarray(last, x.dtype)), xp.asarray(slot, x.dtype))
        return xp.where(self.is_indicator, xp.asarray(hit, x.dtype) + 0 * x, x)

    def contract(self, xp: Any, x: Array, *, sampled: bool = False) -> Array:
        """Each column of labels takes the one whose indicator is the largest."""
        parts, done = [], 0
        for one in self.labelled:
            span = self.span(one)
            own = x[:, span] + xp.asarray(one.offsets, x.dtype) if sampled else x[:, span]
            parts += [x[:, done : span.start], xp.asarray(xp.argmax(own, axis=1), x.dtype)[:, None]]
            done = span.stop
        return xp.concat([*parts, x[:, done:]], axis=1) if parts else x

    def feature_names(self, names: Sequence[str] | None) -> list[str]:
        """Such as `mass`, `island = Dream`."""
        found = [str(names[j] if names else j + 1) for j in self.source]
        for one in self.labelled:
            rare = len(one.labels) > one.indicators
            labels = [*one.labels[: one.indicators - rare], *["(rare)"] * rare]
            found[self.span(one)] = [f"{found[self.starts[one.column]]} = {x}" for x in labels]
        return found

    def totals(self, values: np.ndarray) -> np.ndarray:
        """Sums the last axis over each column's features."""
        return np.add.reduceat(values, self.starts, axis=-1)
