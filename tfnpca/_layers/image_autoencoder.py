"""An autoencoder for images that is a bijection: it keeps a code, and what the decoder missed."""

import math

import numpy as np

from tfnpca._core.arrays import Array, ArrayNamespace
from tfnpca._core.specs import Spec, Weights
from tfnpca._layers.base import Initializer, Layer, split
from tfnpca._layers.networks import Dense, first_weights, silu

_LEAK = 0.02  # the slope beyond the darkest and the brightest level


class ConvolutionalDecoder(Spec, tag="convolutional_decoder"):
    """A convolutional network on a grid of square patches. It gives a change to an image."""

    shape: tuple[int, ...]
    hidden: int
    patch: int = 4

    def init(self, rng: np.random.Generator) -> Weights:
        size, hidden = self.patch**2 * self.shape[2], self.hidden
        return first_weights(
            rng, [(4 * size, hidden), (4 * hidden, hidden), (hidden, size)], [1, 1, 0]
        )

    def __call__(self, xp: ArrayNamespace, w: Weights, x: Array) -> Array:
        (height, width, channels), side = self.shape, self.patch
        down, across = math.ceil(height / side), math.ceil(width / side)
        x = xp.reshape(x, (-1, *self.shape))
        x = xp.pad(x, [(0, 0), (0, -height % side), (0, -width % side), (0, 0)])
        x = xp.transpose(xp.reshape(x, (-1, down, side, across, side * channels)), (1, 3, 0, 2, 4))
        x = xp.reshape(x, (down, across, -1, side * side * channels))
        x = xp.pad(x, [(1, 1), (1, 1), (0, 0), (0, 0)])
        for i in range(2):  # each over 2×2 cells
            cells = xp.concat([x[:-1, :-1], x[1:, :-1], x[:-1, 1:], x[1:, 1:]], axis=3)
            x = xp.reshape(cells, (-1, cells.shape[3])) @ w[f"kernel{i}"] + w[f"bias{i}"]
            x = xp.reshape(silu(xp, x), (*cells.shape[:2], -1, self.hidden))
        x = xp.reshape(x, (-1, self.hidden)) @ w["kernel2"] + w["bias2"]
        x = xp.transpose(xp.reshape(x, (down, across, -1, side, side * channels)), (2, 0, 3, 1, 4))
        x = xp.reshape(x, (-1, down * side, across * side, channels))[:, :height, :width]
        return xp.reshape(x, (-1, height * width * channels))


class ImageAutoencoder(Layer, tag="invertible_autoencoder"):
    """`x @ read` gives leading principal coordinates, and `@ write` puts back the first `head`.

    The result is the code, so put back, plus the part of `x - picture(code)` outside the head.

    Attributes:
        update: Changes only the head of the coordinates, given the others.
        inner: Orders the head, which makes it the code.
        decoder: With `retouch`, draws the picture. Its levels are kept from `low` to `high`.
    """

    features: int
    head: int
    update: Layer
    inner: Layer
    decoder: Dense
    retouch: ConvolutionalDecoder | None = None

    def init(self, start: Initializer) -> Weights:
        """Its constants are `read`, `write`, `low` and `high`."""
        weights = {"update": self.update.init(start), "inner": self.inner.init(start)}
        weights["decoder"] = self.decoder.init(start.rng, self.head, self.features)
        return weights | ({"retouch": self.retouch.init(start.rng)} if self.retouch else {})

    def _picture(self, xp: ArrayNamespace, w: Weights, head: Array) -> Array:
        x = head @ w["write"] + self.decoder(xp, w["decoder"], head)
        if self.retouch:
            x = x + self.retouch(xp, w["retouch"], x - w["low"])
        return _LEAK * x + (1 - _LEAK) * xp.minimum(xp.maximum(x, w["low"]), w["high"])

    def _head(self, xp: ArrayNamespace, w: Weights, x: Array) -> tuple[Array, Array]:
        coordinates, log_det = self.update.inverse_and_log_det(xp, w["update"], x @ w["read"])
        return coordinates[:, : self.head], log_det

    def _restore(self, xp: ArrayNamespace, w: Weights, head: Array, x: Array) -> Array:
        """`x`, changed within the head so that `_head` gives `head` for it."""
        present, tail = split(xp, x @ w["read"], [self.head, w["read"].shape[1] - self.head], 1)
        wanted = self.update.forward(xp, w["update"], xp.concat([head, tail], axis=1))
        return x + (wanted[:, : self.head] - present) @ w["write"]

    def inverse_and_log_det(self, xp: ArrayNamespace, w: Weights, x: Array) -> tuple[Array, Array]:
        head, log_det = self._head(xp, w, x)
        code, inner_log_det = self.inner.inverse_and_log_det(xp, w.get("inner", {}), head)
        missed = x - self._picture(xp, w, head)
        code = code - missed @ w["read"][:, : self.head]
        return missed + code @ w["write"], log_det + inner_log_det

    def forward(self, xp: ArrayNamespace, w: Weights, z: Array) -> Array:
        code = z @ w["read"][:, : self.head]
        head = self.inner.forward(xp, w.get("inner", {}), code)
        return self._restore(xp, w, head, z - code @ w["write"] + self._picture(xp, w, head))


class CodeOnly(ImageAutoencoder):
    """The same without what the decoder missed. It is all that training needs, but no bijection."""

    def inverse_and_log_det(self, xp: ArrayNamespace, w: Weights, x: Array) -> tuple[Array, Array]:
        return self.inner.inverse_and_log_det(xp, w.get("inner", {}), self._head(xp, w, x)[0])[
            0
        ], 0.0

    def forward(self, xp: ArrayNamespace, w: Weights, z: Array) -> Array:
        head = self.inner.forward(xp, w.get("inner", {}), z)
        return self._restore(xp, w, head, self._picture(xp, w, head))
