"""The control chart with its episodes, and the rows with the lowest p-values."""

import numpy as np
import pandas as pd

from tfnpca import plot
from tfnpca._evaluation.charts import image_grid, panels
from tfnpca._evaluation.content import COUNTED_ROWS, Content
from tfnpca._evaluation.page import Item, Picture, Section, Table
from tfnpca.plot._analysis import Analysis
from tfnpca.plot._explanation import NOTABLE, Explanation
from tfnpca.plot._monitor import LIMIT, OFF_DELAY, ON_DELAY, ControlChart
from tfnpca.plot._text import counted
from tfnpca.plot._timeline import Timeline
from tfnpca.plot._variables import Categories

_REASONS = 2  # columns, for each row or episode
_EPISODES = 10  # the longest, in the table
_BARS = 6
_SMALLEST_P = 1e-4  # lower p-values are extrapolated, and their digits mean nothing


def control_chart(content: Content) -> Section | None:
    analysis = content.analysis
    if not analysis.has_p_values or not content.is_in_time_order:
        return None
    caption = "Each row's p-value, with the rarest at the top."
    if (timeline := content.timeline) is not None:
        text = f"The rows are in the order of {timeline.name}."
    else:
        text = "The columns drift from one stretch of rows to the next, as in a process in time."
        index = analysis.extras.index
        is_numbered = index.dtype.kind in "iuf" and index.is_monotonic_increasing
        timeline = Timeline.counting(index if is_numbered else pd.RangeIndex(1, len(index) + 1))
        caption += f" {content.numbering if is_numbered else COUNTED_ROWS}"
    chart = ControlChart(analysis.p_values, timeline)
    text += (
        f" An alarm is a p-value below {LIMIT}. An episode starts with {ON_DELAY} alarms in a row, "
        f"and ends before {OFF_DELAY} rows without one. The chart has "
        f"{counted(len(chart.episodes), 'episode')}."
    )
    if analysis.is_cross_validated:
        text += (
            " The model has learned from this table, so a fault in many rows counts as normal "
            "here. To see one, fit on normal rows only, and chart the later ones."
        )
    figure, (ax,) = panels(1, height=3.3, width=8.2)
    plot.monitor(analysis.estimator, analysis, time=timeline.cells, ax=ax)
    items: list[Item] = [Picture.of(figure, caption)]
    if chart.episodes:
        items.append(_episodes(analysis, chart))
        (longest,) = chart.longest(1)
        subject = f"the longest episode, from {timeline.label(longest[0])}"
        items += _contributions(analysis, longest, subject)
    return Section("The control chart", text, items)


def _episodes(analysis: Analysis, chart: ControlChart) -> Table:
    rows = [
        [
            chart.timeline.label(episode[0]),
            chart.timeline.label(episode[-1]),
            f"{len(episode):,}",
            f"{np.sum(chart.p_values[episode] < chart.limit):,}",
            _reasons(analysis, episode),
        ]
        for episode in chart.longest(_EPISODES)
    ]
    which = f"The {_EPISODES} longest episodes" if len(chart.episodes) > _EPISODES else "Episodes"
    header = ["From", "To", "Rows", "Alarms", "Why"]
    return Table(f"{which}, in the order of time.", header, rows, prose=True)


def anomalies(content: Content) -> Section | None:
    analysis = content.analysis
    positions = content.anomalies
    if not len(positions):
        return None
    noun = content.noun
    p_values = analysis.p_values
    text = (
        f"A p-value of {LIMIT} means that 1 normal {noun} in {1 / LIMIT:.0f} is as unlikely. Below "
        f"it: {np.sum(p_values < LIMIT):,} of {counted(len(p_values), noun)}."
    )
    if analysis.is_cross_validated:
        text += (
            " The model has learned from this table, so each row is scored by a density that has "
            "not seen it, and ranked among the others. The count is therefore no estimate of how "
            "many are wrong."
        )
    else:
        text += (
            f" Of new {noun}s that are normal, about {LIMIT:.0%} would be. Any that the model was "
            "fitted on look more ordinary than that."
        )

    title = f"The least likely {noun}s"
    names = content.row_names(positions)
    if not analysis.is_table:
        images = analysis.rows.take(positions)
        caption = f"The least likely first: {', '.join(names)}. {content.naming}"
        return Section(title, text, [Picture.of(image_grid({"": {"": images}}, images), caption)])

    header = ["Row", "p", "Why"]
    rows = [
        [name, _p_value(p_values[position]), _reasons(analysis, np.array([position]))]
        for name, position in zip(names, positions, strict=True)
    ]
    if isinstance(categories := content.colouring, Categories):
        header.insert(1, categories.name)
        for row, code in zip(rows, categories.codes[positions], strict=True):
            row.insert(1, [*categories.labels, ""][code])
    caption = (
        f"{content.naming} An expected value comes from the rest of its row, so if two cells are "
        "named, mending either may be enough."
    )
    items: list[Item] = [Table(caption, header, rows, prose=True)]
    return Section(
        title, text, items + _contributions(analysis, positions[:1], "the first of them")
    )


def _p_value(p_value: float) -> str:
    return f"{p_value:.2g}" if p_value >= _SMALLEST_P else f"<{_SMALLEST_P}"


def _reasons(analysis: Analysis, positions: np.ndarray) -> str:
    if not analysis.has_contributions:
        return "a model from an earlier release cannot tell"
    explanation = Explanation.of(analysis, positions)
    columns = explanation.strongest(_REASONS, NOTABLE)
    reasons = (f"{analysis.names[column]} {explanation.describe(column)}" for column in columns)
    return "\n".join(reasons) or "no single column stands out"


def _contributions(analysis: Analysis, positions: np.ndarray, subject: str) -> list[Item]:
    if not analysis.has_contributions:
        return []
    figure, (ax,) = panels(1, height=0.9 + 0.26 * min(_BARS, len(analysis.names)), width=8.2)
    plot.contributions(analysis.estimator, analysis, rows=positions, max_columns=_BARS, ax=ax)
    caption = (
        f"The columns that explain {subject}. A contribution is about a squared number of standard "
        "deviations from the expected value."
    )
    return [Picture.of(figure, caption)]
