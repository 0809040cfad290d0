"""The monotone map that a coupling applies to each element: an affine step, then a spline.

As in a layer, `inverse_and_log_det` leads from data to latent values. That is the direction in
which the spline is evaluated, and `forward` solves for its input.

The spline picks its bin with selects on contiguous arrays, which XLA fuses and vectorises, where
TFP searches and gathers along the innermost axis.
"""

from typing import NamedTuple

from tfnpca._core import deferred
from tfnpca._core.arrays import Array, ArrayNamespace, is_tensorflow
from tfnpca._core.specs import Spec, saved_as
from tfnpca._layers.base import bounded, split

_SHIFT_PER_LOG_SCALE = 4  # the limit on an affine step's shift, over that on its log-scale


class Bin(NamedTuple):
    """One bin of a rational-quadratic spline, for each element: its box, and its ends' slopes."""

    left: Array
    bottom: Array
    width: Array
    height: Array
    left_slope: Array
    right_slope: Array

    def evaluate(self, xp: ArrayNamespace, x: Array) -> tuple[Array, Array]:
        """The value at `x`, and the log of the derivative there."""
        left, bottom, width, height, left_slope, right_slope = self
        slope = height / width
        t = (x - left) / width
        bump = t * (1 - t)
        ratio = slope / (slope + (left_slope + right_slope - 2 * slope) * bump)
        y = bottom + width * ratio * (slope * t * t + left_slope * bump)
        numerator = right_slope * t * t + 2 * slope * bump + left_slope * xp.square(1 - t)
        return y, xp.log(xp.square(ratio) * numerator)

    def solve(self, xp: ArrayNamespace, y: Array) -> Array:
        """Where the value is `y`."""
        left, bottom, width, height, left_slope, right_slope = self
        slope = height / width
        u = (y - bottom) / height
        # The root of the quadratic, written so that the radicand is a sum of positive terms.
        tilt = left_slope * (1 - u) - right_slope * u
        root = xp.sqrt(xp.square(tilt) + 4 * (slope * slope) * u * (1 - u))
        return left + width * (2 * slope * u / (2 * slope * u + tilt + root))


class Knots(NamedTuple):
    """Each element's spline.

    Attributes:
        widths: An array for each bin.
        heights: An array for each bin.
        raw_slopes: `[bins - 1, ...]`, at the inner knots. An element needs only two of them, so
            they are made positive once its bin is known.
    """

    widths: list[Array]
    heights: list[Array]
    raw_slopes: Array


