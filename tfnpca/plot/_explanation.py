"""Which columns explain a row or an episode, in which direction, and the chart of that."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm

from tfnpca._core.rows import chunk_rows
from tfnpca.plot._analysis import Analysis, observed
from tfnpca.plot._anomalies import AnomalyScores
from tfnpca.plot._axes import BLUE, GREY, RED
from tfnpca.plot._text import numbers, short_names, shortened

NOTABLE = 4.0  # a contribution; as much as two standard deviations
_BOTH_WAYS = 0.25  # of a column's contribution; with more on its lesser side, a mean would mislead


@dataclass(frozen=True, eq=False)
class Explanation:
    """The contributions of some rows. Each array is `[columns]`, from the observed cells only.

    Attributes:
        row_count: How many rows it explains.
        above: The part of a column's mean contribution that comes from numbers above their
            expected values, or from categories.
        below: The part that comes from numbers below them.
        actual: A numeric column's mean, or the category that contributes most in any one row.
        expected: What the model expected in its place.
    """

    analysis: Analysis
    row_count: int
    above: np.ndarray
    below: np.ndarray
    actual: np.ndarray
    expected: np.ndarray

    @classmethod
    def of(cls, scores: AnomalyScores, positions: np.ndarray) -> Self:
        analysis = scores.analysis
        width = len(analysis.names)
        categorical = analysis.schema.layout.categorical
        totals = _Totals(width, categorical)
        chunk_size = chunk_rows(width)
        for start in range(0, len(positions), chunk_size):
            chunk = positions[start : start + chunk_size]
            x = observed(analysis.rows.subset(chunk)).reshape(len(chunk), width)
            expected, contributions = scores.contributions(chunk)
            totals.add(x, expected, contributions)

        counts = np.maximum(totals.counts, 1)
        actual = totals.actual / counts
        expected = totals.expected / counts
        actual[categorical] = totals.worst_category
        expected[categorical] = totals.expected_category
        above = totals.above / counts
        below = totals.below / counts
        return cls(analysis, len(positions), above, below, actual, expected)

    @cached_property
    def contributions(self) -> np.ndarray:
        """Each column's mean contribution."""
        return np.asarray(self.above + self.below)

    def strongest(self, count: int, least: float = 0) -> np.ndarray:
        """Up to so many columns that contribute more than `least`, the largest first."""
        order = np.argsort(-self.contributions, kind="stable")[:count]
        return order[self.contributions[order] > least]

    def describe(self, column: int) -> str:
        """What follows the column's name in a sentence: `is 9.1, where 3.2 was expected`."""
        values = [self.actual[column], self.expected[column]]
        lesser_side = min(self.above[column], self.below[column])
        if categories := self.analysis.categories.get(column):
            actual, expected = (shortened(categories[int(code)]) for code in values)
            verb = "is" if self.row_count == 1 else "is at times"
        elif lesser_side > _BOTH_WAYS * self.contributions[column]:
            return "swings above and below what was expected"
        else:
            actual, expected = numbers(values, self.analysis.robust_std(column))
            verb = "is" if self.row_count == 1 else "averages"
        if actual == expected:
            return f"is {actual}, which is rare but the likeliest"
        return f"{verb} {actual}, where {expected} was expected"


class _Totals:
    """Sums over each column's observed cells, and each categorical column's worst cell so far."""

    def __init__(self, width: int, categorical: np.ndarray) -> None:
        self.categorical = categorical
        self.counts = np.zeros(width)
        self.above = np.zeros(width)
        self.below = np.zeros(width)
        self.actual = np.zeros(width)
        self.expected = np.zeros(width)
        self.worst_contribution = np.full(len(categorical), -1.0)
        self.worst_category = np.full(len(categorical), -1.0)
        self.expected_category = np.full(len(categorical), -1.0)

    def add(self, x: np.ndarray, expected: np.ndarray, contributions: np.ndarray) -> None:
        """Each is `[rows, columns]`."""
        is_known = ~np.isnan(x)
        is_below = x < expected
        is_below[:, self.categorical] = False
        self.counts += is_known.sum(axis=0)
        self.above += contributions.sum(axis=0, where=is_known & ~is_below)
        self.below += contributions.sum(axis=0, where=is_below)
        self.actual += x.sum(axis=0, where=is_known)
        self.expected += expected.sum(axis=0, where=is_known)

        worst_rows = np.where(is_known, contributions, -1)[:, self.categorical].argmax(axis=0)
        cells = (worst_rows, self.categorical)
        is_worse = is_known[cells] & (contributions[cells] > self.worst_contribution)
        self.worst_contribution[is_worse] = contributions[cells][is_worse]
        self.worst_category[is_worse] = x[cells][is_worse]
        self.expected_category[is_worse] = expected[cells][is_worse]


def draw_contributions(ax: Axes, explanation: Explanation, count: int) -> None:
    """A bar for each of the `count` strongest columns, or for images a picture of them all."""
    measure = "contribution" if explanation.row_count == 1 else "mean contribution"
    if explanation.analysis.is_table:
        _draw_bars(ax, explanation, count, measure)
        _describe_bars(ax, explanation, count)
    else:
        _draw_pixels(ax, explanation, measure)


def _draw_pixels(ax: Axes, explanation: Explanation, measure: str) -> None:
    signed = explanation.above - explanation.below
    pixels = signed.reshape(explanation.analysis.rows.shape).sum(axis=2)
    image = ax.imshow(pixels, cmap="RdBu_r", norm=CenteredNorm())
    ax.figure.colorbar(image, ax=ax, label=f"{measure}: positive if brighter than expected")
    ax.set(xticks=[], yticks=[])


def _draw_bars(ax: Axes, explanation: Explanation, count: int, measure: str) -> None:
    analysis = explanation.analysis
    columns = explanation.strongest(count)
    places = np.arange(len(columns))
    colours = [GREY if column in analysis.categories else RED for column in columns]
    ax.barh(places, explanation.above[columns], color=colours, label="above")
    ax.barh(places, -explanation.below[columns], color=BLUE, label="below")
    ax.axvline(0, color=GREY, linewidth=0.8)

    names = short_names(analysis.names)
    ax.set_yticks(places, [names[column] for column in columns], parse_math=False)
    ax.set_ylim(max(len(columns), 1) - 0.4, -0.6)  # the first bar is at the top
    ax.tick_params(axis="y", length=0)

    longest = max(explanation.above.max(), explanation.below.max(), 1)
    ax.set_xlim(-1.05 * longest, 1.05 * longest)
    ax.xaxis.set_major_formatter(lambda value, _: f"{abs(value):g}")
    ax.set_xlabel(f"← lower than expected   |   higher than expected →\n{measure}")


def _describe_bars(ax: Axes, explanation: Explanation, count: int) -> None:
    """Says to the right of each notable bar what the value was, and what was expected."""
    columns = explanation.strongest(count, NOTABLE)
    descriptions = [explanation.describe(column) for column in columns]
    right = ax.secondary_yaxis("right")
    right.set_yticks(
        np.arange(len(columns)), descriptions, parse_math=False, fontsize="small", color=GREY
    )
    right.tick_params(length=0)
    right.spines["right"].set_visible(False)
