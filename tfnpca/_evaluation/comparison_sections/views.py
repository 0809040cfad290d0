"""Pictures of what a model does beside linear PCA: grids of images, or a plane of two columns.

They show reconstructions, sweeps along each leading component, interpolations and samples.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from matplotlib.figure import Figure

from tfnpca._core.names import unnamed
from tfnpca._evaluation.charts import TITLE_WIDTH, image_grids, legend, maps_side_by_side, panels
from tfnpca._evaluation.evaluated import EvaluatedModel
from tfnpca._evaluation.metrics import EvaluationData
from tfnpca._evaluation.page import Picture
from tfnpca._evaluation.probes import Splits
from tfnpca.plot._text import short_names, shortened
from tfnpca.plot._variables import Categorical


@dataclass(frozen=True)
class _Counts:
    """How much each picture shows.

    Attributes:
        encoded_rows: Of each split, whose codes are kept for the pictures.
        ks: The numbers of components in the reconstructions. A table shows the first `table_ks`.
        interpolations: Pairs of test rows.
        image_columns: In a grid of reconstructions or samples.
        sample_rows: In a grid of samples.
        swept_image_components: Each gets a row of images.
        swept_table_components: Each gets a panel, with a line for each of `swept_columns`.
        points: Rows of a table in a plane.
    """

    encoded_rows: int = 3000
    ks: tuple[int, ...] = (1, 2, 4, 8, 16, 32, 64)
    table_ks: int = 2
    interpolations: int = 5
    image_columns: int = 10
    sample_rows: int = 5
    swept_image_components: int = 8
    swept_table_components: int = 3
    swept_columns: int = 8
    points: int = 1000


_COUNTS = _Counts()
_SWEEP_QUANTILES = np.linspace(0.02, 0.98, 9)
_INTERPOLATION_WEIGHTS = np.linspace(0, 1, 11)[:, np.newaxis]
_DIGIT_SHAPE = (8, 8, 1)  # scikit-learn's digits are a table, but are best seen as images


@dataclass(frozen=True)
class Encoded:
    """A model, with its codes of the first rows of each split."""

    model: EvaluatedModel
    codes: Splits

    @classmethod
    def of(cls, model: EvaluatedModel, codes: Splits) -> Self:
        """It copies them, so that the other codes' memory is freed."""
        return cls(model, codes.map(lambda z: z[: _COUNTS.encoded_rows].copy()))

    @property
    def name(self) -> str:
        return self.model.name

    def reconstruct(self, k: int, rows: int) -> np.ndarray:
        """The first test rows, from `k` components."""
        return self.model.decode(self.codes.test[:rows, :k])

    def sweep(self, component: int) -> np.ndarray:
        """The rows along one component, with the others at their means."""
        z = np.tile(self.codes.train.mean(axis=0), (len(_SWEEP_QUANTILES), 1))
        z[:, component] = np.quantile(self.codes.train[:, component], _SWEEP_QUANTILES)
        return self.model.decode(z)

    def interpolations(self) -> list[np.ndarray]:
        """The rows along straight lines between the codes of pairs of test rows."""
        positions = np.arange(2 * _COUNTS.interpolations) % len(self.codes.test)
        pairs = self.codes.test[positions].reshape(_COUNTS.interpolations, 2, -1)
        weights = _INTERPOLATION_WEIGHTS
        return [self.model.decode((1 - weights) * first + weights * last) for first, last in pairs]


def views(
    model: Encoded, linear: Encoded, data: EvaluationData, *, with_map: bool
) -> list[Picture]:
    """Each picture shows the model beside linear PCA. The map is of the first two components."""
    most = min(model.model.components, linear.model.components - 1)
    ks = [k for k in _COUNTS.ks if k <= most] or [1]
    shape = _image_shape(data)
    figures: _ImageFigures | _TableFigures
    if shape is None:
        figures = _TableFigures(model, linear, data)
        plane = " Shown in the two widest columns, over the test rows in grey."
        dashes = " Dashed lines are linear PCA's."
    else:
        figures = _ImageFigures(model, linear, data, shape)
        plane = ""
        dashes = ""

    caption = f"The first test rows, rebuilt from k components.{plane}"
    pictures = [Picture.of(figures.reconstructions(ks), caption)]
    caption = (
        "What each leading component changes, from its 2nd to its 98th percentile, with the others "
        f"at their means.{dashes}"
    )
    pictures.append(Picture.of(figures.sweeps(), caption))
    caption = f"Straight lines between the full codes of pairs of test rows.{plane}"
    pictures.append(Picture.of(figures.interpolations(), caption))
    if model.model.has_density:
        caption = f"Seeded samples, unselected. Linear PCA's come from its Gaussian.{plane}"
        pictures.append(Picture.of(figures.samples(), caption))
    if with_map:
        caption = "The test rows in the first two components. Training never saw these labels."
        pictures.append(Picture.of(_maps([model, linear], data), caption))
    return pictures


def _image_shape(data: EvaluationData) -> tuple[int, ...] | None:
    if data.dataset.source.get("dataset") == "digits":
        return _DIGIT_SHAPE
    return data.rows.test.shape[1:] if data.rows.test.ndim == 4 else None


