"""A chart and a table of some measure of each model, by the number of components."""

from collections.abc import Mapping

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import NullFormatter

from tfnpca._evaluation.page import PageTable
from tfnpca._evaluation.results import LINEAR

# By a model's name, its value at each number of components. That is text, as in `metrics.json`.
Curves = Mapping[str, Mapping[str, float]]

_LAST_TICK_RATIO = 1.6  # a last k that is nearer than this to the one before gets no tick


def has_lines(curves: Mapping[str, Mapping[str, object]]) -> bool:
    """Whether a chart of them would show more than single points."""
    return any(len(curve) > 1 for curve in curves.values())


def draw_curves(ax: Axes, curves: Curves, xlabel: str, title: str) -> list[tuple[str, Artist]]:
    """Draws a line for each model on a doubling axis, and returns the entries for a legend.

    A model's colour follows from its place among the curves, so an empty curve keeps its place.
    """
    entries: list[tuple[str, Artist]] = []
    for number, (name, curve) in enumerate(curves.items()):
        line_format = "k.--" if name == LINEAR else f"C{number % 10}.-"
        (line,) = ax.plot([int(k) for k in curve], list(curve.values()), line_format)
        if curve:
            entries.append((name, line))
    ticks = _ticks(_all_ks(curves) or [1])
    ax.set_xscale("log", base=2)
    ax.set_xticks(ticks, [str(k) for k in ticks])
    ax.xaxis.set_minor_formatter(NullFormatter())
    ax.set(xlabel=xlabel, title=title)
    ax.grid(alpha=0.25)
    return entries


def curves_table(caption: str, curves: Curves, number_format: str) -> PageTable:
    ks = [str(k) for k in _all_ks(curves)]
    rows = []
    for name, curve in curves.items():
        cells = [format(curve[k], number_format) if k in curve else "" for k in ks]
        rows.append([name, *cells])
    return PageTable(caption, ["k", *ks], rows)


def _all_ks(curves: Curves) -> list[int]:
    return sorted({int(k) for curve in curves.values() for k in curve})


def _ticks(ks: list[int]) -> list[int]:
    """The powers of two among the ascending `ks`, and the last if there is room for it."""
    ticks = [k for k in ks if k.bit_count() == 1]
    if ks[-1] not in ticks and ks[-1] > _LAST_TICK_RATIO * ks[-2]:
        ticks.append(ks[-1])
    return ticks
