"""The section that shows samples from the model beside real rows."""

from itertools import combinations

import numpy as np
from matplotlib.figure import Figure

from tfnpca._evaluation.charts import image_grids
from tfnpca._evaluation.content import Content
from tfnpca._evaluation.page import Item, PageTable, Picture, Section
from tfnpca.plot._analysis import Analysis, observed
from tfnpca.plot._axes import BLUE, RED, limits, point_size
from tfnpca.plot._text import numbers, short_names, shortened
from tfnpca.plot._variables import MISSING_LABEL

# The most that is shown, of the real rows and again of the samples.
_POINTS = 1500
_COLUMN_PAIRS = 3
_TABLE_ROWS = 4
_TABLE_COLUMNS = 8
_GRID_ROWS = 4
_GRID_COLUMNS = 10

_CATEGORY_WIDTH = 20  # characters


def samples(content: Content) -> Section:
    text = (
        f"The model draws new {content.noun}s from its density. These are seeded and unselected. "
        "They show how much of the data's shape it has learned."
    )
    if content.analysis.is_table:
        return Section("Samples", text, _table_samples(content))
    picture = Picture.of(_image_samples(content.analysis), "Real images, and samples.")
    return Section("Samples", text, [picture])


def _draw(analysis: Analysis, count: int) -> np.ndarray:
    return np.concatenate(list(analysis.model.samples(count, seed=0)))


def _image_samples(analysis: Analysis) -> Figure:
    columns = min(_GRID_COLUMNS, len(analysis.rows))
    rows = min(_GRID_ROWS, len(analysis.rows) // columns)
    real = analysis.rows.sample(rows * columns).take()
    sampled = _draw(analysis, len(real))
    grids = {"real": real.reshape(rows, columns, -1), "samples": sampled.reshape(rows, columns, -1)}
    return image_grids(grids, like=real)


def _table_samples(content: Content) -> list[Item]:
    analysis = content.analysis
    real = observed(analysis.sample(_POINTS))
    sampled = _draw(analysis, len(real))
    columns = _ranked_columns(content)
    is_empty = np.isnan(real).all(axis=0)
    numeric = [j for j in columns if j not in analysis.categories and not is_empty[j]]

    items: list[Item] = []
    if len(numeric) > 1:
        caption = "Real rows and as many samples, in the columns that the map explains best."
        items.append(Picture.of(_scatter_plots(analysis, real, sampled, numeric), caption))
    items.append(_side_by_side(analysis, real, sampled, sorted(columns[:_TABLE_COLUMNS])))
    return items


def _ranked_columns(content: Content) -> list[int]:
    """Those that the map explains best come first."""
    if content.plane is None:
        return [0]
    columns = content.analysis.schema.feature_columns[content.plane.ranked_features]
    return list(dict.fromkeys(columns.tolist()))


def _column_pairs(columns: list[int]) -> list[tuple[int, int]]:
    """If there are enough columns, none is in two pairs."""
    if len(columns) < 2 * _COLUMN_PAIRS:
        return list(combinations(columns, 2))[:_COLUMN_PAIRS]
    return [(columns[i], columns[i + _COLUMN_PAIRS]) for i in range(_COLUMN_PAIRS)]


def _scatter_plots(
    analysis: Analysis, real: np.ndarray, sampled: np.ndarray, columns: list[int]
) -> Figure:
    """For each pair of columns, the real rows above the samples, on the same axes."""
    pairs = _column_pairs(columns)
    names = short_names(analysis.names, 30)
    size = point_size(len(real)) / 2

    def shared_limits(column: int) -> tuple[float, float]:
        values = np.concatenate([real[:, column], sampled[:, column]])
        return limits(values[np.isfinite(values)])

    figure = Figure(figsize=(2.9 * len(pairs) + 0.3, 5.2))
    grid = figure.subplots(2, len(pairs), sharex="col", sharey="col", squeeze=False)
    for (top, bottom), (across, up) in zip(grid.T, pairs, strict=True):
        top.scatter(real[:, across], real[:, up], size, BLUE, linewidths=0)
        bottom.scatter(sampled[:, across], sampled[:, up], size, RED, linewidths=0)
        top.set_ylabel(names[up], fontsize="small")
        bottom.set_ylabel(names[up], fontsize="small")
        bottom.set_xlabel(names[across], fontsize="small")
        bottom.set(xlim=shared_limits(across), ylim=shared_limits(up))
    grid[0, 0].set_title("Real rows", loc="left")
    grid[1, 0].set_title("Samples", loc="left")
    return figure


def _side_by_side(
    analysis: Analysis, real: np.ndarray, sampled: np.ndarray, columns: list[int]
) -> PageTable:
    count = min(_TABLE_ROWS, len(real))
    evenly_spaced = np.linspace(0, len(real), count, endpoint=False).astype(int)
    rows = np.vstack([real[evenly_spaced], sampled[:count]])
    lines = [[analysis.names[j], *_cells(analysis, j, rows[:, j])] for j in columns]
    header = ["Column"] + ["real"] * count + ["sample"] * count
    return PageTable("Some real rows and some samples, each from top to bottom.", header, lines)


def _cells(analysis: Analysis, column: int, values: np.ndarray) -> list[str]:
    categories = analysis.categories.get(column)
    std = 0 if categories else analysis.robust_std(column)
    cells = []
    for value in values:
        if np.isnan(value):
            cells.append(MISSING_LABEL)
        elif categories:
            cells.append(shortened(categories[int(value)], _CATEGORY_WIDTH))
        else:
            cells += numbers([value], std)
    return cells
