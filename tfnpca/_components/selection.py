"""Validates a few checkpoints of an image model or a chosen flow, and keeps the best."""

from typing import NamedTuple

import numpy as np

from tfnpca._components.metrics import errors, log_probs
from tfnpca._components.validation import Comparison, relative_changes
from tfnpca._core.rows import Rows
from tfnpca._core.specs import Weights
from tfnpca._layers.flow_model import FlowModel
from tfnpca._training.loop import Stage
from tfnpca._training.monitor import Monitor
from tfnpca._training.schedule import Schedule
from tfnpca._training.trainer import Trainer

_VALIDATIONS = 8
_MARGIN = 2.5  # standard errors, since the best of those is kept


class Scores(NamedTuple):
    """Each row's error at each k, and its log-density with and without dequantisation noise."""

    errors: np.ndarray
    log_prob: np.ndarray
    clean_log_prob: np.ndarray


def score(model: FlowModel, rows: Rows, ks: list[int]) -> Scores:
    return Scores(
        errors(model, rows, ks), log_probs(model, rows), log_probs(model, rows, noisy=False)
    )


def gain(candidate: Scores, linear: Scores, error_weight: float, features: int) -> float:
    """How much lower the candidate's validation loss is, or 0 if it is not accepted.

    It must clearly gain in error or in likelihood, and clearly lose in neither.
    """
    errors = relative_changes(candidate.errors, linear.errors)
    errors = errors[:, :0] if features == 1 else errors  # one column has no k to lose error at
    nats = linear.log_prob - candidate.log_prob
    plain_nats = linear.clean_log_prob - candidate.clean_log_prob
    parts = np.c_[errors, nats, plain_nats]
    mean_error = errors.sum(axis=1) / max(errors.shape[1], 1)
    if not any(Comparison(parts, total, _MARGIN).is_accepted for total in (mean_error, nats)):
        return 0.0
    loss_change = error_weight * mean_error + nats / features
    return max(-float(loss_change.mean()), 0.0)


class ValidatedStage(Stage):
    """Measures a few checkpoints against `linear`, PCA's scores at `ks`, and keeps the best."""

    ks: list[int]
    baseline: Scores

    def __init__(self, schedule: Schedule, monitor: Monitor) -> None:
        self.schedule, self._monitor = schedule, monitor
        self.progress = {"best_step": 0, "best_gain": 0.0}

    def scores(self, weights: Weights) -> Scores:
        raise NotImplementedError

    def gain_of(self, scores: Scores) -> float:
        """Their `gain`."""
        raise NotImplementedError

    def logged(self, scores: Scores) -> dict[str, float]:
        """What the monitor hears of, besides the errors."""
        return {}

    def after_step(self, step: int, trainer: Trainer) -> bool:
        if step * _VALIDATIONS % self.schedule.steps >= _VALIDATIONS:
            return False
        scores = self.scores(weights := trainer.read("weights"))
        if (found := self.gain_of(scores)) > self.progress["best_gain"]:
            self.progress |= {"best_step": step, "best_gain": found, "best": weights}
        ratios = scores.errors.mean(axis=0) / np.maximum(self.baseline.errors.mean(axis=0), 1e-300)
        # Of several k, the first is the slowest to pass PCA, whatever the other terms do.
        for term in self.objective.terms if ratios[min(1, len(ratios) - 1) :].max() > 1 else ():
            weight = trainer.read("state", term.name)["weight"] * term.backoff
            trainer.write({"state": {term.name: {"weight": weight}}})
        values = {f"error_over_pca_{k}": float(r) for k, r in zip(self.ks, ratios, strict=True)}
        self._monitor.on_validation(step, values | self.logged(scores))
        return False

    def final_weights(self, trainer: Trainer) -> Weights:
        trainer.write({"weights": self.progress.get("best", {})})
        return trainer.read("weights")
