"""3×3 convolutions by Winograd's F(4×4, 3×3) or F(2×2, 3×3), after Lavin and Gray (2016).

The first needs a quarter of the multiplications, and they are nearly all that RQ-NSF(C) does. GPU
libraries have it built in, and TensorFlow's CPU kernels do not.
"""

import numpy as np
import tensorflow as tf

_POINTS = np.array([0, 1, -1, 2, -0.5])  # and infinity; these keep float32's error small


def _transforms(tile: int) -> list[np.ndarray]:
    """The matrices for the kernel, the input and the output.

    A correlation is the transpose of a product of polynomials: evaluate, multiply, interpolate.
    """

    def evaluation(terms: int) -> np.ndarray:
        finite = np.vander(_POINTS[: tile + 1], terms, increasing=True)
        return np.vstack([finite, np.eye(terms)[-1]])

    sides = evaluation(3), np.linalg.inv(evaluation(tile + 2)).T, evaluation(tile).T
    return [np.kron(side, side).astype("f4") for side in sides]


class Tiling:
    """Holds images as `[pixels, rows, channels]`, with the pixels ordered by place within a tile.

    In that layout every stage of the convolution is one large matrix product. Both sides must be
    even.
    """

    def __init__(self, height: int, width: int) -> None:
        self._size, tile = (height, width), 4 if height % 4 == width % 4 == 0 else 2
        self._kernel, self._input, self._output = _transforms(tile)
        corners = np.indices((height // tile, width // tile)).reshape(2, 1, -1) * tile
        inner = corners + np.indices((tile, tile)).reshape(2, -1, 1)
        self._order = np.ravel_multi_index(tuple(inner), self._size).ravel()
        self._places = np.argsort(self._order)
        # Each tile with its border. Outside the image lies one extra pixel of zeros.
        padded = np.pad(self._places.reshape(self._size), 1, constant_values=height * width)
        patches = corners + np.indices((tile + 2, tile + 2)).reshape(2, -1, 1)
        self._patches = padded[tuple(patches)].ravel()

    def pack(self, images: tf.Tensor) -> tf.Tensor:
        flat = tf.reshape(images, [-1, len(self._order), images.shape[-1]])
        return tf.gather(tf.transpose(flat, [1, 0, 2]), self._order)

    def unpack(self, x: tf.Tensor) -> tf.Tensor:
        images = tf.transpose(tf.gather(x, self._places), [1, 0, 2])
        return tf.reshape(images, [-1, *self._size, x.shape[-1]])

    def convolve(self, x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        """As `tf.nn.conv2d` with "SAME" padding, for a kernel of 3×3 or 1×1."""
        points, (inputs, outputs) = len(self._input), kernel.shape[2:]
        if kernel.shape[0] == 1:
            flat = tf.reshape(x, [-1, inputs]) @ kernel[0, 0]
            return tf.reshape(flat, [len(self._order), -1, outputs])
        patches = tf.gather(tf.pad(x, [[0, 1], [0, 0], [0, 0]]), self._patches)
        values = tf.matmul(self._input, tf.reshape(patches, [points, -1]))
        factors = tf.matmul(self._kernel, tf.reshape(kernel, [9, -1]))
        factors = tf.reshape(factors, [points, inputs, outputs])
        products = tf.reshape(values, [points, -1, inputs]) @ factors
        tiles = tf.matmul(self._output, tf.reshape(products, [points, -1]))
        return tf.reshape(tiles, [len(self._order), -1, outputs])
