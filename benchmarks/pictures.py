"""The pictures that the docs show."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.spatial import KDTree

from tfnpca import NeuralPCA
from tfnpca._evaluation.page import style

_WIDTH = 10.5  # inches
_DPI = 110
_MARKERS = ("C0o", "C1x", "C2+")  # of the methods, in their order
_GRID_CELLS = 17  # of decoded images, along the map's longer side


def draw_tables(
    path: Path,
    tables: Sequence[str],
    errors: Mapping[str, Sequence[float]],
    maps: Mapping[str, np.ndarray],
    labels: np.ndarray,
) -> None:
    """Draws each method's errors at k = 2, beside maps of one table.

    Args:
        path: The image file.
        tables: Their names, from the bottom of the chart to its top.
        errors: For each method, its error over PCA's on each table.
        maps: `[rows, 2]` codes, under their panels' titles.
        labels: `[rows]`, which colour the maps.
    """
    with style():
        figure = Figure(figsize=(_WIDTH, 3.5))
        chart, *panels = figure.subplots(1, 3, width_ratios=[1.25, 1, 1])
        for (method, values), marker in zip(errors.items(), _MARKERS, strict=False):
            chart.plot(values, tables, marker, label=method)
        chart.axvline(1, color="black", linestyle="--", linewidth=1, label="PCA")
        chart.set(title="Test error at k = 2, over PCA's", xlim=(0, None))
        chart.grid(alpha=0.25)
        chart.legend(loc="upper center", bbox_to_anchor=(0.45, -0.08), ncols=4, columnspacing=0.8)

        for panel, (title, codes) in zip(panels, maps.items(), strict=True):
            panel.scatter(codes[:, 0], codes[:, 1], c=labels, cmap="tab10", s=8, linewidths=0)
            low, high = np.quantile(codes, [0.005, 0.995], axis=0) * 1.15
            panel.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), xticks=[], yticks=[])
            panel.set_title(title)
        figure.savefig(path, dpi=_DPI)


def draw_map(path: Path, model: NeuralPCA, images: np.ndarray, labels: np.ndarray) -> None:
    """Draws a map of new images, beside images that are decoded from a grid across it."""
    codes = model.transform(images)
    extent = np.ptp(codes, axis=0)
    cell = extent.max() / _GRID_CELLS
    counts = np.ceil(extent / cell + 0.5).astype(int)
    columns, rows = counts
    middle = (codes.min(axis=0) + codes.max(axis=0)) / 2
    low = middle - counts * cell / 2
    high = middle + counts * cell / 2

    cells = np.stack(np.meshgrid(range(columns), range(rows)[::-1]), axis=-1).reshape(-1, 2)
    points = low + cell * (cells + 0.5)
    decoded = model.inverse_transform(points)[..., 0].clip(0, images.max())
    distances, _ = KDTree(codes).query(points)
    decoded[distances > cell] = 0  # nothing is known of places far from any row
    sheet = np.block([list(row) for row in decoded.reshape(rows, columns, *decoded.shape[1:])])

    with style():
        figure = Figure(figsize=(_WIDTH, 5.2 * rows / columns + 0.3))
        scatter, grid = figure.subplots(1, 2)
        scatter.scatter(codes[:, 0], codes[:, 1], c=labels, cmap="tab10", s=6, linewidths=0)
        scatter.set_title("New images in the map, coloured by class")
        grid.imshow(sheet, "gray_r", extent=(low[0], high[0], low[1], high[1]))
        grid.set_title("Points of the same map, decoded")
        for panel in (scatter, grid):
            panel.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), xticks=[], yticks=[])
            panel.set_aspect("equal")
        figure.savefig(path, dpi=_DPI)
