"""Backpropagation through a flow, for a batch whose activations do not all fit in memory.

The paper's batch of 1,800 images cannot simply be split, since BatchNorm and the rotation need it
whole. So the flow runs twice, a chunk at a time: first without a tape, to give its outputs, and
then with one, to carry the loss's gradient by those outputs back to the weights.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import tensorflow as tf

Tensors: TypeAlias = Any  # any structure of tensors or variables that `tf.nest` takes


def dense_gradient(
    tape: tf.GradientTape, target: Tensors, sources: Tensors, output_gradients: Tensors = None
) -> Tensors:
    """`tape.gradient`, with a plain tensor for every source, even one that is not connected."""
    gradients = tape.gradient(target, sources, output_gradients, tf.UnconnectedGradients.ZERO)
    return tf.nest.map_structure(tf.convert_to_tensor, gradients)


class ChunkedFlow:
    """A flow on one batch, which it is given a chunk at a time.

    Args:
        inverse: From rows and their probe to the flow's outputs and log-determinants.
        x: `[rows, features]`.
        probe: `[rows, features]`, for a continuous flow's trace estimate.
        chunk_size: The rows in a chunk.
    """

    def __init__(
        self,
        inverse: Callable[[tf.Tensor, tf.Tensor], Tensors],
        x: tf.Tensor,
        probe: tf.Tensor,
        chunk_size: int,
    ) -> None:
        self._inverse = inverse
        self._chunk_size = chunk_size
        self._rows = x.shape[0] or tf.shape(x)[0]
        self._features = x.shape[1]
        self._x = self._in_chunks(x)
        self._probe = self._in_chunks(probe)

    def outputs(self) -> tuple[tf.Tensor, tf.Tensor]:
        """The outputs `[rows, features]` and the log-determinants `[rows]`."""
        h, log_det = tf.map_fn(
            lambda chunk: self._inverse(*chunk),
            (self._x, self._probe),
            parallel_iterations=1,
            fn_output_signature=(tf.float32, tf.float32),
        )
        h = tf.reshape(h, [-1, self._features])
        log_det = tf.reshape(log_det, [-1])
        return h[: self._rows], log_det[: self._rows]

    def backpropagate(
        self, by_outputs: list[tf.Tensor], weights: Tensors, by_weights: Tensors
    ) -> Tensors:
        """The loss's whole gradient by `weights`.

        Args:
            by_outputs: Its gradient by the two `outputs`.
            weights: The weights to differentiate by.
            by_weights: Its gradient by them while those outputs are held fixed.
        """
        chunked_gradients = [self._in_chunks(gradient) for gradient in by_outputs]

        def add_chunk(i: tf.Tensor, total: Tensors) -> tuple[tf.Tensor, Tensors]:
            with tf.GradientTape() as tape:
                tape.watch(weights)
                outputs = list(self._inverse(self._x[i], self._probe[i]))
            output_gradients = [gradient[i] for gradient in chunked_gradients]
            share = dense_gradient(tape, outputs, weights, output_gradients)
            return i + 1, tf.nest.map_structure(tf.add, total, share)

        _, total = tf.while_loop(
            lambda i, _: i < tf.shape(self._x)[0], add_chunk, (0, by_weights), parallel_iterations=1
        )
        return total

    def _in_chunks(self, x: tf.Tensor) -> tf.Tensor:
        """`[chunks, chunk_size, ...]`. Rows of zeros fill the last; their gradient is zero too."""
        padding = [[0, -self._rows % self._chunk_size]] + [[0, 0]] * (x.shape.rank - 1)
        return tf.reshape(tf.pad(x, padding), [-1, self._chunk_size, *x.shape[1:]])
