"""Nested dropout: each row keeps a random number of components, and is decoded."""

import numpy as np
import tensorflow as tf

from tfnpca._core.specs import Weights, saved_as
from tfnpca._training.losses.base import DataStatistics, Encoded, LossTerm

# PCA's error counts as at least this share of the total variance; float32 is noise not far below.
_ERROR_FLOOR = 1e-9


class Reconstruction(LossTerm, tag="reconstruction"):
    """A row's squared error at its own k, over linear PCA's.

    Attributes:
        top: The largest k.
        offset: k plus this is log-uniform, so more of it favours larger k.
        favoured_share: Of the rows, which take `top` whatever they drew.
        named: The k that those rows take, if it is not `top`.
        first_shares: Of the other rows, which take k = 1, 2 and so on. The rest draw a larger k.
    """

    name = "error_over_pca"
    max_k: int = saved_as("top", 1)
    offset: int = 0
    favoured_share: float = saved_as("top_share", 0.0)
    favoured_k: int | None = saved_as("named", None)
    first_shares: tuple[float, ...] = ()

    @classmethod
    def up_to(cls, components: int | None, features: int, weight: float) -> "Reconstruction":
        """For k up to `components`, which half the rows take, or else up to half the columns."""
        top = int(min(components or np.clip(features // 2, 16, 128), features - 1))
        return cls(weight, max_k=top, favoured_share=0.5 * (components == top))

    def initial_state(self, statistics: DataStatistics) -> Weights:
        total = statistics.linear_errors[0]
        linear = np.maximum(statistics.linear_errors[: self.max_k + 1] / total, _ERROR_FLOOR)
        return {
            "columns": (statistics.error_scale**2 / total).astype("f4"),
            "linear": linear.astype("f4"),
        }

    def draw(self, rng: np.random.Generator, size: int) -> Weights:
        low, high = (np.log1p(k + self.offset) for k in (len(self.first_shares), self.max_k))
        draws = np.exp(rng.uniform(min(low, high), high, size))
        if self.first_shares:
            first = np.searchsorted(np.cumsum(self.first_shares), rng.random(size)) + 1
            draws = np.where(first <= len(self.first_shares), first + self.offset, draws)
        draws[rng.random(size) < self.favoured_share] = (
            self.favoured_k or self.max_k
        ) + self.offset
        return {"kept": np.clip(draws - self.offset, 1, self.max_k).astype(np.int32)}

    def __call__(self, encoded: Encoded, state: Weights) -> tf.Tensor:
        kept, top = encoded.batch["kept"], self.max_k
        decoded = encoded.decode(encoded.z[:, :top] * tf.sequence_mask(kept, top, tf.float32))
        error = tf.reduce_sum(
            tf.square(decoded - encoded.batch["clean"]) * state["columns"], axis=1
        )
        return error / tf.gather(state["linear"], kept)
