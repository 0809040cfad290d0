"""Decides whether a checkpoint is better than linear PCA, beyond the noise of the held-out rows."""

import numpy as np

from tfnpca._model.scores import Scores

_ERROR_SLACK = 0.01  # share of PCA's error that one k may lose
_DENSITY_SLACK = 0.1  # nats
_SIGNIFICANT = 2.5  # standard errors; several checkpoints get a try, so more than the usual 2
_NEGLIGIBLE = 1e-9  # of the largest error: PCA is exact there, up to rounding


def _upper_bound(differences: np.ndarray, standard_errors: float) -> np.ndarray:
    error = differences.std(axis=0, ddof=1) / np.sqrt(len(differences))
    return np.asarray(differences.mean(axis=0) + standard_errors * error)


def gain(candidate: Scores, linear: Scores, error_weight: float, features: int) -> float:
    """How much lower the candidate's held-out loss is, or 0 if it cannot be trusted.

    It must be no worse than PCA at any k, no worse in density, and clearly better overall.
    """
    values = (candidate.errors, candidate.log_prob, candidate.plain_log_prob)
    if len(linear.log_prob) < 2 or not all(np.isfinite(value).all() for value in values):
        return 0.0
    reference = linear.errors.mean(axis=0)
    telling = (reference > _NEGLIGIBLE * reference.max()) & (np.array(linear.ks) < features)
    excess = (candidate.errors - linear.errors)[:, telling] / reference[telling]
    lost = np.stack(
        [linear.log_prob - candidate.log_prob, linear.plain_log_prob - candidate.plain_log_prob], 1
    )
    if (_upper_bound(excess, 1) > _ERROR_SLACK).any():
        return 0.0
    if (_upper_bound(lost, 2) > _DENSITY_SLACK).any():
        return 0.0
    change = lost[:, 0] / features
    if telling.any():
        change = change + error_weight * excess.mean(axis=1)
    return float(-change.mean()) if _upper_bound(change, _SIGNIFICANT) < 0 else 0.0
