"""Decides whether a checkpoint is better than linear PCA, beyond the noise of the held-out rows."""

from typing import NamedTuple

import numpy as np

from tfnpca._fitting.loop import Stage
from tfnpca._fitting.monitor import Monitor
from tfnpca._fitting.optimizer import Schedule
from tfnpca._fitting.trainer import Trainer
from tfnpca._model.model import Model
from tfnpca._model.scores import errors, log_probs
from tfnpca._rows import Rows
from tfnpca._specs import Weights

_VALIDATIONS = 8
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


class JudgedStage(Stage):
    """Measures a few checkpoints against `linear`, PCA's scores at `ks`, and keeps the best."""

    ks: list[int]
    linear: Scores

    def __init__(self, schedule: Schedule, monitor: Monitor) -> None:
        self.schedule, self._monitor = schedule, monitor
        self.notes = {"best_step": 0, "best_gain": 0.0}

    def scores(self, weights: Weights) -> Scores:
        raise NotImplementedError

    def merit(self, scores: Scores) -> float:
        """Their `gain`."""
        raise NotImplementedError

    def logged(self, scores: Scores) -> dict[str, float]:
        """What the monitor hears of, besides the errors."""
        return {}

    def review(self, step: int, trainer: Trainer) -> bool:
        if step * _VALIDATIONS % self.schedule.steps >= _VALIDATIONS:
            return False
        scores = self.scores(weights := trainer.read("weights"))
        if (found := self.merit(scores)) > self.notes["best_gain"]:
            self.notes |= {"best_step": step, "best_gain": found, "best": weights}
        ratios = scores.errors.mean(axis=0) / np.maximum(self.linear.errors.mean(axis=0), 1e-300)
        # Of several k, the first is the slowest to pass PCA, whatever the other terms do.
        for term in self.objective.terms if ratios[min(1, len(ratios) - 1) :].max() > 1 else ():
            weight = trainer.read("state", term.name)["weight"] * term.backoff
            trainer.write({"state": {term.name: {"weight": weight}}})
        values = {f"error_over_pca_{k}": float(r) for k, r in zip(self.ks, ratios, strict=True)}
        self._monitor.validated(step, values | self.logged(scores))
        return False

    def finish(self, trainer: Trainer) -> Weights:
        trainer.write({"weights": self.notes.get("best", {})})
        return trainer.read("weights")
