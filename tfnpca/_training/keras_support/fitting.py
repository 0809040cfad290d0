"""Adapts Keras's `fit` to a loss that needs the whole batch, and to statistics that are frozen."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf

from tfnpca._core.errors import InputError
from tfnpca._core.specs import Losses


class WholeBatchModel(keras.Model):
    """A model whose steps give every replica the gradients and the metrics of the whole batch.

    Keras expects each replica to have only its own share of those.
    """

    def _track(self, names: Sequence[str]) -> None:
        """Says which of the terms are the model's metrics."""
        self._trackers = [keras.metrics.Mean(name=name) for name in names]

    @property
    def metrics(self) -> list[keras.metrics.Metric]:
        return list(self._trackers)

    def _apply_gradients(self, gradients: list[tf.Tensor]) -> None:
        """Updates the trainable weights, by the same amount for any number of replicas."""
        if not gradients:
            return
        context = tf.distribute.get_replica_context()
        if context.num_replicas_in_sync > 1:
            # An optimizer clips on each replica and then sums. So one brings the whole gradient.
            is_first = tf.cast(tf.equal(context.replica_id_in_sync_group, 0), tf.float32)
            gradients = [tf.cast(is_first, gradient.dtype) * gradient for gradient in gradients]
        self.optimizer.apply(gradients, self.trainable_weights)

    def _report(self, terms: Losses) -> dict[str, tf.Tensor]:
        """Adds a batch's terms to the metrics, weighted by its "rows". Returns the logs."""
        for tracker in self._trackers:
            tracker.update_state(terms[tracker.name], sample_weight=terms["rows"])
        # Across workers, Keras takes the mean over an axis, which a scalar lacks.
        shape = [1] if _spans_workers(self.distribute_strategy) else []
        return {tracker.name: tf.reshape(tracker.result(), shape) for tracker in self._trackers}

    def _maybe_symbolic_build(self, **_: object) -> None:
        """Replaces Keras's own, and builds only the optimizer. Nothing else has anything to build.

        Under a strategy, Keras starts the data only to build the model, and then drops that
        iterator. TensorFlow can crash on that.
        """
        if self.optimizer and not self.optimizer.built:
            with self.distribute_strategy.scope():
                self.optimizer.build(self.trainable_weights)


def _spans_workers(strategy: tf.distribute.Strategy) -> bool:
    replicas = strategy.num_replicas_in_sync
    return bool(replicas > 1 and replicas > len(strategy.extended.worker_devices))


class CalibrateAfterEpoch(keras.callbacks.Callback):
    """Calibrates once after each epoch, before validation and the other callbacks see the model.

    It also refuses an epoch in which every batch was skipped.

    Args:
        calibrate: Freezes the statistics. With None that is left until the end of the fit.
        min_batch_size: A batch with fewer rows is skipped.
    """

    def __init__(self, calibrate: Callable[[], None] | None, min_batch_size: int) -> None:
        super().__init__()
        self._calibrate = calibrate
        self._min_batch_size = min_batch_size
        self._is_due = False

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._is_due = True

    def on_test_begin(self, logs: Any = None) -> None:
        self._calibrate_if_due()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if logs["loss"] == 0:  # Keras's mean of no rows
            raise InputError(
                f"No batch had the {self._min_batch_size} rows that its statistics need. Use "
                "larger batches, and at least that many rows."
            )
        self._calibrate_if_due()

    def _calibrate_if_due(self) -> None:
        if self._is_due and self._calibrate:
            self._calibrate()
        self._is_due = False
