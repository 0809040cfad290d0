"""Maximum likelihood, which is the paper's only loss."""

import numpy as np
import tensorflow as tf

from tfnpca._core.specs import State
from tfnpca._training.losses.base import DataStatistics, Encoded, LossTerm


class Likelihood(LossTerm, tag="likelihood"):
    """The negative log-likelihood, in nats for each dimension and in the data's own units."""

    name = "nats_per_dimension"

    def initial_state(self, statistics: DataStatistics) -> State:
        return {"log_unit": np.float32(np.log(statistics.unit).mean())}

    def __call__(self, encoded: Encoded, state: State) -> tf.Tensor:
        features = encoded.z.shape[1]
        return state["log_unit"] - encoded.log_prob / features
