"""The PCA block while it trains: BatchNorm's scale, and a rotation from one of four sources."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfnpca._bijectors.householder import Householder
from tfnpca._bijectors.moments import mean_and_variance, principal_axes, replica_sum
from tfnpca._config import Config
from tfnpca._fitting.batches import largest_truncation
from tfnpca._fitting.start import scaled
from tfnpca._statistics import principal_axes as eigenvectors

EPSILON = 1e-10  # added to a batch's variance
_GAP = math.log(2)
_ANCHORED = 64  # leading components whose variances the spectrum term holds


class Coded(NamedTuple):
    """What the block makes of a batch of the flow's outputs.

    Attributes:
        white: The code divided by the base's scale.
        log_det: Of the map from the flow's output to `white`, the same for every row.
        normalized: BatchNorm's output, before any constant scale.
        undo: Gives the flow's output that is left when row i keeps `kept[i]` components.
    """

    white: tf.Tensor
    log_det: tf.Tensor
    normalized: tf.Tensor
    undo: Callable[[tf.Tensor], tf.Tensor] | None = None


def fixed_base_scale(config: Config, features: int) -> np.ndarray:
    if config.base == "isotropic":
        return np.ones(features)
    return np.linspace(1.0, config.smallest_base_scale, features)


class PaperBlock:
    """Algorithm 1 of Li and Hooi, and its ablations: a fixed base, and no running statistics."""

    def __init__(self, config: Config, features: int) -> None:
        self._config = config
        self._log_scale = tf.Variable(tf.zeros([features]))
        self.base_scale = fixed_base_scale(config, features)
        self.reflections = None
        self.weights = [self._log_scale] if config.batch_norm else []
        self.state: list[tf.Variable] = []
        self.refreshed: list[tf.Variable] = []
        if config.rotation == "householder":
            self.reflections = Householder(features, np.random.default_rng([config.seed, 4]))
            self.weights += self.reflections.weights

    def scale(self) -> np.ndarray:
        return np.asarray(np.exp(self._config.scale_rate * self._log_scale.numpy(), dtype=float))

    def __call__(self, h: tf.Tensor) -> Coded:
        log_det = tf.constant(-np.log(self.base_scale).sum(), tf.float32)
        if self._config.batch_norm:
            mean, variance = mean_and_variance(h)
            log_gain = self._config.scale_rate * self._log_scale
            log_gain -= 0.5 * tf.math.log(variance + EPSILON)
            h, log_det = (h - mean) * tf.exp(log_gain), log_det + tf.reduce_sum(log_gain)
        z = h
        if self._config.rotation == "batch":
            z = h @ principal_axes(h)
        elif self.reflections is not None:
            z = self.reflections.normalize(h)[0]
        return Coded(z / self.base_scale, log_det, h)

    def next_state(self, coded: Coded) -> list[tf.Tensor]:
        return []

    def refresh(self) -> None:
        """There is nothing to refresh."""


class RunningBlock:
    """The default recipe: the rotation and the base's scale follow a running covariance.

    The data's own scales, which may span many orders of magnitude, stay in float64 on the host.
    The graph only sees matrices that take a standardised vector to a whitened one and back.

    Args:
        config: The settings.
        covariance: Of the flow's output at the start, whose mean is close to zero.
        gain: Turns the flow's units into the units of the code.
    """

    def __init__(self, config: Config, covariance: np.ndarray, gain: np.ndarray) -> None:
        features = len(gain)
        self._config = config
        self._spread = np.sqrt(np.diag(covariance))
        self._units = self._spread * gain
        correlation = scaled(covariance, 1 / self._spread)
        smallest = max(np.linalg.eigvalsh(correlation)[0], 0)
        # Rescaling one of two collinear columns by more than their noise would wreck the density,
        # and a batch's own variances rescale every column by several percent.
        self._rate = min(config.scale_rate, 100 * math.sqrt(smallest))
        self._batch_moments = config.batch_moments and smallest > 2e-3
        self._dtype = tf.float64 if features <= 256 or smallest < 1e-4 else tf.float32

        def zeros(*shape: int, dtype: tf.DType = tf.float32) -> tf.Variable:
            return tf.Variable(tf.zeros(shape, dtype), trainable=False)

        self._log_scale = tf.Variable(tf.zeros([features]))
        self._first = zeros(features, dtype=self._dtype)
        self._second = zeros(features, features, dtype=self._dtype)
        self._mean, self._log_det = zeros(features), zeros()
        self.whiten = zeros(features, features)
        self._colour = zeros(largest_truncation(config, features), features)
        self._start: np.ndarray | None = None
        self._drift = zeros(min(_ANCHORED, features))
        self.weights = [self._log_scale]
        self.state = [self._first, self._second]
        self.refreshed = [self._mean, self._log_det, self.whiten, self._colour, self._drift]
        self._second.assign(tf.cast(correlation, self._dtype))
        self.refresh()

    def gain(self, variance: np.ndarray) -> np.ndarray:
        """What BatchNorm multiplies by, for flow outputs of this variance."""
        spread = np.sqrt(variance) if self._batch_moments else self._spread
        return np.asarray(self._units * np.exp(self._rate * self._log_scale.numpy()) / spread)

    def __call__(self, h: tf.Tensor) -> Coded:
        mean, log_spread = self._mean, tf.constant(np.log(self._spread), tf.float32)
        if self._batch_moments:
            mean, variance = mean_and_variance(h)
            log_spread = 0.5 * tf.math.log(variance + EPSILON)
        log_gain = self._rate * self._log_scale - log_spread
        normalized = (h - mean) * tf.exp(log_gain)
        white = normalized @ self.whiten

        def undo(kept: tf.Tensor) -> tf.Tensor:
            top = self._colour.shape[0]
            cut = white[:, :top] * tf.sequence_mask(kept, top, tf.float32)
            return (cut @ self._colour) * tf.exp(-log_gain) + mean

        log_det = tf.reduce_sum(log_gain) + self._log_det
        return Coded(white, log_det, normalized, undo)

    def spectrum_loss(self, coded: Coded) -> tf.Tensor:
        """How far the leading variances have moved from the data's own, in squared logarithms.

        No other term minds their scale, yet it is their variance that keeps them in order.
        """
        return tf.reduce_mean(tf.square(self._log_growth(coded)))

    def gap_loss(self, coded: Coded) -> tf.Tensor:
        """How far neighbouring variances fall short of a clear ratio.

        Where they are nearly equal, as on a Swiss roll, their axes are arbitrary, and the final
        rotation would not be the one that the flow was trained with.
        """
        logs = self._log_growth(coded) + tf.constant(self._start, tf.float32)
        return tf.reduce_sum(tf.square(tf.nn.relu(_GAP - (logs[:-1] - logs[1:]))))

    def _log_growth(self, coded: Coded) -> tf.Tensor:
        """The leading variances of this batch over those at the start."""
        squares = tf.reduce_sum(tf.square(coded.white[:, : self._drift.shape[0]]), axis=0)
        return tf.math.log(replica_sum(squares) / self._config.batch_size + 1e-3) + self._drift

    def next_state(self, coded: Coded) -> list[tf.Tensor]:
        """The running moments with this batch in them."""
        x = tf.cast(coded.normalized, self._dtype)
        sums = replica_sum([tf.reduce_sum(x, axis=0), tf.matmul(x, x, transpose_a=True)])
        size = self._config.batch_size
        # Small batches and wide data need a longer memory for the covariance to keep its rank.
        rate = min(1 - self._config.covariance_decay, size / max(2048, 16 * x.shape[1]))
        pairs = zip(self.state[:2], sums, strict=True)
        return [(1 - rate) * old + (rate / size) * new for old, new in pairs]

    def refresh(self) -> None:
        """Moves the mean, the rotation and the base's scale to the running moments."""
        first = self._first.numpy().astype(np.float64)
        covariance = self._second.numpy() - np.outer(first, first)
        if not self._batch_moments:
            self._mean.assign_add((first * self._units / self.gain(self._spread**2)).astype("f4"))
            self._first.assign(tf.zeros_like(self._first))
            self._second.assign(tf.cast(covariance, self._dtype))
        covariance += 1e-10 * np.eye(len(first))
        values, rotation = eigenvectors(scaled(covariance, self._units))
        spread = np.sqrt(np.maximum(values, 1e-10 * self._units.min() ** 2))
        log_variances = 2 * np.log(spread[: self._drift.shape[0]])
        self._start = log_variances if self._start is None else self._start
        self._drift.assign((log_variances - self._start).astype("f4"))
        leading = self._colour.shape[0]
        self.whiten.assign((self._units[:, None] * rotation / spread).astype("f4"))
        self._colour.assign(((rotation * spread)[:, :leading].T / self._units).astype("f4"))
        self._log_det.assign(np.float32(np.log(self._units).sum() - np.log(spread).sum()))
