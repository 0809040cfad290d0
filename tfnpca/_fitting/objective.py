"""The loss of one batch, and its gradient."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfnpca._bijectors.base import Layer
from tfnpca._compiled import graph
from tfnpca._config import Config
from tfnpca._fitting.batches import Batch
from tfnpca._fitting.block import Coded, PaperBlock, RunningBlock
from tfnpca._fitting.shape_terms import EdgeTerm, neighbour_loss
from tfnpca._frame import Frame

# In the loss, PCA's error counts as at least this share of the total variance; float32 is noise
# not far below it.
_ERROR_FLOOR = 1e-9
_ROWS_FOR_A_VARIANCE = 32


class Outcome(NamedTuple):
    """One replica's share of the mean terms, and the next values of `Objective.state`."""

    terms: dict[str, tf.Tensor]
    state: list[tf.Tensor]


class Objective:
    """Negative log-likelihood per dimension, plus any reconstruction and shape terms.

    Args:
        flow: The map `h`.
        block: The PCA block behind it.
        frame: The change of units in front of it.
        config: The settings.
        linear_errors: Linear PCA's summed squared error for k from 0 to n.
        edges: The edge term, if it is used.
        compile_flow: Whether to put the flow alone under XLA, which cannot span replicas.
    """

    def __init__(
        self,
        flow: Layer,
        block: PaperBlock | RunningBlock,
        frame: Frame,
        config: Config,
        linear_errors: np.ndarray,
        edges: EdgeTerm | None = None,
        *,
        compile_flow: bool = False,
    ) -> None:
        self._block, self._config, self._edges = block, config, edges
        self._flow_weights = [weight for weight in flow.weights if weight.trainable]
        self._head_weights = block.weights
        self.weights = self._flow_weights + self._head_weights
        self.state = block.state + (edges.state if edges else [])
        self.shape_share = tf.Variable(1.0, trainable=False)  # of the edge and neighbour weights
        total = linear_errors[0]
        self._error_weight = (frame.gain**2 / total).astype("f4")
        self._linear_errors = np.maximum(linear_errors / total, _ERROR_FLOOR).astype("f4")
        self._constant = float(np.log(frame.unit * math.sqrt(2 * math.pi)).sum())
        wrap: Callable[..., Any] = (lambda f: graph(f, xla=True)) if compile_flow else (lambda f: f)
        self._normalize = wrap(flow.normalize_in_training)
        self._generate = wrap(flow.generate_in_training)

    def _flow(self, clean: tf.Tensor, noise: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        # The noise's signs are fair and independent, which is all that Hutchinson's probe needs.
        return self._normalize(clean + noise, tf.where(noise < 0, -1.0, 1.0))

    def _reconstruction(self, coded: Coded, batch: Batch) -> tf.Tensor:
        """Each row's squared error at its own k, over linear PCA's."""
        assert coded.undo is not None
        decoded = self._generate(coded.undo(batch.kept))
        error = tf.reduce_sum(tf.square(decoded - batch.clean) * self._error_weight, axis=1)
        return error / tf.gather(self._linear_errors, batch.kept)

    def _head(self, h: tf.Tensor, log_det: tf.Tensor, batch: Batch) -> Outcome:
        config, coded = self._config, self._block(h)
        energy = 0.5 * tf.reduce_sum(tf.square(coded.white), axis=1)
        nll = (energy - log_det - coded.log_det + self._constant) / h.shape[1]
        rows = {"loss": nll, "nats_per_dimension": nll}
        state = self._block.next_state(coded)
        if config.reconstruction_weight and h.shape[1] > 1:
            rows["error_over_pca"] = self._reconstruction(coded, batch)
            rows["loss"] += config.reconstruction_weight * rows["error_over_pca"]
        if isinstance(self._block, RunningBlock) and config.batch_size >= _ROWS_FOR_A_VARIANCE:
            for name, weight, loss in (
                ("spectrum", config.spectrum_weight, self._block.spectrum_loss),
                ("gaps", config.gap_weight, self._block.gap_loss),
            ):
                if weight:
                    rows[name] = tf.zeros_like(nll) + loss(coded)
                    rows["loss"] += weight * rows[name]
        if self._edges is not None:
            assert isinstance(self._block, RunningBlock)
            rows["edges"] = self._edges(coded.white, self._block.whiten, batch.described)
            rows["loss"] += config.edge_weight * self.shape_share * rows["edges"]
            state += self._edges.next_state(coded.normalized, batch.described)
        if config.neighbour_weight and config.batch_size >= 4:
            rows["neighbours"] = tf.zeros_like(nll) + neighbour_loss(coded.white, config.batch_size)
            rows["loss"] += config.neighbour_weight * self.shape_share * rows["neighbours"]
        return Outcome({k: tf.reduce_sum(v) / config.batch_size for k, v in rows.items()}, state)

    def gradients(self, batch: Batch) -> tuple[list[tf.Tensor], Outcome]:
        """This replica's share of the gradient of the mean loss."""
        if self._config.chunk_size and self._config.chunk_size < self._config.batch_size:
            return self._chunked_gradients(batch, self._config.chunk_size)
        with tf.GradientTape() as tape:
            outcome = self._head(*self._flow(batch.clean, batch.noise), batch)
        return _gradient(tape, outcome.terms["loss"], self.weights), outcome

    def _chunked_gradients(self, batch: Batch, size: int) -> tuple[list[tf.Tensor], Outcome]:
        """The same gradient, with only one chunk's activations in memory at a time.

        The flow runs once without a tape, so that the moments and the rotation see the whole batch,
        and then again chunk by chunk to carry the head's gradient back.
        """
        count, features = tf.shape(batch.clean)[0], batch.clean.shape[1]
        chunks = (count + size - 1) // size

        def stacked(x: tf.Tensor) -> tf.Tensor:
            # Padded rows are cut off again below, and their gradient of zero adds nothing.
            padding = [[0, chunks * size - count]] + [[0, 0]] * (x.shape.rank - 1)
            return tf.reshape(tf.pad(x, padding), [-1, size, *x.shape[1:]])

        inputs = stacked(batch.clean), stacked(batch.noise)
        h, log_det = tf.map_fn(lambda pair: self._flow(*pair), inputs, parallel_iterations=1)
        outputs = [tf.reshape(h, [-1, features])[:count], tf.reshape(log_det, [-1])[:count]]
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch([*outputs, *self._head_weights])
            outcome = self._head(outputs[0], outputs[1], batch)
        found = _gradient(tape, outcome.terms["loss"], [*outputs, *self._head_weights])
        upstream = [stacked(gradient) for gradient in found[:2]]

        def add_chunk(i: tf.Tensor, totals: list[tf.Tensor]) -> tuple[tf.Tensor, list[tf.Tensor]]:
            with tf.GradientTape() as inner:
                again = list(self._flow(inputs[0][i], inputs[1][i]))
            parts = _gradient(inner, again, self._flow_weights, [part[i] for part in upstream])
            return i + 1, [total + part for total, part in zip(totals, parts, strict=True)]

        zeros = [tf.zeros_like(weight) for weight in self._flow_weights]
        _, totals = tf.while_loop(
            lambda i, _: i < chunks, add_chunk, (0, zeros), parallel_iterations=1
        )
        return [*totals, *found[2:]], outcome


def _gradient(
    tape: tf.GradientTape, target: Any, sources: list[Any], seeds: Any = None
) -> list[Any]:
    found = tape.gradient(
        target, sources, seeds, unconnected_gradients=tf.UnconnectedGradients.ZERO
    )
    return [tf.convert_to_tensor(gradient) for gradient in found]
