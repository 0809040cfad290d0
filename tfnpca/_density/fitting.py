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
from tfnpca._density.batching import in_batches
from tfnpca._density.clustering import Estimator, MixtureSettings, Table
from tfnpca._density.mixture import Mixture, log_sum_exp

_STACKING_ROUNDS = 50  # of EM for the weights, which have long settled by then
_LEAST_WEIGHT = 0.02  # a candidate with less is not worth its space and time
_PATIENCE = 2  # sizes in a row that gain nothing, after which no larger one is tried


class Candidate(NamedTuple):
    size: int
    strength: float


class Fitted(NamedTuple):
    """A mixture, and for each fold the same choice of mixture, fitted without that fold's rows."""

    mixture: Mixture
    without_fold: dict[int, Mixture]


def _log_probs(mixture: Mixture, x: np.ndarray) -> np.ndarray:
    return in_batches(partial(mixture.log_prob, NUMPY), mixture, x)


def fit_mixture(
    table: Table, folds: np.ndarray, validated: Sequence[int], settings: MixtureSettings, seed: int
) -> Fitted:
    """Fits the density of a table.

    Args:
        table: The rows.
        folds: `[rows]`, each row's fold.
        validated: The folds that are held out in turn. With none, there is one component.
        settings: The candidates, and how they are estimated.
        seed: For k-means.
    """
    whole = Estimator(table, settings, seed)
    if not validated:
        return Fitted(whole.mixture(whole.clusters(1), max(settings.strengths)), {})
    estimators = [Estimator(table.subset(folds != fold), settings, seed) for fold in validated]
    held_out = [table.x[folds == fold] for fold in validated]

    candidates: list[Candidate] = []
    mixtures: list[list[Mixture]] = []  # for each candidate, that of each fold
    scores: list[np.ndarray] = []
    for size in whole.sizes():
        strength, fitted, found = _validate(size, estimators, held_out, settings)
        candidates.append(Candidate(size, strength))
        mixtures.append(fitted)
        scores.append(found)
        if len(scores) - 1 - np.argmax(np.mean(scores, axis=1)) >= _PATIENCE:
            break

    weights = _stacking_weights(np.array(scores))
    kept = np.flatnonzero(weights)
    chosen = [candidates[i] for i in kept]
    refitted = [whole.mixture(whole.clusters(size), strength) for size, strength in chosen]
    without_fold = {
        fold: _weighted_sum([mixtures[i][place] for i in kept], weights[kept])
        for place, fold in enumerate(validated)
    }
    return Fitted(_weighted_sum(refitted, weights[kept]), without_fold)


def _validate(
    size: int, estimators: list[Estimator], held_out: list[np.ndarray], settings: MixtureSettings
) -> tuple[float, list[Mixture], np.ndarray]:
    """The best strength for one size, each fold's mixture with it, and the held-out scores."""
    clusters = [estimator.clusters(size) for estimator in estimators]
    tried = []
    for strength in settings.strengths:
        pairs = zip(estimators, clusters, strict=True)
        mixtures = [estimator.mixture(own, strength) for estimator, own in pairs]
        scores = np.concatenate(list(map(_log_probs, mixtures, held_out)))
        tried.append((strength, mixtures, scores))
    return max(tried, key=lambda one: one[2].mean())


def _stacking_weights(scores: np.ndarray) -> np.ndarray:
    """The best weight for each candidate, from `[candidates, rows]` log-densities."""
    weights = np.full(len(scores), 1 / len(scores))
    for _ in range(_STACKING_ROUNDS):
        logs = scores + np.log(weights)[:, None]
        weights = np.maximum(np.exp(logs - log_sum_exp(NUMPY, logs)).mean(axis=1), 1e-12)
    weights[weights < _LEAST_WEIGHT] = 0
    return np.asarray(weights / weights.sum())


def _weighted_sum(mixtures: list[Mixture], weights: np.ndarray) -> Mixture:
    """Of mixtures from one `Estimator`."""
    pairs = zip(mixtures, np.log(weights), strict=True)
    return replace(
        mixtures[0],
        log_weights=np.concatenate([mixture.log_weights + weight for mixture, weight in pairs]),
        means=np.concatenate([mixture.means for mixture in mixtures]),
        whiten=np.concatenate([mixture.whiten for mixture in mixtures]),
        log_det=np.concatenate([mixture.log_det for mixture in mixtures]),
        log_tables=np.concatenate([mixture.log_tables for mixture in mixtures], axis=1),
    )
