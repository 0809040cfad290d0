"""Trains the autoencoder of a table or a map.

It first trains at a constant rate without the validation rows, until their loss has stalled. If
they then accept it, the rate falls to zero while it trains on all the rows.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfnpca._components.metrics import doubling
from tfnpca._components.tables.autoencoder import CoordinateFlow
from tfnpca._components.tables.batches import Batches, plain_pairs
from tfnpca._components.validation import Comparison, relative_changes
from tfnpca._core.arrays import NUMPY
from tfnpca._core.neighbours import nearest_among
from tfnpca._core.replicas import replica_sum
from tfnpca._core.rows import Rows
from tfnpca._core.specs import Weights, mapped
from tfnpca._layers.base import Stack
from tfnpca._training.loop import Stage
from tfnpca._training.losses.base import DataStatistics, Encoded, LossTerm
from tfnpca._training.losses.distances import Distances
from tfnpca._training.losses.neighbours import Neighbours
from tfnpca._training.losses.reconstruction import Reconstruction
from tfnpca._training.monitor import Monitor
from tfnpca._training.objective import Objective, TrainingBlock
from tfnpca._training.schedule import Schedule
from tfnpca._training.trainer import Trainer


@dataclass(frozen=True)
class Settings:
    """The losses' weights, beside 1 for reconstruction, and when to stop.

    Attributes:
        distances: More would cost error, and less would let the code fold. It falls in
            proportion to the error, so that it does not come to outweigh it.
        neighbours: In a map the neighbours count for more than the error does.
        reach: The squared distance within which rows of a map are alike, over its variance.
        search_share: The most of the steps that train without the validation rows.
        validation_interval: In steps.
        patience: The search ends after this share of the steps without progress.
        least_patience: In steps.
        progress: The least fall in the validation loss that counts, as a share of the error.
        known_rows: The most training rows that validation finds the mean and the neighbours among.
    """

    distances: float = 0.06
    neighbours: float = 3.0
    reach: float = 0.0006
    search_share: float = 0.6
    validation_interval: int = 50
    patience: float = 0.25
    least_patience: int = 250
    progress: float = 0.01
    known_rows: int = 4000


SETTINGS = Settings()


class StageRows(NamedTuple):
    """Distinct rows in the flow's coordinates, each `[rows, width]`.

    Attributes:
        unread: For each validation row, its squared length along all the other principal axes.
    """

    training: np.ndarray
    validation: np.ndarray
    unread: np.ndarray
    all: np.ndarray


def loss_terms(flow: CoordinateFlow, batch_size: int, is_map: bool) -> tuple[LossTerm, ...]:
    terms: list[LossTerm] = [
        Reconstruction(max_k=flow.width - 1),
        Distances(SETTINGS.distances, code_size=flow.code_size),
    ]
    if is_map:
        together = Neighbours(
            SETTINGS.neighbours,
            ks=(flow.code_size,),
            bandwidth=SETTINGS.reach,
            sharpness=1.0,
            pairs=plain_pairs(batch_size),
        )
        terms.append(together)
    return tuple(terms)


class Centred(TrainingBlock):
    """Subtracts the batch's mean, so that a dropped component takes its mean, as in the model."""

    def __call__(self, w: Weights, state: Weights, h: tf.Tensor) -> Encoded:
        count, total = replica_sum([tf.cast(tf.shape(h)[0], h.dtype), tf.reduce_sum(h, axis=0)])
        mean = total / count

        def decode(leading: tf.Tensor) -> tf.Tensor:
            return tf.pad(leading, [[0, 0], [0, h.shape[1] - leading.shape[1]]]) + mean

        z = h - mean
        return Encoded(z, decode, log_prob=0.0, whitened=z)


