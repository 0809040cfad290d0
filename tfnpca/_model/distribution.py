"""A model as TFP's objects: an estimator's `distribution_` and `bijector_`."""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
from tensorflow_probability.python.distributions import transformed_distribution

from tfnpca._core.specs import Weights
from tfnpca._core.tensorflow_arrays import TF, TF_IN_BLOCKS, StatelessGenerator
from tfnpca._layers.base import Initializer, Layer, Stack
from tfnpca._layers.density import Density, Gaussian
from tfnpca._layers.external import UserFlow
from tfnpca._layers.graph import GraphDensity
from tfnpca._layers.scaler import Scaler
from tfnpca._model.model import Model
from tfnpca.bijectors._batch_norm import BatchNormBijector
from tfnpca.bijectors._from_layers import Chain, as_bijector, as_variables
from tfnpca.bijectors._to_layers import BijectorAdapter

_MAX_UNBLOCKED_ROWS = 1024  # more go through the density in blocks, to bound their memory


class CopiedLayers(NamedTuple):
    """A model's layers with variables of their own, which can change without changing the model."""

    layers: tuple[Layer, ...]
    variables: Weights


def distribution(
    model: Model, copied: CopiedLayers, dtype: str
) -> tfp.distributions.TransformedDistribution:
    """The model's density. Its bijector leads from the components to the (padded) data.

    Args:
        model: One that takes plain numbers, as `Model.on_indicators` does.
        copied: Its layers, from `copy_layers`.
        dtype: The bijector's dtype.
    """
    scaler = model.scaler
    parts = []
    if len(scaler.padded) > 1:
        parts.append(tfp.bijectors.Reshape(scaler.padded, [scaler.features]))
    mean = tf.constant(scaler.offset, dtype)
    variance = tf.constant(np.ones(scaler.features), dtype)
    parts.append(BatchNormBijector(mean, variance, tf.constant(1 / scaler.unit, dtype)))
    for layer, weights in Stack(copied.layers).parts(copied.variables):
        parts.append(as_bijector(layer, weights, dtype))
    bijector = ModelBijector(parts)
    bijector.scaler = scaler
    if isinstance(model.density, Gaussian):
        return _on_gaussian(tf.constant(model.spread, dtype), bijector)
    return ModelDistribution(ComponentDistribution(model, dtype), bijector)


def copy_layers(model: Model) -> CopiedLayers:
    """The weights that were trained become trainable variables."""
    weights = {name: tree for name, tree in model.weights.items() if name.isdecimal()}
    variables = as_variables(weights)
    first, *rest = model.layers
    if isinstance(first, UserFlow):  # a user's bijector has variables already
        first = _copy_user_flow(first, model.scaler.features)
        variables["0"] = first.init(Initializer(np.random.default_rng(0)))
    return CopiedLayers((first, *rest), variables)


def _copy_user_flow(layer: UserFlow, features: int) -> UserFlow:
    """The layer around a copy of its bijector. A loaded model has only a graph, and shares it."""
    if not isinstance(layer.flow, BijectorAdapter):
        return layer
    with tf.init_scope():  # the first use may be in a `tf.function`
        return UserFlow(BijectorAdapter(copy.deepcopy(layer.flow.bijector), (features,)))


class ModelBijector(Chain):
    """The chain of a model's scaler and layers. Unlike TFP's, it takes either float dtype."""

    scaler: Scaler | None = None

    def _in_own_dtype(
        self, method: Callable[..., tf.Tensor], value: tf.Tensor, *args: Any, **kwargs: Any
    ) -> tf.Tensor:
        dtype = next(part.dtype for part in self.bijectors if part.dtype)
        if not tf.is_tensor(value) or not value.dtype.is_floating or value.dtype == dtype:
            return method(value, *args, **kwargs)
        return tf.cast(method(tf.cast(value, dtype), *args, **kwargs), value.dtype)

    def forward(self, x: tf.Tensor, *args: Any, **kwargs: Any) -> tf.Tensor:
        return self._in_own_dtype(super().forward, x, *args, **kwargs)

    def inverse(self, y: tf.Tensor, *args: Any, **kwargs: Any) -> tf.Tensor:
        return self._in_own_dtype(super().inverse, y, *args, **kwargs)

    def forward_log_det_jacobian(self, x: tf.Tensor, *args: Any, **kwargs: Any) -> tf.Tensor:
        return self._in_own_dtype(super().forward_log_det_jacobian, x, *args, **kwargs)

    def inverse_log_det_jacobian(self, y: tf.Tensor, *args: Any, **kwargs: Any) -> tf.Tensor:
        return self._in_own_dtype(super().inverse_log_det_jacobian, y, *args, **kwargs)


