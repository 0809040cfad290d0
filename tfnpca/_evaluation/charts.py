"""Figures that several sections share: panels in a row, maps side by side, and grids of images."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tfnpca.plot._scatter import add_key, draw_rows
from tfnpca.plot._text import short_names, shortened
from tfnpca.plot._variables import Variable

TITLE_WIDTH = 50  # characters

_LEGEND_COLUMNS = 5
# In inches.
_FIGURE_MARGIN = 0.8
_GRID_WIDTH = 8.0
_LARGEST_IMAGE = 0.5


def panels(count: int, *, width: float, height: float) -> tuple[Figure, list[Axes]]:
    """A figure with a row of Axes, each of about this size in inches."""
    figure = Figure(figsize=(width * count + _FIGURE_MARGIN, height))
    return figure, list(figure.subplots(1, count, squeeze=False)[0])


def legend(figure: Figure, entries: Sequence[tuple[str, Artist]]) -> None:
    """One legend under all the panels, of these names and what stands for each."""
    names = short_names([name for name, _ in entries])
    labels = [f" {name}" for name in names]  # matplotlib hides one that starts with an underscore
    handles = [handle for _, handle in entries]
    columns = min(len(entries), _LEGEND_COLUMNS)
    figure.legend(handles, labels, loc="outside lower center", ncols=columns)


def maps_side_by_side(
    maps: Mapping[str, np.ndarray], positions: np.ndarray, variable: Variable | None
) -> Figure:
    """The rows at `positions`, at their `[rows, 2]` points in each named map."""
    figure, axes = panels(len(maps), width=4.2, height=3.7)
    for ax, (title, points) in zip(axes, maps.items(), strict=True):
        drawn = draw_rows(ax, points, positions, variable)
        ax.set_title(shortened(title, TITLE_WIDTH), loc="left")
        ax.set(xlabel="component 1", ylabel="component 2")
    add_key(axes[-1], drawn, variable)
    return figure


def image_grids(
    grids: Mapping[str, np.ndarray], like: np.ndarray, row_names: Sequence[str] = ()
) -> Figure:
    """Grids of images, side by side.

    Args:
        grids: By title, `[rows, columns, ...]` images, which may be flat. NaN is left blank.
        like: `[images, height, width, channels]`, which give the shape and the range of levels.
        row_names: One for each row, or none.
    """
    height, width, _ = like.shape[1:]
    rows, columns = next(iter(grids.values())).shape[:2]
    inches = min(_LARGEST_IMAGE, _GRID_WIDTH / (columns * len(grids)))
    figure, axes = panels(
        len(grids), width=columns * inches + 0.4, height=rows * inches * height / width + 0.5
    )
    row_centres = (np.arange(len(row_names)) + 0.5) * (height + 1) - 1
    for ax, (title, grid) in zip(axes, grids.items(), strict=True):
        ax.imshow(_tiled(grid, like), cmap="gray", vmin=0, vmax=1, interpolation="nearest")
        ax.set_yticks(row_centres, row_names)
        ax.set(xticks=[], title=shortened(title, TITLE_WIDTH), frame_on=False)
        ax.tick_params(length=0)
    return figure


def _tiled(grid: np.ndarray, like: np.ndarray) -> np.ndarray:
    """One grey or RGB picture with levels from 0 to 1, and a white line after each image."""
    height, width, channels = like.shape[1:]
    images = grid.reshape(len(grid), -1, height, width, channels)
    darkest = float(like.min())
    brightest = float(like.max())
    levels = np.clip((images - darkest) / (brightest - darkest or 1), 0, 1)
    levels = np.nan_to_num(levels, nan=1)
    bordered = np.pad(levels, [(0, 0), (0, 0), (0, 1), (0, 1), (0, 0)], constant_values=1)
    picture = bordered.transpose(0, 2, 1, 3, 4).reshape(len(grid) * (height + 1), -1, channels)
    return picture[..., :3] if channels >= 3 else picture[..., 0]