class Spline(Spec, tag="spline"):
    """A rational-quadratic spline (Durkan et al., 2019); the identity where `raw` is zero.

    `raw` is `[size, *x.shape]`: logits of the widths, logits of the heights, and the inner slopes.

    Attributes:
        bins: How many.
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

    @property
    def size(self) -> int:
        """The number of parameters for each element."""
        return 3 * self.bins - 1

    def knots(self, xp: ArrayNamespace, raw: Array) -> Knots:
        logits, raw_slopes = split(xp, raw, [2 * self.bins, self.bins - 1])
        odds = self.positive(xp, self.bin_gain * logits)
        widths = self._bin_sizes(odds[: self.bins])
        heights = self._bin_sizes(odds[self.bins :])
        return Knots(widths, heights, raw_slopes)

    def positive(self, xp: ArrayNamespace, raw: Array) -> list[Array]:
        """A bounded exponential of each array along the first axis."""
        # Most of the spline's work. As one operation, XLA shares it between threads.
        return list(xp.unstack(xp.exp(bounded(xp, raw, self.limit))))

    def inverse_and_log_det(
        self, xp: ArrayNamespace, x: Array, knots: Knots
    ) -> tuple[Array, Array]:
        """The value and the log-derivative of each element."""
        is_inside, safe_x = self._inside(xp, x)
        y, log_slope = self._bin_of(xp, safe_x, knots, by_height=False).evaluate(xp, safe_x)
        return xp.where(is_inside, y, x), xp.where(is_inside, log_slope, 0)

    def forward(self, xp: ArrayNamespace, y: Array, knots: Knots) -> Array:
        is_inside, safe_y = self._inside(xp, y)
        x = self._bin_of(xp, safe_y, knots, by_height=True).solve(xp, safe_y)
        return xp.where(is_inside, x, y)

    def _bin_sizes(self, odds: list[Array]) -> list[Array]:
        """Shares the range out in proportion to the odds, after each bin has had the least."""
        span = 2 * self.bound
        unit = span * (1 - self.bins * self.smallest_bin) / sum(odds[1:], odds[0])
        return [span * self.smallest_bin + unit * part for part in odds]

    def _inside(self, xp: ArrayNamespace, values: Array) -> tuple[Array, Array]:
        """Marks the values within the bounds, and zeroes the rest, which could give NaN."""
        is_inside = xp.abs(values) < self.bound
        return is_inside, xp.where(is_inside, values, xp.zeros_like(values))

    def _bin_of(self, xp: ArrayNamespace, values: Array, knots: Knots, *, by_height: bool) -> Bin:
        """Each value's bin: along the spline's input or, `by_height`, along its output."""
        widths, heights, _ = knots
        zero = xp.zeros_like(values)
        slopes = [zero, *xp.unstack(knots.raw_slopes), zero]  # at either end the slope is 1
        left = bottom = zero - self.bound
        chosen = Bin(left, bottom, widths[0], heights[0], slopes[0], slopes[1])
        for i in range(1, self.bins):
            left = left + widths[i - 1]
            bottom = bottom + heights[i - 1]
            is_reached = values >= (bottom if by_height else left)
            this = Bin(left, bottom, widths[i], heights[i], slopes[i], slopes[i + 1])
            pairs = zip(this, chosen, strict=True)
            chosen = Bin._make(xp.where(is_reached, new, old) for new, old in pairs)
        raw_slopes = xp.stack([chosen.left_slope, chosen.right_slope])
        left_slope, right_slope = self.positive(xp, raw_slopes)
        return chosen._replace(left_slope=left_slope, right_slope=right_slope)


class Monotone(Spec, tag="monotone"):
    """An affine step, a spline, or both.

    `raw` is `[size, *x.shape]`: the spline's parameters, then a shift and a log-scale.

    Attributes:
        spline: None leaves it out.
        max_log_scale: Bounds the affine step, and 0 leaves that out. Without a bound, an unusual
            row can be thrown further out by each coupling in turn.
    """

    spline: Spline | None = None
    max_log_scale: float = saved_as("reach", default=0.0)

    @property
    def size(self) -> int:
        """The number of parameters for each element."""
        of_spline = self.spline.size if self.spline else 0
        return of_spline + 2 if self.max_log_scale else of_spline

    def inverse_and_log_det(self, xp: ArrayNamespace, x: Array, raw: Array) -> tuple[Array, Array]:
        """The value and the log-derivative of each element."""
        if not self.max_log_scale:
            return self._evaluate_spline(xp, x, raw)
        spline_raw, shift, log_scale = self._split_parameters(xp, raw)
        x = (x + shift) * xp.exp(log_scale)
        if not self.spline:
            return x, log_scale
        y, log_slope = self._evaluate_spline(xp, x, spline_raw)
        return y, log_slope + log_scale

    def forward(self, xp: ArrayNamespace, y: Array, raw: Array) -> Array:
        if not self.max_log_scale:
            return self._solve_spline(xp, y, raw)
        spline_raw, shift, log_scale = self._split_parameters(xp, raw)
        if self.spline:
            y = self._solve_spline(xp, y, spline_raw)
        return y * xp.exp(-log_scale) - shift

    def _split_parameters(self, xp: ArrayNamespace, raw: Array) -> tuple[Array, Array, Array]:
        spline_raw, affine_raw = split(xp, raw, [self.size - 2, 2])
        shift, log_scale = xp.unstack(affine_raw)
        shift = bounded(xp, shift, _SHIFT_PER_LOG_SCALE * self.max_log_scale)
        return spline_raw, shift, bounded(xp, log_scale, self.max_log_scale)

    # TensorFlow runs the same lines of `Spline`, as a subclass of TFP's `RationalQuadraticSpline`.

    def _evaluate_spline(self, xp: ArrayNamespace, x: Array, raw: Array) -> tuple[Array, Array]:
        assert self.spline
        if is_tensorflow(xp):
            return deferred.tfp_spline.FusedSpline(xp, self.spline, raw).forward_and_log_det(x)
        return self.spline.inverse_and_log_det(xp, x, self.spline.knots(xp, raw))

    def _solve_spline(self, xp: ArrayNamespace, y: Array, raw: Array) -> Array:
        assert self.spline
        if is_tensorflow(xp):
            return deferred.tfp_spline.FusedSpline(xp, self.spline, raw).inverse(y)
        return self.spline.forward(xp, y, self.spline.knots(xp, raw))
