"""A model as TFP's objects."""

from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
from tensorflow_probability.python.distributions import transformed_distribution

from tfnpca._core.specs import Weights
from tfnpca._core.tensorflow_arrays import TF, TF_IN_BLOCKS, StatelessGenerator
from tfnpca._layers.base import Initializer, Stack
from tfnpca._layers.density import Gaussian
from tfnpca._layers.external import UserFlow
from tfnpca._layers.graph import GraphDensity
from tfnpca._layers.scaler import Scaler
from tfnpca._model.model import Model
from tfnpca.bijectors._batch_norm import BatchNormBijector
from tfnpca.bijectors._from_layers import Chain, as_bijector, as_variables

_FEW = 1024  # rows


def _on_tensorflow(model: Model) -> Model:
    return replace(model, xp=TF)


class _Components(tfp.distributions.Distribution):
    """The components' density, where the model has one of the data that does not depend on them."""

    def __init__(self, model: Model, dtype: Any, name: str = "components") -> None:
        parameters = {"model": model, "dtype": dtype, "name": name}
        kind = tfp.distributions.FULLY_REPARAMETERIZED  # it has no variables of its own
        super().__init__(tf.as_dtype(dtype), kind, False, True, parameters, name=name)
        self._get = partial(_on_tensorflow, model)  # out of the tracker's sight

    def _for(self, rows: int | None) -> Model:
        """Many rows go in blocks, to bound their memory. XLA cannot differentiate that loop."""
        model = self._get()
        if tf.__internal__.get_enclosing_xla_context() or rows is None or rows <= _FEW:
            return model
        density = model.density and cast(Any, GraphDensity(model.density))
        return replace(model, density=density, xp=TF_IN_BLOCKS)

    @classmethod
    def _parameter_properties(cls, dtype: tf.DType, num_classes: Any = None) -> dict[str, Any]:
        return {}

    def _event_shape(self) -> tf.TensorShape:
        return tf.TensorShape([self._get().scaler.features])

    def _event_shape_tensor(self) -> tf.Tensor:
        return tf.constant(self._event_shape().as_list())

    def _log_prob(self, z: tf.Tensor) -> tf.Tensor:
        model = self._for(z.shape[:-1].num_elements())
        x = model.decode(tf.cast(tf.reshape(z, [-1, model.scaler.features]), tf.float64))
        found = model.log_prob(x) - model.log_det(x)
        return tf.reshape(tf.cast(found, z.dtype), tf.shape(z)[:-1])

    def _sample_n(self, n: tf.Tensor, seed: Any = None) -> tf.Tensor:
        random = StatelessGenerator(tfp.random.sanitize_seed(seed), tf.float64)
        model = self._for(tf.get_static_value(n))
        x = model.sample(random, n, 1.0, tf.float64, snap=False)
        return tf.cast(model.encode(x), self.dtype)

    def _default_event_space_bijector(self) -> tfp.bijectors.Bijector:
        return tfp.bijectors.Identity()

    def _mean(self) -> tf.Tensor:
        return tf.zeros_like(self._stddev())

    def _stddev(self) -> tf.Tensor:
        """That of the fitted rows' components."""
        return tf.constant(self._get().spread, self.dtype)


class _Framed(Chain):
    """A model's own chain, which ends in the units of its `frame`. It takes either float dtype."""

    scaler: Scaler | None = None

    def _in_own_dtype(self, method: Any, value: Any, *args: Any, **kwargs: Any) -> tf.Tensor:
        own = next(part.dtype for part in self.bijectors if part.dtype)
        if not tf.is_tensor(value) or not value.dtype.is_floating or value.dtype == own:
            return method(value, *args, **kwargs)
        return tf.cast(method(tf.cast(value, own), *args, **kwargs), value.dtype)

    def forward(self, x: Any, *args: Any, **kwargs: Any) -> tf.Tensor:
        return self._in_own_dtype(super().forward, x, *args, **kwargs)

    def inverse(self, y: Any, *args: Any, **kwargs: Any) -> tf.Tensor:
        return self._in_own_dtype(super().inverse, y, *args, **kwargs)

    def forward_log_det_jacobian(self, x: Any, *args: Any, **kwargs: Any) -> tf.Tensor:
        return self._in_own_dtype(super().forward_log_det_jacobian, x, *args, **kwargs)

    def inverse_log_det_jacobian(self, y: Any, *args: Any, **kwargs: Any) -> tf.Tensor:
        return self._in_own_dtype(super().inverse_log_det_jacobian, y, *args, **kwargs)


