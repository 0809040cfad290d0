"""A whole fit: from a table's rows to its mixture, and the scores of its held-out rows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tfnpca._columns.layout import Layout
from tfnpca._core.arrays import NUMPY
from tfnpca._core.rows import Rows
from tfnpca._core.splitting import FOLDS, Split
from tfnpca._density.clustering import MixtureSettings
from tfnpca._density.contributions import Contributions, contributions
from tfnpca._density.margins import Margins
from tfnpca._density.mixture import Mixture
from tfnpca._density.p_values import empirical_p_values, expected_log_probs
from tfnpca._density.selection import FittedMixtures, fit_mixture, usable_folds
from tfnpca._density.training_table import TrainingTable, sample_positions

# The final mixture has seen more rows than a fold's, so it gives new rows higher scores. A fit on n
# rows loses about c / n on new rows and gains as much on its own. So the difference is this share
# of that between a row's held-out score and its fitted one.
_REFIT_GAIN = 1 / (2 * FOLDS - 1)

_TIE = 1e-9  # nats; scores that are closer count as equal


@dataclass(frozen=True, eq=False)
class TableDensity:
    """A mixture, and what cross-validation says of the rows that it was fitted on.

    Attributes:
        fitted: The mixture, and those that were fitted without each fold.
        margins: The distribution of each numeric column.
        sampled: `[rows]`, the positions of the fitted rows among all.
        x: `[rows, columns]`, those rows, with their missing values.
        folds: `[rows]`, their folds.
        held_out: Their log-densities when they were held out, in ascending order.
        scores: What new rows are compared with: those log-densities, as the final mixture would
            have given them, in ascending order. Both are empty if there was no validation.
    """

    fitted: FittedMixtures
    margins: Margins
    sampled: np.ndarray
    x: np.ndarray
    folds: np.ndarray
    held_out: np.ndarray
    scores: np.ndarray

    def held_out_p_values(self) -> np.ndarray:
        """Of each row in `x`, from the mixture that was fitted without it."""
        scores = _held_out_scores(self.fitted, self.x, self.folds)
        # A tie ranks with the last of its copies.
        p_values = empirical_p_values(self.held_out, scores + _TIE)
        # A row is not compared with itself, or the most anomalous could never stand out.
        is_lowest = scores < self.held_out[1] - _TIE
        p_values[is_lowest] = empirical_p_values(self.held_out[1:], scores[is_lowest])
        return p_values

    def held_out_contributions(self, rows: np.ndarray) -> Contributions:
        """Of `x[rows]`, each from the mixture that was fitted without it."""
        x = self.x[rows]
        expected = np.empty(x.shape)
        surprise = np.empty(x.shape)
        for mixture, is_held_out in _by_fold(self.fitted, self.folds[rows]):
            of_fold = contributions(mixture, x[is_held_out])
            expected[is_held_out] = of_fold.expected
            surprise[is_held_out] = of_fold.surprise
        return Contributions(expected, surprise)


def fit_density(
    rows: Rows,
    layout: Layout,
    split: Split,
    settings: MixtureSettings,
    seed: int,
    *,
    validate: bool = True,
) -> TableDensity:
    """Fits a mixture to a table.

    Args:
        rows: They are complete, or come from `stochastic_em.impute_training_rows`.
        layout: Which columns are numeric, and which categorical.
        split: The rows' folds.
        settings: The candidates, and how they are estimated.
        seed: For k-means and the SVD.
        validate: If False, the mixture has one component and there are no held-out scores.
    """
    sampled = sample_positions(rows, layout)
    rows = rows.subset(sampled)
    split = split.subset(sampled)
    complete = rows.take().reshape(len(rows), -1).astype(float)
    observed = complete if rows.imputed is None else np.where(rows.missing(), np.nan, complete)
    table = TrainingTable.of(observed, layout, split).imputed_as(complete)

    validation_folds = usable_folds(split) if validate else []
    fitted = fit_mixture(table, split.folds, validation_folds, settings, seed)

    held_out = scores = np.empty(0)
    if validation_folds:
        held_out = _held_out_scores(fitted, complete, split.folds)
        in_sample = expected_log_probs(fitted.mixture, complete)
        scores = held_out + _REFIT_GAIN * (in_sample - held_out)
    return TableDensity(
        fitted=fitted,
        margins=Margins.of(layout.numbers(NUMPY, observed)),
        sampled=sampled,
        x=observed,
        folds=split.folds,
        held_out=np.sort(held_out),
        scores=np.sort(scores),
    )


def _held_out_scores(fitted: FittedMixtures, x: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Each row's log-density under the mixture that was fitted without its fold."""
    scores = np.empty(len(x))
    for mixture, is_held_out in _by_fold(fitted, folds):
        scores[is_held_out] = expected_log_probs(mixture, x[is_held_out])
    return scores


def _by_fold(fitted: FittedMixtures, folds: np.ndarray) -> Iterator[tuple[Mixture, np.ndarray]]:
    """Each fold's mixture, with a mask of the rows that it has not seen."""
    for fold, mixture in fitted.without_fold.items():
        yield mixture, folds == fold
