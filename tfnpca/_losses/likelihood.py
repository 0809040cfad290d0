"""The negative log-likelihood, for each dimension and in the data's own units."""

import numpy as np
import tensorflow as tf

from tfnpca._losses.base import Coded, Setting, Term
from tfnpca._specs import Weights


class Likelihood(Term, tag="likelihood"):
    name = "nats_per_dimension"

    def start(self, setting: Setting) -> Weights:
        return {"log_unit": np.float32(np.log(setting.unit).mean())}

    def __call__(self, coded: Coded, own: Weights) -> tf.Tensor:
        return own["log_unit"] - coded.log_prob / coded.z.shape[1]
