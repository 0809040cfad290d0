"""Neural-PCA (Li and Hooi, 2022) as a Keras model.

    x → flow → BatchNorm → PCA rotation → z ~ N(0, diag σ²), with σ descending

While it trains, BatchNorm and the rotation come from each batch (`_fitting/pca_block.py`).
Afterwards they are frozen on all the data, so that a row's result never depends on its batch.
"""

import math
from collections.abc import Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

from tfnpca._core.errors import InputError
from tfnpca._core.replicas import replica_sum
from tfnpca._core.specs import Weights, flatten, mapped
from tfnpca._core.statistics import principal_axes, tail_sums
from tfnpca._core.tensorflow_arrays import TF, graph
from tfnpca._layers.base import Stack
from tfnpca._layers.flow_model import BlockStatistics, FlowModel
from tfnpca._layers.scaler import Scaler
from tfnpca._saving.serving import export_flow
from tfnpca._training.keras_config import flow_from_config, flow_to_config
from tfnpca._training.keras_data import MomentPass, as_array, is_dataset, rows_of, spans_workers
from tfnpca._training.keras_support import AfterEpoch, Untracked, keras_variable
from tfnpca._training.losses.base import DataStatistics, Encoded, LossTerm
from tfnpca._training.losses.likelihood import Likelihood
from tfnpca._training.losses.reconstruction import Reconstruction
from tfnpca._training.objective import Objective
from tfnpca._training.pca_block import PCABlock
from tfnpca._training.variants import SMALLEST_SCALE, VARIANTS
from tfnpca.bijectors._batch_norm import BatchNormBijector
from tfnpca.bijectors._from_layers import as_variables, gaussian_behind
from tfnpca.bijectors._pca import PCABijector
from tfnpca.bijectors._to_layers import as_layers

__all__ = ["NeuralPCAFlow"]

_FEWEST_CALIBRATION_STEPS = 100  # of a dataset, however short `steps_per_epoch` is
_CUT_DRAWS = 4096  # numbers of components to keep, from which each row of a batch takes one