class ModelDistribution(transformed_distribution._TransformedDistribution):
    """Moves far rows in before they overflow the bijector, as `Model.log_prob` does.

    Its parent is what `TransformedDistribution` gives for parts that are not composite tensors.
    """

    def __reduce__(self) -> tuple[Callable[..., object], tuple[object, ...]]:
        if isinstance(self.distribution, ComponentDistribution):
            return type(self), (self.distribution, self.bijector)
        return _on_gaussian, (self.distribution.stddev(), self.bijector)  # TFP's does not unpickle

    def _prob(self, y: tf.Tensor, **kwargs: Any) -> tf.Tensor:
        return tf.exp(self._log_prob(y, **kwargs))

    def _log_prob(self, y: tf.Tensor, **kwargs: Any) -> tf.Tensor:
        if y.dtype != self.dtype:  # a sampler's state keeps its own dtype, and wants it back
            log_prob = self._log_prob(tf.cast(y, self.dtype), **kwargs)
            return tf.cast(log_prob, y.dtype) if y.dtype.is_floating else log_prob
        scaler = getattr(self.bijector, "scaler", None)
        if scaler is None:  # a user's `copy` with another bijector
            return super()._log_prob(y, **kwargs)

        y = y + tf.zeros(self.event_shape, y.dtype)  # broadcasts it to whole events
        near, penalty = _moved_in(scaler, y)
        log_prob = super()._log_prob(near, **kwargs)
        of_scaled = tf.cast(log_prob, tf.float64) + scaler.log_volume
        penalty = tf.reshape(penalty, tf.shape(log_prob))
        return tf.cast(scaler.penalised_log_prob(of_scaled, penalty, TF), y.dtype)


def _moved_in(scaler: Scaler, y: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """`y` with its far rows moved in and the others exactly as they are, and each row's penalty."""
    scaled, penalty = scaler.transform_bounded(tf.reshape(y, [-1, *scaler.padded]), TF)
    moved = tf.cast(scaled * scaler.unit + scaler.offset, y.dtype)
    vectors = tf.where(penalty[:, None] > 1, moved, tf.reshape(y, tf.shape(moved)))
    return tf.ensure_shape(tf.reshape(vectors, tf.shape(y)), y.shape), penalty


def _on_gaussian(scale: tf.Tensor, bijector: tfp.bijectors.Bijector) -> ModelDistribution:
    return ModelDistribution(tfp.distributions.MultivariateNormalDiag(scale_diag=scale), bijector)


def _on_tensorflow(model: Model) -> Model:
    return replace(model, xp=TF)


class ComponentDistribution(tfp.distributions.Distribution):
    """The density of the components, for a model whose density is of the data and not of them.

    It follows by the change of variables, so the bijector takes it back to the model's own.
    """

    def __init__(self, model: Model, dtype: tf.DType | str, name: str = "components") -> None:
        super().__init__(
            dtype=tf.as_dtype(dtype),
            reparameterization_type=tfp.distributions.FULLY_REPARAMETERIZED,  # it has no variables
            validate_args=False,
            allow_nan_stats=True,
            parameters={"model": model, "dtype": dtype, "name": name},
            name=name,
        )
        # Behind a function, or `tf.Module` would wrap each of its dictionaries to track it.
        self._model = partial(_on_tensorflow, model)

    def _model_for(self, rows: int | None) -> Model:
        """The model to run on so many rows.

        Many rows go in blocks, but not under XLA, which cannot differentiate that loop.
        """
        model = self._model()
        is_compiled = tf.__internal__.get_enclosing_xla_context()
        if is_compiled or rows is None or rows <= _MAX_UNBLOCKED_ROWS:
            return model
        density = cast(Density, GraphDensity(model.density)) if model.density else None
        return replace(model, density=density, xp=TF_IN_BLOCKS)

    @classmethod
    def _parameter_properties(
        cls, dtype: tf.DType, num_classes: int | None = None
    ) -> dict[str, tfp.util.ParameterProperties]:
        return {}

    def _event_shape(self) -> tf.TensorShape:
        return tf.TensorShape([self._model().scaler.features])

    def _event_shape_tensor(self) -> tf.Tensor:
        return tf.constant(self._event_shape().as_list())

    def _log_prob(self, z: tf.Tensor) -> tf.Tensor:
        model = self._model_for(z.shape[:-1].num_elements())
        vectors = tf.cast(tf.reshape(z, [-1, model.scaler.features]), tf.float64)
        x = model.decode(vectors)
        log_prob = model.log_prob(x) - model.log_det(x)
        return tf.reshape(tf.cast(log_prob, z.dtype), tf.shape(z)[:-1])

    def _sample_n(self, n: tf.Tensor, seed: tf.Tensor | int | None = None) -> tf.Tensor:
        random = StatelessGenerator(tfp.random.sanitize_seed(seed), tf.float64)
        model = self._model_for(tf.get_static_value(n))
        x = model.sample(random, n, temperature=1.0, dtype=tf.float64, snap=False)
        return tf.cast(model.encode(x), self.dtype)

    def _default_event_space_bijector(self) -> tfp.bijectors.Bijector:
        return tfp.bijectors.Identity()

    def _mean(self) -> tf.Tensor:
        return tf.zeros_like(self._stddev())

    def _stddev(self) -> tf.Tensor:
        """The standard deviations of the fitted rows' components."""
        return tf.constant(self._model().spread, self.dtype)
