"""The loss of a `NeuralPCAFlow` on one of Keras's batches, for training and for validation."""

from collections.abc import Callable
from functools import partial

import keras
import numpy as np
import tensorflow as tf

from tfnpca._core.replicas import replica_sum
from tfnpca._core.specs import Batch, Losses, Weights, mapped
from tfnpca._core.tensorflow_arrays import TF, graph, pad_components
from tfnpca._training.keras_support.data import KerasBatch, flat_rows
from tfnpca._training.keras_support.parameters import Parameters
from tfnpca._training.losses.base import Encoded
from tfnpca._training.objective import Objective
from tfnpca.bijectors._from_layers import gaussian_behind

# A loss term draws with NumPy, which a graph cannot call. So it draws this many values once, and
# each row of a batch takes one of those at random.
_DRAWS = 4096

GradientsAndTerms = tuple[list[tf.Tensor], Losses]


class Steps:
    """Evaluates the objective inside `strategy.run`. Its results are those of the whole batch.

    The terms that it returns have the mean of each loss term by its name, their weighted sum as
    "loss", and the number of "rows" that counted.

    Args:
        objective: The model's.
        parameters: The model's.
        event_shape: The shape of one row.
        min_batch_size: A training batch with fewer rows, over all the replicas, is skipped.
    """

    def __init__(
        self,
        objective: Objective,
        parameters: Parameters,
        event_shape: tuple[int, ...],
        min_batch_size: int,
    ) -> None:
        self._objective = objective
        self._parameters = parameters
        self._event_shape = event_shape
        self._min_batch_size = min_batch_size
        self._compiled: dict[tuple[int, ...], Callable[[Batch], GradientsAndTerms]] = {}

    def flow_outputs(self, data: KerasBatch) -> tf.Tensor:
        """`[rows, features]`: what the flow gives the PCA block."""
        h, _ = self._inverse_and_log_det(flat_rows(data, self._event_shape))
        return h

    def gradients(
        self, data: KerasBatch, step: keras.Variable, trained: list[keras.Variable]
    ) -> GradientsAndTerms:
        """The gradients by `trained`, and the terms, with the batch's own statistics."""
        batch = self._batch(data, step)
        is_alone = tf.distribute.get_replica_context().num_replicas_in_sync == 1
        flow_compiles = self._objective.flow_compiles
        if is_alone and flow_compiles and self._objective.block.compiles():
            return self._compiled_gradients(batch, trained)
        # XLA cannot span replicas, so at most the flow is compiled.
        return replica_sum(self._replica_gradients(batch, trained, xla=flow_compiles))

    def validation_terms(self, data: KerasBatch, step: keras.Variable) -> Losses:
        """The terms, with the frozen statistics."""
        batch = self._batch(data, step)
        encoded = self._encode_frozen(batch)
        rows = encoded.batch_size
        zeros = tf.zeros_like(encoded.log_prob)  # as in training, a scalar counts for every row
        sums = {
            term.name: tf.reduce_sum(term(encoded, self._parameters.state[term.name]) + zeros)
            for term in self._objective.terms
        }
        sums["loss"] = tf.add_n([term.weight * sums[term.name] for term in self._objective.terms])
        means = {name: total / rows for name, total in replica_sum(sums).items()}
        return means | {"rows": rows}

    def _batch(self, data: KerasBatch, step: keras.Variable) -> Batch:
        """The rows, and the random values that the loss takes at this step on this replica."""
        x = flat_rows(data, self._event_shape)
        replica = tf.distribute.get_replica_context().replica_id_in_sync_group
        seed = tf.stack([tf.cast(step, tf.int32), replica])
        batch = {"clean": x, "noise": tf.zeros_like(x)}
        if self._objective.needs_probe:
            batch["probe"] = tf.random.stateless_normal(tf.shape(x), seed)
        rng = np.random.default_rng(0)  # one for all the terms, so that their draws differ
        for term in self._objective.terms:
            for name, values in term.draw(rng, _DRAWS).items():
                places = tf.random.stateless_uniform(tf.shape(x)[:1], seed, 0, _DRAWS, tf.int32)
                batch[name] = tf.gather(values, places)
        return batch

    def _replica_gradients(
        self, batch: Batch, trained: list[keras.Variable], xla: bool = False
    ) -> GradientsAndTerms:
        """This replica's share. It is all zeros if the whole batch is too small."""
        parameters = self._parameters
        block_state = {"base_scale": parameters.base_scale.astype(np.float32)}
        gradients, terms, _ = self._objective.gradients(
            parameters.weights,
            [variable.value for variable in trained],
            parameters.state | {"block": block_state},
            batch,
            xla,
        )
        terms["rows"] = tf.cast(tf.shape(batch["clean"])[0], tf.float32)
        is_large_enough = replica_sum(terms["rows"]) >= self._min_batch_size

        def zero_if_skipped(value: tf.Tensor) -> tf.Tensor:
            return tf.where(is_large_enough, value, tf.zeros_like(value))

        return tf.nest.map_structure(zero_if_skipped, (list(gradients), terms))

    def _compiled_gradients(self, batch: Batch, trained: list[keras.Variable]) -> GradientsAndTerms:
        """The same under XLA. It is traced once, however often Keras traces its step."""
        key = tuple(map(id, trained))
        if key not in self._compiled:
            specs = mapped(lambda x: tf.TensorSpec([None, *x.shape[1:]], x.dtype), batch)
            self._compiled[key] = graph(
                lambda rows: self._replica_gradients(rows, trained), specs, xla=True
            )
        return self._compiled[key](batch)

    def _encode_frozen(self, batch: Batch) -> Encoded:
        h, log_det = self._inverse_and_log_det(batch["clean"])
        bijectors, base_scale = self._parameters.frozen_block()
        block = gaussian_behind(bijectors, base_scale)
        z = block.bijector.inverse(h)

        def decode(leading: tf.Tensor) -> tf.Tensor:
            outputs = block.bijector.forward(pad_components(leading, h.shape[1]))
            return self._objective.flow.forward(TF, self._flow_weights(), outputs)

        rows = replica_sum(tf.cast(tf.shape(h)[0], tf.float32))
        return Encoded(z, decode, block.log_prob(h) + log_det, z / base_scale, rows, batch)

    def _inverse_and_log_det(self, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Both in one pass through the flow, where a bijector would take two."""
        return self._objective.flow.inverse_and_log_det(TF, self._flow_weights(), x)

    def _flow_weights(self) -> Weights:
        return mapped(partial(TF.asarray, dtype=tf.float32), self._parameters.weights["flow"])
