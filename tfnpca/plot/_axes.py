"""What the figures share: a new Axes, its limits, a legend, and labels that stay apart.

A name is never parsed as mathematics, so a `$` in it is only a character.
"""

from collections.abc import Sequence

import numpy as np
from matplotlib import pyplot
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.transforms import Bbox

INK = "#1c2330"
BLUE = "#1f77b4"
RED = "#d62728"
GREY = "#777777"

_EDGE = 0.01  # the share of the rows, at each end of an axis, that lies outside their bulk
_FAR = 1.0  # widths of the bulk beyond it; a further row would squeeze the others into a corner
_MARGIN = 0.06  # of an axis, at each end
_LABEL_GAP = 6  # points between a label and the place that it names
_MAX_SHIFT = 14  # lines by which a label moves up or down to find room


def axes_or_new(ax: Axes | None, width: float, height: float) -> Axes:
    """The Axes given, or that of a new pyplot figure of this size in inches."""
    if ax is None:
        ax = pyplot.subplots(figsize=(width, height), layout="constrained")[1]
        ax.spines[["top", "right"]].set_visible(False)
    elif not isinstance(ax, Axes):
        raise TypeError(f"ax must be one matplotlib Axes, got {type(ax).__name__}.")
    return ax


def point_size(count: int) -> float:
    """A marker's area in square points, which shrinks as the plot fills."""
    return float(np.clip(10_000 / count, 2, 20))


def limits(values: np.ndarray) -> tuple[float, float]:
    """The ends of an axis that has all the values but far outliers."""
    low = np.quantile(values, _EDGE, method="higher")
    high = np.quantile(values, 1 - _EDGE, method="lower")
    if high > low:
        values = values[np.abs(values - (low + high) / 2) <= (0.5 + _FAR) * (high - low)]
    margin = _MARGIN * (np.ptp(values) or abs(values[0]) or 1)
    return float(values.min() - margin), float(values.max() + margin)


def add_legend(
    ax: Axes, handles: Sequence[Artist], labels: Sequence[str], title: str | None = None
) -> None:
    """Beside the Axes if the figure's layout will make room there, and otherwise within it."""
    shown = [f" {label}" if label.startswith("_") else label for label in labels]  # or it is hidden
    if ax.figure.figure.get_layout_engine() is None:
        legend = ax.legend(handles, shown, title=title, fontsize="small", loc="upper right")
    else:
        legend = ax.legend(
            handles,
            shown,
            title=title,
            fontsize="small",
            loc="upper left",
            bbox_to_anchor=(1, 1),
            frameon=False,
            alignment="left",
        )
    for text in (*legend.get_texts(), legend.get_title()):
        text.set_parse_math(False)


def add_labels(
    ax: Axes, places: np.ndarray, labels: Sequence[str], *, outward: bool = True
) -> None:
    """Writes each label beside its place, inside the Axes and clear of the others.

    It stands to the right or, if `outward`, on the side away from the middle. Call this last, since
    it measures the Axes as they are then.
    """
    figure = ax.figure.figure
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    pixel = 72 / figure.dpi  # in points
    taken = [text.get_window_extent() for text in ax.texts if text.get_text()]
    gap = _LABEL_GAP / pixel
    taken += [Bbox([at, at]).padded(gap / 2) for at in ax.transData.transform(places)]
    for place, label in zip(places, labels, strict=True):
        text = ax.annotate(
            label,
            tuple(place),
            (0, 0),
            textcoords="offset points",
            fontsize="small",
            color=INK,
            va="center",
            parse_math=False,
            in_layout=False,
            annotation_clip=False,
            bbox={"boxstyle": "round,pad=0.15", "color": "white", "alpha": 0.65, "linewidth": 0},
        )
        start = text.get_window_extent()
        is_right = not outward or start.x0 >= ax.bbox.intervalx.mean()
        box = _free_box(start, ax.bbox, taken, gap, is_right=is_right)
        taken.append(box)
        text.set_position(((box.x0 - start.x0) * pixel, (box.y0 - start.y0) * pixel))
        if abs(box.y0 - start.y0) > start.height:
            nearest = np.clip(start.x0, box.x0, box.x1) - start.x0
            ax.annotate(
                "",
                tuple(place),
                (nearest * pixel, (box.y0 - start.y0) * pixel),
                textcoords="offset points",
                arrowprops={"arrowstyle": "-", "color": GREY, "linewidth": 0.5, "shrinkA": 0},
                in_layout=False,
                annotation_clip=False,
                zorder=text.get_zorder() - 0.1,
            )


def _free_box(start: Bbox, frame: Bbox, taken: list[Bbox], gap: float, *, is_right: bool) -> Bbox:
    """The nearest room for a label that begins at its place. All are in pixels."""
    left = start.x0 + gap if is_right else start.x0 - gap - start.width
    left = max(min(left, frame.x1 - gap - start.width), frame.x0 + gap)
    line = 1.15 * start.height  # with room for the label's background
    outward = 1 if start.y0 >= (frame.y0 + frame.y1) / 2 else -1
    shifts = sorted(np.arange(-_MAX_SHIFT, _MAX_SHIFT + 0.5, 0.5) * -outward, key=abs)
    boxes = [Bbox.from_bounds(left, start.y0 + shift * line, *start.size) for shift in shifts]
    inside = [box for box in boxes if frame.y0 <= box.y0 and box.y1 <= frame.y1]
    free = (box for box in inside if not box.padded(1).count_overlaps(taken))
    return next(free, boxes[0])
