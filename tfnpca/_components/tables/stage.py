"""The stage that trains the autoencoder of a table or a map. It has two phases.

1. The search trains at a constant rate without the validation rows, until their loss has stalled.
2. If they then accept the autoencoder, the decay trains it on all the rows while the rate falls to
   zero.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfnpca._components.tables.autoencoder import CoordinateFlow
from tfnpca._components.tables.batches import Batches, plain_pairs
from tfnpca._components.tables.scoring import Score, Scorer
from tfnpca._core.replicas import replica_sum
from tfnpca._core.specs import Weights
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
    """The losses' weights, beside 1 for reconstruction, and when the search ends.

    Attributes:
        distances_weight: More would cost error, and less would let the code fold. It falls in
            proportion to the error, so that it does not come to outweigh it.
        neighbours_weight: In a map the neighbours count for more than the error does.
        bandwidth: The squared distance within which rows of a map are alike, over its variance.
        search_share: The most of the steps that the search takes.
        validation_interval: In steps.
        patience: The search ends after this share of the steps without an improvement.
        least_patience: In steps.
        least_improvement: The least fall in the validation loss that counts, over the error.
    """

    distances_weight: float = 0.06
    neighbours_weight: float = 3.0
    bandwidth: float = 0.0006
    search_share: float = 0.6
    validation_interval: int = 50
    patience: float = 0.25
    least_patience: int = 250
    least_improvement: float = 0.01


SETTINGS = Settings()
_BATCH_STREAM = 2  # of the seed's random numbers


def loss_terms(flow: CoordinateFlow, batch_size: int, is_map: bool) -> tuple[LossTerm, ...]:
    """What the autoencoder minimises."""
    terms: list[LossTerm] = [
        Reconstruction(max_k=flow.width - 1),
        Distances(SETTINGS.distances_weight, code_size=flow.code_size),
    ]
    if is_map:
        neighbours = Neighbours(
            SETTINGS.neighbours_weight,
            ks=(flow.code_size,),
            bandwidth=SETTINGS.bandwidth,
            sharpness=1.0,  # as in t-SNE
            pairs=plain_pairs(batch_size),
        )
        terms.append(neighbours)
    return tuple(terms)


class StageRows(NamedTuple):
    """Distinct rows in the flow's coordinates.

    Attributes:
        training: `[rows, width]`, for the search.
        validation: `[rows, width]`.
        unread_errors: For each validation row, its squared length along all the other axes.
        all_rows: `[rows, width]`, for the decay.
    """

    training: np.ndarray
    validation: np.ndarray
    unread_errors: np.ndarray
    all_rows: np.ndarray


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
    """Trains the flow, with early stopping.

    Its `progress` has the latest "error_ratio", the best validation "gain", and the "best_step"
    that had it. Once the search is over it has the "search_steps", and any "accepted" weights.

    Args:
        flow: With the weights that training starts from.
        rows: In its coordinates.
        linear_errors: PCA's error at each k from 0, in the coordinates' units.
        neighbours: For a map, how many of each row's to keep near it.
        schedule: Its `steps` are those of both phases, if the search does not end early.
        seed: Of the batches.
        monitor: Is told of each validation.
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
        is_map = neighbours is not None
        self._flow = flow
        self._all_rows = rows.all_rows
        self._neighbours = neighbours
        self._seed = seed
        self._monitor = monitor
        self._search_batches = Batches(rows.training, flow.code_size, neighbours)
        scored_neighbours = self._search_batches.neighbour_count if is_map else None
        self._scorer = Scorer(rows.training, rows.validation, rows.unread_errors, scored_neighbours)

        self.schedule = schedule
        self.progress = {"gain": -np.inf, "best_step": 0, "error_ratio": 1.0}
        terms = loss_terms(flow, schedule.batch_size, is_map)
        self.objective = Objective(Stack((flow.layer,)), Centred(), terms, schedule.batch_size)
        ones = np.ones(flow.width)  # the coordinates are in the units of errors already
        state = self.objective.initial_state(DataStatistics(ones, ones, linear_errors))
        self.initial_variables = {"weights": {"flow": {"0": flow.weights}}, "state": state}

    # What the search found

    @property
    def error_ratio(self) -> float:
        """The code's error over PCA's, at the latest validation."""
        return float(self.progress["error_ratio"])

    @property
    def accepted_weights(self) -> Weights | None:
        """The weights at the end of the search, if the validation rows accepted them."""
        return self.progress.get("accepted")

    @property
    def last_step(self) -> int:
        """Known once the search is over. Any decay is as much shorter as the search was."""
        if not self.accepted_weights:
            return self._search_steps
        return round(self.schedule.steps * self._search_steps / self._longest_search)

    # What the loop calls

    def batch(self, step: int) -> Weights:
        batches = self._search_batches if self._is_searching else self._decay_batches
        rng = np.random.default_rng([self._seed, _BATCH_STREAM, step])
        return batches.draw(rng, self.schedule.batch_size, self.error_ratio)

    def learning_rate(self, step: int) -> float:
        rate = self.schedule.rate_before_decay(step)
        if self._is_searching:
            return rate
        return rate * (self.last_step - step) / (self.last_step - self._search_steps)

    def after_step(self, step: int, trainer: Trainer) -> bool:
        if self._is_searching and self._is_validation_step(step):
            weights = trainer.averaged_weights()["flow"]["0"]
            score = self._scorer(self._flow.with_weights(weights))
            self._take_note(step, score, trainer)
            if self._has_search_ended(step):
                self.progress["search_steps"] = step
                if score.comparison.is_accepted:
                    self.progress["accepted"] = weights
        return not self._is_searching and step >= self.last_step

    # The search

    @property
    def _is_searching(self) -> bool:
        return "search_steps" not in self.progress

    @property
    def _search_steps(self) -> int:
        return int(self.progress["search_steps"])

    @property
    def _longest_search(self) -> int:
        return max(1, round(SETTINGS.search_share * self.schedule.steps))

    @cached_property
    def _decay_batches(self) -> Batches:
        return Batches(self._all_rows, self._flow.code_size, self._neighbours)

    def _is_validation_step(self, step: int) -> bool:
        return step % SETTINGS.validation_interval == 0 or step >= self._longest_search

    def _has_search_ended(self, step: int) -> bool:
        patience = max(SETTINGS.patience * self.schedule.steps, SETTINGS.least_patience)
        return step >= self._longest_search or step - int(self.progress["best_step"]) >= patience

    def _take_note(self, step: int, score: Score, trainer: Trainer) -> None:
        """Reports the score, remembers an improvement, and weighs the distances by the error."""
        values = {f"error_over_pca_{self._flow.code_size}": score.error_ratio}
        if score.recall is not None:
            values["neighbours_kept"] = score.recall
        self._monitor.on_validation(step, values)

        self.progress["error_ratio"] = score.error_ratio
        gain = score.comparison.gain
        if gain > self.progress["gain"] + SETTINGS.least_improvement * score.error_ratio:
            self.progress |= {"gain": gain, "best_step": step}

        weight = SETTINGS.distances_weight * min(score.error_ratio, 1.0)
        trainer.write({"state": {Distances.name: {"weight": weight}}})
