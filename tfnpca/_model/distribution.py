"""A model as TFP's objects."""

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

from tfnpca._bijectors.batch_norm import BatchNormBijector
from tfnpca._bijectors.face import as_bijector, gaussian_behind
from tfnpca._layers.base import Stack, Start
from tfnpca._layers.external import Custom
from tfnpca._model.model import Model
from tfnpca._specs import Weights, mapped


def as_variables(model: Model) -> Weights:
    """The model's weights. Those that were trained are trainable."""
    variables = mapped(lambda w: tf.Variable(w, trainable=w.dtype == np.float32), model.weights)
    if isinstance(model.layers[0], Custom):  # it reads its own
        variables["0"] = model.layers[0].init(Start(np.random.default_rng(0)))
    return variables


def distribution(
    model: Model, variables: Weights, dtype: str
) -> tfp.distributions.TransformedDistribution:
    """Its bijector leads from the components to the (padded) data."""
    frame = model.frame
    moments = frame.offset, np.ones(frame.features), 1 / frame.unit
    chain = [tfp.bijectors.Reshape(frame.padded, [frame.features])] if len(frame.padded) > 1 else []
    chain.append(BatchNormBijector(*(tf.constant(value, dtype) for value in moments)))
    chain += [as_bijector(*part, dtype) for part in Stack(model.layers).parts(variables)]
    return gaussian_behind(chain, tf.constant(model.spread, dtype))
