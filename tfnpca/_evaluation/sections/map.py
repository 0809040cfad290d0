"""The rows in the first two components, on a map that names them and can change its colours."""

from collections.abc import Iterator
from itertools import islice, pairwise

import numpy as np
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from scipy.spatial import KDTree

from tfnpca import plot
from tfnpca._columns.roles import Role
from tfnpca._core.rows import in_chunks, working_dtype
from tfnpca._evaluation.charts import image_grid, panels
from tfnpca._evaluation.content import Content
from tfnpca._evaluation.page import Colouring, Item, Map, Picture, Section
from tfnpca._model.explain import linear_like
from tfnpca.plot._axes import BLUE, INK, point_size
from tfnpca.plot._biplot import add_key, draw_rows, within
from tfnpca.plot._curves import Plane
from tfnpca.plot._text import counted, numbers, short_names
from tfnpca.plot._variables import (
    MISSING,
    MISSING_COLOUR,
    QUANTITY_COLOURS,
    Categories,
    Quantity,
    Variable,
)

_SIZE = 8.0, 5.8  # inches
_MAX_COLOURINGS = 200  # each adds a byte for each point to the page
_NUMERIC_COLOURINGS = 30  # of the model's columns: those that the map explains best
_BANDS = 7  # of a quantity, each with as many rows
_LABEL_WIDTH = 60
_COMPARED_ROWS = 4000  # in each of the two small maps
_TILES = 16  # along each side of the decoded map


def the_map(content: Content) -> Section | None:
    plane = content.plane
    if plane is None:
        return None
    items: list[Item] = [_interactive(content, plane)]
    if not content.analysis.model.linear:
        caption = f"The model's map, beside that of linear PCA of the same {content.noun}s."
        items.append(Picture.of(_beside_pca(content), caption))
    if not content.analysis.is_table:
        caption = "Each picture is decoded from the two components of its place on the model's map."
        items.append(Picture.of(_decoded(plane), caption))
    return Section("The map", items=items)


def _interactive(content: Content, plane: Plane) -> Map:
    """The biplot without its points, which the browser draws underneath."""
    analysis = content.analysis
    ax = Figure(figsize=_SIZE).subplots()
    plot.biplot(analysis.estimator, analysis, ax=ax)
    ax.collections[0].remove()
    added = np.setdiff1d(content.anomalies, analysis.plotted)
    positions = np.r_[analysis.plotted, added]
    points = within(ax, np.vstack([plane.codes, analysis.encode(added)[:, :2]]))
    ringed = points[np.isin(positions, content.anomalies)]
    ax.plot(*ringed.T, "o", color=INK, fillstyle="none", markersize=8, markeredgewidth=0.7)

    figure = ax.figure.figure
    figure.draw_without_rendering()
    figure.set_layout_engine("none")  # so that the Axes stay where they are measured
    places = figure.transFigure.inverted().transform(ax.transData.transform(points))

    still = Figure(figsize=_SIZE).subplots()
    plot.biplot(analysis.estimator, analysis, color=content.colouring, ax=still)
    names = content.row_names(positions)
    colourings = [
        _colouring(one, positions) for one in islice(_variables(content), _MAX_COLOURINGS)
    ]
    plain = Colouring.of("nothing", np.zeros(len(positions), int), [""], [BLUE])
    colourings.insert(len(colourings) if content.colouring else 0, plain)
    return Map(
        frame=Picture.of(figure, _caption(content, len(positions))),
        still=Picture.of(still.figure.figure, "The map, without its controls."),
        x=places[:, 0].round(4).tolist(),
        y=(1 - places[:, 1]).round(4).tolist(),
        radius=float(np.sqrt(point_size(len(points))) / 2 / (72 * _SIZE[0])),
        names=[f"{content.noun} {name}" if name.isdecimal() else name for name in names],
        colourings=colourings,
    )


def _caption(content: Content, shown: int) -> str:
    analysis = content.analysis
    placed = int(np.count_nonzero(analysis.known_cells))
    some = f"A sample of {shown:,} of the" if shown < placed else "The"
    text = f"{some} {counted(placed, content.noun)} in the first two components."
    if empty := len(analysis.rows) - placed:
        text += f" Not shown: {counted(empty, 'row')} with no known cell."
    if (colouring := content.colouring) is not None:
        unread = ", which the model does not read" * (colouring.name not in analysis.names)
        text += f" At first they are coloured by {colouring.name}{unread}."
    if analysis.is_table:
        text += " A curve follows the rows' mean place as a column rises, towards its arrowhead."
    if len(content.anomalies):
        text += " Those with the lowest p-values are ringed."
    return f"{text} Point at a dot to see which it is. {content.naming}"


