"""Figures of a fitted `NeuralPCA`. Each takes and returns a matplotlib Axes.

Without an Axes, each makes a new pyplot figure. None of them imports TensorFlow. `X` is as
`transform` takes it, but a DataFrame may have further columns, to colour by or to tell the time.
"""

from collections.abc import Hashable, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_scalar

from tfnpca._core.errors import InputError
from tfnpca._estimators.neural_pca import NeuralPCA
from tfnpca.plot._analysis import Analysis, checked_estimator
from tfnpca.plot._axes import axes_or_new
from tfnpca.plot._biplot import draw_biplot
from tfnpca.plot._curves import CURVES, Plane
from tfnpca.plot._explanation import Explanation, draw_contributions
from tfnpca.plot._monitor import LIMIT, OFF_DELAY, ON_DELAY, ControlChart, draw_monitor
from tfnpca.plot._scree import ErrorCurve, draw_scree
from tfnpca.plot._timeline import Timeline

__all__ = ["biplot", "contributions", "monitor", "scree"]


def scree(model: NeuralPCA, *, max_components: int | None = None, ax: Axes | None = None) -> Axes:
    """The variation that k components leave unexplained, beside linear PCA's, and a suggested k.

    Both curves are measured on the rows that the fit held out. Beyond the suggested k, components
    explain on average less than an average column's share of the variation: Kaiser's rule.

    Args:
        model: A fitted `NeuralPCA`.
        max_components: The largest k to show. None shows twice the suggested one, and at least 10.
        ax: Where to draw.

    >>> X = np.random.default_rng(0).normal(size=(2000, 3)) * [5, 5, 0.1]
    >>> model = NeuralPCA(max_steps=0, random_state=0).fit(X)
    >>> scree(model).get_legend_handles_labels()[1][-1]
    'suggested k = 2'
    """
    curve = ErrorCurve.of(checked_estimator(model))
    if curve is None:
        raise InputError(
            "This model has no errors of held-out rows to show: it is of the paper's recipe, or "
            "its rows were too few or all alike."
        )
    if max_components is not None:
        check_scalar(max_components, "max_components", Integral, min_val=1)
    ax = axes_or_new(ax, 6.0, 3.8)
    named = 0 if model.n_components is None else model.n_components_
    draw_scree(ax, curve, max_components, named)
    return ax


def biplot(
    model: NeuralPCA,
    X: Any,
    *,
    color: Hashable | ArrayLike | None = None,
    columns: int | Sequence[Hashable] = CURVES,
    components: tuple[int, int] = (1, 2),
    ax: Axes | None = None,
) -> Axes:
    """The rows in two components, and the curves along which some columns grow.

    A column's curve runs through the rows' mean place at each of its values: faint up to its
    median, and then bold to an arrowhead at its highest. For Gaussian rows that is PCA's arrow.
    Each axis gives the share of the variation that its component explains. Of more than 20,000
    rows it shows a sample.

    Args:
        model: A fitted `NeuralPCA`.
        X: The rows.
        color: The name of a column of `X`, or a category or a number for each row.
        columns: The columns that get a curve, or how many to choose among those that the two
            components explain best. Images get none.
        components: The two components, from 1 to 8.
        ax: Where to draw.

    >>> X = np.random.default_rng(0).normal(size=(200, 3)) * [5, 4, 0.1]
    >>> biplot(NeuralPCA(max_steps=0).fit(X), X, color=X[:, 0] > 0).get_xlabel()
    'component 1 (62%)'
    """
    analysis = Analysis.of(model, X)
    most = analysis.components
    if most < 2:
        raise InputError("A biplot needs two components, and a model of one column has only one.")
    if np.shape(components) != (2,) or len(set(components) & set(range(1, most + 1))) != 2:
        raise InputError(f"components must be two numbers from 1 to {most}, got {components!r}.")
    plane = Plane(analysis, (int(components[0]) - 1, int(components[1]) - 1))
    variable = None if color is None else analysis.variable(color, "color")
    if not analysis.is_table:
        curves = []
    elif isinstance(columns, int | np.integer):
        curves = plane.chosen_curves(check_scalar(columns, "columns", Integral, min_val=0))
    else:
        curves = plane.curves_of([columns] if isinstance(columns, str) else columns)
    ax = axes_or_new(ax, 8.0, 5.4)
    draw_biplot(ax, plane, variable, curves)
    return ax


