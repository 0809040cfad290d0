"""How a table's columns change with each component."""

import numpy as np
from matplotlib.figure import Figure

from tfnpca._evaluation.charts import panels
from tfnpca._evaluation.content import Content
from tfnpca._evaluation.page import Item, Picture, Section, Table
from tfnpca.plot._analysis import Analysis
from tfnpca.plot._axes import INK, limits, point_size
from tfnpca.plot._biplot import add_key, scatter
from tfnpca.plot._summaries import Sums, correlations, quantile_bins
from tfnpca.plot._text import short_names

_CLEAR = 0.4  # a correlation that is worth a mention
_NAMED = 4  # features, for each component and direction
_CHARTED = 24  # features
_DARK = 0.7  # on a cell with a larger correlation, white text reads better
_DEFAULT_COMPONENTS = 3  # if the model keeps them all
_TREND_COMPONENTS = 3
_TREND_COLUMNS = 4
_TREND_POINTS = 2000
_BINS = 10  # at most, and each has at least as many rows


def meaning(content: Content) -> Section | None:
    analysis = content.analysis
    if not analysis.is_table:
        return None
    estimator = analysis.estimator
    wanted = _DEFAULT_COMPONENTS if estimator.n_components is None else estimator.n_components_
    count = min(max(wanted, 2), analysis.components)
    loadings = correlations(analysis, count)
    loadings[:, ~analysis.is_telling] = np.nan
    if np.isnan(loadings).all():
        return None

    def strongest(values: np.ndarray, sign: int) -> str:
        order = np.argsort(-sign * values, kind="stable")[:_NAMED]
        found = [j for j in order if sign * values[j] > _CLEAR]
        return "\n".join(f"{analysis.feature_names[j]}: {values[j]:+.2f}" for j in found) or "–"

    rows = [[str(i), strongest(row, 1), strongest(row, -1)] for i, row in enumerate(loadings, 1)]
    caption = "The strongest correlations with each component, in the rows of the map."
    items: list[Item] = [
        Table(caption, ["Component", "Rises with", "Falls with"], rows, prose=True)
    ]
    caption = f"Loadings, as correlations, of at most the {_CHARTED} strongest columns."
    items.append(Picture.of(_loadings_chart(analysis, loadings), caption))
    caption = (
        "The columns that change most along each component. The line joins their means. Where it "
        "bends, one correlation tells only part of the story."
    )
    items.append(Picture.of(_trends(content, min(count, _TREND_COMPONENTS)), caption))
    return Section("What the components mean", items=items)


def _loadings_chart(analysis: Analysis, loadings: np.ndarray) -> Figure:
    sizes = np.nan_to_num(np.abs(loadings), nan=-1).max(axis=0)
    order = np.argsort(-sizes, kind="stable")[:_CHARTED]
    features = np.sort(order[sizes[order] >= 0])
    values = loadings[:, features].T
    names = short_names(analysis.feature_names)
    figure, (ax,) = panels(1, 0.7 + 0.26 * len(features), 2.4 + 0.6 * len(loadings))
    ax.pcolormesh(values, cmap="RdBu_r", vmin=-1.15, vmax=1.15)
    for (i, j), value in np.ndenumerate(values):
        text = "" if np.isnan(value) else f"{value:+z.2f}"
        colour = "white" if abs(value) > _DARK else INK
        ax.text(j + 0.5, i + 0.5, text, ha="center", va="center", color=colour)
    ax.set_yticks(np.arange(len(features)) + 0.5, [names[j] for j in features])
    ax.set_xticks(np.arange(len(loadings)) + 0.5, [str(i + 1) for i in range(len(loadings))])
    ax.set(xlabel="component", frame_on=False)
    ax.invert_yaxis()
    ax.tick_params(length=0)
    return figure


def _trends(content: Content, count: int) -> Figure:
    analysis = content.analysis
    columns = analysis.columns
    names = short_names(analysis.feature_names, 28)
    across = min(_TREND_COLUMNS, len(analysis.names))
    figure = Figure(figsize=(2.1 * across + 2.2, 1.9 * count + 0.5))
    grid = figure.subplots(count, across, squeeze=False)
    every = slice(None, None, 1 + (len(analysis.plotted) - 1) // _TREND_POINTS)
    positions = analysis.plotted[every]
    for component, (axes, z) in enumerate(zip(grid, analysis.codes.T, strict=False), 1):
        bins = quantile_bins(z, int(np.clip(len(z) // _BINS, 2, _BINS)))
        centres = [np.median(z[bins == one]) for one in range(bins.max() + 1)]
        sums = Sums.by_group(analysis, analysis.plotted, bins)
        features = analysis.one_for_each_column(sums.explained, across)
        for ax, feature, x in zip(
            axes, features, analysis.plotted_features(features).T, strict=True
        ):
            size = point_size(len(positions)) / 3
            points = scatter(ax, np.c_[z, x][every], positions, content.colouring, size)
            ax.plot(centres, sums.means[:, feature], color=INK, linewidth=1.4)
            ax.set_title(names[feature], fontsize="small")
            ax.set(xlabel=f"component {component}", xlim=limits(z))
            if columns.is_indicator[feature]:
                ax.set_yticks([0, 1], ["no", "yes"])
            elif not np.isnan(x).all():
                ax.set_ylim(limits(x[~np.isnan(x)]))
    add_key(grid[0, -1], points, content.colouring)
    return figure
