"""Decides whether a checkpoint is better than linear PCA, beyond the noise of the held-out rows."""

from typing import NamedTuple

import numpy as np

from tfnpca._model.model import Model
from tfnpca._model.scores import errors, log_probs
from tfnpca._rows import Rows

_ERROR_SLACK = 0.01  # share of PCA's error that one k may lose
_DENSITY_SLACK = 0.1  # nats
_SIGNIFICANT = 2.5  # standard errors; several checkpoints get a try, so more than the usual 2
_NEGLIGIBLE = 1e-9  # of the largest error: PCA is exact there, up to rounding


class Scores(NamedTuple):
    """Each row's error at each k, and its log-density with and without dequantisation noise."""

    errors: np.ndarray
    log_prob: np.ndarray
    plain_log_prob: np.ndarray


def score(model: Model, rows: Rows, ks: list[int]) -> Scores:
    return Scores(
        errors(model, rows, ks), log_probs(model, rows), log_probs(model, rows, noisy=False)
    )


def _upper_bound(differences: np.ndarray, standard_errors: float) -> np.ndarray:
    error = differences.std(axis=0, ddof=1) / np.sqrt(len(differences))
    return np.asarray(differences.mean(axis=0) + standard_errors * error)


def gain(candidate: Scores, linear: Scores, error_weight: float, features: int) -> float:
    """How much lower the candidate's held-out loss is, or 0 if it cannot be trusted.

    It must be no worse than PCA at any k, no worse in density, and clearly better overall.
    """
    if len(linear.log_prob) < 2 or not all(np.isfinite(value).all() for value in candidate):
        return 0.0
    reference = linear.errors.mean(axis=0)
    telling = (reference > _NEGLIGIBLE * reference.max()) & (features > 1)
    excess = (candidate.errors - linear.errors)[:, telling] / reference[telling]
    lost = np.subtract(linear[1:], candidate[1:]).T
    if (_upper_bound(excess, 1) > _ERROR_SLACK).any() or max(
        _upper_bound(lost, 2)
    ) > _DENSITY_SLACK:
        return 0.0
    change = lost[:, 0] / features
    if telling.any():
        change = change + error_weight * excess.mean(axis=1)
    return float(-change.mean()) if _upper_bound(change, _SIGNIFICANT) < 0 else 0.0
