"""Figures of a fitted `NeuralPCA`. Each takes and returns a matplotlib Axes.

Without an Axes, each makes a new pyplot figure. None of them imports TensorFlow. `X` is as
`transform` takes it, but a DataFrame may have further columns, to colour by or to tell the time.
"""

from collections.abc import Hashable, Sequence
from numbers import Integral, Real

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_scalar

from tfnpca._core.errors import InputError
from tfnpca._estimators.neural_pca import NeuralPCA
from tfnpca.plot import _arguments
from tfnpca.plot._anomalies import AnomalyScores
from tfnpca.plot._axes import axes_or_new
from tfnpca.plot._biplot import draw_biplot
from tfnpca.plot._curves import DEFAULT_CURVES, Plane
from tfnpca.plot._explanation import Explanation, draw_contributions
from tfnpca.plot._monitor import LIMIT, OFF_DELAY, ON_DELAY, ControlChart, draw_monitor
from tfnpca.plot._scree import ErrorCurve, draw_scree

__all__ = ["biplot", "contributions", "monitor", "scree"]


def scree(model: NeuralPCA, *, max_components: int | None = None, ax: Axes | None = None) -> Axes:
    """Plots the variation that k components leave unexplained, beside linear PCA's.

    Both curves are measured on the rows that the fit held out. A dotted line suggests a k by
    Kaiser's rule: beyond it, components explain on average less than an average column's share of
    the variation.

    Args:
        model: A fitted `NeuralPCA`.
        max_components: The largest k to show. None shows twice the suggested k or twice the
            model's `n_components`, and at least 10.
        ax: Where to draw. None makes a new figure.

    Returns:
        The Axes.

    Raises:
        ValueError: The model is not fitted, or its fit held out no rows.

    Example:
        >>> import numpy as np
        >>> from tfnpca import NeuralPCA, plot
        >>> X = np.random.default_rng(0).normal(size=(2000, 3)) * [5, 5, 0.1]
        >>> model = NeuralPCA(max_steps=0, random_state=0).fit(X)
        >>> ax = plot.scree(model)
        >>> ax.get_legend().get_texts()[-1].get_text()
        'suggested k = 2'
    """
    curve = ErrorCurve.of(_arguments.fitted_estimator(model))
    if curve is None:
        raise InputError(
            "This model has no errors of held-out rows to show: it is of the paper's recipe, or "
            "its rows were too few or all alike."
        )
    if max_components is not None:
        check_scalar(max_components, "max_components", Integral, min_val=1)
    ax = axes_or_new(ax, width=6.0, height=3.8)
    draw_scree(ax, curve, max_components)
    return ax


def biplot(
    model: NeuralPCA,
    X: ArrayLike,
    *,
    color: Hashable | ArrayLike | None = None,
    columns: int | Sequence[Hashable] = DEFAULT_CURVES,
    components: tuple[int, int] = (1, 2),
    ax: Axes | None = None,
) -> Axes:
    """Plots the rows in two components, with the curves along which some columns grow.

    A column's curve runs through the rows' mean position at each of its values: faint up to its
    median, and then bold to an arrowhead at its highest. For Gaussian rows that is PCA's arrow.
    Each axis gives the share of the variation that its component explains. Of more than 20,000
    rows the plot shows a sample.

    Args:
        model: A fitted `NeuralPCA`.
        X: `[rows, columns]`, or `[rows, height, width, channels]`.
        color: The name of a column of `X`, or `[rows]` categories or numbers.
        columns: The columns that get a curve, or how many to choose among those that the two
            components explain best. Images get none.
        components: The two components to plot, each from 1 to 8.
        ax: Where to draw. None makes a new figure.

    Returns:
        The Axes.

    Raises:
        ValueError: The model is not fitted, `X` does not suit it, or an argument names a column or
            a component that is not there.

    Example:
        >>> import numpy as np
        >>> from tfnpca import NeuralPCA, plot
        >>> X = np.random.default_rng(0).normal(size=(200, 3)) * [5, 4, 0.1]
        >>> model = NeuralPCA(max_steps=0, random_state=0).fit(X)
        >>> ax = plot.biplot(model, X, color=X[:, 0] > 0)
        >>> ax.get_xlabel()
        'component 1 (62%)'
    """
    analysis = _arguments.analysis_of(model, X)
    plane = Plane(analysis, _arguments.component_pair(analysis, components))
    variable = None if color is None else _arguments.variable(analysis, color, "color")
    if not analysis.is_table:
        curves = []
    elif isinstance(columns, int | np.integer):
        curves = plane.chosen_curves(check_scalar(columns, "columns", Integral, min_val=0))
    else:
        names = [columns] if isinstance(columns, str) else columns
        curves = plane.curves_of([_arguments.column(analysis, name, "columns") for name in names])
    ax = axes_or_new(ax, width=8.0, height=5.4)
    draw_biplot(ax, plane, variable, curves)
    return ax


