"""Chooses a mixture by cross-validation, and fits it on all the rows.

Each size of mixture is a candidate. The result is their weighted sum, with the weights that give
held-out rows the highest likelihood: stacking (Smyth and Wolpert, 1999).
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from tfnpca._core.arrays import NUMPY
from tfnpca._core.splitting import FOLDS, Split
from tfnpca._density.batching import in_batches
from tfnpca._density.clustering import MixtureEstimator, MixtureSettings
from tfnpca._density.mixture import Mixture, log_sum_exp
from tfnpca._density.training_table import TrainingTable

_PATIENCE = 2  # sizes in a row that gain nothing, after which no larger one is tried
_STACKING_ROUNDS = 50  # of EM for the weights, which have long settled by then
_WEIGHT_FLOOR = 1e-12  # during those rounds, so that a weight's log stays finite
_MIN_WEIGHT = 0.02  # a candidate with less is not worth its space and time


class FittedMixtures(NamedTuple):
    """A mixture, and for each fold the same choice of mixture, fitted without that fold's rows."""

    mixture: Mixture
    without_fold: dict[int, Mixture]


class _Fold(NamedTuple):
    """An estimator on the other folds' rows, and this fold's own rows."""

    estimator: MixtureEstimator
    held_out: np.ndarray


class _Candidate(NamedTuple):
    """A size and a strength of shrinkage, cross-validated.

    Attributes:
        mixtures: For each fold, the one that was fitted without it.
        scores: `[rows]`, the log-densities of all the folds' held-out rows.
    """

    size: int
    strength: float
    mixtures: list[Mixture]
    scores: np.ndarray


def usable_folds(split: Split) -> list[int]:
    """Every fold that has rows, or none if the distinct rows are too few to leave some out."""
    folds = np.unique(split.folds).tolist()
    return folds if len(folds) > 1 and split.is_first.sum() >= FOLDS else []


def fit_mixture(
    table: TrainingTable,
    row_folds: np.ndarray,
    validation_folds: Sequence[int],
    settings: MixtureSettings,
    seed: int,
) -> FittedMixtures:
    """Fits the density of a table.

    Args:
        table: The rows.
        row_folds: `[rows]`, each row's fold.
        validation_folds: The folds that are held out in turn. With none, there is one component.
        settings: The candidates, and how they are estimated.
        seed: For k-means and the SVD.
    """
    estimator = MixtureEstimator(table, settings, seed)
    if not validation_folds:
        mixture = estimator.mixture(estimator.clusters(1), max(settings.strengths))
        return FittedMixtures(mixture, without_fold={})

    folds = []
    for fold in validation_folds:
        fold_estimator = MixtureEstimator(table.subset(row_folds != fold), settings, seed)
        folds.append(_Fold(fold_estimator, held_out=table.x[row_folds == fold]))
    candidates = _search(estimator.sizes(), folds, settings)

    weights = _stacking_weights(np.array([candidate.scores for candidate in candidates]))
    members = [candidates[i] for i in np.flatnonzero(weights)]
    weights = weights[weights > 0]

    refitted = [
        estimator.mixture(estimator.clusters(member.size), member.strength) for member in members
    ]
    without_fold = {
        fold: _weighted_sum([member.mixtures[i] for member in members], weights)
        for i, fold in enumerate(validation_folds)
    }
    return FittedMixtures(_weighted_sum(refitted, weights), without_fold)


def _search(sizes: list[int], folds: list[_Fold], settings: MixtureSettings) -> list[_Candidate]:
    """The best candidate of each size in turn, until larger ones stop gaining."""
    candidates = []
    for size in sizes:
        candidates.append(_best_of_size(size, folds, settings))
        best = np.argmax([candidate.scores.mean() for candidate in candidates])
        if len(candidates) - 1 - best >= _PATIENCE:
            break
    return candidates


def _best_of_size(size: int, folds: list[_Fold], settings: MixtureSettings) -> _Candidate:
    """With the strength of shrinkage under which the held-out rows are likeliest."""
    fold_clusters = [fold.estimator.clusters(size) for fold in folds]
    candidates = []
    for strength in settings.strengths:
        mixtures = []
        scores = []
        for fold, clusters in zip(folds, fold_clusters, strict=True):
            mixture = fold.estimator.mixture(clusters, strength)
            mixtures.append(mixture)
            scores.append(in_batches(partial(mixture.log_prob, NUMPY), mixture, fold.held_out))
        candidates.append(_Candidate(size, strength, mixtures, np.concatenate(scores)))
    return max(candidates, key=lambda candidate: candidate.scores.mean())


def _stacking_weights(scores: np.ndarray) -> np.ndarray:
    """The best weight for each candidate, by EM on `[candidates, rows]` log-densities."""
    weights = np.full(len(scores), 1 / len(scores))
    for _ in range(_STACKING_ROUNDS):
        log_joint = scores + np.log(weights)[:, None]
        responsibilities = np.exp(log_joint - log_sum_exp(NUMPY, log_joint))
        weights = np.maximum(responsibilities.mean(axis=1), _WEIGHT_FLOOR)
    weights[weights < _MIN_WEIGHT] = 0
    return np.asarray(weights / weights.sum())


def _weighted_sum(mixtures: list[Mixture], weights: np.ndarray) -> Mixture:
    """Of mixtures from one estimator, which share their scaling and their axes."""
    log_weights = [
        mixture.log_weights + log_weight
        for mixture, log_weight in zip(mixtures, np.log(weights), strict=True)
    ]
    return replace(
        mixtures[0],
        log_weights=np.concatenate(log_weights),
        means=np.concatenate([mixture.means for mixture in mixtures]),
        whiten=np.concatenate([mixture.whiten for mixture in mixtures]),
        log_det=np.concatenate([mixture.log_det for mixture in mixtures]),
        log_tables=np.concatenate([mixture.log_tables for mixture in mixtures], axis=1),
    )
