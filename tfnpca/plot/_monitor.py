"""A control chart of p-values, and the episodes of alarms in it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import MaxNLocator, NullLocator

from tfnpca.plot._axes import BLUE, INK, RED, add_labels, point_size
from tfnpca.plot._text import counted, shortened
from tfnpca.plot._timeline import Timeline

LIMIT = 0.01
ON_DELAY = 3  # at that limit, independent normal rows start an episode once in a million
OFF_DELAY = 10  # a fault that raises an alarm on every other row then stays one episode

_DECADES = 3  # shown beyond the limit; p-values further out are extrapolated, and only rank
_NAMED = 3  # the longest episodes, whose starts are written on the chart
_SHADED = 500  # the longest episodes; more would be narrower than a pixel
_LEGEND_MARKER = 4  # points, however small the chart's own are
_SHADE = "#fbd9b5"


@dataclass(frozen=True, eq=False)
class ControlChart:
    """Each row's p-value and time. An alarm is a p-value below the `limit`.

    Attributes:
        on_delay: An episode starts with so many alarms in a row.
        off_delay: It ends at the last alarm before so many rows without one.
    """

    p_values: np.ndarray
    timeline: Timeline
    limit: float = LIMIT
    on_delay: int = ON_DELAY
    off_delay: int = OFF_DELAY

    @cached_property
    def episodes(self) -> list[np.ndarray]:
        """The positions of each one's rows, in the order of time."""
        order = self.timeline.order
        alarms = np.flatnonzero(self.p_values[order] < self.limit)
        episodes = []
        for cluster in np.split(alarms, np.flatnonzero(np.diff(alarms) > self.off_delay) + 1):
            if len(cluster) < self.on_delay:
                continue
            runs = np.lib.stride_tricks.sliding_window_view(cluster, self.on_delay)
            starts = runs[runs[:, -1] - runs[:, 0] < self.on_delay, 0]
            if len(starts):
                episodes.append(order[starts[0] : cluster[-1] + 1])
        return episodes

    def longest(self, count: int) -> list[np.ndarray]:
        """Up to so many episodes, in the order of time."""
        lengths = np.array([len(episode) for episode in self.episodes])
        return [self.episodes[i] for i in np.sort(np.argsort(-lengths, kind="stable")[:count])]


def draw_monitor(ax: Axes, chart: ControlChart) -> None:
    """Rarer rows stand higher, as they do in other control charts."""
    timeline = chart.timeline
    decades = int(np.ceil(-np.log10(chart.limit))) + _DECADES
    top = 10.0**-decades
    times = timeline.times[timeline.order]
    p_values = np.maximum(chart.p_values[timeline.order], top)
    is_alarm = p_values < chart.limit

    size = 0.8 * np.sqrt(point_size(len(times)))
    look = {"marker": "o", "linestyle": "", "markersize": size, "markeredgewidth": 0}
    ax.plot(times[~is_alarm], p_values[~is_alarm], color=BLUE, gid="normal", **look)
    alarms = f"{counted(int(is_alarm.sum()), 'alarm')} in {counted(len(times), 'row')}"
    handles = ax.plot(times[is_alarm], p_values[is_alarm], color=RED, label=alarms, **look)
    limit = f"limit, p = {chart.limit:g}"
    handles.append(ax.axhline(chart.limit, color=INK, linestyle="--", linewidth=1, label=limit))
    spans = [
        ax.axvspan(*timeline.times[episode[[0, -1]]], color=_SHADE, zorder=0)
        for episode in chart.longest(_SHADED)
    ]
    labels = [alarms, limit, counted(len(chart.episodes), "episode")]
    ax.legend(
        [*handles, *spans[:1]],
        labels[: len(handles) + bool(spans)],
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=3,
        frameon=False,
        fontsize="small",
        borderaxespad=0,
        markerscale=_LEGEND_MARKER / size,
    )

    ax.set_yscale("log")
    ax.set_ylim(1.3, top / 8)  # with room above the points for the episodes' starts
    ticks = 10.0 ** -np.arange(decades + 1)
    tick_labels = [np.format_float_positional(tick, precision=decades, trim="-") for tick in ticks]
    tick_labels[-1] = f"≤ {tick_labels[-1]}"
    ax.set_yticks(ticks, tick_labels)
    ax.yaxis.set_minor_locator(NullLocator())
    ax.set_ylabel("p-value")
    ax.set_xlabel(shortened(timeline.name, 60), parse_math=False)
    if times.dtype.kind == "M":
        ax.xaxis.set_major_locator(locator := AutoDateLocator())
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    elif times.dtype.kind in "iu":
        ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))

    if starts := [episode[0] for episode in chart.longest(_NAMED)]:
        places = [(ax.convert_xunits(timeline.times[start]), top / 3) for start in starts]
        names = [f"from {shortened(timeline.label(start))}" for start in starts]
        add_labels(ax, np.array(places), names, outward=False)
