"""The charts that explain one model."""

from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from scipy.spatial import KDTree

from tfnpca._evaluation.charts import legend, panels, shortened
from tfnpca._evaluation.shown import Gain, Shown

_POINTS, _BINS, _MARKED = 4000, 10, 5
_GREY = (0.6, 0.6, 0.6, 1.0)


def _scatter(axes: Axes, shown: Shown, x: np.ndarray, y: np.ndarray, size: float) -> Any:
    colours, some = shown.colours, slice(None, None, 1 + len(x) // _POINTS)
    look: dict[str, Any] = {"color": "C0"}
    if colours and colours.values is not None:
        look = {"c": colours.values[some], "cmap": "viridis"}
    elif colours and colours.groups:
        look = {"c": _palette(len(colours.groups))[colours.index[some]]}
    size *= min(1.0, max(0.3, 500 / len(x)))
    return axes.scatter(x[some], y[some], s=size, linewidths=0, **look)


def _palette(count: int) -> np.ndarray:
    """The last colour is for rows without a label."""
    table = matplotlib.colormaps["tab10" if count <= 10 else "tab20"]
    return np.array([*map(table, range(count)), _GREY])


def _key(figure: Figure, axes: Any, shown: Shown, points: Any) -> None:
    if (colours := shown.colours) and colours.values is not None:
        figure.colorbar(points, ax=axes, label=shortened(colours.name), shrink=0.8)
    elif colours and colours.groups:
        palette = _palette(len(colours.groups))[:-1]
        legend(figure, [points.axes.scatter([], [], color=c) for c in palette], colours.groups)


def _ring(axes: Axes, places: np.ndarray, names: list[str]) -> None:
    """Each name stands on the side away from the other rings, of which the nearest count most."""
    steps = (places[:, None] - places) / np.ptp([axes.get_xlim(), axes.get_ylim()], axis=1)
    away = np.sum(steps / (np.square(steps).sum(axis=2, keepdims=True) + 1e-12) ** 2, axis=1)
    axes.plot(*places.T, "ko", fillstyle="none", markersize=7)
    for place, name, (right, up) in zip(places, names, away >= 0, strict=True):
        look: dict[str, Any] = {"ha": "left" if right else "right", "va": "bottom" if up else "top"}
        offset = 4 if right else -4, 2 if up else -2
        axes.annotate(name, tuple(place), offset, textcoords="offset points", fontsize=8, **look)


def maps(shown: Shown) -> Figure:
    figure, axes = panels(2, height=4.3, width=4.0)
    pairs = {"This model": shown.codes, "Linear PCA": shown.linear_codes}
    for panel, (title, z) in zip(axes, pairs.items(), strict=True):
        z = np.pad(z, [(0, 0), (0, 1)])  # a table of one column still gets a plane
        points = _scatter(panel, shown, z[:, 0], z[:, 1], 16)
        panel.set(title=title, xlabel="component 1", ylabel="component 2")
        if len(shown.model.shape) == 1 and len(rows := shown.oddest[:_MARKED]):
            _ring(panel, z[rows, :2], [shortened(str(name), 14) for name in shown.row_names[rows]])
    _key(figure, axes, shown, points)
    return figure


def loadings(shown: Shown, most: int = 24) -> Figure:
    features = np.sort(np.argsort(-np.abs(shown.loadings).max(axis=0), kind="stable")[:most])
    values = shown.loadings[:, features].T
    figure, (axes,) = panels(1, 0.7 + 0.26 * len(features), 2.2 + 0.6 * shown.count)
    axes.imshow(values, cmap="RdBu_r", vmin=-1.25, vmax=1.25, aspect="auto")
    for (i, j), value in np.ndenumerate(values):
        colour = "white" if abs(value) > 0.8 else "black"
        axes.text(j, i, f"{value:+z.2f}", ha="center", va="center", color=colour)
    axes.set_yticks(range(len(features)), [shortened(shown.feature_names[j]) for j in features])
    axes.set_xticks(range(shown.count), map(str, range(1, shown.count + 1)))
    axes.set(xlabel="component", frame_on=False)
    axes.tick_params(length=0)
    return figure


def trends(shown: Shown, across: int = 4) -> Figure:
    """For each leading component, the columns whose means change most along it."""
    count, across = min(shown.count, 3), min(across, len(shown.names))
    figure = Figure(figsize=(2.1 * across + 0.8, 1.9 * count + 0.5))
    grid, spread = figure.subplots(count, across, squeeze=False), shown.whole.std(axis=0)
    for i, row in enumerate(grid):
        z = shown.codes[:, i]
        bins = np.array_split(np.argsort(z), max(2, min(_BINS, len(z) // 10)))
        means = np.array([shown.whole[rows].mean(axis=0) for rows in bins])
        order = np.argsort(-means.std(axis=0) / np.where(spread > 0, spread, np.inf), kind="stable")
        order = order[np.sort(np.unique(shown.columns.source[order], return_index=True)[1])]
        for panel, j in zip(row, order, strict=False):
            points = _scatter(panel, shown, z, shown.features[:, j], 6)
            panel.plot([z[rows].mean() for rows in bins], means[:, j], "k-", linewidth=1.4)
            panel.set(title=shortened(shown.feature_names[j], 26), xlabel=f"component {i + 1}")
            if shown.columns.is_indicator[j]:
                panel.set_yticks([0, 1], ["no", "yes"])
    _key(figure, grid, shown, points)
    return figure


def unexplained(gain: Gain) -> Figure:
    figure, (axes,) = panels(1, width=5.5, height=3.1)
    ours = [gain.linear_errors[0], *gain.errors[1:]]  # with no component, the mean is best
    lines = [
        axes.plot(gain.ks, np.divide(errors, gain.linear_errors[0] or 1), look)[0]
        for errors, look in ((ours, "C0.-"), (gain.linear_errors, "k.--"))
    ]
    axes.set(xlabel="components kept", ylabel="variation left unexplained", ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(alpha=0.25)
    legend(figure, lines, ["this model", "linear PCA"])
    return figure


def decoded_map(shown: Shown, side: int = 16) -> np.ndarray:
    """`[side, side, *shape]`: what the map's cells decode to, from the top left; NaN if empty."""
    z = shown.codes[:, :2]
    low, high = np.quantile(z, [0.002, 0.998], axis=0)
    cells = np.stack(np.meshgrid(np.arange(side), np.arange(side)[::-1]), axis=-1).reshape(-1, 2)
    distances = KDTree((z - low) / (high - low) * (side - 1)).query(cells)[0]
    images = shown.model.decode((low + cells / (side - 1) * (high - low)).astype(z.dtype))
    images[distances > 0.5] = np.nan
    return np.asarray(images.reshape(side, side, *images.shape[1:]))
