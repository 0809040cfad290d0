"""The p-values and the contributions of the rows in an analysis.

A model scores the rows that it was fitted on too kindly. So if they are those rows, each is scored
by a density that was fitted without it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tfnpca._columns.outliers import outlying_cells
from tfnpca._core.rows import Rows
from tfnpca._density.contributions import Contributions, contributions
from tfnpca._density.p_values import empirical_p_values, expected_log_probs
from tfnpca._density.table import TableDensity
from tfnpca._model.pipeline import refitted_density
from tfnpca.plot._analysis import LIMITS, Analysis, observed


class _CrossValidation(NamedTuple):
    """A cross-validated density of the table, and the ascending positions of the rows it had."""

    density: TableDensity
    positions: np.ndarray


@dataclass(frozen=True, eq=False)
class AnomalyScores:
    """How unlikely each row is, and why. Each result is computed once."""

    analysis: Analysis

    @property
    def is_cross_validated(self) -> bool:
        """Whether the p-values rank these rows among themselves."""
        return self._p_values_of_the_fit is not None or self._cross_validation is not None

    @property
    def has_p_values(self) -> bool:
        return self.analysis.model.is_calibrated or self.is_cross_validated

    @property
    def has_contributions(self) -> bool:
        return self.analysis.model.has_contributions or self._cross_validation is not None

    @cached_property
    def p_values(self) -> np.ndarray:
        """`[rows]`."""
        rows = self.analysis.rows
        if self._p_values_of_the_fit is not None:
            return self._p_values_of_the_fit
        if self._cross_validation is None:
            return self._apply(self.analysis.model.p_values, rows)
        density, fitted_positions = self._cross_validation
        mixture = density.fitted.mixture
        scores = [expected_log_probs(mixture, observed(part)) for part in rows.parts()]
        p_values = empirical_p_values(density.scores, np.concatenate(scores))
        p_values[fitted_positions] = density.held_out_p_values()
        return np.asarray(p_values)

    def least_likely(self, count: int) -> np.ndarray:
        """The positions of so many rows, from the lowest p-value up. An empty row is not one."""
        positions = np.flatnonzero(self.analysis.known_cells)
        cutoff = np.sort(self.p_values[positions])[:count][-1]
        candidates = positions[self.p_values[positions] <= cutoff]
        # Beyond either end of the held-out scores p-values can tie, and then the scores decide.
        scores = self._apply(self.analysis.model.scores, self.analysis.rows.subset(candidates))
        order = np.lexsort((scores, self.p_values[candidates]))
        return candidates[order[:count]]

    def contributions(self, positions: np.ndarray) -> Contributions:
        """Of a few rows."""
        analysis = self.analysis
        rows = analysis.rows.subset(positions)
        if self._cross_validation is None:
            return analysis.model.contributions(analysis.in_working_dtype(rows.take()))
        density, fitted_positions = self._cross_validation
        result = contributions(density.fitted.mixture, observed(rows))
        is_fitted = np.isin(positions, fitted_positions)
        among_fitted = np.searchsorted(fitted_positions, positions[is_fitted])
        held_out = density.held_out_contributions(among_fitted)
        result.expected[is_fitted] = held_out.expected
        result.surprise[is_fitted] = held_out.surprise
        return result

    @cached_property
    def _p_values_of_the_fit(self) -> np.ndarray | None:
        """The held-out p-values that `fit` has left, if these are its rows."""
        analysis = self.analysis
        p_values = getattr(analysis.estimator, "held_out_p_values_", np.empty(0))
        are_of_these_rows = analysis.is_fitted_table and len(p_values) == len(analysis.rows)
        return p_values if are_of_these_rows else None

    @cached_property
    def _cross_validation(self) -> _CrossValidation | None:
        """None for new rows, and for too few to cross-validate."""
        analysis = self.analysis
        if not analysis.is_fitted_table:
            return None
        rows = analysis.sample(LIMITS.points)
        # Gross outliers are left out as in a fit, since one would set the scale of its column.
        outlying_rows = outlying_cells(rows, analysis.schema.layout.numeric)[:, 0]
        rows = rows.without(outlying_rows)
        density = refitted_density(analysis.model, observed(rows))
        if not len(density.scores):
            return None
        positions = np.searchsorted(analysis.rows.index, rows.index)
        return _CrossValidation(density, positions[density.sampled])

    def _apply(self, method: Callable[[np.ndarray], np.ndarray], rows: Rows) -> np.ndarray:
        analysis = self.analysis
        chunks = map(analysis.in_working_dtype, rows.chunks())
        return np.concatenate([analysis.estimator._apply(method, x) for x in chunks])
