"""A fitted model beside some rows: their columns and their components, each computed once."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from tfnpca._columns.schema import Schema
from tfnpca._core.arrays import NUMPY
from tfnpca._core.errors import InputError
from tfnpca._core.names import natural_order, plain
from tfnpca._core.rows import Rows, dense, working_dtype
from tfnpca._estimators.neural_pca import NeuralPCA
from tfnpca._model.model import Model
from tfnpca.plot._variables import BLANK, MISSING

_IQR_OF_NORMAL = 1.349  # standard deviations
_UNKNOWN_CATEGORY = "a rare or new category"


@dataclass(frozen=True)
class Limits:
    """How much of a large table the figures use.

    Attributes:
        components: The most that any figure shows.
        points: The most rows in a scatter plot. One of more looks no different.
        plotted_cells: Wide rows are plotted in smaller numbers. Each figure reads all their cells,
            and this many take about a second.
        fewest_points: The rows that are plotted, however wide they are.
        sampled_cells: The most cells of a sample that is held in memory at once.
        fewest_sampled: The rows of such a sample, however wide they are.
    """

    components: int = 8
    points: int = 20_000
    plotted_cells: int = 2**26
    fewest_points: int = 500
    sampled_cells: int = 2**23
    fewest_sampled: int = 100


LIMITS = Limits()


@dataclass(frozen=True, eq=False)
class Analysis:
    """What a model says of some rows. A position counts among those rows, from 0.

    A column is one of the table's, as the user knows it. A feature is what the components take:
    a numeric column, or one indicator of a categorical column.

    Attributes:
        estimator: A fitted one.
        rows: As the model takes them. A missing value is NaN, or is marked in their `imputed`.
        extras: The rows' index, and any columns that the model does not read.
        is_fitted_table: Whether these are the very rows of a table that the model was fitted on.
    """

    estimator: NeuralPCA
    rows: Rows
    extras: pd.DataFrame
    is_fitted_table: bool

    @property
    def model(self) -> Model:
        return self.estimator._model

    @property
    def is_table(self) -> bool:
        return len(self.rows.shape) == 1

    # The columns and the features

    @cached_property
    def names(self) -> list[str]:
        """Of the model's columns."""
        return list(map(str, self.estimator._column_names))

    @cached_property
    def schema(self) -> Schema:
        return self.model.schema or Schema(len(self.names))

    @cached_property
    def categories(self) -> dict[int, list[str]]:
        """Each categorical column's categories, and last what the code -1 stands for."""
        categories = {}
        for entry in self.schema.categorical:
            texts = [plain(category) or BLANK for category in entry.categories]
            categories[entry.column] = [*texts, _UNKNOWN_CATEGORY]
        return categories

    @cached_property
    def feature_names(self) -> list[str]:
        """Such as `mass`, or `island = Dream` for an indicator."""
        names = self.schema.feature_names(self.names)
        return [name + BLANK if name.endswith(" = ") else name for name in names]

    @cached_property
    def is_informative(self) -> np.ndarray:
        """`[features]`: false for an indicator that says only "none of the other categories"."""
        is_informative = np.ones(len(self.schema.feature_columns), bool)
        for entry in self.schema.categorical:
            last_indicator = self.schema.span(entry).stop - 1
            is_informative[last_indicator] = not entry.other
        return is_informative

    def strongest_features(self, strengths: np.ndarray, count: int) -> np.ndarray:
        """The `count` strongest features, the strongest first, and no two of the same column."""
        order = np.argsort(-np.where(self.is_informative, strengths, -np.inf), kind="stable")
        _, first_of_each_column = np.unique(self.schema.feature_columns[order], return_index=True)
        return np.asarray(order[np.sort(first_of_each_column)[:count]])

    # The cells

    def column_values(self, column: int) -> np.ndarray:
        """`[rows]`: a column's numbers or category codes. One that was not observed is NaN."""
        rows = self.rows
        values = dense(rows.array[:, [column]])[rows.index, 0].astype(float)
        if rows.imputed is not None:
            is_imputed = dense(rows.imputed[:, [column]])[rows.index, 0]
            values[is_imputed] = np.nan
        return values

    def column_cells(self, column: int) -> pd.Series:
        """The same under the column's name, and with categories in place of their codes."""
        values = self.column_values(column)
        if column not in self.categories:
            return pd.Series(values, name=self.names[column])
        categories = self.categories[column]
        codes = np.where(np.isnan(values), MISSING, values % len(categories)).astype(int)
        cells = np.array([*categories, None], object)[codes]
        dtype = pd.CategoricalDtype(sorted(set(categories), key=natural_order))
        return pd.Series(cells, name=self.names[column], dtype=dtype)

    def robust_std(self, column: int) -> float:
        """A numeric column's standard deviation, from its quartiles unless they are equal."""
        known = pd.Series(self.column_values(column)).dropna()
        interquartile_range = known.quantile(0.75) - known.quantile(0.25)
        return interquartile_range / _IQR_OF_NORMAL or known.std()

    @cached_property
    def known_cells(self) -> np.ndarray:
        """`[rows]`: how many of each row's cells were observed."""
        counts = []
        for part in self.rows.parts():
            is_known = ~np.isnan(observed(part))
            counts.append(is_known.reshape(len(part), -1).sum(axis=1))
        return np.concatenate(counts)

    def sample(self, limit: int) -> Rows:
        """Up to `limit` of the rows, and no more than memory holds with ease."""
        affordable = max(LIMITS.sampled_cells // len(self.names), LIMITS.fewest_sampled)
        return self.rows.sample(min(limit, affordable))

    def feature_chunks(self, positions: np.ndarray) -> Iterator[np.ndarray]:
        """`[rows, features]` of these rows, a chunk at a time. NaN was not observed."""
        for part in self.rows.subset(positions).parts():
            yield self.schema.to_indicators(NUMPY, observed(part))

    # The rows in a scatter plot

    @cached_property
    def plotted(self) -> np.ndarray:
        """The positions of the rows that a scatter plot shows. An empty row has no place in one."""
        positions = np.flatnonzero(self.known_cells)
        if not len(positions):
            raise InputError("No cell of X is known, so there is nothing to show.")
        affordable = max(LIMITS.plotted_cells // len(self.names), LIMITS.fewest_points)
        return positions[Rows.of(positions).sample(min(affordable, LIMITS.points)).index]

    def plotted_features(self, features: np.ndarray) -> np.ndarray:
        """`[plotted rows, len(features)]`. NaN was not observed."""
        return np.concatenate([x[:, features] for x in self.feature_chunks(self.plotted)])

    @property
    def component_count(self) -> int:
        """How many components `encode` gives."""
        return min(LIMITS.components, self.model.scaler.features)

    def encode(self, positions: np.ndarray) -> np.ndarray:
        """`[len(positions), component_count]`, in the units of `transform`."""
        codes = [np.empty((0, self.component_count))]  # there may be no positions
        for x in self.rows.subset(positions).chunks():
            codes.append(self.estimator._encode(self.in_working_dtype(x), self.component_count))
        return np.concatenate(codes)

    @cached_property
    def codes(self) -> np.ndarray:
        """The leading components of the `plotted` rows."""
        return self.encode(self.plotted)

    def in_working_dtype(self, x: np.ndarray) -> np.ndarray:
        return x.astype(working_dtype(self.rows.shape))


def observed(rows: Rows) -> np.ndarray:
    """The rows in float64, with NaN in each cell that is missing or has been imputed."""
    return np.where(rows.missing(), np.nan, rows.take().astype(float))


def was_fitted_on(estimator: NeuralPCA, rows: Rows) -> bool:
    identity = estimator._summary.identity
    if len(rows) != identity.get("the row count"):  # which spares reading them
        return False
    return bool(rows.fingerprint == identity.get("the data's fingerprint"))
