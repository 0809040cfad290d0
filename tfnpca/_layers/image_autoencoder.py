"""An autoencoder for images that is a bijection: it keeps a code, and what the decoder missed."""

import math

import numpy as np

from tfnpca._core.arrays import Array, ArrayNamespace
from tfnpca._core.specs import Spec, Weights, saved_as
from tfnpca._layers.base import Initializer, Layer, split
from tfnpca._layers.networks import Dense, first_weights, silu

_LEAK = 0.02  # the slope of a decoded pixel beyond the darkest and the brightest level


class ConvolutionalDecoder(Spec, tag="convolutional_decoder"):
    """Gives a correction to a decoded image, by two 2×2 convolutions on a grid of its patches.

    The convolutions are matrix products, so that NumPy and ONNX run them.

    Attributes:
        shape: `(height, width, channels)`.
        hidden: The channels between the convolutions.
        patch: The side of a square patch, in pixels.
    """

    shape: tuple[int, ...]
    hidden: int
    patch: int = 4

    def init(self, rng: np.random.Generator) -> Weights:
        values = self.patch**2 * self.shape[2]
        cells = 2 * 2
        shapes = [
            (cells * values, self.hidden),
            (cells * self.hidden, self.hidden),
            (self.hidden, values),
        ]
        return first_weights(rng, shapes, variances=[1, 1, 0])  # so the correction starts at zero

    def __call__(self, xp: ArrayNamespace, w: Weights, x: Array) -> Array:
        """Takes and gives flattened images."""
        grid = self._to_patches(xp, x)
        grid = xp.pad(grid, [(1, 1), (1, 1), (0, 0), (0, 0)])  # each convolution takes one cell off
        grid = self._convolve(xp, grid, w["kernel0"], w["bias0"])
        grid = self._convolve(xp, grid, w["kernel1"], w["bias1"])
        patches = xp.reshape(grid, (-1, self.hidden)) @ w["kernel2"] + w["bias2"]
        return self._from_patches(xp, patches)

    @property
    def _grid_shape(self) -> tuple[int, int]:
        """The patches down and across. Those at the far edges may be padded."""
        return math.ceil(self.shape[0] / self.patch), math.ceil(self.shape[1] / self.patch)

    def _to_patches(self, xp: ArrayNamespace, x: Array) -> Array:
        """`[down, across, rows, a patch's values]`."""
        height, width, channels = self.shape
        down, across = self._grid_shape
        side = self.patch
        images = xp.reshape(x, (-1, *self.shape))
        images = xp.pad(images, [(0, 0), (0, -height % side), (0, -width % side), (0, 0)])
        grid = xp.reshape(images, (-1, down, side, across, side * channels))
        grid = xp.transpose(grid, (1, 3, 0, 2, 4))
        return xp.reshape(grid, (down, across, -1, side * side * channels))

    def _from_patches(self, xp: ArrayNamespace, patches: Array) -> Array:
        height, width, channels = self.shape
        down, across = self._grid_shape
        side = self.patch
        grid = xp.reshape(patches, (down, across, -1, side, side * channels))
        grid = xp.transpose(grid, (2, 0, 3, 1, 4))
        images = xp.reshape(grid, (-1, down * side, across * side, channels))
        return xp.reshape(images[:, :height, :width], (-1, height * width * channels))

    def _convolve(self, xp: ArrayNamespace, grid: Array, kernel: Array, bias: Array) -> Array:
        """A 2×2 convolution without padding, and its activation."""
        windows = xp.concat([grid[:-1, :-1], grid[1:, :-1], grid[:-1, 1:], grid[1:, 1:]], axis=3)
        down, across, _, values = windows.shape
        outputs = xp.reshape(windows, (-1, values)) @ kernel + bias
        return xp.reshape(silu(xp, outputs), (down, across, -1, self.hidden))


