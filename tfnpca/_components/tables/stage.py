"""The stage that trains the autoencoder of a table or a map. It has two phases.

1. Early stopping trains at a constant rate without the validation rows, until their loss stalls.
2. If they then accept the autoencoder, the decay trains it on all the rows while the rate falls to
   zero.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfnpca._components.tables.autoencoder import CoordinateAutoencoder
from tfnpca._components.tables.batches import PerturbedBatches, plain_pairs
from tfnpca._components.tables.scoring import AutoencoderScore, Scorer
from tfnpca._core.replicas import replica_sum
from tfnpca._core.specs import Batch, State, Weights
from tfnpca._core.streams import Stream
from tfnpca._core.tensorflow_arrays import pad_components
from tfnpca._layers.base import Stack
from tfnpca._training.loop import Stage
from tfnpca._training.losses.base import DataStatistics, Encoded, LossTerm
from tfnpca._training.losses.distances import Distances
from tfnpca._training.losses.neighbors import Neighbors
from tfnpca._training.losses.reconstruction import Reconstruction
from tfnpca._training.monitor import Monitor
from tfnpca._training.objective import (
    Objective,
    TrainingBlock,
    as_single_layer,
    single_layer_weights,
)
from tfnpca._training.schedule import Schedule
from tfnpca._training.trainer import Trainer


@dataclass(frozen=True)
class AutoencoderStageSettings:
    """The losses' weights, beside 1 for reconstruction, and when early stopping stops.

    Attributes:
        distances_weight: More would cost error, and less would let the code fold. It falls in
            proportion to the error, so that it does not come to outweigh it.
        neighbors_weight: In a map the neighbours count for more than the error does.
        bandwidth: Rows of a map are alike within a squared distance of `bandwidth * variance`.
        first_phase_share: The first phase takes at most this share of the steps.
        validation_interval: The steps between two validations.
        patience: Early stopping stops after this share of the steps without an improvement.
        least_patience: The patience is never fewer steps than this.
        least_improvement: The validation loss must fall by `least_improvement * error_ratio` to
            count.
    """

    distances_weight: float = 0.06
    neighbors_weight: float = 3.0
    bandwidth: float = 0.0006
    first_phase_share: float = 0.6
    validation_interval: int = 50
    patience: float = 0.25
    least_patience: int = 250
    least_improvement: float = 0.01


SETTINGS = AutoencoderStageSettings()


def loss_terms(
    autoencoder: CoordinateAutoencoder, batch_size: int, is_map: bool
) -> tuple[LossTerm, ...]:
    """What the autoencoder minimises."""
    terms: list[LossTerm] = [
        Reconstruction(max_k=autoencoder.width - 1),
        Distances(SETTINGS.distances_weight, code_size=autoencoder.code_size),
    ]
    if is_map:
        neighbors = Neighbors(
            SETTINGS.neighbors_weight,
            ks=(autoencoder.code_size,),
            bandwidth=SETTINGS.bandwidth,
            sharpness=1.0,  # as in t-SNE
            pairs=plain_pairs(batch_size),
        )
        terms.append(neighbors)
    return tuple(terms)


class StageRows(NamedTuple):
    """Distinct rows in the autoencoder's coordinates.

    Attributes:
        training: `[rows, width]`, for the first phase.
        validation: `[rows, width]`.
        tail_errors: For each validation row, its squared length along all the other axes.
        all_rows: `[rows, width]`, for the decay.
    """

    training: np.ndarray
    validation: np.ndarray
    tail_errors: np.ndarray
    all_rows: np.ndarray


class Centred(TrainingBlock):
    """Subtracts the batch's mean, so that a dropped component takes its mean, as in the model."""

    def __call__(self, w: Weights, state: State, h: tf.Tensor) -> Encoded:
        count, total = replica_sum([tf.cast(tf.shape(h)[0], h.dtype), tf.reduce_sum(h, axis=0)])
        mean = total / count

        def decode(leading: tf.Tensor) -> tf.Tensor:
            return pad_components(leading, h.shape[1]) + mean

        z = h - mean
        return Encoded(z, decode, log_prob=0.0, whitened=z)


