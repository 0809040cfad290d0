"""The sections on anomalies: the control chart with its episodes, and the least likely rows."""

import numpy as np
import pandas as pd

from tfnpca._evaluation.charts import image_grids, panels
from tfnpca._evaluation.content import COUNTED_ROWS, Content
from tfnpca._evaluation.page import Item, PageTable, Picture, Section
from tfnpca.plot._anomalies import AnomalyScores
from tfnpca.plot._explanation import NOTABLE, Explanation, draw_contributions
from tfnpca.plot._monitor import LIMIT, OFF_DELAY, ON_DELAY, ControlChart, draw_monitor
from tfnpca.plot._text import counted
from tfnpca.plot._timeline import Timeline
from tfnpca.plot._variables import Categorical

_MAX_REASONS = 2  # columns, for each row or episode
_MAX_EPISODES = 10  # the longest, in the table
_MAX_BARS = 6
_SMALLEST_P = 1e-4  # lower p-values are extrapolated, and their digits mean nothing


def control_chart(content: Content) -> Section | None:
    scores = content.scores
    if not scores.has_p_values or not content.is_in_time_order:
        return None
    caption = "Each row's p-value, with the rarest at the top."
    timeline = content.timeline
    if timeline is not None:
        text = f"The rows are in the order of {timeline.name}."
    else:
        text = "The columns drift from one stretch of rows to the next, as in a process in time."
        timeline, numbering = _row_numbers(content)
        caption += f" {numbering}"

    chart = ControlChart(scores.p_values, timeline)
    text += (
        f" An alarm is a p-value below {LIMIT}. An episode starts with {ON_DELAY} alarms in a row, "
        f"and ends before {OFF_DELAY} rows without one. The chart has "
        f"{counted(len(chart.episodes), 'episode')}."
    )
    if scores.is_cross_validated:
        text += (
            " The model has learned from this table, so a fault in many rows counts as normal "
            "here. To see one, fit on normal rows only, and chart the later ones."
        )

    figure, (ax,) = panels(1, width=8.2, height=3.3)
    draw_monitor(ax, chart)
    items: list[Item] = [Picture.of(figure, caption)]
    if chart.episodes:
        items.append(_episodes_table(scores, chart))
        (longest,) = chart.longest(1)
        subject = f"the longest episode, from {timeline.text(longest[0])}"
        items += _contributions(scores, longest, subject)
    return Section("The control chart", text, items)


def anomalies(content: Content) -> Section | None:
    positions = content.anomalies
    if not len(positions):
        return None
    items: list[Item]
    if content.analysis.is_table:
        items = [_anomalies_table(content)]
        items += _contributions(content.scores, positions[:1], "the first of them")
    else:
        items = [_anomalous_images(content)]
    return Section(f"The least likely {content.noun}s", _about_p_values(content), items)


def _row_numbers(content: Content) -> tuple[Timeline, str]:
    """A timeline for rows that have no times, and a sentence on how it numbers them."""
    index = content.analysis.extras.index
    if index.dtype.kind in "iuf" and index.is_monotonic_increasing:
        return Timeline.counting(index), content.numbering
    return Timeline.counting(pd.RangeIndex(1, len(index) + 1)), COUNTED_ROWS


def _episodes_table(scores: AnomalyScores, chart: ControlChart) -> PageTable:
    rows = []
    for episode in chart.longest(_MAX_EPISODES):
        first = chart.timeline.text(episode[0])
        last = chart.timeline.text(episode[-1])
        alarms = np.sum(chart.p_values[episode] < chart.limit)
        rows.append([first, last, f"{len(episode):,}", f"{alarms:,}", _reasons(scores, episode)])
    which = "Episodes" if len(rows) == len(chart.episodes) else f"The {len(rows)} longest episodes"
    header = ["From", "To", "Rows", "Alarms", "Why"]
    return PageTable(f"{which}, in the order of time.", header, rows, prose=True)


def _about_p_values(content: Content) -> str:
    noun = content.noun
    p_values = content.scores.p_values
    text = (
        f"A p-value of {LIMIT} means that 1 normal {noun} in {1 / LIMIT:.0f} is as unlikely. Below "
        f"it: {np.sum(p_values < LIMIT):,} of {counted(len(p_values), noun)}."
    )
    if content.scores.is_cross_validated:
        return (
            f"{text} The model has learned from this table, so each row is scored by a density "
            "that has not seen it, and ranked among the others. The count is therefore no estimate "
            "of how many are wrong."
        )
    return (
        f"{text} Of new {noun}s that are normal, about {LIMIT:.0%} would be. Any that the model "
        "was fitted on look more ordinary than that."
    )


def _anomalous_images(content: Content) -> Picture:
    images = content.analysis.rows.take(content.anomalies)
    names = ", ".join(content.row_names(content.anomalies))
    figure = image_grids({"": images[np.newaxis]}, like=images)
    return Picture.of(figure, f"The least likely first: {names}. {content.naming}")


def _anomalies_table(content: Content) -> PageTable:
    scores = content.scores
    positions = content.anomalies
    header = ["Row", "p", "Why"]
    rows = []
    for name, position in zip(content.row_names(positions), positions, strict=True):
        reasons = _reasons(scores, np.array([position]))
        rows.append([name, _p_value(scores.p_values[position]), reasons])

    variable = content.colouring
    if isinstance(variable, Categorical):
        header.insert(1, variable.name)
        categories = [*variable.categories, ""]  # the last is for a missing one
        for row, code in zip(rows, variable.codes[positions], strict=True):
            row.insert(1, categories[code])
    caption = (
        f"{content.naming} An expected value comes from the rest of its row, so if two cells are "
        "named, mending either may be enough."
    )
    return PageTable(caption, header, rows, prose=True)


def _p_value(p_value: float) -> str:
    return f"{p_value:.2g}" if p_value >= _SMALLEST_P else f"<{_SMALLEST_P}"


def _reasons(scores: AnomalyScores, positions: np.ndarray) -> str:
    """A line for each of the columns that contribute most."""
    if not scores.has_contributions:
        return "a model from an earlier release cannot tell"
    explanation = Explanation.of(scores, positions)
    columns = explanation.strongest(_MAX_REASONS, NOTABLE)
    lines = [f"{scores.analysis.names[j]} {explanation.describe(j)}" for j in columns]
    return "\n".join(lines) or "no single column stands out"


def _contributions(scores: AnomalyScores, positions: np.ndarray, subject: str) -> list[Item]:
    if not scores.has_contributions:
        return []
    bars = min(_MAX_BARS, len(scores.analysis.names))
    figure, (ax,) = panels(1, width=8.2, height=0.9 + 0.26 * bars)
    draw_contributions(ax, Explanation.of(scores, positions), _MAX_BARS)
    caption = (
        f"The columns that explain {subject}. A contribution is about a squared number of standard "
        "deviations from the expected value."
    )
    return [Picture.of(figure, caption)]
