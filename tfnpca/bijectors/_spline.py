"""The spline as a TFP bijector."""

from typing import Any

import tensorflow as tf
import tensorflow_probability as tfp

from tfnpca._core.arrays import ArrayNamespace
from tfnpca._layers.spline import Spline
from tfnpca.bijectors._base import Uncached


class FusedSpline(Uncached, tfp.bijectors.RationalQuadraticSpline):
    """TFP's spline, with the faster kernel of `_layers/spline.py` in place of its own."""

    def __init__(self, xp: ArrayNamespace, spline: Spline, raw: tf.Tensor) -> None:
        self._given = lambda: {"xp": xp, "spline": spline, "raw": raw}
        knots = widths, heights, inner = spline.knots(xp, raw)
        self.forward_and_log_det = lambda x: spline.inverse_and_log_det(xp, x, knots)
        self._inverse = lambda y: spline.forward(xp, y, knots)
        # What the parent's attributes show. A graph that does not read them never computes them.
        shown = (tf.stack(part, axis=-1) for part in (widths, heights, spline.positive(xp, inner)))
        super().__init__(*shown, range_min=tf.constant(-spline.bound, raw.dtype))

    @property
    def parameters(self) -> dict[str, Any]:
        return self._given()

    def _forward(self, x: tf.Tensor) -> tf.Tensor:
        return self.forward_and_log_det(x)[0]

    def _forward_log_det_jacobian(self, x: tf.Tensor) -> tf.Tensor:
        return self.forward_and_log_det(x)[1]
