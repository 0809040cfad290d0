"""Stochastic EM."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from tfnpca._columns.layout import Layout
from tfnpca._core.arrays import NUMPY
from tfnpca._core.rows import Rows, spool
from tfnpca._core.splitting import Split
from tfnpca._density.clustering import ONE_GAUSSIAN, MixtureSettings
from tfnpca._density.fitting import fit_mixture
from tfnpca._density.missing import in_batches
from tfnpca._density.mixture import Mixture
from tfnpca._density.sampling import draw_missing, without_noise
from tfnpca._density.table import _first_guess, _sample, _table, _usable_folds

# Rounds of stochastic EM. The cheap ones bring the imputed values near, and mixtures refine them.
_GAUSSIAN_ROUNDS = 8
_WIDE_GAUSSIAN_ROUNDS = 3
_MIXTURE_ROUNDS = 2


def impute_training_rows(
    rows: Rows, layout: Layout, split: Split, settings: MixtureSettings, seed: int
) -> Rows:
    """The same rows of a new array, with a draw in each missing cell and its `gaps` marked.

    Each draw is given the rest of its row, and the mixture that gives the draws is fitted again on
    them: stochastic EM. Means in place of draws would make the density too sharp.
    """
    rng = np.random.default_rng([seed, 8])
    sampled = _sample(rows, layout)
    split = split.subset(sampled)
    x = rows.take(sampled).astype(float)
    table = _table(x, layout, split)
    low, high = np.nanmin(x, axis=0), np.nanmax(x, axis=0)

    def drawn(mixture: Mixture, lacking: np.ndarray) -> np.ndarray:
        draw = partial(draw_missing, mixture, rng, 1.0)
        is_missing = np.isnan(lacking)
        chosen = is_missing.any(axis=1)
        filled = lacking.astype(float)
        filled[chosen] = in_batches(draw, mixture, filled[chosen])
        # Within what has been seen: no draw becomes an outlier, and a constant column stays one.
        return np.where(is_missing, filled.clip(low, high), filled)

    is_wide = len(layout.numeric) > settings.full_columns
    rounds: list[Sequence[int]] = [[]] * (_WIDE_GAUSSIAN_ROUNDS if is_wide else _GAUSSIAN_ROUNDS)
    if settings.max_size > 1:  # one fold is enough to choose by
        rounds += [[fold] for fold in _usable_folds(split)[:_MIXTURE_ROUNDS]]
    mixture = None
    for folds in rounds:
        whole = drawn(mixture, x) if mixture else _first_guess(x, layout)
        own = settings if folds else replace(ONE_GAUSSIAN, dof=settings.dof)
        fitted = fit_mixture(table._replace(x=whole), split.folds, folds, own, seed)
        mixture = without_noise(NUMPY, fitted.mixture)
    assert mixture
    everything = Rows.of(rows.array)
    filled = spool(drawn(mixture, chunk) for chunk in everything.chunks())
    return replace(
        rows, array=filled, imputed=spool(np.isnan(chunk) for chunk in everything.chunks())
    )