class AutoencoderStage(Stage):
    """Trains the autoencoder, with early stopping.

    Its `progress` has the latest "error_ratio", the best validation "gain", and the "best_step"
    that had it. After the first phase it has that phase's length under "search_steps", and any
    "accepted" weights.

    Args:
        autoencoder: The layer, with the weights that training starts from.
        rows: The rows, in the autoencoder's coordinates.
        linear_errors: PCA's error at each k from 0, in the coordinates' units.
        neighbors: For a map, how many of each row's neighbours to keep near it.
        schedule: Its `steps` are those of both phases, if the first does not stop early.
        seed: The seed of the batches.
        monitor: Is told of each validation.
    """

    name = "autoencoder"
    compiles = False  # compiling takes longer than it saves in a whole fit

    def __init__(
        self,
        autoencoder: CoordinateAutoencoder,
        rows: StageRows,
        linear_errors: np.ndarray,
        neighbors: int | None,
        schedule: Schedule,
        seed: int,
        monitor: Monitor,
    ) -> None:
        is_map = neighbors is not None
        self._autoencoder = autoencoder
        self._all_rows = rows.all_rows
        self._neighbors = neighbors
        self._seed = seed
        self._monitor = monitor
        self._training_batches = PerturbedBatches(rows.training, autoencoder.code_size, neighbors)
        scored_neighbors = self._training_batches.neighbor_count if is_map else None
        self._scorer = Scorer(rows.training, rows.validation, rows.tail_errors, scored_neighbors)

        self.schedule = schedule
        self.progress = {"gain": -np.inf, "best_step": 0, "error_ratio": 1.0}
        terms = loss_terms(autoencoder, schedule.batch_size, is_map)
        self.objective = Objective(
            Stack((autoencoder.layer,)), Centred(), terms, schedule.batch_size
        )
        ones = np.ones(autoencoder.width)  # the coordinates are in the units of errors already
        state = self.objective.initial_state(DataStatistics(ones, ones, linear_errors))
        self.initial_variables = {"weights": as_single_layer(autoencoder.weights), "state": state}

    # What early stopping found

    @property
    def error_ratio(self) -> float:
        """`the code's error / PCA's error`, at the latest validation."""
        return float(self.progress["error_ratio"])

    @property
    def accepted_weights(self) -> Weights | None:
        """The weights at the end of the first phase, if the validation rows accepted them."""
        return self.progress.get("accepted")

    @property
    def last_step(self) -> int:
        """The stage's last step, known after the first phase. Both phases shorten alike."""
        if not self.accepted_weights:
            return self._stopping_step
        return round(self.schedule.steps * self._stopping_step / self._latest_stopping_step)

    # What the loop calls

    def batch(self, step: int) -> Batch:
        batches = self._training_batches if self._in_first_phase else self._decay_batches
        rng = np.random.default_rng([self._seed, Stream.BATCH, step])
        batch = batches.draw(rng, self.schedule.batch_size, self.error_ratio)
        terms_rng = np.random.default_rng([self._seed, Stream.TABLE_TERMS, step])
        return self.objective.draw(terms_rng) | batch  # this "kept" replaces `Reconstruction`'s

    def learning_rate(self, step: int) -> float:
        rate = self.schedule.rate_before_decay(step)
        if self._in_first_phase:
            return rate
        return rate * (self.last_step - step) / (self.last_step - self._stopping_step)

    def after_step(self, step: int, trainer: Trainer) -> bool:
        if self._in_first_phase and self._is_validation_step(step):
            weights = single_layer_weights(trainer.averaged_weights())
            score = self._scorer(self._autoencoder.with_weights(weights))
            self._report(step, score)
            self._track_progress(step, score)
            self._reweigh_distances(trainer)
            if self._should_stop(step):
                self.progress["search_steps"] = step
                if score.comparison.is_accepted:
                    self.progress["accepted"] = weights
        return not self._in_first_phase and step >= self.last_step

    # Early stopping

    @property
    def _in_first_phase(self) -> bool:
        return "search_steps" not in self.progress

    @property
    def _stopping_step(self) -> int:
        return int(self.progress["search_steps"])

    @property
    def _latest_stopping_step(self) -> int:
        return max(1, round(SETTINGS.first_phase_share * self.schedule.steps))

    @cached_property
    def _decay_batches(self) -> PerturbedBatches:
        return PerturbedBatches(self._all_rows, self._autoencoder.code_size, self._neighbors)

    def _is_validation_step(self, step: int) -> bool:
        return step % SETTINGS.validation_interval == 0 or step >= self._latest_stopping_step

    def _should_stop(self, step: int) -> bool:
        patience = max(SETTINGS.patience * self.schedule.steps, SETTINGS.least_patience)
        has_stalled = step - int(self.progress["best_step"]) >= patience
        return has_stalled or step >= self._latest_stopping_step

    def _report(self, step: int, score: AutoencoderScore) -> None:
        """Tells the monitor of a validation."""
        values = {f"error_over_pca_{self._autoencoder.code_size}": score.error_ratio}
        if score.recall is not None:
            values["neighbours_kept"] = score.recall
        self._monitor.on_validation(step, values)

    def _track_progress(self, step: int, score: AutoencoderScore) -> None:
        """Remembers the error, and the step if it is the best so far."""
        self.progress["error_ratio"] = score.error_ratio
        gain = score.comparison.gain
        if gain > self.progress["gain"] + SETTINGS.least_improvement * score.error_ratio:
            self.progress |= {"gain": gain, "best_step": step}

    def _reweigh_distances(self, trainer: Trainer) -> None:
        """Lowers the weight of the distances in proportion to the error."""
        weight = SETTINGS.distances_weight * min(self.error_ratio, 1.0)
        trainer.write({"state": {Distances.name: {"weight": weight}}})