class ImageAutoencoder(Layer, tag="invertible_autoencoder"):
    """Replaces an image's first principal coordinates by a code, and the rest by residuals.

        x → leading principal coordinates → `update` → head (the first few) → `inner` → code

    The result has the code along the first principal axes. Along all the others it has what the
    decoder misses, `x - decode(head)`.

    Attributes:
        features: The number of values in an image.
        code_size: The size of the code, and of the head that it is made from.
        update: Changes only the head of the leading coordinates, given the others.
        inner: Orders the head, which makes it the code.
        decoder: Gives an image for a head, beyond the linear one.
        convolutional_decoder: Corrects that image.

    Weights:
        read: `[features, leading]`, so that `x @ read` are the leading coordinates.
        write: `[code_size, features]`, which puts the first of them back.
        low, high: `[features]`, the darkest and the brightest level.
        update, inner, decoder, retouch: Those of the four parts. Only these come from `init`.
    """

    features: int
    code_size: int = saved_as("head")
    update: Layer
    inner: Layer
    decoder: Dense
    convolutional_decoder: ConvolutionalDecoder | None = saved_as("retouch", default=None)

    def init(self, start: Initializer) -> Weights:
        weights = {
            "update": self.update.init(start),
            "inner": self.inner.init(start),
            "decoder": self.decoder.init(start.rng, self.code_size, self.features),
        }
        if self.convolutional_decoder:
            weights["retouch"] = self.convolutional_decoder.init(start.rng)
        return weights

    def inverse_and_log_det(self, xp: ArrayNamespace, w: Weights, x: Array) -> tuple[Array, Array]:
        head, update_log_det = self._encode_head(xp, w, x)
        code, inner_log_det = self.inner.inverse_and_log_det(xp, w.get("inner", {}), head)
        residual = x - self._decode_head(xp, w, head)
        # The code takes the place of the residual's own first coordinates.
        change = code - residual @ w["read"][:, : self.code_size]
        return residual + change @ w["write"], update_log_det + inner_log_det

    def forward(self, xp: ArrayNamespace, w: Weights, z: Array) -> Array:
        code = z @ w["read"][:, : self.code_size]
        head = self.inner.forward(xp, w.get("inner", {}), code)
        residual = z - code @ w["write"]
        return self._with_head(xp, w, residual + self._decode_head(xp, w, head), head)

    def _encode_head(self, xp: ArrayNamespace, w: Weights, x: Array) -> tuple[Array, Array]:
        coordinates, log_det = self.update.inverse_and_log_det(xp, w["update"], x @ w["read"])
        return coordinates[:, : self.code_size], log_det

    def _decode_head(self, xp: ArrayNamespace, w: Weights, head: Array) -> Array:
        """The decoder's image, softly clipped to the range of the levels."""
        x = head @ w["write"] + self.decoder(xp, w["decoder"], head)
        if self.convolutional_decoder:
            x = x + self.convolutional_decoder(xp, w["retouch"], x - w["low"])
        return _LEAK * x + (1 - _LEAK) * xp.minimum(xp.maximum(x, w["low"]), w["high"])

    def _with_head(self, xp: ArrayNamespace, w: Weights, x: Array, head: Array) -> Array:
        """`x`, with its first coordinates changed so that `_encode_head` gives `head` for it."""
        sizes = [self.code_size, w["read"].shape[1] - self.code_size]
        present, others = split(xp, x @ w["read"], sizes, axis=1)
        wanted = self.update.forward(xp, w["update"], xp.concat([head, others], axis=1))
        return x + (wanted[:, : self.code_size] - present) @ w["write"]


class CodeOnly(ImageAutoencoder):
    """The same without the residuals. It is all that training needs, but is no bijection."""

    def inverse_and_log_det(self, xp: ArrayNamespace, w: Weights, x: Array) -> tuple[Array, Array]:
        head, _ = self._encode_head(xp, w, x)
        code, _ = self.inner.inverse_and_log_det(xp, w.get("inner", {}), head)
        return code, 0.0

    def forward(self, xp: ArrayNamespace, w: Weights, z: Array) -> Array:
        head = self.inner.forward(xp, w.get("inner", {}), z)
        return self._with_head(xp, w, self._decode_head(xp, w, head), head)