@keras.saving.register_keras_serializable(package="tfnpca")
class NeuralPCAFlow(keras.Model):
    """A normalizing flow whose latent components are uncorrelated and in descending order.

    `compile` it with an optimizer alone, and `fit` it on rows of about unit scale. The loss is the
    negative log-likelihood, in nats for each dimension. Labels are never read.

    Args:
        flow: Any TFP bijector whose `inverse` maps data to latent, such as one of `tfnpca.flows`.
        event_shape: That of one row.
        variant: One of the paper's seven. The others lack BatchNorm, the PCA rotation or the
            descending σ.
        base_scale: `[features]`, the σ to train on. By default it runs evenly from 1 to 0.005.
        reconstruction: The weight of a second loss term: each row's squared error from a random
            number of leading components, over linear PCA's. Likelihood alone does not put the
            important structure first, so set it, to about 5, if you will keep only a few.
        components: How many you will keep, which that term then concentrates on.
        chunk_size: The most rows whose activations are held at once, for a very large batch.
        seed: For the reflections that two of the variants train.

    >>> from tfnpca.flows import spline_flow
    >>> x = np.random.default_rng(0).normal(size=(256, 3))
    >>> model = NeuralPCAFlow(spline_flow(3, hidden=8), event_shape=(3,))
    >>> model.compile(optimizer="adam")
    >>> history = model.fit(x, batch_size=128, verbose=0)
    >>> bool(np.allclose(model.decode(model.encode(x)), x, atol=1e-3))
    True
    """

    def __init__(
        self,
        flow: tfp.bijectors.Bijector,
        event_shape: Sequence[int],
        *,
        variant: str = "neural-pca",
        base_scale: Sequence[float] | np.ndarray | None = None,
        reconstruction: float = 0.0,
        components: int | None = None,
        chunk_size: int | None = None,
        seed: int | np.random.Generator = 0,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.flow = flow
        self.event_shape = tuple(tf.TensorShape(event_shape).as_list())
        self.features = math.prod(self.event_shape)
        self.base_scale = _checked_base_scale(variant, base_scale, self.features)
        if reconstruction < 0 or not 1 <= (components or 1) <= self.features:
            raise InputError(
                f"reconstruction must not be negative, and components must be from 1 to "
                f"{self.features}; got {reconstruction} and {components}."
            )
        self._settings = {"variant": variant, "reconstruction": reconstruction}
        self._settings |= {"components": components, "chunk_size": chunk_size}

        layers, flow_variables = as_layers(flow, self.event_shape)
        block = PCABlock(self.features, VARIANTS[variant].batch_norm, VARIANTS[variant].rotation)
        terms: list[LossTerm] = [Likelihood()]
        if reconstruction and self.features > 1:
            terms.append(Reconstruction.up_to(components, self.features, reconstruction))
        self.objective = Objective(Stack(layers), block, tuple(terms), None, chunk_size)

        # Keras cannot see a bijector's variables, so it gets a wrapper of its own around each.
        block_variables = as_variables(block.initial_weights(np.random.default_rng(seed)))
        tree = {"flow": flow_variables, "block": block_variables}
        self._tree = Untracked(tree)
        self.learned = [keras_variable(name, value) for name, value in flatten(tree).items()]

        # `calibrate` sets the frozen statistics, and `fit` what the loss terms know of the data.
        ones = np.ones(self.features)
        first = BlockStatistics(0 * ones, ones, ones, np.eye(self.features), self.base_scale)
        self.frozen = [self._constant(name, value) for name, value in first._asdict().items()]
        state = self.objective.initial_state(DataStatistics(ones, ones, tail_sums(ones)))
        self._state = Untracked(mapped(partial(tf.Variable, trainable=False), state))
        self.measured = [keras_variable(*named) for named in flatten(self._state.value).items()]
        names = ["loss", *(term.name for term in terms if len(terms) > 1)]
        self._trackers = [keras.metrics.Mean(name=name) for name in names]
        self._output_moments = MomentPass(self._flow_outputs, self.distribute_strategy)
        self._compiled = Untracked({})
        self.built = True

    def _constant(self, name: str, value: np.ndarray) -> keras.Variable:
        return keras.Variable(value, dtype="float64", trainable=False, autocast=False, name=name)

    # The fitted model.

    @property
    def distribution(self) -> tfp.distributions.TransformedDistribution:
        """`MultivariateNormalDiag` through `Chain([flow, batch_norm, pca])`, on live variables.

        Where the flow's latent values are not vectors, a `Reshape` follows it.
        """
        chain = [self.flow]
        if len(latent_shape := self.flow.inverse_event_shape(self.event_shape)) != 1:
            chain.append(tfp.bijectors.Reshape(latent_shape, [self.features]))
        return self._behind(chain)

    def _behind(
        self, flow: list[tfp.bijectors.Bijector]
    ) -> tfp.distributions.TransformedDistribution:
        """The Gaussian and the frozen block, behind these bijectors."""
        live = (tfp.util.DeferredTensor(w.value, _in_float32, tf.float32) for w in self.frozen)
        mean, variance, scale, rotation, base_scale = live
        block = [BatchNormBijector(mean, variance, scale), PCABijector(rotation)]
        return gaussian_behind([*flow, *block], base_scale)

    def encode(self, x: Any) -> tf.Tensor:
        """All the components, `[..., features]`, of rows `[..., *event_shape]`."""
        return self.distribution.bijector.inverse(TF.asarray(x, tf.float32))

    def decode(self, z: Any) -> tf.Tensor:
        """The rows for any number of leading components. The others count as zero."""
        z = TF.asarray(z, tf.float32)
        if z.shape[-1] > self.features:
            raise InputError(f"z has {z.shape[-1]} components; the model has {self.features}.")
        padding = [[0, 0]] * (z.shape.rank - 1) + [[0, self.features - z.shape[-1]]]
        return self.distribution.bijector.forward(tf.pad(z, padding))

    def log_prob(self, x: Any) -> tf.Tensor:
        """The log-density of each row, in nats."""
        return self.distribution.log_prob(TF.asarray(x, tf.float32))

    def sample(self, count: int, seed: Any = None) -> tf.Tensor:
        """`seed` is as in TFP: an integer, or a stateless pair of them."""
        return self.distribution.sample(count, seed=seed)

    def call(self, x: Any) -> tf.Tensor:
        return self.encode(x)

    def compute_output_shape(self, input_shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return input_shape[0], self.features

    # Training.

    @property
    def metrics(self) -> list[keras.metrics.Metric]:
        return list(self._trackers)

    def fit(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        epochs: int = 1,
        verbose: str | int = "auto",
        callbacks: Sequence[keras.callbacks.Callback] | None = None,
        validation_split: float = 0.0,
        validation_data: Any = None,
        **options: Any,
    ) -> keras.callbacks.History:
        """Keras's `fit`, which then calls `calibrate`: after each epoch too, if anything looks.

        `x` is an array or a `tf.data.Dataset` of batches. The PCA rotation needs batches of more
        rows than features, so an array's have at least four times as many by default. A dataset's
        last batch is skipped if it is too small.
        """
        if is_dataset(x):
            options.setdefault("shuffle", False)  # or Keras warns that it cannot
        else:
            x = as_array(x)
            batch_size = batch_size or max(128, 4 * self.block.min_batch_size)
            if validation_split and validation_data is None:
                x, validation_data = np.split(x, [int(len(x) * (1 - validation_split))])
        steps = options.get("steps_per_epoch")
        steps = steps and max(steps, _FEWEST_CALIBRATION_STEPS)
        if len(self.objective.terms) > 1:
            self._measure_linear_errors(x, steps)

        calibrate = partial(self.calibrate, x, steps)
        watched = bool(callbacks) or validation_data is not None
        callbacks = [AfterEpoch(calibrate if watched else None), *(callbacks or ())]
        arguments = batch_size, epochs, verbose, callbacks
        history = super().fit(x, None, *arguments, validation_data=validation_data, **options)
        calibrate()  # a callback or the optimizer may have put other weights in place at the end
        return history

    def _maybe_symbolic_build(self, **_: Any) -> None:
        """Under a strategy, Keras starts the data only to build the model, and then drops that
        iterator. TensorFlow can crash on that, and only the optimizer has anything to build.
        """
        if self.optimizer and not self.optimizer.built:
            with self.distribute_strategy.scope():
                self.optimizer.build(self.trainable_weights)

    def calibrate(self, data: Any, steps: int | None = None) -> None:
        """Freezes BatchNorm, the rotation and σ on one pass over `data`, or over `steps` batches.

        `fit` does this. Call it yourself only after changing the weights in another way.
        """
        mean, covariance = self._output_moments(data, steps)
        block_weights = self.read_weights()["block"]
        self.freeze(self.block.from_moments(block_weights, mean, covariance, self.base_scale))

    def train_step(self, data: Any) -> dict[str, tf.Tensor]:
        batch = self._batch(data)
        context = tf.distribute.get_replica_context()
        alone = context.num_replicas_in_sync == 1
        flow_compiles = all(layer.compiles for layer in self.objective.flow.layers)
        if alone and flow_compiles and self.block.compiles():
            gradients, terms = self._compiled_gradients(batch)
        else:  # XLA cannot span replicas, so at most the flow is compiled
            gradients, terms = replica_sum(self._gradients(batch, xla=flow_compiles))

        # An optimizer clips on each replica, and then sums. One replica brings the whole gradient,
        # so that the update does not depend on their number.
        if not alone:
            is_first = tf.cast(tf.equal(context.replica_id_in_sync_group, 0), tf.float32)
            gradients = [tf.cast(is_first, gradient.dtype) * gradient for gradient in gradients]
        if gradients:
            self.optimizer.apply(gradients, self.trainable_weights)
        return self._report(terms, terms["rows"])

    def test_step(self, data: Any) -> dict[str, tf.Tensor]:
        """The same loss, with the frozen statistics."""
        batch = self._batch(data)
        x = batch["clean"]
        h, log_det = self._normalize(x)
        block = self._behind([])
        z = block.bijector.inverse(h)

        def decode(leading: tf.Tensor) -> tf.Tensor:
            return tf.reshape(self.decode(leading), [-1, self.features])

        encoded = Encoded(z, decode, block.log_prob(h) + log_det, z, batch=batch)
        state = self._state.value
        sums = {t.name: tf.reduce_sum(t(encoded, state[t.name])) for t in self.objective.terms}
        sums["loss"] = tf.add_n([term.weight * sums[term.name] for term in self.objective.terms])
        sums, rows = replica_sum([sums, tf.cast(tf.shape(x)[0], tf.float32)])
        return self._report({name: total / rows for name, total in sums.items()}, rows)

    @property
    def block(self) -> PCABlock:
        assert isinstance(self.objective.block, PCABlock)
        return self.objective.block

    def _vectors(self, data: Any) -> tf.Tensor:
        x = TF.asarray(rows_of(data), tf.float32)
        if not x.shape[1:].is_compatible_with(self.event_shape):
            raise InputError(
                f"A batch must have the shape [rows, *{self.event_shape}], and this one has "
                f"{x.shape}. Is the dataset batched?"
            )
        return tf.reshape(x, [-1, self.features])

    def _normalize(self, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The flow's `inverse` and its log-determinant, in one pass over vectors."""
        weights = mapped(partial(TF.asarray, dtype=tf.float32), self._tree.value["flow"])
        return self.objective.flow.inverse_and_log_det(TF, weights, x)

    def _flow_outputs(self, data: Any) -> tf.Tensor:
        return self._normalize(self._vectors(data))[0]

    def _batch(self, data: Any) -> Weights:
        """The rows, and the random values that the loss takes."""
        x = self._vectors(data)
        step = tf.cast(self.optimizer.iterations, tf.int32)
        seed = tf.stack([step, tf.distribute.get_replica_context().replica_id_in_sync_group])
        batch = {"clean": x, "noise": tf.zeros_like(x)}
        if self.objective.needs_probe:
            batch["probe"] = tf.random.stateless_normal(tf.shape(x), seed)
        for term in self.objective.terms[1:]:
            places = tf.random.stateless_uniform(tf.shape(x)[:1], seed, 0, _CUT_DRAWS, tf.int32)
            draws = term.draw(np.random.default_rng(0), _CUT_DRAWS)
            batch |= {name: tf.gather(values, places) for name, values in draws.items()}
        return batch

    def _gradients(self, batch: Weights, xla: bool = False) -> list[Any]:
        """This replica's share of the gradients and of the terms, and how many rows counted."""
        state = self._state.value | {"block": {"base_scale": self.base_scale.astype("f4")}}
        trained = [weight.value for weight in self.trainable_weights]
        gradients, terms, _ = self.objective.gradients(self._tree.value, trained, state, batch, xla)
        terms["rows"] = tf.cast(tf.shape(batch["clean"])[0], tf.float32)
        counts = replica_sum(terms["rows"]) >= self.block.min_batch_size

        def if_counted(value: tf.Tensor) -> tf.Tensor:
            return tf.where(counts, value, tf.zeros_like(value))

        return list(tf.nest.map_structure(if_counted, [list(gradients), terms]))

    def _compiled_gradients(self, batch: Weights) -> list[Any]:
        """`_gradients` under XLA. It is traced once, however often Keras traces the step."""
        key = str([weight.trainable for weight in self.weights])
        if key not in self._compiled.value:
            specs = {
                name: tf.TensorSpec([None, *x.shape[1:]], x.dtype) for name, x in batch.items()
            }
            self._compiled.value[key] = graph(lambda rows: self._gradients(rows), specs, xla=True)
        return list(self._compiled.value[key](batch))

    def _report(self, terms: Weights, rows: tf.Tensor) -> dict[str, tf.Tensor]:
        for tracker in self._trackers:
            tracker.update_state(terms[tracker.name], sample_weight=rows)
        # Across workers, Keras takes the mean over an axis, which a scalar lacks.
        shape = [1] if spans_workers(self.distribute_strategy) else []
        return {tracker.name: tf.reshape(tracker.result(), shape) for tracker in self._trackers}

    def _measure_linear_errors(self, data: Any, steps: int | None) -> None:
        """The reconstruction term is relative to those of PCA."""
        covariance = MomentPass(self._vectors, self.distribute_strategy)(data, steps).covariance
        ones = np.ones(self.features)
        state = self.objective.initial_state(
            DataStatistics(ones, ones, tail_sums(principal_axes(covariance)[0]))
        )
        tf.nest.map_structure(
            lambda variable, value: variable.assign(value), self._state.value, state
        )

    # Weights, for the commands' own loop and for saving.

    @property
    def parameters(self) -> Self:
        return self

    def read_weights(self) -> Weights:
        """Those of the flow under "flow", and of BatchNorm and any reflections under "block"."""
        return mapped(lambda variable: np.asarray(variable.numpy()), self._tree.value)

    def write_weights(self, weights: Weights) -> None:
        variables = flatten(self._tree.value)
        for name, value in flatten(weights).items():
            variables[name].assign(value)

    def freeze(self, block: BlockStatistics) -> None:
        """Sets the statistics."""
        for variable, value in zip(self.frozen, block, strict=True):
            variable.assign(value)

    def as_model(self, scaler: Scaler) -> FlowModel:
        """A copy as plain data, behind a change of units."""
        block = BlockStatistics(*(np.asarray(variable.numpy()) for variable in self.frozen))
        return FlowModel.of(scaler, self.objective.flow.layers, self.read_weights()["flow"], block)

    def export(self, filepath: str | PathLike[str], format: str = "tf_saved_model") -> None:
        """Writes a SavedModel with `encode`, `decode`, `log_prob` and `sample`.

        It needs only TensorFlow, and has the interface of any other that tfnpca writes.
        """
        if format != "tf_saved_model":
            raise InputError(f"NeuralPCAFlow exports only a tf_saved_model, not {format!r}.")
        model = self.as_model(Scaler.identity(self.event_shape))
        export_flow(model, Path(filepath))

    def get_config(self) -> dict[str, Any]:
        config: dict[str, Any] = {"flow": flow_to_config(self.flow)}
        config |= {"event_shape": list(self.event_shape)}
        config |= {"base_scale": self.base_scale.tolist(), **self._settings}
        return config | {"name": self.name, "trainable": self.trainable}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**config | {"flow": flow_from_config(config["flow"])})


def _in_float32(value: tf.Tensor) -> tf.Tensor:
    return tf.cast(value, tf.float32)


def _checked_base_scale(variant: str, given: Any, features: int) -> np.ndarray:
    if variant not in VARIANTS:
        raise InputError(f"variant must be one of {', '.join(VARIANTS)}; got {variant!r}.")
    if given is None:
        return np.linspace(1, 1 if VARIANTS[variant].isotropic else SMALLEST_SCALE, features)
    scale = np.asarray(given, float)
    if scale.shape != (features,) or not scale.min() > 0 or (np.diff(scale) > 0).any():
        raise InputError(f"base_scale must be {features} positive values that never rise.")
    return scale
