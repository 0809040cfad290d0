"""Imputes the missing values of a table before a fit, by stochastic EM.

Each missing cell gets a random draw, given the rest of its row. A mixture is fitted on the result,
and gives the next round's draws. Means in place of draws would make the density too sharp.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from tfnpca._columns.layout import Layout
from tfnpca._core.arrays import NUMPY
from tfnpca._core.rows import Rows, spool
from tfnpca._core.splitting import Split
from tfnpca._core.streams import Stream
from tfnpca._density.batching import in_batches
from tfnpca._density.clustering import ONE_GAUSSIAN, MixtureSettings
from tfnpca._density.mixture import Mixture
from tfnpca._density.sampling import draw_missing, without_noise
from tfnpca._density.selection import fit_mixture, usable_folds
from tfnpca._density.training_table import TrainingTable, sample_positions

# Cheap rounds with one component bring the imputed values near, and mixtures then refine them.
_ONE_COMPONENT_ROUNDS = 8
_WIDE_ONE_COMPONENT_ROUNDS = 3
_MIXTURE_ROUNDS = 2


def impute_training_rows(
    rows: Rows, layout: Layout, split: Split, settings: MixtureSettings, seed: int
) -> Rows:
    """The same rows of a new array, in which each missing cell has a draw and is marked."""
    rng = np.random.default_rng([seed, Stream.IMPUTATION])
    positions = sample_positions(rows, layout)
    split = split.subset(positions)
    x = rows.take(positions).astype(float)
    table = TrainingTable.of(x, layout, split)
    draw = partial(_with_draws, rng=rng, low=np.nanmin(x, axis=0), high=np.nanmax(x, axis=0))

    def m_step(complete: np.ndarray, folds: list[int]) -> Mixture:
        round_settings = settings if folds else replace(ONE_GAUSSIAN, dof=settings.dof)
        fitted = fit_mixture(table.imputed_as(complete), split.folds, folds, round_settings, seed)
        return without_noise(NUMPY, fitted.mixture)

    rounds = _validation_folds_by_round(layout, split, settings)
    mixture = m_step(_first_guess(x, layout), rounds[0])
    for folds in rounds[1:]:
        mixture = m_step(draw(mixture, x), folds)

    all_rows = Rows.of(rows.array)
    complete = spool(draw(mixture, chunk) for chunk in all_rows.chunks())
    is_missing = spool(np.isnan(chunk) for chunk in all_rows.chunks())
    return replace(rows, array=complete, imputed=is_missing)


def _validation_folds_by_round(
    layout: Layout, split: Split, settings: MixtureSettings
) -> list[list[int]]:
    """A round without a fold fits one component. One fold is enough to choose a mixture by."""
    is_wide = len(layout.numeric) > settings.full_columns
    cheap_rounds = _WIDE_ONE_COMPONENT_ROUNDS if is_wide else _ONE_COMPONENT_ROUNDS
    rounds: list[list[int]] = [[] for _ in range(cheap_rounds)]
    if settings.max_size > 1:
        rounds += [[fold] for fold in usable_folds(split)[:_MIXTURE_ROUNDS]]
    return rounds


def _first_guess(x: np.ndarray, layout: Layout) -> np.ndarray:
    """The rows with each column's mean or, for categories, its median code."""
    guess = np.nanmean(x, axis=0)
    if len(layout.categorical):
        codes = x[:, layout.categorical]
        guess[layout.categorical] = np.nanquantile(codes, 0.5, axis=0, method="lower")
    return np.where(np.isnan(x), guess, x)


def _with_draws(
    mixture: Mixture, x: np.ndarray, *, rng: np.random.Generator, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """The E step: the rows with a draw in each missing cell, from `low` to `high`.

    Within what has been seen, no draw becomes an outlier, and a constant column stays one.
    """

    def draw_batch(rows: np.ndarray) -> np.ndarray:
        return draw_missing(mixture, rng, temperature=1.0, x=rows)

    is_missing = np.isnan(x)
    is_incomplete = is_missing.any(axis=1)
    imputed = x.astype(float)
    imputed[is_incomplete] = in_batches(draw_batch, mixture, imputed[is_incomplete])
    return np.where(is_missing, imputed.clip(low, high), imputed)
