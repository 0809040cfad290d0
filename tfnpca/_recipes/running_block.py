"""A PCA block whose rotation and base follow a running covariance, so any batch size will do.

The data's own scales may span many orders of magnitude. They enter only as `units`, which are at
most 1, and the moments are those of standardised values.
"""

import math

import numpy as np
import tensorflow as tf

from tfnpca._bijectors.batch_norm import BatchNormBijector
from tfnpca._bijectors.moments import replica_sum
from tfnpca._bijectors.pca import PCABijector
from tfnpca._fitting.objective import TrainingBlock, through
from tfnpca._losses.base import Coded
from tfnpca._specs import Weights
from tfnpca._statistics import principal_axes, scaled


class RunningBlock(TrainingBlock, tag="running_block"):
    """BatchNorm may take `batch_moments`. `scale_rate` multiplies the pace of its scale."""

    batch_moments: bool = False
    scale_rate: float = 1.0
    decay: float = 0.98

    def start(self, covariance: np.ndarray, gain: np.ndarray) -> tuple["RunningBlock", Weights]:
        """The block for outputs of this covariance and a mean near zero, and its first state."""
        n, spread = len(gain), np.sqrt(np.diag(covariance))
        correlation, units = scaled(covariance, 1 / spread), spread * gain
        smallest = max(np.linalg.eigvalsh(correlation)[0], 0)
        # Rescaling one of two collinear columns by more than their noise would wreck the density,
        # and a batch's own variances rescale every column by several percent.
        block = RunningBlock(bool(self.batch_moments and smallest > 2e-3), 1.0, self.decay)
        rate = min(self.scale_rate, 100 * math.sqrt(smallest))
        state = {"rate": rate, "mean": np.zeros(n), "spread": spread, "units": units / units.max()}
        state = {name: np.asarray(value, "f4") for name, value in state.items()}
        dtype = "f8" if n <= 256 or smallest < 1e-4 else "f4"
        state |= {"first": np.zeros(n, dtype), "second": correlation.astype(dtype)}
        state |= block.refreshed({"log_scale": np.zeros(n)}, state)
        return block, state | {"first_base_scale": state["base_scale"]}

    def __call__(self, w: Weights, state: Weights, h: tf.Tensor) -> Coded:
        scale = state["units"] * tf.exp(state["rate"] * w["log_scale"])
        if self.batch_moments:
            batch_norm = BatchNormBijector.from_data(h, scale)
        else:
            batch_norm = BatchNormBijector(state["mean"], tf.square(state["spread"]), scale)
        chain = [batch_norm, PCABijector(state["rotation"])]
        return through(chain, state["base_scale"], h, batch_norm.inverse(h) / state["units"])

    def next_state(self, coded: Coded, own: Weights) -> Weights:
        x = tf.cast(coded.normalized, own["first"].dtype)
        sums = {"first": tf.reduce_sum(x, axis=0), "second": tf.matmul(x, x, transpose_a=True)}
        # Small batches and wide data need a longer memory for the covariance to keep its rank.
        rate = min(1 - self.decay, coded.size / max(2048, 16 * x.shape[1]))
        means = {name: total / coded.size for name, total in replica_sum(sums).items()}
        return {name: own[name] + rate * (means[name] - own[name]) for name in means}

    def refreshed(self, w: Weights, state: Weights) -> Weights:
        """The mean, the rotation and the base's scale, moved to the running moments."""
        first, units = state["first"].astype(float), state["units"].astype(float)
        covariance = state["second"] - np.outer(first, first)
        values, rotation = principal_axes(scaled(covariance + 1e-10 * np.eye(len(first)), units))
        spread = np.sqrt(np.maximum(values, 1e-10 * units.min() ** 2))
        found = {"rotation": rotation, "base_scale": spread}
        if not self.batch_moments:
            shift = first * state["spread"] / np.exp(state["rate"] * w["log_scale"])
            found |= {"mean": state["mean"] + shift, "first": 0 * first, "second": covariance}
        return {k: v.astype(state[k].dtype if k in state else "f4") for k, v in found.items()}

    def gain(self, w: Weights, state: Weights, variance: np.ndarray) -> np.ndarray:
        """What BatchNorm multiplies flow outputs of this variance by, relative to the start."""
        shrink = state["spread"] / np.sqrt(variance) if self.batch_moments else 1.0
        return np.asarray(np.exp(state["rate"] * w["log_scale"], dtype=float) * shrink)
