"""The negative log-likelihood, for each dimension and in the data's own units."""

import numpy as np
import tensorflow as tf

from tfnpca._core.specs import Weights
from tfnpca._training.losses.base import DataStatistics, Encoded, LossTerm


class Likelihood(LossTerm, tag="likelihood"):
    name = "nats_per_dimension"

    def initial_state(self, statistics: DataStatistics) -> Weights:
        return {"log_unit": np.float32(np.log(statistics.unit).mean())}

    def __call__(self, encoded: Encoded, state: Weights) -> tf.Tensor:
        return state["log_unit"] - encoded.log_prob / encoded.z.shape[1]
