"""A fitted model: a change of units, the flow, BatchNorm and a rotation, on a diagonal Gaussian."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

from tfnpca._bijectors.base import Layer, like
from tfnpca._bijectors.batch_norm import BatchNormBijector
from tfnpca._bijectors.pca import PCABijector
from tfnpca._config import Config
from tfnpca._frame import Frame, margins


@dataclass(frozen=True)
class Block:
    """The frozen statistics of the PCA block, in float64. `base_scale` descends."""

    mean: np.ndarray
    variance: np.ndarray
    scale: np.ndarray
    rotation: np.ndarray
    base_scale: np.ndarray


class Model:
    """Encodes, decodes, scores and samples in the data's own units. The dtype follows the input.

    Args:
        config: What the flow was built from.
        frame: The change of units.
        flow: The map `h`.
        block: The statistics behind it.
        run: The flow's `normalize` and `generate`, if compiled versions should stand in for them.
    """

    def __init__(
        self,
        config: Config,
        frame: Frame,
        flow: Layer,
        block: Block,
        run: tuple[Callable[..., Any], Callable[..., Any]] | None = None,
    ) -> None:
        self.config, self.frame, self.flow, self.block = config, frame, flow, block
        self._normalize = run[0] if run else flow.normalize
        self._generate = run[1] if run else flow.generate
        arrays = vars(block) | {"offset": frame.offset, "unit": frame.unit}
        self.statistics = {k: tf.Variable(v, trainable=False, name=k) for k, v in arrays.items()}

    def running(self, run: tuple[Callable[..., Any], Callable[..., Any]]) -> "Model":
        """The same model, sharing its variables, with other stand-ins for the flow."""
        other = copy.copy(self)
        other._normalize, other._generate = run
        return other

    def _get(self, x: tf.Tensor, *names: str) -> list[tf.Tensor]:
        return [like(self.statistics[name], x) for name in names]

    def _pca_block(self, x: tf.Tensor) -> tuple[BatchNormBijector, PCABijector]:
        *moments, rotation = self._get(x, "mean", "variance", "scale", "rotation")
        return BatchNormBijector(*moments), PCABijector(rotation)

    def _encode(self, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        frame = self.frame
        if frame.padded != frame.shape and x.shape[1:] != frame.padded:
            x = tf.pad(x, [(0, 0), *margins(frame.shape, frame.padded)])
        flat = tf.cast(tf.reshape(x, [-1, frame.features]), tf.float64)
        units = (flat - self.statistics["offset"]) / self.statistics["unit"]
        h, log_det = self._normalize(like(units, x))
        batch_norm, pca = self._pca_block(x)
        gain = self.block.scale / np.sqrt(self.block.variance) / frame.unit
        return pca.inverse(batch_norm.inverse(h)), log_det + float(np.log(gain).sum())

    def encode(self, x: tf.Tensor) -> tf.Tensor:
        """All the components of `[rows, *shape]`."""
        return self._encode(x)[0]

    def encode_and_score(self, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        z, log_det = self._encode(x)
        (scale,) = self._get(x, "base_scale")
        constant = float(np.log(self.block.base_scale * math.sqrt(2 * math.pi)).sum())
        return z, log_det - 0.5 * tf.reduce_sum(tf.square(z / scale), axis=1) - constant

    def log_prob(self, x: tf.Tensor) -> tf.Tensor:
        return self.encode_and_score(x)[1]

    def decode(self, z: tf.Tensor) -> tf.Tensor:
        """The data for any number of leading components; the rest count as zero."""
        frame = self.frame
        batch_norm, pca = self._pca_block(z)
        h = batch_norm.forward(tf.matmul(z, pca.rotation[:, : tf.shape(z)[1]], transpose_b=True))
        units = tf.cast(self._generate(tf.ensure_shape(h, [None, frame.features])), tf.float64)
        flat = like(units * self.statistics["unit"] + self.statistics["offset"], z)
        return tf.reshape(flat, [-1, *frame.padded])[:, *frame.window]

    def sample(self, count: tf.Tensor, seed: tf.Tensor, dtype: tf.DType = tf.float32) -> tf.Tensor:
        noise = tf.random.stateless_normal([count, self.frame.features], seed, dtype=dtype)
        return self.decode(noise * self._get(noise, "base_scale")[0])

    def bijector(self, dtype: tf.DType) -> tfp.bijectors.Bijector:
        """The whole map as a TFP chain, from codes to (padded) data."""
        x = tf.zeros([], dtype)
        offset, unit = self._get(x, "offset", "unit")
        chain = [tfp.bijectors.Shift(offset), tfp.bijectors.Scale(unit), self.flow]
        if len(self.frame.padded) > 1:
            chain.insert(0, tfp.bijectors.Reshape(self.frame.padded, [self.frame.features]))
        return tfp.bijectors.Chain([*chain, *self._pca_block(x)])

    def distribution(self, dtype: tf.DType) -> tfp.distributions.TransformedDistribution:
        scale = tf.cast(self.statistics["base_scale"], dtype)
        base = tfp.distributions.MultivariateNormalDiag(scale_diag=scale)
        return tfp.distributions.TransformedDistribution(base, self.bijector(dtype))
