"""The picture for `quality.py`: a map of new images, beside pictures decoded from across it."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.spatial import KDTree

from tfnpca import NeuralPCA
from tfnpca._evaluation.page import style

_CELLS = 17  # along the longer side


def draw(model: NeuralPCA, images: np.ndarray, labels: np.ndarray, path: Path) -> None:
    z = model.transform(images)
    low, high = z.min(axis=0), z.max(axis=0)
    cell = (high - low).max() / _CELLS
    columns, rows = counts = np.ceil((high - low) / cell + 0.5).astype(int)
    low, high = (low + high + np.outer([-1, 1], counts * cell)) / 2
    points = low + cell * (np.stack(np.meshgrid(range(columns), range(rows)[::-1]), -1) + 0.5)
    points = points.reshape(-1, 2)
    decoded = model.inverse_transform(points)[..., 0].clip(0, images.max())
    decoded[KDTree(z).query(points)[0] > cell] = 0  # nothing is known of places far from any row
    sheet = np.block([list(row) for row in decoded.reshape(rows, columns, *decoded.shape[1:])])
    with style():
        figure = Figure(figsize=(10.5, 5.2 * rows / columns + 0.3))
        dots, grid = figure.subplots(1, 2)
        dots.scatter(*z.T, c=labels, cmap="tab10", s=6, linewidths=0)
        grid.imshow(sheet, "gray_r", extent=(low[0], high[0], low[1], high[1]))
        titles = "New images in the map, coloured by class", "Points of the same map, decoded"
        for panel, title in zip((dots, grid), titles, strict=True):
            panel.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), xticks=[], yticks=[])
            panel.set(title=title, aspect="equal")
        figure.savefig(path, dpi=110)
