"""The monotone map that a coupling applies to each element: an affine step, then a spline.

`as_bijector` builds it from TFP's `RationalQuadraticSpline`. `normalize` and `generate` compute the
same map for training and export. They pick the bin with selects on contiguous arrays, which XLA
fuses and vectorises, where TFP searches and gathers along the innermost axis.
"""

from dataclasses import dataclass
from typing import NamedTuple

import tensorflow as tf
import tensorflow_probability as tfp

_MIN_BIN = 1e-2  # as a share of the range; smaller bins spoil the float32 round trip


class _Bin(NamedTuple):
    inside: tf.Tensor
    position: tf.Tensor  # the input, moved into the range where it lies outside
    left: tf.Tensor
    bottom: tf.Tensor
    width: tf.Tensor
    height: tf.Tensor
    left_slope: tf.Tensor
    right_slope: tf.Tensor


def bounded(raw: tf.Tensor, limit: float = 2.0) -> tf.Tensor:
    """Keeps parameters within ±limit. Large ones make the spline's inverse NaN."""
    return limit * tf.tanh(raw / limit)


def _positive(raw: tf.Tensor) -> tf.Tensor:
    return tf.exp(bounded(raw))


@dataclass(frozen=True)
class Monotone:
    """The identity when all raw parameters are zero. `raw` has shape `[size, *x.shape]`.

    Attributes:
        bins: Bins of the spline, or 0 for none.
        bound: The spline acts on (-bound, bound), and is the identity outside.
        affine: Whether a shift and a scale come first.
        reach: The limit on the affine step: on its log-scale and, four times over, on its shift.
            Without one, an unusual row can be thrown further out by each coupling in turn.
        bin_gain: A factor on the logits of the bins' widths and heights.
    """

    bins: int = 4
    bound: float = 3.0
    affine: bool = True
    reach: float = 1.0
    bin_gain: float = 1.0

    @property
    def size(self) -> int:
        """Raw parameters for each element."""
        return 2 * self.affine + (3 * self.bins - 1 if self.bins else 0)

    def normalize(self, x: tf.Tensor, raw: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The value and the log-derivative of each element."""
        logits, inner, affine = self._parts(raw)
        log_det = tf.zeros_like(x)
        if self.affine:
            shift, log_det = self._affine(affine)
            x = (x + shift) * tf.exp(log_det)
        if not self.bins:
            return x, log_det
        b = self._find_bin(x, logits, inner, by_height=False)
        slope = b.height / b.width
        t = (b.position - b.left) / b.width
        mix = t * (1 - t)
        scale = slope / (slope + (b.left_slope + b.right_slope - 2 * slope) * mix)
        y = b.bottom + b.width * scale * (slope * t * t + b.left_slope * mix)
        rise = b.right_slope * t * t + 2 * slope * mix + b.left_slope * tf.square(1 - t)
        log_slope = tf.math.log(tf.square(scale) * rise)
        return tf.where(b.inside, y, x), log_det + tf.where(b.inside, log_slope, 0)

    def generate(self, y: tf.Tensor, raw: tf.Tensor) -> tf.Tensor:
        logits, inner, affine = self._parts(raw)
        if self.bins:
            b = self._find_bin(y, logits, inner, by_height=True)
            slope = b.height / b.width
            up = (b.position - b.bottom) / b.height
            # The root of the quadratic, written so that the radicand is a sum of positive terms.
            tilt = b.left_slope * (1 - up) - b.right_slope * up
            root = tf.sqrt(tf.square(tilt) + 4 * tf.square(slope) * up * (1 - up))
            t = 2 * slope * up / (2 * slope * up + tilt + root)
            y = tf.where(b.inside, b.left + b.width * t, y)
        if not self.affine:
            return y
        shift, log_scale = self._affine(affine)
        return y * tf.exp(-log_scale) - shift

    def as_bijector(self, raw: tf.Tensor) -> tfp.bijectors.Bijector:
        """The same map from TFP's own bijectors; its `forward` is `normalize`."""
        logits, inner, affine = self._parts(raw)
        chain = []
        if self.bins:
            knots = *self._sizes(logits), tf.unstack(_positive(inner), self.bins - 1)
            widths, heights, slopes = (tf.stack(p, axis=-1) for p in knots)
            start = tf.constant(-self.bound, raw.dtype)
            chain.append(tfp.bijectors.RationalQuadraticSpline(widths, heights, slopes, start))
        if self.affine:
            shift, log_scale = self._affine(affine)
            chain += [tfp.bijectors.Scale(log_scale=log_scale), tfp.bijectors.Shift(shift)]
        return tfp.bijectors.Chain(chain)

    def _affine(self, raw: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        shift, log_scale = tf.unstack(raw, 2)
        return bounded(shift, 4 * self.reach), bounded(log_scale, self.reach)

    def _parts(self, raw: tf.Tensor) -> list[tf.Tensor]:
        """The parameters of the bins' sizes, of the inner slopes, and of the affine step."""
        return tf.split(raw, [2 * self.bins, max(self.bins - 1, 0), 2 * self.affine])

    def _sizes(self, logits: tf.Tensor) -> list[list[tf.Tensor]]:
        """The widths and the heights."""
        # Most of the spline's work. As one operation, XLA shares it between threads.
        both = tf.unstack(_positive(self.bin_gain * logits), 2 * self.bins)
        span, sizes = 2 * self.bound, []
        for weights in (both[: self.bins], both[self.bins :]):
            share = span * (1 - self.bins * _MIN_BIN) / tf.add_n(weights)
            sizes.append([span * _MIN_BIN + share * weight for weight in weights])
        return sizes

    def _find_bin(
        self, value: tf.Tensor, logits: tf.Tensor, inner: tf.Tensor, *, by_height: bool
    ) -> _Bin:
        widths, heights = self._sizes(logits)
        zero = tf.zeros_like(value)
        slopes = [zero, *tf.unstack(inner, self.bins - 1), zero]  # still raw: only two are needed
        inside = tf.abs(value) < self.bound
        position = tf.where(inside, value, 0)
        left = bottom = zero - self.bound
        found = [left, bottom, widths[0], heights[0], slopes[0], slopes[1]]
        for i in range(1, self.bins):
            left, bottom = left + widths[i - 1], bottom + heights[i - 1]
            reached = position >= (bottom if by_height else left)
            here = [left, bottom, widths[i], heights[i], slopes[i], slopes[i + 1]]
            found = [tf.where(reached, new, old) for new, old in zip(here, found, strict=True)]
        found[4:] = tf.unstack(_positive(tf.stack(found[4:])), 2)
        return _Bin(inside, position, *found)
