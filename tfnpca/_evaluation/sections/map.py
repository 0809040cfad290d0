"""The section with the rows in the first two components, on a map that names them on hover."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.spatial import KDTree

from tfnpca._core.rows import in_chunks
from tfnpca._evaluation.charts import image_grids, maps_side_by_side
from tfnpca._evaluation.content import Content
from tfnpca._evaluation.page import Item, Map, Picture, Section
from tfnpca._evaluation.sections.colourings import colourings
from tfnpca._model.explain import linear_like
from tfnpca.plot._annotations import POINTS_PER_INCH
from tfnpca.plot._axes import INK, point_size
from tfnpca.plot._biplot import draw_biplot
from tfnpca.plot._curves import Plane
from tfnpca.plot._scatter import clip_to_axes
from tfnpca.plot._text import counted

# In inches.
_WIDTH = 8.0
_HEIGHT = 5.8

_DECIMALS = 4  # of a point's share of the width or the height, which is finer than a pixel
_COMPARED_ROWS = 4000  # in each of the two small maps
_TILES = 16  # along each side of the decoded map
_UNTILED_TAIL = 0.002  # the share of the images that lies beyond each edge of the decoded map


def the_map(content: Content) -> Section | None:
    plane = content.plane
    if plane is None:
        return None
    items: list[Item] = [_interactive(content, plane)]
    if not content.analysis.model.linear:
        caption = f"The model's map, beside that of linear PCA of the same {content.noun}s."
        items.append(Picture.of(_beside_linear_pca(content), caption))
    if not content.analysis.is_table:
        caption = "Each picture is decoded from the two components of its place on the model's map."
        items.append(Picture.of(_decoded(plane), caption))
    return Section("The map", items=items)


def _interactive(content: Content, plane: Plane) -> Map:
    """The biplot without its points, which the browser draws underneath."""
    analysis = content.analysis
    curves = plane.chosen_curves() if analysis.is_table else []
    overlay = Figure(figsize=(_WIDTH, _HEIGHT))
    ax = overlay.subplots()
    draw_biplot(ax, plane, None, curves)
    ax.collections[0].remove()

    # Every anomaly is on the map, even if the map has only a sample of the rows.
    added = np.setdiff1d(content.anomalies, analysis.plotted)
    positions = np.concatenate([analysis.plotted, added])
    points = clip_to_axes(ax, np.vstack([plane.codes, analysis.encode(added)[:, :2]]))
    x, y = points[np.isin(positions, content.anomalies)].T
    ax.plot(x, y, "o", color=INK, fillstyle="none", markersize=8, markeredgewidth=0.7)
    shares = _shares_of_figure(overlay, ax, points)

    fallback = Figure(figsize=(_WIDTH, _HEIGHT))
    draw_biplot(fallback.subplots(), plane, content.colouring, curves)

    radius_in_points = np.sqrt(point_size(len(points))) / 2
    names = content.row_names(positions)
    return Map(
        overlay=Picture.of(overlay, _caption(content, len(positions))),
        fallback=Picture.of(fallback, "The map, without its controls."),
        x=shares[:, 0].round(_DECIMALS).tolist(),
        y=(1 - shares[:, 1]).round(_DECIMALS).tolist(),
        radius=float(radius_in_points / (POINTS_PER_INCH * _WIDTH)),
        names=[f"{content.noun} {name}" if name.isdecimal() else name for name in names],
        colourings=colourings(content, positions),
    )


def _shares_of_figure(figure: Figure, ax: Axes, points: np.ndarray) -> np.ndarray:
    """Where the points are, from 0 to 1. It fixes the layout, so that they stay there."""
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    pixels = ax.transData.transform(points)
    return figure.transFigure.inverted().transform(pixels)


def _caption(content: Content, shown: int) -> str:
    analysis = content.analysis
    placed = int(np.count_nonzero(analysis.known_cells))
    which = f"A sample of {shown:,} of the" if shown < placed else "The"
    sentences = [f"{which} {counted(placed, content.noun)} in the first two components."]
    if empty := len(analysis.rows) - placed:
        sentences.append(f"Not shown: {counted(empty, 'row')} with no known cell.")
    if content.colouring is not None:
        name = content.colouring.name
        remark = "" if name in analysis.names else ", which the model does not read"
        sentences.append(f"At first they are coloured by {name}{remark}.")
    if analysis.is_table:
        sentences.append(
            "A curve follows the rows' mean place as a column rises, towards its arrowhead."
        )
    if len(content.anomalies):
        sentences.append("Those with the lowest p-values are ringed.")
    sentences += ["Point at a dot to see which it is.", content.naming]
    return " ".join(sentences)


def _beside_linear_pca(content: Content) -> Figure:
    analysis = content.analysis
    model = analysis.model
    stride = math.ceil(len(analysis.plotted) / _COMPARED_ROWS)
    positions = analysis.plotted[::stride]
    rows = analysis.rows.subset(positions)
    linear = linear_like(model, rows)

    def encode(x: np.ndarray) -> np.ndarray:
        features = model.imputed_features(analysis.in_working_dtype(x))
        return np.asarray(linear.encode(features)[:, :2])

    linear_codes = np.concatenate([in_chunks(encode, x, model.row_cost) for x in rows.chunks()])
    maps = {"This model": analysis.codes[::stride, :2], "Linear PCA": linear_codes}
    return maps_side_by_side(maps, positions, content.colouring)


def _decoded(plane: Plane) -> Figure:
    """What a grid over the map decodes to. A tile is blank if no image lies within half a step."""
    analysis = plane.analysis
    low, high = np.quantile(plane.codes, [_UNTILED_TAIL, 1 - _UNTILED_TAIL], axis=0)
    step = np.where(high > low, high - low, 1) / (_TILES - 1)
    across, up = np.meshgrid(np.arange(_TILES), np.arange(_TILES)[::-1])
    tiles = np.column_stack([across.ravel(), up.ravel()])

    images = analysis.estimator._decode((low + tiles * step).astype(np.float32))
    distances, _ = KDTree((plane.codes - low) / step).query(tiles)
    images[distances > 0.5] = np.nan
    grid = images.reshape(_TILES, _TILES, -1)
    return image_grids({"": grid}, like=analysis.sample(_COMPARED_ROWS).take())
