"""Validates a few checkpoints of an image model or a chosen flow, and keeps the best."""

from abc import abstractmethod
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

_VALIDATIONS = 8  # in a run
_MARGIN = 2.5  # standard errors; one would be too few, since the best of the checkpoints is kept
_SMALLEST_ERROR = 1e-300  # keeps a ratio finite where the baseline is exact


class RowScores(NamedTuple):
    """How well a model does on the validation rows.

    Attributes:
        errors: `[rows, ks]`, the mean squared error with k components.
        log_prob: `[rows]`, the log-density with dequantisation noise.
        clean_log_prob: `[rows]`, the log-density without that noise.
    """

    errors: np.ndarray
    log_prob: np.ndarray
    clean_log_prob: np.ndarray


def score(model: FlowModel, rows: Rows, ks: list[int]) -> RowScores:
    """The model's scores on these rows, with its errors at `ks`."""
    return RowScores(
        errors=errors(model, rows, ks),
        log_prob=log_probs(model, rows),
        clean_log_prob=log_probs(model, rows, noisy=False),
    )


def gain(candidate: RowScores, baseline: RowScores, error_weight: float, features: int) -> float:
    """How much lower the candidate's validation loss is than the baseline's.

    It must clearly gain in error or in likelihood, and clearly lose in neither, or its gain is 0.

    Args:
        candidate: The scores of a checkpoint.
        baseline: The scores of linear PCA.
        error_weight: The loss is `error_weight * error / baseline's error + nats / features`.
        features: The number of features in a row.
    """
    error_changes = relative_changes(candidate.errors, baseline.errors)
    if features == 1:  # one component holds everything, so the errors are only rounding
        error_changes = error_changes[:, :0]
    error_change = error_changes.sum(axis=1) / max(error_changes.shape[1], 1)
    nats_lost = baseline.log_prob - candidate.log_prob
    clean_nats_lost = baseline.clean_log_prob - candidate.clean_log_prob

    changes = np.c_[error_changes, nats_lost, clean_nats_lost]
    in_error = Comparison(changes, error_change, _MARGIN)
    in_likelihood = Comparison(changes, nats_lost, _MARGIN)
    if not (in_error.is_accepted or in_likelihood.is_accepted):
        return 0.0
    loss_change = error_weight * error_change + nats_lost / features
    return max(-float(loss_change.mean()), 0.0)


def is_validation_step(step: int, steps: int, validations: int) -> bool:
    """True for so many of the steps from 1 to `steps`, evenly spaced and with the last."""
    due_by_now = step * validations // steps
    due_before = (step - 1) * validations // steps
    return due_by_now > due_before


def best_weights(stage: Stage, trainer: Trainer) -> Weights:
    """Puts back any "best" weights that the stage's progress holds, and returns the weights."""
    trainer.write({"weights": stage.progress.get("best", {})})
    return trainer.read("weights")


class ValidatedStage(Stage):
    """Scores a few checkpoints on the validation rows, and ends with the best that is accepted.

    Its `progress` has the "best" weights, their "best_gain", and their "best_step", which is 0 if
    none was accepted. A subclass sets the attributes, and gives `scores` and `gain_of`.

    Attributes:
        ks: The numbers of components at which the error is measured.
        baseline: Linear PCA's scores.
    """

    ks: list[int]
    baseline: RowScores

    def __init__(self, schedule: Schedule, monitor: Monitor) -> None:
        self.schedule = schedule
        self.progress = {"best_step": 0, "best_gain": 0.0}
        self._monitor = monitor

    @abstractmethod
    def scores(self, weights: Weights) -> RowScores:
        """The validation scores of the model that has these weights."""

    @abstractmethod
    def gain_of(self, scores: RowScores) -> float:
        """The `gain` of these scores, compared with the baseline's."""

    def logged(self, scores: RowScores) -> dict[str, float]:
        """What the monitor is told at a validation, besides the errors."""
        return {}

    @property
    def best_step(self) -> int:
        """The step of the best checkpoint, or 0 if none was accepted."""
        return int(self.progress["best_step"])

    def after_step(self, step: int, trainer: Trainer) -> bool:
        if is_validation_step(step, self.schedule.steps, _VALIDATIONS):
            self._validate(step, trainer)
        return False

    def final_weights(self, trainer: Trainer) -> Weights:
        return best_weights(self, trainer)

    def _validate(self, step: int, trainer: Trainer) -> None:
        weights = trainer.read("weights")
        scores = self.scores(weights)
        checkpoint_gain = self.gain_of(scores)
        if checkpoint_gain > self.progress["best_gain"]:
            self.progress |= {"best_step": step, "best_gain": checkpoint_gain, "best": weights}

        baseline_errors = np.maximum(self.baseline.errors.mean(axis=0), _SMALLEST_ERROR)
        ratios = scores.errors.mean(axis=0) / baseline_errors
        # Of several k, the first is the slowest to pass PCA, whatever the other terms do.
        watched = ratios[1:] if len(ratios) > 1 else ratios
        if watched.max() > 1:
            self._back_off(trainer)

        by_k = zip(self.ks, ratios.tolist(), strict=True)
        values = {f"error_over_pca_{k}": ratio for k, ratio in by_k}
        self._monitor.on_validation(step, values | self.logged(scores))

    def _back_off(self, trainer: Trainer) -> None:
        """Multiplies each loss term's weight by its `backoff`."""
        for term in self.objective.terms:
            weight = trainer.read("state", term.name)["weight"] * term.backoff
            trainer.write({"state": {term.name: {"weight": weight}}})