class AutoencoderStage(Stage):
    """Its `progress` has the best validation `gain` and the `best_step` that had it. Once the
    search is over it has the `search_steps`, and the `accepted` weights if there are any.

    Args:
        linear_errors: PCA's error at each k from 0, in the coordinates' units.
        neighbours: For a map, how many of each row's to keep near it.
    """

    name = "autoencoder"
    compiles = False  # compiling takes longer than it saves in a whole fit

    def __init__(
        self,
        flow: CoordinateFlow,
        rows: StageRows,
        linear_errors: np.ndarray,
        neighbours: int | None,
        schedule: Schedule,
        seed: int,
        monitor: Monitor,
    ) -> None:
        self._flow = flow
        self._rows = rows
        self._neighbours = neighbours
        self._seed = seed
        self._monitor = monitor
        self._known = Rows.of(rows.training).sample(SETTINGS.known_rows).take()
        self._training_batches = Batches(rows.training, flow.code_size, neighbours)
        self.schedule = schedule
        self.progress = {"gain": -np.inf, "best_step": 0, "error_ratio": 1.0}

        terms = loss_terms(flow, schedule.batch_size, is_map=neighbours is not None)
        self.objective = Objective(Stack((flow.layer,)), Centred(), terms, schedule.batch_size)
        ones = np.ones(flow.width)
        state = self.objective.initial_state(DataStatistics(ones, ones, linear_errors))
        self.initial_variables = {"weights": {"flow": {"0": flow.weights}}, "state": state}

    @cached_property
    def _all_batches(self) -> Batches:
        return Batches(self._rows.all, self._flow.code_size, self._neighbours)

    @property
    def _is_searching(self) -> bool:
        return "search_steps" not in self.progress

    @property
    def last_step(self) -> int:
        """Once the search is over. The decay is as much shorter as the search was."""
        longest = self._longest_search
        return round(self.schedule.steps * int(self.progress["search_steps"]) / longest)

    @property
    def _longest_search(self) -> int:
        return max(1, round(SETTINGS.search_share * self.schedule.steps))

    def learning_rate(self, step: int) -> float:
        rate = self.schedule.rate_before_decay(step)
        if self._is_searching:
            return rate
        return (
            rate * (self.last_step - step) / (self.last_step - int(self.progress["search_steps"]))
        )

    def batch(self, step: int) -> Weights:
        batches = self._training_batches if self._is_searching else self._all_batches
        rng = np.random.default_rng([self._seed, 2, step])
        return batches.draw(rng, self.schedule.batch_size, float(self.progress["error_ratio"]))

    def after_step(self, step: int, trainer: Trainer) -> bool:
        if not self._is_searching:
            return step >= self.last_step
        is_last = step >= self._longest_search
        if step % SETTINGS.validation_interval and not is_last:
            return False
        weights = trainer.averaged_weights()["flow"]["0"]
        comparison = self._compared(step, weights)
        distances = SETTINGS.distances * min(self.progress["error_ratio"], 1.0)
        trainer.write({"state": {Distances.name: {"weight": distances}}})
        if (
            comparison.gain
            > self.progress["gain"] + SETTINGS.progress * self.progress["error_ratio"]
        ):
            self.progress |= {"gain": comparison.gain, "best_step": step}
        patience = max(SETTINGS.patience * self.schedule.steps, SETTINGS.least_patience)
        if not is_last and step - self.progress["best_step"] < patience:
            return False
        self.progress["search_steps"] = step
        if comparison.is_accepted:
            self.progress["accepted"] = weights
        return not comparison.is_accepted or step >= self.last_step

    def _compared(self, step: int, weights: Weights) -> Comparison:
        """With PCA, in the error up to the code's size and, for a map, in the neighbours kept."""
        layer = self._flow.layer
        size = self._flow.code_size
        x = self._rows.validation
        weights = mapped(lambda weight: weight.astype(float), weights)
        z = layer.inverse_and_log_det(NUMPY, weights, x)[0]
        known = layer.inverse_and_log_det(NUMPY, weights, self._known)[0]
        mean = known.mean(axis=0)

        errors, linear_errors = [], []
        for k in doubling(size):
            is_kept = np.arange(x.shape[1]) < k
            decoded = layer.forward(NUMPY, weights, np.where(is_kept, z, mean))
            errors.append(np.sum((decoded - x) ** 2, axis=1) + self._rows.unread)
            linear_errors.append(np.sum(x[:, k:] ** 2, axis=1) + self._rows.unread)
        changes = relative_changes(np.transpose(errors), np.transpose(linear_errors))
        self.progress["error_ratio"] = 1 + changes[:, -1].mean()
        values = {f"error_over_pca_{size}": self.progress["error_ratio"]}
        if self._neighbours is None:
            self._monitor.on_validation(step, values)
            # The code must gain, and the smaller k must not lose more than that.
            return Comparison(changes.mean(axis=1, keepdims=True), changes[:, -1])

        kept = self._neighbours_kept(known[:, :size], z[:, :size])
        linear_kept = self._neighbours_kept(self._known[:, :size], x[:, :size])
        self._monitor.on_validation(step, values | {"neighbours_kept": kept.mean()})
        lost = (linear_kept - kept) / max(kept.mean(), linear_kept.mean(), 1e-9)
        return Comparison(lost[:, None], lost + changes[:, -1])

    @cached_property
    def _true_neighbours(self) -> np.ndarray:
        count = self._training_batches.neighbour_count
        return nearest_among(self._known, self._rows.validation, count)

    def _neighbours_kept(self, known: np.ndarray, validation: np.ndarray) -> np.ndarray:
        """For each validation row, the share of its neighbours that are so in these codes too."""
        true = self._true_neighbours
        if not np.isfinite(known).all() or not np.isfinite(validation).all():
            return np.zeros(len(true))
        found = nearest_among(known, validation, true.shape[1])
        return np.array([np.isin(*pair).mean() for pair in zip(true, found, strict=True)])
