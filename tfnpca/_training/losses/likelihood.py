"""The negative log-likelihood, for each dimension and in the data's own units."""

import numpy as np
import tensorflow as tf

from tfnpca._core.specs import Weights
from tfnpca._training.losses.base import DataStatistics, Encoded, LossTerm


class Likelihood(LossTerm, tag="likelihood"):
    name = "nats_per_dimension"

    def start(self, setting: DataStatistics) -> Weights:
        return {"log_unit": np.float32(np.log(setting.unit).mean())}

    def __call__(self, coded: Encoded, own: Weights) -> tf.Tensor:
        return own["log_unit"] - coded.log_prob / coded.z.shape[1]