def _maps(models: Sequence[Encoded], data: EvaluationData) -> Figure:
    maps = {}
    for model in models:
        padded = np.pad(model.codes.test[:, :2], [(0, 0), (0, 1)])  # in case it has one component
        maps[model.name] = padded[:, :2]
    classes = None
    if data.labels is not None:
        classes = Categorical.of("label", data.labels.test, data.dataset.data.classes)
    return maps_side_by_side(maps, np.arange(len(models[0].codes.test)), classes)


@dataclass(frozen=True)
class _ImageFigures:
    model: Encoded
    linear: Encoded
    data: EvaluationData
    shape: tuple[int, ...]

    def reconstructions(self, ks: list[int]) -> Figure:
        originals = self.data.rows.test[: _COUNTS.image_columns]
        grids = {}
        for model in (self.model, self.linear):
            rebuilt = [model.reconstruct(k, len(originals)) for k in ks]
            grids[model.name] = np.stack([originals, *rebuilt])
        return self._draw(grids, ["original", *(f"k = {k}" for k in ks)])

    def sweeps(self) -> Figure:
        components = range(min(_COUNTS.swept_image_components, self.model.model.components))
        grids = {}
        for model in (self.model, self.linear):
            grids[model.name] = np.stack([model.sweep(i) for i in components])
        return self._draw(grids, [f"component {i + 1}" for i in components])

    def interpolations(self) -> Figure:
        grids = {}
        for model in (self.model, self.linear):
            grids[model.name] = np.stack(model.interpolations())
        return self._draw(grids)

    def samples(self) -> Figure:
        grids = {}
        for model in (self.model, self.linear):
            samples = model.model.sample(_COUNTS.sample_rows * _COUNTS.image_columns)
            grids[model.name] = samples.reshape(_COUNTS.sample_rows, _COUNTS.image_columns, -1)
        return self._draw(grids)

    def _draw(self, grids: Mapping[str, np.ndarray], row_names: Sequence[str] = ()) -> Figure:
        like = self.data.rows.train.reshape(-1, *self.shape)
        return image_grids(grids, like, row_names)


@dataclass(frozen=True)
class _TableFigures:
    model: Encoded
    linear: Encoded
    data: EvaluationData

    def reconstructions(self, ks: list[int]) -> Figure:
        layers = {}
        for k in ks[: _COUNTS.table_ks]:
            for model in (self.model, self.linear):
                title = f"{shortened(model.name, 20)}, k = {k}"
                layers[title] = [model.reconstruct(k, _COUNTS.points)]
        return self._planes(layers, ".")

    def sweeps(self) -> Figure:
        count = min(_COUNTS.swept_table_components, self.model.model.components)
        columns = self._widest_columns[: _COUNTS.swept_columns]
        figure, axes = panels(count, width=3.1, height=3.4)
        for component, ax in enumerate(axes):
            linear = self._standardized(self.linear.sweep(component))
            ax.plot(_SWEEP_QUANTILES, linear[:, columns], "--", linewidth=0.8)
            ax.set_prop_cycle(None)  # so that a column has one colour in both
            nonlinear = self._standardized(self.model.sweep(component))
            lines = ax.plot(_SWEEP_QUANTILES, nonlinear[:, columns], "-", linewidth=1.6)
            ax.set_title(f"component {component + 1}")
            ax.set(xlabel="quantile", ylabel="standard deviations")
        legend(figure, [(self._names[j], line) for j, line in zip(columns, lines, strict=True)])
        return figure

    def interpolations(self) -> Figure:
        layers = {model.name: model.interpolations() for model in (self.model, self.linear)}
        return self._planes(layers, ".-")

    def samples(self) -> Figure:
        count = min(_COUNTS.points, len(self.data.rows.test))
        layers = {model.name: [model.model.sample(count)] for model in (self.model, self.linear)}
        return self._planes(layers, ".")

    @cached_property
    def _names(self) -> list[str]:
        names = self.data.dataset.data.columns or unnamed(self.data.rows.test.shape[1])
        return short_names(names, 30)

    @cached_property
    def _widest_columns(self) -> np.ndarray:
        """All the columns, from the one with the largest spread in the units of errors."""
        spreads = self.data.rows.train.std(axis=0) / self.linear.model.model.error_unit
        return np.argsort(-spreads, kind="stable")

    def _standardized(self, x: np.ndarray) -> np.ndarray:
        train = self.data.rows.train
        std = train.std(axis=0)
        return (x - train.mean(axis=0)) / np.where(std > 0, std, 1)

    def _planes(self, layers: Mapping[str, list[np.ndarray]], line_format: str) -> Figure:
        """A panel for each title, with its sets of rows drawn over the test rows."""
        widest_two = self._widest_columns[:2]
        across = widest_two.min()
        up = widest_two.max()
        test = self.data.rows.test[: _COUNTS.points]
        count = len(layers)
        figure, axes = panels(count, width=min(4.2, 9.5 / count), height=3.4 if count < 4 else 2.6)
        for ax, (title, row_sets) in zip(axes, layers.items(), strict=True):
            ax.plot(test[:, across], test[:, up], ".", color="0.8", markersize=4)
            for rows in row_sets:
                ax.plot(rows[:, across], rows[:, up], line_format, markersize=3)
            ax.set_title(shortened(title, TITLE_WIDTH))
            ax.set(xlabel=self._names[across], ylabel=self._names[up])
        return figure
