"""Which columns explain a row or an episode, in which direction, and the chart of that."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm

from tfnpca._core.rows import chunk_rows
from tfnpca.plot._analysis import Analysis, observed
from tfnpca.plot._axes import BLUE, GREY, RED
from tfnpca.plot._text import numbers, short_names, shortened

NOTABLE = 4.0  # a contribution; as much as two standard deviations
_BOTH_WAYS = 0.25  # of a column's contribution; with more on its lesser side, a mean would mislead


@dataclass(frozen=True, eq=False)
class Explanation:
    """The contributions of some rows. Each array is `[columns]`, from the observed cells only.

    Attributes:
        above: The part of a column's mean contribution that comes from numbers above their
            expected values, or from categories.
        below: The part that comes from numbers below them.
        actual: A numeric column's mean, or a categorical one's most surprising cell.
        expected: What the model expected in its place.
    """

    analysis: Analysis
    rows: int
    above: np.ndarray
    below: np.ndarray
    actual: np.ndarray
    expected: np.ndarray

    @classmethod
    def of(cls, analysis: Analysis, positions: np.ndarray) -> "Explanation":
        width = len(analysis.names)
        categorical = analysis.columns.layout.categorical
        counts, above, below, actual_sum, expected_sum = np.zeros((5, width))
        worst, worst_actual, worst_expected = np.full((3, len(categorical)), -1.0)
        size = chunk_rows(width)
        for start in range(0, len(positions), size):
            part = positions[start : start + size]
            x = observed(analysis.rows.subset(part)).reshape(len(part), width)
            is_known = ~np.isnan(x)
            expected, surprise = analysis.contributions(part)
            is_below = x < expected
            is_below[:, categorical] = False
            counts += is_known.sum(axis=0)
            above += surprise.sum(axis=0, where=is_known & ~is_below)
            below += surprise.sum(axis=0, where=is_below)
            actual_sum += x.sum(axis=0, where=is_known)
            expected_sum += expected.sum(axis=0, where=is_known)

            cells = np.where(is_known, surprise, -1)[:, categorical].argmax(axis=0), categorical
            is_worse = is_known[cells] & (surprise[cells] > worst)
            worst = np.where(is_worse, surprise[cells], worst)
            worst_actual = np.where(is_worse, x[cells], worst_actual)
            worst_expected = np.where(is_worse, expected[cells], worst_expected)

        counts = np.maximum(counts, 1)
        actual = actual_sum / counts
        expected = expected_sum / counts
        actual[categorical] = worst_actual
        expected[categorical] = worst_expected
        return cls(analysis, len(positions), above / counts, below / counts, actual, expected)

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
        pair = self.actual[column], self.expected[column]
        if labels := self.analysis.categories.get(column):
            actual, expected = (shortened(labels[int(code)]) for code in pair)
            verb = "is" if self.rows == 1 else "is at times"
        elif min(self.above[column], self.below[column]) > _BOTH_WAYS * self.contributions[column]:
            return "swings above and below what was expected"
        else:
            actual, expected = numbers(pair, self.analysis.spread(column))
            verb = "is" if self.rows == 1 else "averages"
        if actual == expected:
            return f"is {actual}, which is rare but the likeliest"
        return f"{verb} {actual}, where {expected} was expected"


def draw_contributions(ax: Axes, explanation: Explanation, count: int) -> None:
    """A bar for each of the `count` strongest columns, or for images a picture of them all."""
    analysis = explanation.analysis
    measure = "contribution" if explanation.rows == 1 else "mean contribution"
    if not analysis.is_table:
        pixels = (explanation.above - explanation.below).reshape(analysis.rows.shape).sum(axis=2)
        image = ax.imshow(pixels, cmap="RdBu_r", norm=CenteredNorm())
        ax.figure.colorbar(image, ax=ax, label=f"{measure}: positive if brighter than expected")
        ax.set(xticks=[], yticks=[])
        return

    columns = explanation.strongest(count)
    places = np.arange(len(columns))
    colours = [GREY if column in analysis.categories else RED for column in columns]
    ax.barh(places, explanation.above[columns], color=colours, label="above")
    ax.barh(places, -explanation.below[columns], color=BLUE, label="below")
    ax.axvline(0, color=GREY, linewidth=0.8)
    names = short_names(analysis.names)
    ax.set_yticks(places, [names[column] for column in columns], parse_math=False)
    ax.set_ylim(max(len(columns), 1) - 0.4, -0.6)
    reach = 1.05 * max(explanation.above.max(), explanation.below.max(), 1)
    ax.set_xlim(-reach, reach)
    ax.xaxis.set_major_formatter(lambda value, _: f"{abs(value):g}")
    ax.set_xlabel(f"← lower than expected   |   higher than expected →\n{measure}")
    ax.tick_params(axis="y", length=0)

    notes = ax.secondary_yaxis("right")
    descriptions = list(map(explanation.describe, explanation.strongest(count, NOTABLE)))
    notes.set_yticks(
        places[: len(descriptions)], descriptions, parse_math=False, fontsize="small", color=GREY
    )
    notes.tick_params(length=0)
    notes.spines["right"].set_visible(False)
