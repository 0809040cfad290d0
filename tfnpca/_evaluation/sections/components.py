"""The section on how a table's columns change with each component."""

import math
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure

from tfnpca._evaluation.charts import panels
from tfnpca._evaluation.content import Content
from tfnpca._evaluation.page import Item, PageTable, Picture, Section
from tfnpca.plot._analysis import Analysis
from tfnpca.plot._axes import INK, limits, point_size
from tfnpca.plot._scatter import add_key, scatter
from tfnpca.plot._summaries import Sums, correlations, quantile_bins
from tfnpca.plot._text import short_names


@dataclass(frozen=True)
class _LoadingSettings:
    """What the table and the chart of the loadings show.

    Attributes:
        default_components: For a model that keeps them all.
        least_mentioned: The table names only a feature with a stronger correlation.
        mentioned: The most features that it names, for each component and sign.
        charted: The most features in the chart.
        dark: On a cell with a stronger correlation, white text reads better.
        colour_limit: The ends of the colour map. Beyond 1, so that no cell is nearly black.
    """

    default_components: int = 3
    least_mentioned: float = 0.4
    mentioned: int = 4
    charted: int = 24
    dark: float = 0.7
    colour_limit: float = 1.15


@dataclass(frozen=True)
class _TrendSettings:
    """The most that the grid of trends shows.

    Attributes:
        components: Each has a row of panels.
        columns: Each has a panel in that row.
        points: In a panel.
        bins: Of a component, in each of which the line has a mean.
        rows_per_bin: Few rows get fewer bins, so that each has about as many as this.
    """

    components: int = 3
    columns: int = 4
    points: int = 2000
    bins: int = 10
    rows_per_bin: int = 10


_LOADINGS = _LoadingSettings()
_TRENDS = _TrendSettings()


def meaning(content: Content) -> Section | None:
    analysis = content.analysis
    if not analysis.is_table:
        return None
    count = _component_count(analysis)
    loadings = correlations(analysis, count)
    loadings[:, ~analysis.is_informative] = np.nan
    if np.isnan(loadings).all():
        return None

    items: list[Item] = [_loadings_table(analysis, loadings)]
    caption = f"Loadings, as correlations, of at most the {_LOADINGS.charted} strongest columns."
    items.append(Picture.of(_loadings_chart(analysis, loadings), caption))
    caption = (
        "The columns that change most along each component. The line joins their means. Where it "
        "bends, one correlation tells only part of the story."
    )
    items.append(Picture.of(_trends(content, min(count, _TRENDS.components)), caption))
    return Section("What the components mean", items=items)


def _component_count(analysis: Analysis) -> int:
    """Those that the model keeps, and at least the map's two."""
    estimator = analysis.estimator
    keeps_all = estimator.n_components is None
    wanted = _LOADINGS.default_components if keeps_all else estimator.n_components_
    return min(max(wanted, 2), analysis.component_count)


def _loadings_table(analysis: Analysis, loadings: np.ndarray) -> PageTable:
    rows = []
    for number, component_loadings in enumerate(loadings, 1):
        rising = _strongest(analysis, component_loadings, sign=1)
        falling = _strongest(analysis, component_loadings, sign=-1)
        rows.append([str(number), rising, falling])
    caption = "The strongest correlations with each component, in the rows of the map."
    return PageTable(caption, ["Component", "Rises with", "Falls with"], rows, prose=True)


def _strongest(analysis: Analysis, loadings: np.ndarray, sign: int) -> str:
    """A line for each of the strongest of one component's loadings that have this sign."""
    order = np.argsort(-sign * loadings, kind="stable")[: _LOADINGS.mentioned]
    features = order[sign * loadings[order] > _LOADINGS.least_mentioned]
    lines = [f"{analysis.feature_names[j]}: {loadings[j]:+.2f}" for j in features]
    return "\n".join(lines) or "–"


def _loadings_chart(analysis: Analysis, loadings: np.ndarray) -> Figure:
    """A heat map of `[components, features]` loadings. A feature that has only NaN is left out."""
    strengths = np.nan_to_num(np.abs(loadings), nan=-1).max(axis=0)
    strongest = np.argsort(-strengths, kind="stable")[: _LOADINGS.charted]
    features = np.sort(strongest[strengths[strongest] >= 0])
    cells = loadings[:, features].T
    components = len(loadings)

    figure, (ax,) = panels(1, width=2.4 + 0.6 * components, height=0.7 + 0.26 * len(features))
    ax.pcolormesh(cells, cmap="RdBu_r", vmin=-_LOADINGS.colour_limit, vmax=_LOADINGS.colour_limit)
    for (row, column), value in np.ndenumerate(cells):
        text = "" if np.isnan(value) else f"{value:+z.2f}"
        colour = "white" if abs(value) > _LOADINGS.dark else INK
        ax.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=colour)

    names = short_names(analysis.feature_names)
    ax.set_yticks(np.arange(len(features)) + 0.5, [names[j] for j in features])
    ax.set_xticks(np.arange(components) + 0.5, [str(i + 1) for i in range(components)])
    ax.set(xlabel="component", frame_on=False)
    ax.invert_yaxis()
    ax.tick_params(length=0)
    return figure


def _trends(content: Content, components: int) -> Figure:
    columns = min(_TRENDS.columns, len(content.analysis.names))
    figure = Figure(figsize=(2.1 * columns + 2.2, 1.9 * components + 0.5))
    grid = figure.subplots(components, columns, squeeze=False)
    for component, axes in enumerate(grid):
        drawn = _draw_trends(list(axes), content, component)
    add_key(grid[0, -1], drawn, content.colouring)
    return figure


def _draw_trends(axes: list[Axes], content: Content, component: int) -> PathCollection:
    """Plots the features that the component explains best against it. Returns the last points."""
    analysis = content.analysis
    z = analysis.codes[:, component]
    bin_count = int(np.clip(len(z) // _TRENDS.rows_per_bin, 2, _TRENDS.bins))
    bins = quantile_bins(z, bin_count)
    centres = [np.median(z[bins == number]) for number in range(bins.max() + 1)]
    sums = Sums.by_group(analysis, analysis.plotted, bins)
    features = analysis.strongest_features(sums.explained, len(axes))

    stride = math.ceil(len(z) / _TRENDS.points)
    positions = analysis.plotted[::stride]
    size = point_size(len(positions)) / 3
    names = short_names(analysis.feature_names, 28)
    for ax, feature, x in zip(axes, features, analysis.plotted_features(features).T, strict=True):
        points = np.column_stack([z, x])[::stride]
        drawn = scatter(ax, points, positions, content.colouring, size)
        ax.plot(centres, sums.means[:, feature], color=INK, linewidth=1.4)
        ax.set_title(names[feature], fontsize="small")
        ax.set(xlabel=f"component {component + 1}", xlim=limits(z))
        known = x[~np.isnan(x)]
        if analysis.schema.is_indicator[feature]:
            ax.set_yticks([0, 1], ["no", "yes"])
        elif len(known):
            ax.set_ylim(limits(known))
    return drawn