def monitor(
    model: NeuralPCA,
    X: ArrayLike,
    *,
    time: Hashable | ArrayLike | None = None,
    limit: float = LIMIT,
    on_delay: int = ON_DELAY,
    off_delay: int = OFF_DELAY,
    ax: Axes | None = None,
) -> Axes:
    """Plots a control chart: each row's p-value over time, with episodes of alarms shaded.

    If `X` is the table that was fitted, each row has its held-out p-value.

    Args:
        model: A fitted `NeuralPCA`.
        X: `[rows, columns]`, or `[rows, height, width, channels]`.
        time: The name of a column of `X`, or `[rows]` times or numbers. None takes a DataFrame's
            index if it has times or ascending numbers, and otherwise counts from 0.
        limit: A p-value below this is an alarm.
        on_delay: An episode starts with so many alarms in a row.
        off_delay: An episode ends at the last alarm before so many rows without one.
        ax: Where to draw. None makes a new figure.

    Returns:
        The Axes.

    Raises:
        ValueError: The model is not fitted or not calibrated, `X` does not suit it, or some row
            has no time.

    Example:
        >>> import numpy as np
        >>> from tfnpca import NeuralPCA, plot
        >>> normal, today = np.random.default_rng(0).normal(size=(2, 500, 3))
        >>> today[300:, 1] += 9
        >>> model = NeuralPCA(max_steps=0, random_state=0).fit(normal)
        >>> ax = plot.monitor(model, today)
        >>> ax.texts[0].get_text()
        'from 300'
    """
    check_scalar(limit, "limit", Real, min_val=0, max_val=1, include_boundaries="neither")
    check_scalar(on_delay, "on_delay", Integral, min_val=1)
    check_scalar(off_delay, "off_delay", Integral, min_val=1)
    analysis = _arguments.analysis_of(model, X)
    timeline = _arguments.timeline(analysis, time)
    chart = ControlChart(AnomalyScores(analysis).p_values, timeline, limit, on_delay, off_delay)
    ax = axes_or_new(ax, width=9.0, height=3.6)
    draw_monitor(ax, chart)
    return ax


def contributions(
    model: NeuralPCA,
    X: ArrayLike,
    *,
    rows: int | slice | ArrayLike | None = None,
    max_columns: int = 10,
    ax: Axes | None = None,
) -> Axes:
    """Plots the columns that explain a row or an episode, the largest contribution first.

    A bar is a column's mean of `model.contributions`, over its observed cells. The part that comes
    from cells above their expected values points right, and the rest points left. A category has no
    direction, and its bar is grey. Images get a picture of every pixel's contribution.

    Args:
        model: A fitted `NeuralPCA`.
        X: `[rows, columns]` or `[rows, height, width, channels]`, or a single row.
        rows: Those to explain, by position: a number, a slice, a list or a mask. None takes all.
            To explain a fitted row, pass the whole fitted table and name the row here. It is then
            explained by a density that has not seen it, which takes some seconds to fit.
        max_columns: How many columns to show.
        ax: Where to draw. None makes a new figure.

    Returns:
        The Axes.

    Raises:
        ValueError: The model is not fitted, `X` does not suit it, or `rows` is not among its rows.

    Example:
        >>> import numpy as np
        >>> from tfnpca import NeuralPCA, plot
        >>> normal, today = np.random.default_rng(0).normal(size=(2, 500, 3))
        >>> today[300:, 1] += 9
        >>> model = NeuralPCA(max_steps=0, random_state=0).fit(normal)
        >>> ax = plot.contributions(model, today, rows=slice(300, None))
        >>> ax.get_yticklabels()[0].get_text()
        'column_2'
    """
    check_scalar(max_columns, "max_columns", Integral, min_val=1)
    analysis = _arguments.analysis_of(model, X)
    positions = _arguments.row_positions(analysis, rows)
    explanation = Explanation.of(AnomalyScores(analysis), positions)
    if analysis.is_table:
        bars = len(explanation.strongest(max_columns))
        ax = axes_or_new(ax, width=9.0, height=1.2 + 0.28 * bars)
    else:
        ax = axes_or_new(ax, width=5.4, height=4.4)
    draw_contributions(ax, explanation, max_columns)
    return ax
