"""Samples from the model, beside real rows."""

from itertools import combinations

import numpy as np
from matplotlib.figure import Figure

from tfnpca._evaluation.charts import image_grid
from tfnpca._evaluation.content import Content
from tfnpca._evaluation.page import Item, Picture, Section, Table
from tfnpca.plot._analysis import Analysis, observed
from tfnpca.plot._axes import BLUE, RED, limits, point_size
from tfnpca.plot._text import numbers, short_names, shortened

_POINTS = 1500  # of each kind
_PAIRS = 3  # of columns, in the picture
_TABLE_ROWS = 4  # of each kind
_TABLE_COLUMNS = 8
_GRID = 4, 10  # images of each kind


def samples(content: Content) -> Section:
    analysis = content.analysis
    text = (
        f"The model draws new {content.noun}s from its density. These are seeded and unselected. "
        "They show how much of the data's shape it has learned."
    )
    if not analysis.is_table:
        return Section(
            "Samples", text, [Picture.of(_images(analysis), "Real images, and samples.")]
        )
    real = observed(analysis.sample(_POINTS))
    drawn = _drawn(analysis, len(real))
    features = content.plane.ranked_features if content.plane else np.zeros(1, int)
    columns = list(dict.fromkeys(analysis.columns.feature_columns[features].tolist()))
    items: list[Item] = []
    numeric = [
        j for j in columns if j not in analysis.categories and not np.isnan(real[:, j]).all()
    ]
    if len(numeric) > 1:
        caption = "Real rows and as many samples, in the columns that the map explains best."
        items.append(Picture.of(_pairs(analysis, real, drawn, numeric), caption))
    items.append(_side_by_side(analysis, real, drawn, sorted(columns[:_TABLE_COLUMNS])))
    return Section("Samples", text, items)


def _drawn(analysis: Analysis, count: int) -> np.ndarray:
    return np.concatenate(list(analysis.model.samples(count, seed=0)))


def _images(analysis: Analysis) -> Figure:
    across = min(_GRID[1], len(analysis.rows))
    down = min(_GRID[0], len(analysis.rows) // across)
    real = analysis.rows.sample(down * across).take()
    kinds = {"real": real, "samples": _drawn(analysis, len(real))}
    blocks = {
        title: {" " * i: row for i, row in enumerate(np.split(images, down))}
        for title, images in kinds.items()
    }
    return image_grid(blocks, real)


def _pairs(analysis: Analysis, real: np.ndarray, drawn: np.ndarray, columns: list[int]) -> Figure:
    if len(columns) >= 2 * _PAIRS:
        pairs = list(zip(columns[:_PAIRS], columns[_PAIRS : 2 * _PAIRS], strict=True))
    else:
        pairs = list(combinations(columns, 2))[:_PAIRS]
    names = short_names(analysis.names, 30)
    figure = Figure(figsize=(2.9 * len(pairs) + 0.3, 5.2))
    grid = figure.subplots(2, len(pairs), sharex="col", sharey="col", squeeze=False)
    for axes, (across, up) in zip(grid.T, pairs, strict=True):
        for ax, rows, colour in zip(axes, (real, drawn), (BLUE, RED), strict=True):
            ax.scatter(
                rows[:, across], rows[:, up], point_size(len(rows)) / 2, colour, linewidths=0
            )
            ax.set_ylabel(names[up], fontsize="small")
        both = np.vstack([real[:, [across, up]], drawn[:, [across, up]]]).T
        xlim, ylim = (limits(values[np.isfinite(values)]) for values in both)
        axes[1].set(xlim=xlim, ylim=ylim)
        axes[1].set_xlabel(names[across], fontsize="small")
    grid[0, 0].set_title("Real rows", loc="left")
    grid[1, 0].set_title("Samples", loc="left")
    return figure


def _side_by_side(
    analysis: Analysis, real: np.ndarray, drawn: np.ndarray, columns: list[int]
) -> Table:
    count = min(_TABLE_ROWS, len(real))
    spaced = np.linspace(0, len(real), count, endpoint=False).astype(int)
    rows = np.vstack([real[spaced], drawn[:count]])
    lines = []
    for column in columns:
        labels = analysis.categories.get(column)
        spread = 0 if labels else analysis.spread(column)
        cells = [_cell(value, labels, spread) for value in rows[:, column]]
        lines.append([analysis.names[column], *cells])
    header = ["Column", *["real"] * count, *["sample"] * count]
    return Table("Some real rows and some samples, each from top to bottom.", header, lines)


def _cell(value: float, labels: list[str] | None, spread: float) -> str:
    if np.isnan(value):
        return "(missing)"
    return shortened(labels[int(value)], 20) if labels else numbers([value], spread)[0]