def monitor(
    model: NeuralPCA,
    X: Any,
    *,
    time: Hashable | ArrayLike | None = None,
    limit: float = LIMIT,
    on_delay: int = ON_DELAY,
    off_delay: int = OFF_DELAY,
    ax: Axes | None = None,
) -> Axes:
    """A control chart: each row's p-value in the order of time, the limit, and episodes of alarms.

    If `X` is the table that was fitted, each row has its held-out p-value.

    Args:
        model: A fitted `NeuralPCA`.
        X: The rows.
        time: The name of a column of `X`, or a time or a number for each row. None takes a
            DataFrame's index if it has times or ascending numbers, and otherwise counts from 0.
        limit: A p-value below this is an alarm.
        on_delay: An episode starts with so many alarms in a row.
        off_delay: It ends at the last alarm before so many rows without one.
        ax: Where to draw.

    >>> normal, today = np.random.default_rng(0).normal(size=(2, 500, 3))
    >>> today[300:, 1] += 9
    >>> model = NeuralPCA(max_steps=0, random_state=0).fit(normal)
    >>> monitor(model, today).texts[0].get_text()
    'from 300'
    """
    check_scalar(limit, "limit", Real, min_val=0, max_val=1, include_boundaries="neither")
    check_scalar(on_delay, "on_delay", Integral, min_val=1)
    check_scalar(off_delay, "off_delay", Integral, min_val=1)
    analysis = Analysis.of(model, X)
    timeline = _index_timeline(analysis) if time is None else _named_timeline(analysis, time)
    chart = ControlChart(analysis.p_values, timeline, limit, on_delay, off_delay)
    ax = axes_or_new(ax, 9.0, 3.6)
    draw_monitor(ax, chart)
    return ax


def contributions(
    model: NeuralPCA,
    X: Any,
    *,
    rows: int | slice | ArrayLike | None = None,
    max_columns: int = 10,
    ax: Axes | None = None,
) -> Axes:
    """The columns that explain a row or an episode, the strongest first, and in which direction.

    A bar is a column's mean of `model.contributions`, over its observed cells. The part that comes
    from cells above their expected values points right, and the rest points left. A category has no
    direction, and its bar is grey. Images get a picture of every pixel's contribution.

    Args:
        model: A fitted `NeuralPCA`.
        X: The rows, or a single one.
        rows: Those to explain, by position: a number, a slice, a list or a mask. None takes all.
            To explain a fitted row, pass the whole fitted table and name the row here. It is then
            explained by a density that has not seen it, which takes some seconds to fit.
        max_columns: How many columns to show.
        ax: Where to draw.

    >>> normal, today = np.random.default_rng(0).normal(size=(2, 500, 3))
    >>> today[300:, 1] += 9
    >>> ax = contributions(NeuralPCA(max_steps=0).fit(normal), today, rows=slice(300, None))
    >>> ax.get_yticklabels()[0].get_text()
    'column_2'
    """
    check_scalar(max_columns, "max_columns", Integral, min_val=1)
    analysis = Analysis.of(model, X)
    explanation = Explanation.of(analysis, _positions(rows, len(analysis.rows)))
    if analysis.is_table:
        ax = axes_or_new(ax, 9.0, 1.2 + 0.28 * len(explanation.strongest(max_columns)))
    else:
        ax = axes_or_new(ax, 5.4, 4.4)
    draw_contributions(ax, explanation, max_columns)
    return ax


def _index_timeline(analysis: Analysis) -> Timeline:
    index = analysis.extras.index
    timeline = Timeline.of(index)
    if timeline is not None and (timeline.times.dtype.kind == "M" or index.is_monotonic_increasing):
        return timeline
    return Timeline.counting(pd.RangeIndex(len(index)))


def _named_timeline(analysis: Analysis, time: Hashable | ArrayLike) -> Timeline:
    timeline = Timeline.of(pd.Index(analysis.cells(time, "time")))
    if timeline is None:
        raise InputError("time must hold a number or a date for every row, all in one form.")
    return timeline


def _positions(rows: Any, count: int) -> np.ndarray:
    try:
        positions = np.atleast_1d(np.arange(count)[slice(None) if rows is None else rows])
    except (IndexError, TypeError) as error:
        raise InputError(f"rows must be positions among the {count:,} of X: {error}") from error
    if positions.ndim != 1 or not len(positions):
        raise InputError(f"rows names none of the {count:,} rows of X.")
    return positions
