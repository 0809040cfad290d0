"""Writes labels beside points, so that they stay inside the Axes and clear of each other."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.text import Annotation
from matplotlib.transforms import Bbox

from tfnpca.plot._axes import GREY, INK

POINTS_PER_INCH = 72

_PADDING = 6  # points between a label and the place that it names
_MAX_SHIFT = 14  # lines by which a label may move up or down to find room
_LINE_HEIGHT = 1.15  # of a label's height, which leaves room for its background


def add_labels(
    ax: Axes, places: np.ndarray, labels: Sequence[str], *, outward: bool = True
) -> None:
    """Call this last, since it measures the Axes as they are then.

    Args:
        ax: Where to draw.
        places: `[labels, 2]`, in the data's coordinates.
        labels: The texts.
        outward: Whether each stands on the side away from the middle, or always to the right.
    """
    figure = ax.figure.figure
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    points_per_pixel = POINTS_PER_INCH / figure.dpi
    padding = _PADDING / points_per_pixel

    # The boxes are all in pixels.
    taken = [text.get_window_extent() for text in ax.texts if text.get_text()]
    taken += [Bbox([pixel, pixel]).padded(padding / 2) for pixel in ax.transData.transform(places)]
    for place, label in zip(places, labels, strict=True):
        text = _label_at(ax, place, label)
        start = text.get_window_extent()
        is_right = not outward or start.x0 >= ax.bbox.intervalx.mean()
        box = _free_box(start, ax.bbox, taken, padding, is_right=is_right)
        taken.append(box)

        shift_right = (box.x0 - start.x0) * points_per_pixel
        shift_up = (box.y0 - start.y0) * points_per_pixel
        text.set_position((shift_right, shift_up))
        if abs(box.y0 - start.y0) > start.height:
            to_nearest_edge = (np.clip(start.x0, box.x0, box.x1) - start.x0) * points_per_pixel
            _add_leader_line(ax, place, (to_nearest_edge, shift_up), below=text)


def _label_at(ax: Axes, place: np.ndarray, label: str) -> Annotation:
    return ax.annotate(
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


def _add_leader_line(
    ax: Axes, place: np.ndarray, offset: tuple[float, float], below: Annotation
) -> None:
    ax.annotate(
        "",
        tuple(place),
        offset,
        textcoords="offset points",
        arrowprops={"arrowstyle": "-", "color": GREY, "linewidth": 0.5, "shrinkA": 0},
        in_layout=False,
        annotation_clip=False,
        zorder=below.get_zorder() - 0.1,
    )


def _free_box(
    start: Bbox, bounds: Bbox, taken: list[Bbox], padding: float, *, is_right: bool
) -> Bbox:
    """The nearest room for the label that is now at `start`. If there is none, it stays level."""
    left = start.x0 + padding if is_right else start.x0 - padding - start.width
    left = min(left, bounds.x1 - padding - start.width)
    left = max(left, bounds.x0 + padding)

    # It tries the nearest half lines first and, of two as near, the one away from the middle.
    shifts = np.arange(-_MAX_SHIFT, _MAX_SHIFT + 0.5, 0.5)
    if start.y0 >= bounds.intervaly.mean():
        shifts = -shifts
    line = _LINE_HEIGHT * start.height
    for shift in sorted(shifts, key=abs):
        box = Bbox.from_bounds(left, start.y0 + shift * line, start.width, start.height)
        is_inside = bounds.y0 <= box.y0 and box.y1 <= bounds.y1
        if is_inside and not box.padded(1).count_overlaps(taken):
            return box
    return Bbox.from_bounds(left, start.y0, start.width, start.height)
