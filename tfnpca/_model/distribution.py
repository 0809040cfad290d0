"""A model as TFP's objects."""

from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

from tfnpca._bijectors.batch_norm import BatchNormBijector
from tfnpca._bijectors.face import Chain, as_bijector, gaussian_behind
from tfnpca._bijectors.namespace import TF, Stateless
from tfnpca._layers.base import Stack, Start
from tfnpca._layers.density import Gaussian
from tfnpca._layers.external import Custom
from tfnpca._model.model import Model
from tfnpca._specs import Weights, mapped


class _Components(tfp.distributions.Distribution):
    """The components' density, where the model has one of the data that does not depend on them."""

    def __init__(self, model: Model, dtype: Any, name: str = "components") -> None:
        parameters = {"model": model, "dtype": dtype, "name": name}
        kind = tfp.distributions.NOT_REPARAMETERIZED
        super().__init__(tf.as_dtype(dtype), kind, False, True, parameters, name=name)
        self._get = lambda: replace(model, xp=TF)  # out of the tracker's sight

    @classmethod
    def _parameter_properties(cls, dtype: tf.DType, num_classes: Any = None) -> dict[str, Any]:
        return {}

    def _event_shape(self) -> tf.TensorShape:
        return tf.TensorShape([self._get().frame.features])

    def _event_shape_tensor(self) -> tf.Tensor:
        return tf.constant(self._event_shape().as_list())

    def _log_prob(self, z: tf.Tensor) -> tf.Tensor:
        model = self._get()
        x = model.decode(tf.cast(tf.reshape(z, [-1, model.frame.features]), tf.float64))
        found = model.log_prob(x) - model.log_det(x)
        return tf.reshape(tf.cast(found, z.dtype), tf.shape(z)[:-1])

    def _sample_n(self, n: tf.Tensor, seed: Any = None) -> tf.Tensor:
        random = Stateless(tfp.random.sanitize_seed(seed), tf.float64)
        return tf.cast(
            self._get().encode(self._get().sample(random, n, 1.0, tf.float64)), self.dtype
        )

    def _mean(self) -> tf.Tensor:
        return tf.zeros_like(self._stddev())

    def _stddev(self) -> tf.Tensor:
        """That of the fitted rows' components."""
        return tf.constant(self._get().spread, self.dtype)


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
    if isinstance(model.density, Gaussian):
        return gaussian_behind(chain, tf.constant(model.spread, dtype))
    return tfp.distributions.TransformedDistribution(_Components(model, dtype), Chain(chain))
