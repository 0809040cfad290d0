"""The rows in the plane of two components, with a curve for each of some columns."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.lines import Line2D

from tfnpca.plot._axes import BLUE, GREY, INK, add_labels, add_legend, limits, point_size
from tfnpca.plot._curves import Curve, Plane
from tfnpca.plot._text import counted, percent, short_names, shortened
from tfnpca.plot._variables import (
    MISSING,
    MISSING_COLOUR,
    QUANTITY_COLOURS,
    Categories,
    Quantity,
    Variable,
)

_LABEL_WIDTH = 30
_ARROWHEAD = {
    "arrowstyle": "-|>",
    "color": INK,
    "linewidth": 0,
    "mutation_scale": 15,
    "shrinkA": 0,
    "shrinkB": 0,
}
_LABEL_ROOM = np.array([0.25, 0.05])  # around the tip of a curve, as shares of the two axes


def within(ax: Axes, points: np.ndarray) -> np.ndarray:
    """The points, with each that lies beyond the Axes moved to their edge."""
    return np.asarray(points.clip(*np.transpose([ax.get_xlim(), ax.get_ylim()])))


def scatter(
    ax: Axes, points: np.ndarray, positions: np.ndarray, variable: Variable | None, size: float
) -> PathCollection:
    """The rows at these `positions`, at their `[rows, 2]` points, in the variable's colours."""
    x, y = points.T
    if isinstance(variable, Quantity) and not np.isnan(variable.values[positions]).all():
        values = variable.values[positions]
        low, high = np.clip(limits(values[~np.isnan(values)]), np.nanmin(values), np.nanmax(values))
        colours = QUANTITY_COLOURS.with_extremes(bad=MISSING_COLOUR)
        return ax.scatter(
            x, y, size, values, cmap=colours, vmin=low, vmax=high, plotnonfinite=True, linewidths=0
        )
    if isinstance(variable, Categories):
        palette = np.array([*variable.colours, MISSING_COLOUR])
        return ax.scatter(x, y, size, palette[variable.codes[positions]].tolist(), linewidths=0)
    return ax.scatter(x, y, size, BLUE, linewidths=0)


def add_key(ax: Axes, points: PathCollection, variable: Variable | None) -> None:
    """A colour bar for a quantity, or a legend for categories."""
    if isinstance(variable, Quantity) and points.get_array() is not None:
        is_clipped = [
            np.nanmin(variable.values) < points.norm.vmin,
            np.nanmax(variable.values) > points.norm.vmax,
        ]
        extend = ["neither", "min", "max", "both"][is_clipped[0] + 2 * is_clipped[1]]
        bar = ax.figure.colorbar(points, ax=ax, extend=extend)
        bar.set_label(shortened(variable.name, 2 * _LABEL_WIDTH), parse_math=False)
    elif isinstance(variable, Categories):
        labels = short_names(variable.labels, _LABEL_WIDTH)
        colours = variable.colours
        if (variable.codes == MISSING).any():
            labels.append("(missing)")
            colours.append(MISSING_COLOUR)
        marks = [Line2D([], [], marker="o", linestyle="", color=colour) for colour in colours]
        add_legend(ax, marks, labels, shortened(variable.name, _LABEL_WIDTH))


def draw_rows(
    ax: Axes,
    points: np.ndarray,
    positions: np.ndarray,
    variable: Variable | None,
    tips: np.ndarray | None = None,
) -> PathCollection:
    """`scatter`, with room for labels at the `tips`. A far row is marked at the edge."""
    drawn = scatter(ax, points, positions, variable, point_size(len(points)))
    ends = np.transpose([limits(points[:, 0]), limits(points[:, 1])])
    if tips is not None:
        room = _LABEL_ROOM * np.ptp(ends, axis=0)
        ends = np.vstack([ends, tips - room, tips + room])
    ax.set_xlim(ends[:, 0].min(), ends[:, 0].max())
    ax.set_ylim(ends[:, 1].min(), ends[:, 1].max())
    moved = within(ax, points)
    if (is_far := (moved != points).any(axis=1)).any():
        ax.plot(*moved[is_far].T, "x", color=GREY, markersize=5, clip_on=False, in_layout=False)
        note = f"× {counted(int(is_far.sum()), 'row')} beyond the axes"
        ax.set_title(note, loc="right", fontsize="small", color=GREY)
    return drawn


def draw_biplot(ax: Axes, plane: Plane, variable: Variable | None, curves: list[Curve]) -> None:
    analysis = plane.analysis
    tips = np.reshape([curve.upper[-1] for curve in curves], (-1, 2))
    points = draw_rows(ax, plane.codes, analysis.plotted, variable, tips)
    add_key(ax, points, variable)

    shares = analysis.estimator._summary.explained_shares(analysis.model.linear)
    for axis, component in zip((ax.xaxis, ax.yaxis), plane.components, strict=True):
        share = "" if np.isnan(shares[component]) else f" ({percent(shares[component])})"
        axis.set_label_text(f"component {component + 1}{share}")

    if not curves:
        return
    for feature, lower, upper in curves:
        ax.plot(*lower.T, color=INK, linewidth=0.7, alpha=0.35)
        ax.plot(*upper.T, color=INK, linewidth=1.2, gid=analysis.feature_names[feature])
        ax.annotate("", upper[-1], upper[-2], arrowprops=_ARROWHEAD, in_layout=False)
    names = short_names(analysis.feature_names, _LABEL_WIDTH)
    add_labels(ax, tips, [names[curve.feature] for curve in curves])
