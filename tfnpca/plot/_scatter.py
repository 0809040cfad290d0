"""Scatter plots of rows, coloured by a variable, with a legend or a colour bar."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.lines import Line2D

from tfnpca.plot._axes import BLUE, GREY, add_legend, corners, limits, point_size
from tfnpca.plot._text import counted, short_names, shortened
from tfnpca.plot._variables import (
    MISSING,
    MISSING_COLOUR,
    MISSING_LABEL,
    QUANTITY_COLOURS,
    Categorical,
    Quantity,
    Variable,
)

LABEL_WIDTH = 30  # characters
_LABEL_ROOM = np.array([0.25, 0.05])  # around a labelled place, as shares of the two axes


def scatter(
    ax: Axes, points: np.ndarray, positions: np.ndarray, variable: Variable | None, size: float
) -> PathCollection:
    """Draws the rows at these `positions`, at their `[rows, 2]` points."""
    x, y = points.T
    if isinstance(variable, Categorical):
        palette = np.array([*variable.colours, MISSING_COLOUR])
        colours = palette[variable.codes[positions]].tolist()
        return ax.scatter(x, y, size, colours, linewidths=0)
    if variable is None or np.isnan(variable.values[positions]).all():
        return ax.scatter(x, y, size, BLUE, linewidths=0)

    values = variable.values[positions]
    known = values[~np.isnan(values)]
    low, high = np.clip(limits(known), known.min(), known.max())
    colour_map = QUANTITY_COLOURS.with_extremes(bad=MISSING_COLOUR)
    return ax.scatter(
        x, y, size, values, cmap=colour_map, vmin=low, vmax=high, plotnonfinite=True, linewidths=0
    )


def draw_rows(
    ax: Axes,
    points: np.ndarray,
    positions: np.ndarray,
    variable: Variable | None,
    labelled_places: np.ndarray | None = None,
) -> PathCollection:
    """`scatter`, in limits that leave room for labels. A far row is marked at the edge."""
    drawn = scatter(ax, points, positions, variable, point_size(len(points)))
    in_view = corners(points)
    if labelled_places is not None:
        room = _LABEL_ROOM * np.ptp(in_view, axis=0)
        in_view = np.vstack([in_view, labelled_places - room, labelled_places + room])
    ax.set_xlim(in_view[:, 0].min(), in_view[:, 0].max())
    ax.set_ylim(in_view[:, 1].min(), in_view[:, 1].max())

    clipped = clip_to_axes(ax, points)
    is_far = (clipped != points).any(axis=1)
    if is_far.any():
        x, y = clipped[is_far].T
        ax.plot(x, y, "x", color=GREY, markersize=5, clip_on=False, in_layout=False)
        remark = f"× {counted(int(is_far.sum()), 'row')} beyond the axes"
        ax.set_title(remark, loc="right", fontsize="small", color=GREY)
    return drawn


def clip_to_axes(ax: Axes, points: np.ndarray) -> np.ndarray:
    """The points, with each that lies beyond the Axes moved to their edge."""
    low, high = np.transpose([ax.get_xlim(), ax.get_ylim()])
    return np.asarray(points.clip(low, high))


def add_key(ax: Axes, drawn: PathCollection, variable: Variable | None) -> None:
    """A colour bar for a quantity, or a legend for categories."""
    if isinstance(variable, Categorical):
        _add_category_legend(ax, variable)
    elif isinstance(variable, Quantity) and drawn.get_array() is not None:
        _add_colour_bar(ax, drawn, variable)


def _add_category_legend(ax: Axes, variable: Categorical) -> None:
    labels = short_names(variable.categories, LABEL_WIDTH)
    colours = variable.colours
    if (variable.codes == MISSING).any():
        labels.append(MISSING_LABEL)
        colours.append(MISSING_COLOUR)
    markers = [Line2D([], [], marker="o", linestyle="", color=colour) for colour in colours]
    add_legend(ax, markers, labels, shortened(variable.name, LABEL_WIDTH))


def _add_colour_bar(ax: Axes, drawn: PathCollection, variable: Quantity) -> None:
    """An end of the bar is pointed if some values lie beyond it."""
    has_lower = np.nanmin(variable.values) < drawn.norm.vmin
    has_higher = np.nanmax(variable.values) > drawn.norm.vmax
    if has_lower and has_higher:
        extend = "both"
    elif has_lower:
        extend = "min"
    elif has_higher:
        extend = "max"
    else:
        extend = "neither"
    bar = ax.figure.colorbar(drawn, ax=ax, extend=extend)
    bar.set_label(shortened(variable.name, 2 * LABEL_WIDTH), parse_math=False)
