"""What the figures share: their colours, a new Axes, its limits, and a legend."""

from collections.abc import Sequence

import numpy as np
from matplotlib import pyplot
from matplotlib.artist import Artist
from matplotlib.axes import Axes

INK = "#1c2330"
BLUE = "#1f77b4"
RED = "#d62728"
GREY = "#777777"

# An axis shows the bulk of the values, and those near it. A far one would squeeze all the others.
_TAIL = 0.01  # the share of the values, at each end, that lies outside the bulk
_FAR = 1.0  # widths of the bulk, beyond its end
_MARGIN = 0.06  # of the axis, at each end

# In square points.
_TOTAL_MARKER_AREA = 10_000
_SMALLEST_MARKER = 2
_LARGEST_MARKER = 20


def axes_or_new(ax: Axes | None, width: float, height: float) -> Axes:
    """The Axes given, or that of a new pyplot figure of this size in inches."""
    if ax is None:
        _, ax = pyplot.subplots(figsize=(width, height), layout="constrained")
        ax.spines[["top", "right"]].set_visible(False)
    elif not isinstance(ax, Axes):
        raise TypeError(f"ax must be one matplotlib Axes, got {type(ax).__name__}.")
    return ax


def point_size(count: int) -> float:
    """A marker's area in square points, which shrinks as the plot gets more of them."""
    return float(np.clip(_TOTAL_MARKER_AREA / count, _SMALLEST_MARKER, _LARGEST_MARKER))


def limits(values: np.ndarray) -> tuple[float, float]:
    """The ends of an axis that has all the values but far outliers."""
    low = np.quantile(values, _TAIL, method="higher")
    high = np.quantile(values, 1 - _TAIL, method="lower")
    if high > low:
        middle = (low + high) / 2
        values = values[np.abs(values - middle) <= (0.5 + _FAR) * (high - low)]
    margin = _MARGIN * (np.ptp(values) or abs(values[0]) or 1)
    return float(values.min() - margin), float(values.max() + margin)


def corners(points: np.ndarray) -> np.ndarray:
    """`[2, 2]`: the lower left and the upper right of the `limits` of `[rows, 2]` points."""
    return np.transpose([limits(points[:, 0]), limits(points[:, 1])])


def add_legend(
    ax: Axes, handles: Sequence[Artist], labels: Sequence[str], title: str | None = None
) -> None:
    """Beside the Axes if the figure's layout will make room there, and otherwise within it."""
    # matplotlib hides a label that starts with an underscore.
    labels = [f" {label}" if label.startswith("_") else label for label in labels]
    if ax.figure.figure.get_layout_engine() is None:
        legend = ax.legend(handles, labels, title=title, fontsize="small", loc="upper right")
    else:
        legend = ax.legend(
            handles,
            labels,
            title=title,
            fontsize="small",
            loc="upper left",
            bbox_to_anchor=(1, 1),
            frameon=False,
            alignment="left",
        )
    for text in (*legend.get_texts(), legend.get_title()):
        text.set_parse_math(False)  # a `$` in a user's name is only a character
