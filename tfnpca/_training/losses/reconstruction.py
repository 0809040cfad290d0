"""Orders the components by nested dropout: each row is decoded from its first k, at random."""

from typing import Self

import numpy as np
import tensorflow as tf

from tfnpca._core.specs import Batch, State, saved_as
from tfnpca._training.losses.base import DataStatistics, Encoded, LossTerm

# PCA's error counts as at least this share of the total variance; float32 is noise not far below.
_ERROR_FLOOR = 1e-9

# For `up_to`. If the user asks for no number of components, the largest k is half the features,
# within these bounds. Otherwise this share of the rows keep just that number.
_DEFAULT_MAX_K_BOUNDS = (16, 128)
_REQUESTED_SHARE = 0.5


class Reconstruction(LossTerm, tag="reconstruction"):
    """`a row's squared error from its first k components / linear PCA's mean error at that k`.

    So linear PCA scores 1 at every k. The batch has each row's k as "kept".

    It is logged as "error_over_pca": a mean over a noisy training batch, whose rows have many
    different k. The validation metric "error_over_pca_K" is another number, measured on the clean
    validation rows at the single k = K.

    Attributes:
        max_k: The largest k.
        offset: `k + offset` is log-uniform, so a larger offset favours larger k.
        favoured_share: This share of the rows take `favoured_k`, whatever they drew.
        favoured_k: By default it is `max_k`.
        first_shares: The shares of the other rows that take k = 1, 2 and so on. The log-uniform
            draw then starts after those.
    """

    name = "error_over_pca"
    max_k: int = saved_as("top", default=1)
    offset: int = 0
    favoured_share: float = saved_as("top_share", default=0.0)
    favoured_k: int | None = saved_as("named", default=None)
    first_shares: tuple[float, ...] = ()

    @classmethod
    def up_to(cls, components: int | None, features: int, weight: float) -> Self:
        """The term for a user who will keep that many `components`, or who did not say."""
        max_k = components or np.clip(features // 2, *_DEFAULT_MAX_K_BOUNDS)
        max_k = int(min(max_k, features - 1))  # with all of them there is no error
        share = _REQUESTED_SHARE if max_k == components else 0.0
        return cls(weight, max_k=max_k, favoured_share=share)

    def initial_state(self, statistics: DataStatistics) -> State:
        """Each column's weight, and PCA's error at each k, both divided by the total variance."""
        total = statistics.linear_errors[0]
        columns = statistics.error_scale**2 / total
        linear = np.maximum(statistics.linear_errors[: self.max_k + 1] / total, _ERROR_FLOOR)
        return {"columns": columns.astype(np.float32), "linear": linear.astype(np.float32)}

    def draw(self, rng: np.random.Generator, size: int) -> Batch:
        low = np.log1p(len(self.first_shares) + self.offset)
        high = np.log1p(self.max_k + self.offset)
        ks = np.exp(rng.uniform(min(low, high), high, size)) - self.offset
        if self.first_shares:
            first_ks = np.searchsorted(np.cumsum(self.first_shares), rng.random(size)) + 1
            ks = np.where(first_ks <= len(self.first_shares), first_ks, ks)
        ks[rng.random(size) < self.favoured_share] = self.favoured_k or self.max_k
        return {"kept": np.clip(ks, 1, self.max_k).astype(np.int32)}

    def __call__(self, encoded: Encoded, state: State) -> tf.Tensor:
        ks = encoded.batch["kept"]
        truncated = encoded.z[:, : self.max_k] * tf.sequence_mask(ks, self.max_k, tf.float32)
        residuals = encoded.decode(truncated) - encoded.batch["clean"]
        errors = tf.reduce_sum(tf.square(residuals) * state["columns"], axis=1)
        return errors / tf.gather(state["linear"], ks)
