"""3×3 convolutions by Winograd's F(4×4, 3×3) or F(2×2, 3×3), after Lavin and Gray (2016).

The first needs a quarter of the multiplications, and they are nearly all that RQ-NSF(C) does. GPU
libraries have it built in, and TensorFlow's CPU kernels do not. On a CPU it halves the time of a
training step of the paper's image flow. Much of that gain needs an allocator that keeps freed
memory, which the commands set up. It rounds a little worse, so only training uses it.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

_POINTS = np.array([0, 1, -1, 2, -0.5])  # and infinity; these keep float32's error small


class _Transforms(NamedTuple):
    """Matrices on flattened squares. There are `(tile + 2)²` points.

    Attributes:
        kernel: `[points, 9]`.
        input: `[points, points]`, for a tile with its border.
        output: `[tile², points]`.
    """

    kernel: np.ndarray
    input: np.ndarray
    output: np.ndarray


def _transforms(tile: int) -> _Transforms:
    """A correlation is a transposed product of polynomials: evaluate, multiply, interpolate."""

    def evaluation(terms: int) -> np.ndarray:
        at_finite_points = np.vander(_POINTS[: tile + 1], terms, increasing=True)
        at_infinity = np.eye(terms)[-1]
        return np.vstack([at_finite_points, at_infinity])

    def on_both_axes(matrix: np.ndarray) -> np.ndarray:
        return np.kron(matrix, matrix).astype("f4")

    return _Transforms(
        kernel=on_both_axes(evaluation(3)),
        input=on_both_axes(np.linalg.inv(evaluation(tile + 2)).T),
        output=on_both_axes(evaluation(tile).T),
    )


class WinogradConvolution:
    """A `Convolution` of images whose sides are even.

    It packs them as `[pixels, rows, channels]`, with the pixels ordered by their place within a
    tile. In that layout every stage of the convolution is one large matrix product.
    """

    def __init__(self, height: int, width: int) -> None:
        tile = 4 if height % 4 == 0 and width % 4 == 0 else 2
        self._size = (height, width)
        self._pixels = height * width
        self._transforms = _transforms(tile)
        corners = np.indices((height // tile, width // tile)).reshape(2, 1, -1) * tile

        def squares(side: int) -> tuple[np.ndarray, ...]:
            """The rows and the columns, `[side², tiles]`, of a square at each tile's corner."""
            return tuple(corners + np.indices((side, side)).reshape(2, -1, 1))

        self._packing = np.ravel_multi_index(squares(tile), self._size).ravel()
        self._unpacking = np.argsort(self._packing)
        # Each tile with its border. Outside the image lies one extra pixel of zeros.
        places = np.pad(self._unpacking.reshape(self._size), 1, constant_values=self._pixels)
        self._bordered_tiles = places[squares(tile + 2)].ravel()

    def pack(self, images: tf.Tensor) -> tf.Tensor:
        flat = tf.reshape(images, [-1, self._pixels, images.shape[-1]])
        return tf.gather(tf.transpose(flat, [1, 0, 2]), self._packing)

    def unpack(self, x: tf.Tensor) -> tf.Tensor:
        flat = tf.transpose(tf.gather(x, self._unpacking), [1, 0, 2])
        return tf.reshape(flat, [-1, *self._size, x.shape[-1]])

    def convolve(self, x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        side, _, inputs, outputs = kernel.shape
        if side == 1:
            y = tf.reshape(x, [-1, inputs]) @ kernel[0, 0]
            return tf.reshape(y, [self._pixels, -1, outputs])

        points = len(self._transforms.input)
        with_zero_pixel = tf.pad(x, [[0, 1], [0, 0], [0, 0]])
        tiles = tf.gather(with_zero_pixel, self._bordered_tiles)
        values = tf.matmul(self._transforms.input, tf.reshape(tiles, [points, -1]))
        factors = tf.matmul(self._transforms.kernel, tf.reshape(kernel, [9, -1]))
        factors = tf.reshape(factors, [points, inputs, outputs])
        products = tf.reshape(values, [points, -1, inputs]) @ factors
        y = tf.matmul(self._transforms.output, tf.reshape(products, [points, -1]))
        return tf.reshape(y, [self._pixels, -1, outputs])
