"""From a table's rows, as they come, to its density and the scores of its held-out rows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tfnpca._columns.layout import Layout
from tfnpca._core.arrays import NUMPY
from tfnpca._core.rows import Rows
from tfnpca._core.splitting import FOLDS, Split
from tfnpca._core.statistics import NOISE_FLOOR
from tfnpca._density.clustering import MixtureSettings, Table
from tfnpca._density.contributions import Contributions, contributions
from tfnpca._density.fitting import Fitted, fit_mixture
from tfnpca._density.margins import Margins
from tfnpca._density.mixture import Mixture
from tfnpca._density.p_values import empirical_p_values, expected_log_probs

# A larger table's density is fitted on a sample, since more rows would hardly change it.
_MAX_ROWS = 20_000
_MAX_CELLS = 2**23
_FEWEST_SAMPLED = 100

# The final mixture has seen more rows than a fold's, so it gives new rows higher scores. A fit on n
# rows loses about c / n on new rows and gains as much on its own. So the difference is this share
# of that between a row's held-out score and its fitted one.
_MORE_ROWS = 1 / (2 * FOLDS - 1)


@dataclass(frozen=True, eq=False)
class TableDensity:
    """A mixture, and what cross-validation says of the rows that it was fitted on.

    Attributes:
        sampled: The positions of those rows among all.
        x: The rows, with their missing values.
        folds: Their folds.
        held_out: Their log-densities when they were held out, in ascending order.
        scores: What new rows are compared with: those log-densities, as the final mixture would
            have given them, in ascending order. Both are empty if there was no validation.
    """

    fitted: Fitted
    margins: Margins
    sampled: np.ndarray
    x: np.ndarray
    folds: np.ndarray
    held_out: np.ndarray
    scores: np.ndarray

    def _held_out(self, rows: np.ndarray) -> Iterator[tuple[Mixture, np.ndarray]]:
        """Each fold's mixture, with a mask of the `rows` that it has not seen."""
        for fold, mixture in self.fitted.without_fold.items():
            yield mixture, self.folds[rows] == fold

    def held_out_p_values(self) -> np.ndarray:
        """Of each row in `x`, from the mixture that was fitted without it."""
        own = np.empty(len(self.x))
        for mixture, is_held in self._held_out(np.arange(len(self.x))):
            own[is_held] = expected_log_probs(mixture, self.x[is_held])
        p_values = empirical_p_values(
            self.held_out, own + 1e-9
        )  # a tie ranks with the last of its copies
        # A row is not compared with itself, or the oddest could never stand out.
        is_lowest = own < self.held_out[1] - 1e-9
        p_values[is_lowest] = empirical_p_values(self.held_out[1:], own[is_lowest])
        return p_values

    def held_out_contributions(self, rows: np.ndarray) -> Contributions:
        """Of `x[rows]`, likewise."""
        expected, surprise = np.empty((2, len(rows), self.x.shape[1]))
        for mixture, is_held in self._held_out(rows):
            expected[is_held], surprise[is_held] = contributions(mixture, self.x[rows[is_held]])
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
    """Fits a mixture to rows that are complete, or that `impute_training_rows` has given."""
    sampled = _sample(rows, layout)
    rows = rows.subset(sampled)
    split = split.subset(sampled)
    whole = rows.take().reshape(len(rows), -1).astype(float)
    x = np.where(rows.missing(), np.nan, whole) if rows.imputed is not None else whole
    table = _table(x, layout, split)._replace(x=whole)
    folds = _usable_folds(split) if validate else []
    fitted = fit_mixture(table, split.folds, folds, settings, seed)
    margins = Margins.of(layout.numbers(NUMPY, x))
    if not folds:
        return TableDensity(fitted, margins, sampled, x, split.folds, np.empty(0), np.empty(0))

    held_out = np.empty(len(x))
    for fold, mixture in fitted.without_fold.items():
        held_out[split.folds == fold] = expected_log_probs(mixture, whole[split.folds == fold])
    scores = held_out + _MORE_ROWS * (expected_log_probs(fitted.mixture, whole) - held_out)
    ordered = np.sort(held_out), np.sort(scores)
    return TableDensity(fitted, margins, sampled, x, split.folds, *ordered)


def _sample(rows: Rows, layout: Layout) -> np.ndarray:
    """The positions of the rows to fit on. Each column is known in at least one."""
    limit = int(np.clip(_MAX_CELLS // len(layout.categories), _FEWEST_SAMPLED, _MAX_ROWS))
    sampled = Rows.of(np.empty(len(rows))).sample(limit).index
    if len(sampled) == len(rows):
        return sampled

    def is_known(part: Rows) -> np.ndarray:
        return np.asarray(~(np.isnan(part.take()) | part.missing()).reshape(len(part), -1))

    is_seen = np.logical_or.reduce([is_known(p).any(axis=0) for p in rows.subset(sampled).parts()])
    start = 0
    for part in rows.parts():
        if is_seen.all():
            break
        known = is_known(part)
        sampled = np.union1d(sampled, start + np.flatnonzero(known[:, ~is_seen].any(axis=1)))
        is_seen |= known.any(axis=0)
        start += len(part)
    return sampled


def _usable_folds(split: Split) -> list[int]:
    """Every fold that has rows, or none if the observations are too few to leave some out."""
    folds = np.unique(split.folds).tolist()
    return folds if len(folds) > 1 and split.is_first.sum() >= FOLDS else []


def _first_guess(x: np.ndarray, layout: Layout) -> np.ndarray:
    """Each column's mean or, for categories, its median code."""
    guess = np.nanmean(x, axis=0)
    codes = x[:, layout.categorical]
    guess[layout.categorical] = (
        np.nanquantile(codes, 0.5, axis=0, method="lower") if codes.size else 0
    )
    return np.where(np.isnan(x), guess, x)


def _table(x: np.ndarray, layout: Layout, split: Split) -> Table:
    """With the scale and the rounding of each column's known numbers.

    A column's grid is the least distance between two of its values. Rounding to it has taken a
    twelfth of its square from the variance. Without that, repeated values would become spikes.
    """
    numbers = np.sort(layout.numbers(NUMPY, x), axis=0)
    spread = np.nanstd(numbers - numbers[0], axis=0)
    steps = np.diff(numbers, axis=0)
    grid = np.min(steps, axis=0, where=steps > NOISE_FLOOR**2 * spread, initial=np.inf)
    is_constant = np.isinf(grid)
    # A constant column takes the smallest scale there is, and among integers it is an integer.
    spread[is_constant] = spread[~is_constant].min() if not is_constant.all() else 1.0
    grid[is_constant] = not np.any(numbers % 1 > 0)
    noise = np.maximum(np.square(grid / spread) / 12, NOISE_FLOOR**2)
    return Table(layout, x, split.is_first, spread, noise)