def _variables(content: Content) -> Iterator[Variable]:
    """The one that colours the other figures, the other categories, and then numeric columns."""
    analysis = content.analysis
    first = content.label_variable
    if first is not None:
        yield first
    yield from (one for one in content.categories if first is None or one.name != first.name)
    names = content.with_role(Role.MEASUREMENT)
    if content.plane and analysis.is_table:
        features = content.plane.ranked_features
        numeric = features[~analysis.columns.is_indicator[features]][:_NUMERIC_COLOURINGS]
        names += [analysis.names[j] for j in np.sort(analysis.columns.feature_columns[numeric])]
    yield from (
        analysis.variable(name, "") for name in names if first is None or name != first.name
    )


def _colouring(variable: Variable, positions: np.ndarray) -> Colouring:
    if isinstance(variable, Categories):
        codes = variable.codes[positions]
        labels = short_names(variable.labels, _LABEL_WIDTH)
        colours = variable.colours
    else:
        codes, labels = _bands(variable, positions)
        colours = [to_hex(QUANTITY_COLOURS(level)) for level in np.linspace(0, 1, len(labels))]
    if (codes == MISSING).any():
        codes = np.where(codes == MISSING, len(labels), codes)
        labels = [*labels, "(missing)"]
        colours = [*colours, MISSING_COLOUR]
    return Colouring.of(variable.name, codes, labels, colours)


def _bands(quantity: Quantity, positions: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Each row's band of values, and each band's range."""
    values = quantity.values[positions]
    is_known = ~np.isnan(values)
    codes = np.full(len(values), MISSING)
    if not is_known.any():
        return codes, []
    known = values[is_known]
    tops = np.unique(np.quantile(known, np.arange(1, _BANDS + 1) / _BANDS, method="lower"))
    codes[is_known] = np.searchsorted(tops, known)
    step = min((high - low for low, high in pairwise(tops)), default=0)
    labels = []
    for band, top in enumerate(tops):
        low, high = numbers([values[codes == band].min(), top], step)
        labels.append(low if low == high else f"{low} to {high}")
    return codes, labels


def _beside_pca(content: Content) -> Figure:
    analysis = content.analysis
    model = analysis.model
    every = slice(None, None, 1 + (len(analysis.plotted) - 1) // _COMPARED_ROWS)
    positions = analysis.plotted[every]
    rows = analysis.rows.subset(positions)
    linear = linear_like(model, rows)

    def encode(x: np.ndarray) -> np.ndarray:
        return np.asarray(linear.encode(model.complete(x.astype(working_dtype(rows.shape))))[:, :2])

    linear_codes = np.concatenate([in_chunks(encode, x, model.row_cost) for x in rows.chunks()])
    maps = {"This model": analysis.codes[every, :2], "Linear PCA": linear_codes}
    figure, axes = panels(2, height=3.7, width=4.2)
    for ax, (title, codes) in zip(axes, maps.items(), strict=True):
        points = draw_rows(ax, codes, positions, content.colouring)
        ax.set_title(title, loc="left")
        ax.set(xlabel="component 1", ylabel="component 2")
    add_key(axes[-1], points, content.colouring)
    return figure


def _decoded(plane: Plane) -> Figure:
    """What a grid over the map decodes to, where there are images near."""
    analysis = plane.analysis
    low, high = np.quantile(plane.codes, [0.002, 0.998], axis=0)
    step = np.where(high > low, high - low, 1) / (_TILES - 1)
    tiles = np.stack(np.meshgrid(np.arange(_TILES), np.arange(_TILES)[::-1]), axis=-1).reshape(
        -1, 2
    )
    distances = KDTree((plane.codes - low) / step).query(tiles)[0]
    images = analysis.estimator._decode((low + tiles * step).astype(np.float32))
    images[distances > 0.5] = np.nan
    rows = {" " * i: row for i, row in enumerate(np.split(images, _TILES))}
    return image_grid({"": rows}, analysis.sample(_COMPARED_ROWS).take())
