"""A fitted model beside some rows. Each result is computed once, for all the figures."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from tfnpca._columns.dataframes import Table, is_dataframe
from tfnpca._columns.outliers import outlying_cells
from tfnpca._columns.schema import Schema
from tfnpca._core.arrays import NUMPY
from tfnpca._core.errors import InputError
from tfnpca._core.names import listed, natural_order, plain
from tfnpca._core.rows import Rows, dense, working_dtype
from tfnpca._density.contributions import Contributions, contributions
from tfnpca._density.p_values import empirical_p_values, expected_log_probs
from tfnpca._density.table import TableDensity
from tfnpca._estimators.neural_pca import NeuralPCA
from tfnpca._model.model import Model
from tfnpca._model.pipeline import refitted_density
from tfnpca.plot._variables import BLANK, MISSING, Variable, variable_of

MAX_POINTS = 20_000  # a scatter plot of more looks no different
MAX_COMPONENTS = 8  # that any figure shows
_MAX_CELLS = 2**23  # held in memory at once
_MAX_PLOTTED_CELLS = 2**26  # each figure reads them all, which takes about a second
_FEWEST_SAMPLED = 100  # rows, however wide they are
_FEWEST_PLOTTED = 500
_IQR_OF_NORMAL = 1.349  # standard deviations
_UNKNOWN_CATEGORY = "a rare or new category"


class _Validation(NamedTuple):
    """A cross-validated density of the table, and the ascending positions of its own rows."""

    density: TableDensity
    positions: np.ndarray


def checked_estimator(model: object) -> NeuralPCA:
    if not isinstance(model, NeuralPCA):
        advice = (
            " Pass its last step, and the rows that it gets." if hasattr(model, "steps") else ""
        )
        raise InputError(f"Expected a fitted NeuralPCA, got {type(model).__name__}.{advice}")
    model._check_fitted()
    return model


def was_fitted_on(estimator: NeuralPCA, rows: Rows) -> bool:
    identity = estimator._summary.identity
    if len(rows) != identity.get("the row count"):  # which spares reading them
        return False
    return bool(rows.fingerprint == identity.get("the data's fingerprint"))


@dataclass(frozen=True, eq=False)
class Analysis:
    """What a model says of some rows. A position counts among those rows, from 0.

    Attributes:
        rows: As the model takes them. A missing cell is NaN, or is marked in their `gaps`.
        extras: The rows' index, and any columns that the model does not read.
        is_fitted_table: Whether the model was fitted on these rows of a table. A fitted row would
            vouch for itself, so each is then scored by a density that was fitted without it.
    """

    estimator: NeuralPCA
    rows: Rows
    extras: pd.DataFrame
    is_fitted_table: bool

    @classmethod
    def of(cls, model: object, X: Any) -> "Analysis":
        """`X` is as `transform` takes it, but may have further columns, or be a single row."""
        if isinstance(X, Analysis):
            return X
        estimator = checked_estimator(model)
        if isinstance(X, pd.Series):
            X = X.to_frame().T.infer_objects()
        elif not is_dataframe(X) and np.shape(X) == estimator._shape:
            X = np.asarray(
                X, object if isinstance(X, list) and estimator._categorical_columns else None
            )[None]
        extras = pd.DataFrame(index=pd.RangeIndex(np.shape(X)[0] if np.ndim(X) else 0))
        if is_dataframe(X):
            X, extras = _without_extras(estimator, Table.of(X))
        rows = Rows.of(estimator._rows(X))
        is_table = len(rows.shape) == 1
        return cls(estimator, rows, extras, is_table and was_fitted_on(estimator, rows))

    @property
    def model(self) -> Model:
        return self.estimator._model

    @property
    def is_table(self) -> bool:
        return len(self.rows.shape) == 1

    @cached_property
    def names(self) -> list[str]:
        """Of the model's columns."""
        return list(map(str, self.estimator._column_names))

    @cached_property
    def columns(self) -> Schema:
        return self.model.schema or Schema(len(self.names))

    @cached_property
    def categories(self) -> dict[int, list[str]]:
        """For each categorical column its labels, and last what the code -1 stands for."""
        return {
            one.column: [*(plain(label) or BLANK for label in one.categories), _UNKNOWN_CATEGORY]
            for one in self.columns.categorical
        }

    @cached_property
    def feature_names(self) -> list[str]:
        """A categorical column has a feature for each indicator, such as `island = Dream`."""
        names = self.columns.feature_names(self.names)
        return [name + BLANK if name.endswith(" = ") else name for name in names]

    @cached_property
    def is_telling(self) -> np.ndarray:
        """Marks the features but for indicators that say no more than "none of the others"."""
        marks = np.ones(len(self.columns.feature_columns), bool)
        for one in self.columns.categorical:
            marks[self.columns.span(one).stop - 1] = not one.other
        return marks

    def sample(self, limit: int) -> Rows:
        """Up to `limit` of the rows, and no more than memory holds with ease."""
        return self.rows.sample(min(limit, max(_MAX_CELLS // len(self.names), _FEWEST_SAMPLED)))

    def values(self, column: int) -> np.ndarray:
        """Each row's cell in one of the model's columns. One that was not observed is NaN."""
        rows = self.rows
        cells = dense(rows.array[:, [column]])[rows.index, 0].astype(float)
        if rows.imputed is not None:
            cells[dense(rows.imputed[:, [column]])[rows.index, 0]] = np.nan
        return cells

    def spread(self, column: int) -> float:
        """A numeric column's standard deviation, as far as outliers let it be told."""
        known = pd.Series(self.values(column)).dropna()
        return (known.quantile(0.75) - known.quantile(0.25)) / _IQR_OF_NORMAL or known.std()

    def find(self, name: Hashable, argument: str) -> int:
        """The position of one of the model's columns, which that `argument` has named."""
        if str(name) in self.names:
            return self.names.index(str(name))
        if isinstance(name, int | np.integer) and 0 <= name < len(self.names):
            return int(name)
        choice = listed([*self.extras.columns, *self.names])
        raise InputError(f"{argument} names {name!r}, which is no column of X. It has {choice}.")

    def cells(self, key: Hashable | ArrayLike, argument: str) -> pd.Series:
        """One cell for each row: those given, or those of the column that `key` names."""
        if not isinstance(key, Hashable) or isinstance(key, tuple | range):
            return self._given_cells(key, argument)
        if key in self.extras.columns:
            return self.extras[key]
        column = self.find(key, argument)
        values = self.values(column)
        if column not in self.categories:
            return pd.Series(values, name=self.names[column])
        labels = np.array([*self.categories[column], None], object)
        codes = np.where(np.isnan(values), MISSING, values % len(self.categories[column]))
        dtype = pd.CategoricalDtype(sorted(set(self.categories[column]), key=natural_order))
        return pd.Series(labels[codes.astype(int)], name=self.names[column], dtype=dtype)

    def _given_cells(self, cells: Any, argument: str) -> pd.Series:
        """From a sequence, or a Series of any library. They go by position."""
        if np.shape(cells) != (len(self.rows),):
            raise InputError(
                f"{argument} must have one value for each of the {len(self.rows):,} rows, and has "
                f"the shape {np.shape(cells)}."
            )
        name = getattr(cells, "name", None) or None
        is_native = isinstance(cells, pd.Series | pd.Index | pd.Categorical | list | np.ndarray)
        return pd.Series(cells if is_native else np.asarray(cells)).rename(name)

    def variable(self, key: Hashable | ArrayLike | Variable, argument: str) -> Variable:
        """The same, to colour the rows by."""
        if isinstance(key, Variable):
            return key
        cells = self.cells(key, argument)
        return variable_of("label" if cells.name is None else cells.name, cells)

    @cached_property
    def known_cells(self) -> np.ndarray:
        """How many of each row's cells were observed."""
        parts = (~np.isnan(observed(part)) for part in self.rows.parts())
        return np.concatenate([known.reshape(len(known), -1).sum(axis=1) for known in parts])

    @cached_property
    def plotted(self) -> np.ndarray:
        """The positions of the rows that a scatter plot shows. An empty row has no place in one."""
        positions = np.flatnonzero(self.known_cells)
        if not len(positions):
            raise InputError("No cell of X is known, so there is nothing to show.")
        limit = np.clip(_MAX_PLOTTED_CELLS // len(self.names), _FEWEST_PLOTTED, MAX_POINTS)
        return positions[Rows.of(positions).sample(int(limit)).index]

    def one_for_each_column(self, strengths: np.ndarray, count: int) -> np.ndarray:
        """The `count` strongest features, the strongest first, and no two of the same column."""
        order = np.argsort(-np.where(self.is_telling, strengths, -np.inf), kind="stable")
        firsts = np.unique(self.columns.feature_columns[order], return_index=True)[1]
        return np.asarray(order[np.sort(firsts)[:count]])

    def plotted_features(self, features: np.ndarray) -> np.ndarray:
        """`[plotted rows, features]`, with NaN where a cell was not observed."""
        parts = self.rows.subset(self.plotted).parts()
        return np.concatenate([self.columns.expand(NUMPY, observed(p))[:, features] for p in parts])

    def encode(self, positions: np.ndarray) -> np.ndarray:
        """The leading components, in the units of `transform`."""
        chunks = self.rows.subset(positions).chunks()
        codes = [self.estimator._encode(self._typed(x), self.components) for x in chunks]
        return np.concatenate([np.empty((0, self.components)), *codes])

    @property
    def components(self) -> int:
        """How many `encode` gives."""
        return min(MAX_COMPONENTS, self.model.scaler.features)

    @cached_property
    def codes(self) -> np.ndarray:
        """Of the `plotted` rows."""
        return self.encode(self.plotted)

    def _typed(self, x: np.ndarray) -> np.ndarray:
        return x.astype(working_dtype(self.rows.shape))

    @cached_property
    def _validation(self) -> _Validation | None:
        if not self.is_fitted_table:
            return None
        sampled = self.sample(MAX_POINTS)
        # As in a fit, since one gross error would set the scale of its column.
        sampled = sampled.without(outlying_cells(sampled, self.columns.layout.numeric)[:, 0])
        density = refitted_density(self.model, observed(sampled))
        positions = np.searchsorted(self.rows.index, sampled.index)[density.sampled]
        return _Validation(density, positions) if len(density.scores) else None

    @cached_property
    def _held_out_p_values(self) -> np.ndarray | None:
        """Those that the fit has left, if these are its rows."""
        found = getattr(self.estimator, "held_out_p_values_", np.empty(0))
        return found if self.is_fitted_table and len(found) == len(self.rows) else None

    @property
    def is_cross_validated(self) -> bool:
        """Whether the p-values rank these rows among themselves."""
        return self._held_out_p_values is not None or self._validation is not None

    @property
    def has_p_values(self) -> bool:
        return self.model.is_calibrated or self.is_cross_validated

    @property
    def has_contributions(self) -> bool:
        return self.model.has_contributions or self._validation is not None

    @cached_property
    def p_values(self) -> np.ndarray:
        if self._held_out_p_values is not None:
            return self._held_out_p_values
        if self._validation is None:
            return self._of_each_row(self.model.p_values, self.rows)
        density, positions = self._validation
        mixture = density.fitted.mixture
        scores = [expected_log_probs(mixture, observed(part)) for part in self.rows.parts()]
        p_values = empirical_p_values(density.scores, np.concatenate(scores))
        p_values[positions] = density.held_out_p_values()
        return np.asarray(p_values)

    def _of_each_row(self, function: Callable[[np.ndarray], np.ndarray], rows: Rows) -> np.ndarray:
        return np.concatenate(
            [self.estimator._apply(function, self._typed(x)) for x in rows.chunks()]
        )

    def least_likely(self, count: int) -> np.ndarray:
        """The positions of so many rows, from the lowest p-value up. An empty row is not one."""
        positions = np.flatnonzero(self.known_cells)
        p_values = self.p_values[positions]
        is_candidate = p_values <= np.sort(p_values)[:count][-1]
        positions = positions[is_candidate]
        # Beyond either end of the held-out scores, p-values can tie.
        scores = self._of_each_row(self.model.scores, self.rows.subset(positions))
        return positions[np.lexsort((scores, p_values[is_candidate]))[:count]]

    def contributions(self, positions: np.ndarray) -> Contributions:
        """Of a few rows."""
        rows = self.rows.subset(positions)
        if self._validation is None:
            return self.model.contributions(self._typed(rows.take()))
        density, fitted = self._validation
        found = contributions(density.fitted.mixture, observed(rows))
        is_fitted = np.isin(positions, fitted)
        held_out = density.held_out_contributions(np.searchsorted(fitted, positions[is_fitted]))
        found.expected[is_fitted] = held_out.expected
        found.surprise[is_fitted] = held_out.surprise
        return found


def observed(rows: Rows) -> np.ndarray:
    """The rows in float64, with NaN in each cell that is missing or has been imputed."""
    return np.where(rows.missing(), np.nan, rows.take().astype(float))


def _without_extras(estimator: NeuralPCA, table: Table) -> tuple[Any, pd.DataFrame]:
    """The model's columns of a DataFrame, and the others with its index."""
    read = set(estimator._column_names)
    if not read <= set(table.names):  # the estimator takes them in order, or says what is wrong
        read = set(table.names)
    others = [j for j, name in enumerate(table.names) if name not in read]
    if table.library == "pandas":
        extras = table.native.iloc[:, others]
    else:
        cells = {table.names[j]: table.columns[j].cells for j in others}
        extras = pd.DataFrame(cells, pd.RangeIndex(table.data.shape[0]))
    return table.only([j for j, name in enumerate(table.names) if name in read]).native, extras
