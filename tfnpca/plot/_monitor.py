"""A control chart of p-values, and the episodes of alarms in it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import MaxNLocator, NullLocator
from numpy.lib.stride_tricks import sliding_window_view

from tfnpca.plot._annotations import add_labels
from tfnpca.plot._axes import BLUE, INK, RED, point_size
from tfnpca.plot._text import counted, shortened
from tfnpca.plot._timeline import Timeline

LIMIT = 0.01
ON_DELAY = 3  # at that limit, independent normal rows start an episode once in a million
OFF_DELAY = 10  # a fault that raises an alarm on every other row then stays one episode

_DECADES_BEYOND_LIMIT = 3  # p-values further out are extrapolated, and only rank the rows
_LABELLED_EPISODES = 3  # the longest, whose starts are written on the chart
_SHADED_EPISODES = 500  # the longest; more would be narrower than a pixel
_LEGEND_MARKER = 4  # points, however small the chart's own are
_SHADE = "#fbd9b5"


@dataclass(frozen=True, eq=False)
class ControlChart:
    """Each row's p-value and time.

    Attributes:
        limit: An alarm is a p-value below this.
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
        after_lulls = np.flatnonzero(np.diff(alarms) > self.off_delay) + 1
        episodes = []
        for cluster in np.split(alarms, after_lulls):
            if len(cluster) < self.on_delay:
                continue
            windows = sliding_window_view(cluster, self.on_delay)
            is_unbroken = windows[:, -1] - windows[:, 0] < self.on_delay
            if is_unbroken.any():
                start = windows[is_unbroken][0, 0]
                episodes.append(order[start : cluster[-1] + 1])
        return episodes

    def longest(self, count: int) -> list[np.ndarray]:
        """Up to so many episodes, in the order of time."""
        lengths = np.array([len(episode) for episode in self.episodes])
        longest = np.argsort(-lengths, kind="stable")[:count]
        return [self.episodes[i] for i in np.sort(longest)]


def draw_monitor(ax: Axes, chart: ControlChart) -> None:
    """Rarer rows stand higher, as they do in other control charts."""
    decades = int(np.ceil(-np.log10(chart.limit))) + _DECADES_BEYOND_LIMIT
    smallest_p = 10.0**-decades
    _draw_points_and_episodes(ax, chart, smallest_p)
    _set_p_value_axis(ax, decades)
    _set_time_axis(ax, chart.timeline)
    _label_episodes(ax, chart, height=smallest_p / 3)


def _draw_points_and_episodes(ax: Axes, chart: ControlChart, smallest_p: float) -> None:
    timeline = chart.timeline
    times = timeline.times[timeline.order]
    p_values = np.maximum(chart.p_values[timeline.order], smallest_p)
    is_alarm = p_values < chart.limit

    size = 0.8 * np.sqrt(point_size(len(times)))
    dots = {"marker": "o", "linestyle": "", "markersize": size, "markeredgewidth": 0}
    alarms_label = f"{counted(int(is_alarm.sum()), 'alarm')} in {counted(len(times), 'row')}"
    limit_label = f"limit, p = {chart.limit:g}"
    ax.plot(times[~is_alarm], p_values[~is_alarm], color=BLUE, gid="normal", **dots)
    (alarms,) = ax.plot(times[is_alarm], p_values[is_alarm], color=RED, label=alarms_label, **dots)
    limit = ax.axhline(chart.limit, color=INK, linestyle="--", linewidth=1, label=limit_label)

    entries: dict[str, Artist] = {alarms_label: alarms, limit_label: limit}
    episodes_label = counted(len(chart.episodes), "episode")
    for episode in chart.longest(_SHADED_EPISODES):
        first, last = timeline.times[episode[[0, -1]]]
        entries[episodes_label] = ax.axvspan(first, last, color=_SHADE, zorder=0)
    ax.legend(
        list(entries.values()),
        list(entries),
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=3,
        frameon=False,
        fontsize="small",
        borderaxespad=0,
        markerscale=_LEGEND_MARKER / size,
    )


def _set_p_value_axis(ax: Axes, decades: int) -> None:
    ticks = 10.0 ** -np.arange(decades + 1)
    labels = [np.format_float_positional(tick, precision=decades, trim="-") for tick in ticks]
    labels[-1] = f"≤ {labels[-1]}"
    ax.set_yscale("log")
    ax.set_ylim(1.3, 10.0**-decades / 8)  # with room above the points for the episodes' labels
    ax.set_yticks(ticks, labels)
    ax.yaxis.set_minor_locator(NullLocator())
    ax.set_ylabel("p-value")


def _set_time_axis(ax: Axes, timeline: Timeline) -> None:
    ax.set_xlabel(shortened(timeline.name, 60), parse_math=False)
    if timeline.has_dates:
        locator = AutoDateLocator()
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    elif np.issubdtype(timeline.times.dtype, np.integer):
        ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))


def _label_episodes(ax: Axes, chart: ControlChart, height: float) -> None:
    timeline = chart.timeline
    starts = [episode[0] for episode in chart.longest(_LABELLED_EPISODES)]
    if not starts:
        return
    places = [(ax.convert_xunits(timeline.times[start]), height) for start in starts]
    labels = [f"from {shortened(timeline.text(start))}" for start in starts]
    add_labels(ax, np.array(places), labels, outward=False)
