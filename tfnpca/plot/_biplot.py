"""Draws the rows in the plane of two components, with a curve for each of some columns."""

import numpy as np
from matplotlib.axes import Axes

from tfnpca.plot._annotations import add_labels
from tfnpca.plot._axes import INK
from tfnpca.plot._curves import Curve, Plane
from tfnpca.plot._scatter import LABEL_WIDTH, add_key, draw_rows
from tfnpca.plot._text import percent, short_names
from tfnpca.plot._variables import Variable

_ARROWHEAD = {
    "arrowstyle": "-|>",
    "color": INK,
    "linewidth": 0,
    "mutation_scale": 15,
    "shrinkA": 0,
    "shrinkB": 0,
}


def draw_biplot(ax: Axes, plane: Plane, variable: Variable | None, curves: list[Curve]) -> None:
    analysis = plane.analysis
    tips = np.reshape([curve.tip for curve in curves], (-1, 2))
    drawn = draw_rows(ax, plane.codes, analysis.plotted, variable, labelled_places=tips)
    add_key(ax, drawn, variable)
    _name_axes(ax, plane)
    if not curves:
        return
    for curve in curves:
        _draw_curve(ax, curve, analysis.feature_names[curve.feature])
    names = short_names(analysis.feature_names, LABEL_WIDTH)
    add_labels(ax, tips, [names[curve.feature] for curve in curves])


def _name_axes(ax: Axes, plane: Plane) -> None:
    """With the share of the variation that each component explains, if the fit measured it."""
    analysis = plane.analysis
    shares = analysis.estimator._summary.explained_shares(analysis.model.linear)
    for axis, component in zip((ax.xaxis, ax.yaxis), plane.components, strict=True):
        label = f"component {component + 1}"
        if not np.isnan(shares[component]):
            label += f" ({percent(shares[component])})"
        axis.set_label_text(label)


def _draw_curve(ax: Axes, curve: Curve, name: str) -> None:
    lower = curve.lower
    upper = curve.upper
    ax.plot(lower[:, 0], lower[:, 1], color=INK, linewidth=0.7, alpha=0.35)
    ax.plot(upper[:, 0], upper[:, 1], color=INK, linewidth=1.2, gid=name)
    ax.annotate("", upper[-1], upper[-2], arrowprops=_ARROWHEAD, in_layout=False)
