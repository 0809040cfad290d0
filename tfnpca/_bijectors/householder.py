"""A trainable rotation made of Householder reflections (Meng et al., 2020)."""

import numpy as np
import tensorflow as tf

from tfnpca._bijectors.base import Layer, like, zero_log_det

MAX_BLOCK = 64


class Householder(Layer):
    """`x @ H₁ ⋯ Hₙ`, with `Hᵢ = I - 2 vᵢvᵢᵀ / ‖vᵢ‖²`; block-diagonal above `MAX_BLOCK` features."""

    def __init__(self, features: int, rng: np.random.Generator) -> None:
        blocks = np.array_split(np.arange(features), -(-features // MAX_BLOCK))
        super().__init__(
            [tf.Variable(rng.normal(size=(len(b), len(b))), dtype=tf.float32) for b in blocks]
        )

    def _blocks(self, x: tf.Tensor) -> list[tf.Tensor]:
        blocks = []
        for weight in self.weights:
            # The product of the reflections in closed form: one solve in place of a loop.
            vectors = tf.math.l2_normalize(like(weight, x), axis=0)
            eye = tf.eye(vectors.shape[0], dtype=x.dtype)
            gram = tf.linalg.band_part(tf.matmul(vectors, vectors, transpose_a=True), 0, -1)
            solved = tf.linalg.triangular_solve(gram - eye / 2, tf.transpose(vectors), lower=False)
            blocks.append(eye - vectors @ solved)
        return blocks

    def _rotate(self, x: tf.Tensor, *, back: bool) -> tf.Tensor:
        parts = tf.split(x, [weight.shape[0] for weight in self.weights], axis=1)
        pairs = zip(parts, self._blocks(x), strict=True)
        return tf.concat([tf.matmul(part, block, transpose_b=back) for part, block in pairs], 1)

    def normalize(self, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return self._rotate(x, back=False), zero_log_det(x)

    def generate(self, z: tf.Tensor) -> tf.Tensor:
        return self._rotate(z, back=True)