class _Finite(transformed_distribution._TransformedDistribution):
    """Draws far rows in before they overflow a model's chain, as `Model.log_prob` does.

    Its parent is what `TransformedDistribution` gives for parts that are not composite tensors.
    """

    def __reduce__(self) -> tuple[Any, ...]:
        if isinstance(self.distribution, _Components):
            return type(self), (self.distribution, self.bijector)
        return _on_gaussian, (self.distribution.stddev(), self.bijector)  # TFP's does not unpickle

    def _prob(self, y: tf.Tensor, **kwargs: Any) -> tf.Tensor:
        return tf.exp(self._log_prob(y, **kwargs))

    def _log_prob(self, y: tf.Tensor, **kwargs: Any) -> tf.Tensor:
        if y.dtype != self.dtype:  # a sampler's state keeps its own dtype, and wants it back
            found = self._log_prob(tf.cast(y, self.dtype), **kwargs)
            return tf.cast(found, y.dtype) if y.dtype.is_floating else found
        if (
            scaler := getattr(self.bijector, "scaler", None)
        ) is None:  # a copy has another bijector
            return super()._log_prob(y, **kwargs)
        y = y + tf.zeros(self.event_shape, y.dtype)
        units, price = scaler.transform_bounded(tf.reshape(y, [-1, *scaler.padded]), TF)
        near = tf.cast(units * scaler.unit + scaler.offset, y.dtype)
        near = tf.where(price[:, None] > 1, near, tf.reshape(y, tf.shape(near)))
        found = super()._log_prob(tf.ensure_shape(tf.reshape(near, tf.shape(y)), y.shape), **kwargs)
        inside = tf.cast(found, tf.float64) + scaler.log_volume
        return tf.cast(
            scaler.penalised_log_prob(inside, tf.reshape(price, tf.shape(found)), TF), y.dtype
        )


def _on_gaussian(scale: tf.Tensor, bijector: tfp.bijectors.Bijector) -> _Finite:
    return _Finite(tfp.distributions.MultivariateNormalDiag(scale_diag=scale), bijector)


def layer_variables(model: Model) -> Weights:
    """The weights of the model's layers. Those that were trained are trainable."""
    own = {name: w for name, w in model.weights.items() if name.isdecimal()}
    variables = as_variables(own)
    if isinstance(model.layers[0], UserFlow):  # it reads its own
        variables["0"] = model.layers[0].init(Initializer(np.random.default_rng(0)))
    return variables


def distribution(
    model: Model, variables: Weights, dtype: str
) -> tfp.distributions.TransformedDistribution:
    """Its bijector leads from the components to the (padded) data."""
    scaler = model.scaler
    moments = scaler.offset, np.ones(scaler.features), 1 / scaler.unit
    chain = (
        [tfp.bijectors.Reshape(scaler.padded, [scaler.features])] if len(scaler.padded) > 1 else []
    )
    chain.append(BatchNormBijector(*(tf.constant(value, dtype) for value in moments)))
    chain += [as_bijector(*part, dtype) for part in Stack(model.layers).parts(variables)]
    bijector = _Framed(chain)
    bijector.scaler = scaler
    if isinstance(model.density, Gaussian):
        return _on_gaussian(tf.constant(model.spread, dtype), bijector)
    return _Finite(_Components(model, dtype), bijector)
