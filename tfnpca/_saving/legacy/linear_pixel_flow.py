"""The density of an image model of format 3, whose splines are piecewise linear."""

from tfnpca._core.arrays import Array, ArrayNamespace
from tfnpca._layers.pixel_flow import PixelFlow, integrate, interpolate


class LinearPixelFlow(PixelFlow, tag="format_3_pixel_flow"):
    def _cumulative(
        self, xp: ArrayNamespace, knots: Array, shares: Array, place: Array
    ) -> tuple[Array, Array]:
        below, share = integrate(xp, shares, place)
        return below, xp.log(share)

    def _quantile(self, xp: ArrayNamespace, knots: Array, shares: Array, below: Array) -> Array:
        return interpolate(xp, shares, below)[0]
