"""The monotone map that a coupling applies to each element: an affine step, then a spline.

The spline picks its bin with selects on contiguous arrays, which XLA fuses and vectorises, where
TFP searches and gathers along the innermost axis.
"""

from typing import Any, NamedTuple

from tfnpca._core.arrays import Array, ArrayNamespace
from tfnpca._core.specs import Spec, saved_as
from tfnpca._layers.base import bounded, split


class Bin(NamedTuple):
    """One bin of a rational-quadratic spline, for each element: its box, and its ends' slopes."""

    left: Array
    bottom: Array
    width: Array
    height: Array
    left_slope: Array
    right_slope: Array

    def forward(self, xp: ArrayNamespace, x: Array) -> tuple[Array, Array]:
        """The value and the log-derivative."""
        left, bottom, width, height, left_slope, right_slope = self
        slope = height / width
        t = (x - left) / width
        mix = t * (1 - t)
        scale = slope / (slope + (left_slope + right_slope - 2 * slope) * mix)
        y = bottom + width * scale * (slope * t * t + left_slope * mix)
        rise = right_slope * t * t + 2 * slope * mix + left_slope * xp.square(1 - t)
        return y, xp.log(xp.square(scale) * rise)

    def inverse(self, xp: ArrayNamespace, y: Array) -> Array:
        left, bottom, width, height, left_slope, right_slope = self
        slope = height / width
        up = (y - bottom) / height
        # The root of the quadratic, written so that the radicand is a sum of positive terms.
        tilt = left_slope * (1 - up) - right_slope * up
        root = xp.sqrt(xp.square(tilt) + 4 * (slope * slope) * up * (1 - up))
        return left + width * (2 * slope * up / (2 * slope * up + tilt + root))


class Spline(Spec, tag="spline"):
    """A rational-quadratic spline (Durkan et al., 2019); the identity where `raw` is zero.

    `raw` is `[3 * bins - 1, *x.shape]`: logits of the widths, of the heights, and the inner slopes.

    Attributes:
        bound: It acts on (-bound, bound), and is the identity outside.
        bin_gain: A factor on the logits.
        smallest_bin: As a share of the range. Smaller bins spoil the float32 round trip.
        limit: On the logits and the log-slopes. Large ones make the inverse NaN.
    """

    bins: int = 4
    bound: float = 3.0
    bin_gain: float = 1.0
    smallest_bin: float = 1e-2
    limit: float = 2.0

    def positive(self, xp: ArrayNamespace, raw: Array) -> list[Array]:
        # Most of the spline's work. As one operation, XLA shares it between threads.
        return list(xp.unstack(xp.exp(bounded(xp, raw, self.limit))))

    def knots(self, xp: ArrayNamespace, raw: Array) -> tuple[list[Array], list[Array], Array]:
        """The widths, the heights, and the inner slopes, still raw: a value needs only two."""
        logits, inner = split(xp, raw, [2 * self.bins, self.bins - 1])
        both, span, sizes = self.positive(xp, self.bin_gain * logits), 2 * self.bound, []
        for weights in (both[: self.bins], both[self.bins :]):
            share = span * (1 - self.bins * self.smallest_bin) / sum(weights[1:], weights[0])
            sizes.append([span * self.smallest_bin + share * weight for weight in weights])
        return sizes[0], sizes[1], inner

    def _find_bin(
        self, xp: ArrayNamespace, value: Array, knots: Any, *, by_height: bool
    ) -> tuple[Array, Array, Bin]:
        widths, heights, inner = knots
        zero = xp.zeros_like(value)
        slopes = [zero, *xp.unstack(inner), zero]
        inside = xp.abs(value) < self.bound
        position = xp.where(inside, value, zero)
        left = bottom = zero - self.bound
        found = [left, bottom, widths[0], heights[0], slopes[0], slopes[1]]
        for i in range(1, self.bins):
            left, bottom = left + widths[i - 1], bottom + heights[i - 1]
            reached = position >= (bottom if by_height else left)
            here = [left, bottom, widths[i], heights[i], slopes[i], slopes[i + 1]]
            found = [xp.where(reached, new, old) for new, old in zip(here, found, strict=True)]
        return inside, position, Bin(*found[:4], *self.positive(xp, xp.stack(found[4:])))

    def inverse_and_log_det(self, xp: ArrayNamespace, x: Array, knots: Any) -> tuple[Array, Array]:
        """The value and the log-derivative of each element."""
        inside, position, own = self._find_bin(xp, x, knots, by_height=False)
        y, log_derivative = own.forward(xp, position)
        return xp.where(inside, y, x), xp.where(inside, log_derivative, 0)

    def forward(self, xp: ArrayNamespace, y: Array, knots: Any) -> Array:
        inside, position, own = self._find_bin(xp, y, knots, by_height=True)
        return xp.where(inside, own.inverse(xp, position), y)


class Monotone(Spec, tag="monotone"):
    """`raw` is `[size, *x.shape]`: the spline's parameters, then a shift and a log-scale.

    Attributes:
        reach: The limit on the log-scale and, four times over, on the shift; 0 leaves both out.
            Without a limit, an unusual row can be thrown further out by each coupling in turn.
    """

    spline: Spline | None = None
    max_log_scale: float = saved_as("reach", 0.0)

    @property
    def size(self) -> int:
        return (3 * self.spline.bins - 1 if self.spline else 0) + 2 * bool(self.max_log_scale)

    def _parts(self, xp: ArrayNamespace, raw: Array) -> tuple[Array, Array, Array]:
        if not self.max_log_scale:
            return raw, None, None
        raw, affine = split(xp, raw, [self.size - 2, 2])
        shift, log_scale = xp.unstack(affine)
        return (
            raw,
            bounded(xp, shift, 4 * self.max_log_scale),
            bounded(xp, log_scale, self.max_log_scale),
        )

    def inverse_and_log_det(self, xp: ArrayNamespace, x: Array, raw: Array) -> tuple[Array, Array]:
        raw, shift, log_scale = self._parts(xp, raw)
        x = (x + shift) * xp.exp(log_scale) if self.max_log_scale else x
        if not self.spline:
            return x, log_scale
        if hasattr(xp, "Spline"):  # TensorFlow runs the same lines as a TFP bijector
            y, log_slope = xp.Spline(self.spline, raw).forward_and_log_det(x)
        else:
            y, log_slope = self.spline.inverse_and_log_det(xp, x, self.spline.knots(xp, raw))
        return y, log_slope + log_scale if self.max_log_scale else log_slope

    def forward(self, xp: ArrayNamespace, y: Array, raw: Array) -> Array:
        raw, shift, log_scale = self._parts(xp, raw)
        if self.spline and hasattr(xp, "Spline"):
            y = xp.Spline(self.spline, raw).inverse(y)
        elif self.spline:
            y = self.spline.forward(xp, y, self.spline.knots(xp, raw))
        return y * xp.exp(-log_scale) - shift if self.max_log_scale else y
