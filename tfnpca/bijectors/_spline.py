"""The layers' spline as a TFP bijector, which is how TensorFlow runs it."""

from dataclasses import dataclass

import tensorflow as tf
import tensorflow_probability as tfp

from tfnpca._core.arrays import ArrayNamespace
from tfnpca._layers.spline import Knots, Spline
from tfnpca.bijectors._base import Uncached


@dataclass(frozen=True, eq=False)
class _Kernel:
    """What a `FusedSpline` computes with. `tf.Module` would wrap a tuple, to track its items."""

    xp: ArrayNamespace
    spline: Spline
    raw: tf.Tensor
    knots: Knots


class FusedSpline(Uncached, tfp.bijectors.RationalQuadraticSpline):
    """TFP's spline, with the faster kernel of `_layers/spline.py` in place of its own.

    Its `forward` evaluates the spline, as its parent's does. A layer calls that to encode.

    Args:
        xp: TensorFlow's namespace.
        spline: The settings.
        raw: `[spline.size, ...]`, the unconstrained parameters.
    """

    def __init__(self, xp: ArrayNamespace, spline: Spline, raw: tf.Tensor) -> None:
        knots = spline.knots(xp, raw)
        self._kernel = _Kernel(xp, spline, raw, knots)
        # Only the parent's attributes show these, so a graph that reads none never computes them.
        super().__init__(
            bin_widths=tf.stack(knots.widths, axis=-1),
            bin_heights=tf.stack(knots.heights, axis=-1),
            knot_slopes=tf.stack(spline.positive(xp, knots.raw_slopes), axis=-1),
            range_min=tf.constant(-spline.bound, raw.dtype),
        )

    @property
    def parameters(self) -> dict[str, object]:
        """This class's arguments, which TFP's `copy` passes, in place of the parent's."""
        kernel = self._kernel
        return {"xp": kernel.xp, "spline": kernel.spline, "raw": kernel.raw}

    def forward_and_log_det(self, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Each element's value and log-derivative, from one search for its bin."""
        kernel = self._kernel
        return kernel.spline.inverse_and_log_det(kernel.xp, x, kernel.knots)

    def _forward(self, x: tf.Tensor) -> tf.Tensor:
        return self.forward_and_log_det(x)[0]

    def _forward_log_det_jacobian(self, x: tf.Tensor) -> tf.Tensor:
        return self.forward_and_log_det(x)[1]

    def _inverse(self, y: tf.Tensor) -> tf.Tensor:
        kernel = self._kernel
        return kernel.spline.forward(kernel.xp, y, kernel.knots)
