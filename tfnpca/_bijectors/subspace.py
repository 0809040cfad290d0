"""Layers that work on the leading principal directions of the data.

All take a `Basis`: `x @ read` gives `m` coordinates, and `coordinates @ write` puts them back.
`write @ read` is the identity, so the rest of `x` is left as it is. The cost grows with `n * m`,
which makes deep flows on the components that matter cheap even for images.
"""

from typing import Any

import numpy as np
import tensorflow as tf

from tfnpca._bijectors.base import Layer, like
from tfnpca._bijectors.spline import bounded

_REACH = 6.0  # the largest shift, which keeps an unusual row from being thrown far out


class Basis(tf.Module):
    """`read` is `[n, m]` and `write` is `[m, n]`."""

    def __init__(self, read: np.ndarray, write: np.ndarray) -> None:
        super().__init__()
        self.weights = [tf.Variable(m, trainable=False, dtype=tf.float64) for m in (read, write)]

    def read(self, x: tf.Tensor) -> tf.Tensor:
        return x @ like(self.weights[0], x)

    def write(self, coordinates: tf.Tensor) -> tf.Tensor:
        return coordinates @ like(self.weights[1], coordinates)

    def rest(self, x: tf.Tensor) -> tf.Tensor:
        """The part of `x` that the coordinates do not describe."""
        return x - self.write(self.read(x))


class Subspace(Layer):
    """A flow on the leading coordinates, after an additive coupling each way with the rest.

    Args:
        basis: The leading directions.
        inner: A flow on the `m` coordinates.
        predictor: Maps the coordinates to the rest, `[rows, m] -> [rows, n]`. Its output is added
            to the rest, so truncated codes decode to more than a linear projection.
        refiner: Maps the rest to a shift of the coordinates, `[rows, n] -> [rows, m]`.
    """

    def __init__(
        self, basis: Basis, inner: Layer, predictor: Any = None, refiner: Any = None
    ) -> None:
        parts: list[Any] = [basis, inner, predictor, refiner]
        super().__init__([w for part in parts if part is not None for w in part.weights])
        self._basis = basis
        self._inner = inner
        self._predictor = predictor
        self._refiner = refiner

    def normalize(self, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        leading = self._basis.read(x)
        rest = x - self._basis.write(leading)
        if self._predictor is not None:
            rest += self._basis.rest(bounded(self._predictor(leading), _REACH))
        if self._refiner is not None:
            leading += bounded(self._refiner(rest), _REACH)
        leading, log_det = self._inner.normalize(leading)
        return rest + self._basis.write(leading), log_det

    def generate(self, z: tf.Tensor) -> tf.Tensor:
        leading = self._basis.read(z)
        rest = z - self._basis.write(leading)
        leading = self._inner.generate(leading)
        if self._refiner is not None:
            leading -= bounded(self._refiner(rest), _REACH)
        if self._predictor is not None:
            rest -= self._basis.rest(bounded(self._predictor(leading), _REACH))
        return rest + self._basis.write(leading)
