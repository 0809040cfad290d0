"""Charts that compare models."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from tfnpca.plot._text import short_names, shortened

LINEAR = "linear PCA"

Results = Mapping[str, dict[str, Any]]
Points = Mapping[str, Mapping[Any, float]]  # for each model, its value at each x


def panels(count: int, height: float = 3.1, width: float = 3.5) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(width * count + 0.8, height))
    return figure, list(figure.subplots(1, count, squeeze=False)[0])


def legend(figure: Figure, handles: Sequence[Any], names: Sequence[str]) -> None:
    # A leading space, since matplotlib hides labels that start with an underscore.
    labels = [f" {name}" for name in short_names(names)]
    figure.legend(handles, labels, loc="outside lower center", ncols=min(len(names), 5))


def lines(axes: Axes, points: Points, xlabel: str, title: str) -> list[Any]:
    """One line for each model, on a doubling axis. Linear PCA is black and dashed."""
    handles = []
    for i, (name, values) in enumerate(points.items()):
        look = "k.--" if name == LINEAR else f"C{i % 10}.-"
        handles += axes.plot([int(k) for k in values], list(values.values()), look)
    ticks = sorted({int(k) for values in points.values() for k in values}) or [1]
    ticks = [k for k in ticks if k & (k - 1) == 0 or (k == ticks[-1] and k > 1.6 * ticks[-2])]
    axes.set_xscale("log", base=2)
    axes.set_xticks(ticks, map(str, ticks))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set(xlabel=xlabel, title=title)
    axes.grid(alpha=0.25)
    return handles


def has_lines(points: Points) -> bool:
    """Whether a chart of them would show more than single points."""
    return any(len(values) > 1 for values in points.values())


def error_ratios(results: Results) -> Points:
    """Each model's error over linear PCA's, wherever that is more than rounding."""
    linear = results[LINEAR]["error"]
    floor = 1e-12 * max(linear.values(), default=0)
    ks = [k for k in linear if linear[k] > floor]
    errors = {name: result["error"] for name, result in results.items()}
    return {name: {k: e[k] / linear[k] for k in ks if k in e} for name, e in errors.items()}


def error_chart(results: Results) -> Figure:
    figure, (left, right) = panels(2, width=4.4, height=3.4)
    errors = {name: result["error"] for name, result in results.items()}
    handles = lines(left, errors, "components kept", "Mean squared error")
    ratios = error_ratios(results)
    lines(right, ratios, "components kept", "Error over linear PCA's")
    left.set_ylim(bottom=0)
    if max((r for values in ratios.values() for r in values.values()), default=1) > 5:
        right.set_yscale("log")
        right.yaxis.set_major_formatter("{x:g}")
        right.yaxis.set_minor_formatter(NullFormatter())
    legend(figure, handles, list(results))
    return figure


PROBES = {
    "mlp": "MLP accuracy",
    "svm": "Linear SVM accuracy",
    "information": "Information score, nats",
}


def probe_chart(results: Results, curve: str, xlabel: str, raw: Mapping[str, float]) -> Figure:
    """One panel for each probe in `curve`; a dotted line is the probe on the raw inputs."""
    curves = {name: result.get(curve, {}) for name, result in results.items()}
    probes = [p for p in PROBES if any(p in found for c in curves.values() for found in c.values())]
    figure, axes = panels(len(probes), height=3.5, width=3.3 if len(probes) > 1 else 5)
    for panel, probe in zip(axes, probes, strict=True):
        points = {name: {k: found[probe] for k, found in c.items()} for name, c in curves.items()}
        handles = dict(zip(points, lines(panel, points, xlabel, PROBES[probe]), strict=True))
        handles = {name: handle for name, handle in handles.items() if points[name]}
        handles["raw inputs"] = panel.axhline(raw[probe], color="grey", linestyle=":")
    legend(figure, list(handles.values()), list(handles))
    return figure


def alignment_chart(results: Results) -> Figure:
    figure, (axes,) = panels(1, width=6.5, height=3.3)
    points = {name: dict(enumerate(r["batch_alignment"], 1)) for name, r in results.items()}
    handles = lines(axes, points, "component", "Median |cosine| to the model's axis")
    legend(figure, handles, list(points))
    axes.set_ylim(0, 1.03)
    return figure


def scatter_chart(
    codes: Mapping[str, np.ndarray], labels: np.ndarray | None, classes: list[str]
) -> Figure:
    figure, axes = panels(len(codes), height=4.3, width=4.2)
    colours = matplotlib.colormaps["tab10" if len(classes) <= 10 else "tab20"]
    shown = np.zeros(1, int) if labels is None else labels[:3000]
    colour = np.where(shown[:, None] < 0, 0.6, colours(shown % colours.N))
    for panel, (name, z) in zip(axes, codes.items(), strict=True):
        z = np.pad(z[:3000], [(0, 0), (0, 1)])  # a model of one component still gets a plane
        panel.scatter(z[:, 0], z[:, 1], s=4 if len(z) > 1000 else 12, c=colour, linewidths=0)
        panel.set(title=shortened(name, 50), xlabel="component 1", ylabel="component 2")
    if labels is not None and len(classes) <= 20:
        marks = [axes[0].scatter([], [], color=colours(i)) for i in range(len(classes))]
        legend(figure, marks, classes)
    return figure


def image_grid(columns: dict[str, dict[str, np.ndarray]], like: np.ndarray) -> Figure:
    """Side by side, a block for each title, of named rows of images `like` these. NaN is blank."""
    (height, width, channels), low, high = like.shape[1:], float(like.min()), float(like.max())
    rows = max(len(block) for block in columns.values())
    across = max(len(row) for block in columns.values() for row in block.values())
    cell = min(0.5, 8.0 / (across * len(columns)))
    figure, axes = panels(len(columns), rows * cell * height / width + 0.5, across * cell + 0.4)
    for panel, (title, block) in zip(axes, columns.items(), strict=True):
        images = np.stack(list(block.values())).reshape(len(block), -1, height, width, channels)
        levels = np.nan_to_num(np.clip((images - low) / (high - low or 1), 0, 1), nan=1)
        framed = np.pad(levels, [(0, 0), (0, 0), (0, 1), (0, 1), (0, 0)], constant_values=1)
        sheet = framed.transpose(0, 2, 1, 3, 4).reshape(len(block) * (height + 1), -1, channels)
        pixels = sheet[..., :3] if channels >= 3 else sheet[..., 0]
        panel.imshow(pixels, cmap="gray", vmin=0, vmax=1, interpolation="nearest")
        panel.set_yticks((np.arange(len(block)) + 0.5) * (height + 1) - 1, list(block))
        panel.set(xticks=[], title=shortened(title, 50), frame_on=False)
        panel.tick_params(length=0)
    return figure
