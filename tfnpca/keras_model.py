"""Neural-PCA (Li and Hooi, 2022) as a Keras model.

    x → flow → BatchNorm → PCA rotation → z ~ N(0, diag σ²), with σ descending

While it trains, BatchNorm and the rotation come from each batch. Afterwards they are frozen on all
the data, so that a row's result never depends on its batch.
"""

# The block is in `_training/pca_block.py`, and what adapts it to Keras in `keras_support/` there.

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
from numpy.typing import ArrayLike

from tfnpca._core.errors import InputError
from tfnpca._core.statistics import principal_axes
from tfnpca._core.tensorflow_arrays import TF, pad_components
from tfnpca._layers.base import Stack
from tfnpca._layers.scaler import Scaler
from tfnpca._saving.serving import export_flow
from tfnpca._training.keras_support.config import flow_from_config, flow_to_config
from tfnpca._training.keras_support.data import (
    Data,
    KerasBatch,
    MomentPass,
    as_array,
    flat_rows,
    is_dataset,
)
from tfnpca._training.keras_support.fitting import CalibrateAfterEpoch, WholeBatchModel
from tfnpca._training.keras_support.parameters import Parameters
from tfnpca._training.keras_support.steps import Steps
from tfnpca._training.losses.base import LossTerm
from tfnpca._training.losses.likelihood import Likelihood
from tfnpca._training.losses.reconstruction import Reconstruction
from tfnpca._training.objective import Objective
from tfnpca._training.pca_block import PCABlock
from tfnpca._training.variants import SMALLEST_SCALE, VARIANTS
from tfnpca.bijectors._arguments import check_sizes
from tfnpca.bijectors._from_layers import as_variables, gaussian_behind
from tfnpca.bijectors._to_layers import as_layers, on_float32

__all__ = ["NeuralPCAFlow"]

_BATCH_SIZE = 128  # the fewest rows in an array's default batch
_BATCH_MARGIN = 4  # that batch also has at least this many times the rows that the block needs
_MIN_CALIBRATION_STEPS = 100  # the fewest batches to calibrate on, whatever `steps_per_epoch` is


@keras.saving.register_keras_serializable(package="tfnpca")
class NeuralPCAFlow(WholeBatchModel):
    """A normalizing flow whose latent components are uncorrelated and in descending order.

    It is a `keras.Model`. `compile` it with an optimizer alone, and `fit` it on rows of about unit
    scale. The loss is the negative log-likelihood, in nats for each dimension. Calling the model,
    or `predict`, encodes.

    Args:
        flow: Any TFP bijector whose `inverse` maps data to latent, such as one of `tfnpca.flows`.
            It may compute in float64; the model's inputs and results are float32 all the same.
        event_shape: The shape of one row. Its size is the number of features.
        variant: What follows the flow. One of the paper's seven:

            - "neural-pca": BatchNorm, the PCA rotation and a descending σ.
            - "neural-pca-ig": BatchNorm, the PCA rotation and σ = 1.
            - "baseline": σ = 1 alone, which is an ordinary normalizing flow.
            - "baseline-nig": a descending σ alone.
            - "baseline-bn": BatchNorm and a descending σ.
            - "baseline-r": trained reflections and a descending σ.
            - "baseline-bn-r": BatchNorm, trained reflections and a descending σ.
        base_scale: `[features]`, the σ to train on. By default it runs evenly from 1 to 0.005.
        reconstruction: The weight of a second loss term: each row's squared error from a random
            number of leading components, over linear PCA's. Likelihood alone does not put the
            important structure first, so set it, to about 5, if you will keep only a few.
        components: How many you will keep, which that term then concentrates on.
        chunk_size: The most rows whose activations are held at once, for a very large batch.
        seed: For the reflections that two of the variants train.
        **options: For `keras.Model`, such as `name`.

    Raises:
        ValueError: An argument is out of range, or the flow refuses rows of that shape.

    Example:
        >>> import numpy as np
        >>> from tfnpca import NeuralPCAFlow
        >>> from tfnpca.flows import spline_flow
        >>> x = np.random.default_rng(0).normal(size=(256, 3))
        >>> model = NeuralPCAFlow(spline_flow(3, couplings=1, hidden=8), event_shape=(3,))
        >>> model.compile(optimizer="adam")
        >>> history = model.fit(x, batch_size=128, verbose=0)
        >>> z = model.encode(x)
        >>> bool(np.allclose(model.decode(z), x, atol=1e-3))
        True
        >>> model.decode(z[:, :1]).shape, model.log_prob(x).shape, model.sample(5).shape
        (TensorShape([256, 3]), TensorShape([256]), TensorShape([5, 3]))
    """

    def __init__(
        self,
        flow: tfp.bijectors.Bijector,
        event_shape: Sequence[int],
        *,
        variant: str = "neural-pca",
        base_scale: ArrayLike | None = None,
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
        check_sizes(features=self.features)
        if chunk_size is not None:
            check_sizes(chunk_size=chunk_size)
        self.base_scale = _base_scale(variant, base_scale, self.features)
        self._variant = variant
        self._reconstruction = reconstruction
        self._components = components

        # What is trained: the flow, then the PCA block, then the loss.
        terms = loss_terms(reconstruction, components, self.features)
        layers, flow_variables = as_layers(flow, self.event_shape)
        self.block = PCABlock(
            self.features, VARIANTS[variant].batch_norm, VARIANTS[variant].rotation
        )
        self.objective = Objective(
            Stack(layers), self.block, terms, batch_size=None, chunk_size=chunk_size
        )

        block_variables = as_variables(self.block.initial_weights(np.random.default_rng(seed)))
        weights = {"flow": flow_variables, "block": block_variables}
        self.parameters = Parameters(self.objective, weights, self.base_scale)
        # Keras trains and saves the variables that it finds in attributes, in this order.
        self.learned = self.parameters.learned
        self.frozen = self.parameters.frozen
        self.measured = self.parameters.measured

        self._steps = Steps(
            self.objective, self.parameters, self.event_shape, self.block.min_batch_size
        )
        self._output_moments = MomentPass(self._steps.flow_outputs, self.distribute_strategy)
        self._track(_metric_names(terms))
        self.built = True

    # The fitted model

    @property
    def distribution(self) -> tfp.distributions.TransformedDistribution:
        """The model as `MultivariateNormalDiag` through `Chain([flow, batch_norm, pca])`.

        It reads the model's live variables. Where the flow's latent values are not vectors, a
        `Reshape` follows the flow. It is in float32, so a float64 flow stands within a bijector
        that casts.
        """
        flow = on_float32(self.flow, self.objective.flow.layers, self.event_shape)
        bijectors = [flow]
        latent_shape = flow.inverse_event_shape(self.event_shape)
        if len(latent_shape) != 1:
            bijectors.append(tfp.bijectors.Reshape(latent_shape, [self.features]))
        block, base_scale = self.parameters.frozen_block()
        return gaussian_behind(bijectors + block, base_scale)

    def encode(self, x: ArrayLike) -> tf.Tensor:
        """Maps rows to their components.

        Args:
            x: `[..., *event_shape]`.

        Returns:
            `[..., features]`, in float32. The first components have the most variance.
        """
        return self.distribution.bijector.inverse(TF.asarray(x, tf.float32))

    def decode(self, z: ArrayLike) -> tf.Tensor:
        """Maps components back to rows. With all of them it undoes `encode`.

        Args:
            z: `[..., k]`, any number of leading components. The others count as zero.

        Returns:
            `[..., *event_shape]`, in float32.

        Raises:
            ValueError: `z` has more components than the model.
        """
        leading = TF.asarray(z, tf.float32)
        k = leading.shape[-1]
        if k is not None and k > self.features:
            raise InputError(f"z has {k} components; the model has {self.features}.")
        return self.distribution.bijector.forward(pad_components(leading, self.features))

    def log_prob(self, x: ArrayLike) -> tf.Tensor:
        """Scores rows.

        Args:
            x: `[..., *event_shape]`.

        Returns:
            `[...]`, the log-density of each row, in nats.
        """
        return self.distribution.log_prob(TF.asarray(x, tf.float32))

    def sample(self, count: int, seed: int | ArrayLike | None = None) -> tf.Tensor:
        """Draws new rows.

        Args:
            count: How many.
            seed: As in TFP: an integer, or a stateless pair of them.

        Returns:
            `[count, *event_shape]`, in float32.
        """
        return self.distribution.sample(count, seed=seed)

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return self.encode(x)

    def compute_output_shape(self, input_shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return input_shape[0], self.features

    # Training

    def fit(
        self,
        x: Data | None = None,
        y: object = None,
        batch_size: int | None = None,
        epochs: int = 1,
        verbose: str | int = "auto",
        callbacks: Sequence[keras.callbacks.Callback] | None = None,
        validation_split: float = 0.0,
        validation_data: Data | None = None,
        **options: Any,
    ) -> keras.callbacks.History:
        """Trains with Keras's `fit`, and then calls `calibrate`.

        With validation data or callbacks, it also calibrates after each epoch.

        Do not compare `loss` with `val_loss`. `loss` is under the fixed `base_scale`, whose
        smallest σ can put it in the thousands. `val_loss` is under the calibrated σ, as `log_prob`
        is. Follow each from epoch to epoch.

        Args:
            x: An array `[rows, *event_shape]`, or a `tf.data.Dataset` of such batches.
            y: Labels are never read, here or in a dataset.
            batch_size: For an array. The PCA rotation needs more rows than features, so the
                default is over four times as many, and at least 128. A batch with too few rows,
                as the last may be, is skipped.
            epochs: The passes over the data.
            verbose: As in Keras.
            callbacks: As in Keras.
            validation_split: The share of an array's last rows to validate on, from 0 to below 1.
            validation_data: An array or a dataset. Its loss uses the frozen statistics.
            **options: For Keras's `fit`. With `steps_per_epoch`, calibration reads that many
                batches of a dataset, and at least 100.

        Returns:
            Keras's history of the loss. With `reconstruction` it has each term too.

        Raises:
            ValueError: The data has the wrong type or shape, `validation_split` is out of range, or
                no batch had enough rows.
        """
        if not 0 <= validation_split < 1:
            raise InputError(
                f"validation_split must be at least 0 and below 1; got {validation_split}."
            )
        if is_dataset(x):
            options.setdefault("shuffle", False)  # or Keras warns that it cannot
        else:
            x = as_array(x)
            batch_size = batch_size or max(_BATCH_SIZE, _BATCH_MARGIN * self.block.min_batch_size)
            if validation_split and validation_data is None:
                x, validation_data = np.split(x, [int(len(x) * (1 - validation_split))])

        steps = options.get("steps_per_epoch")
        if steps:
            steps = max(steps, _MIN_CALIBRATION_STEPS)
        has_reconstruction = any(isinstance(term, Reconstruction) for term in self.objective.terms)
        if has_reconstruction:
            self._measure_linear_pca(x, steps)

        calibrate = partial(self.calibrate, x, steps)
        is_watched = bool(callbacks) or validation_data is not None
        after_epoch = CalibrateAfterEpoch(
            calibrate if is_watched else None, self.block.min_batch_size
        )
        history = super().fit(
            x,
            batch_size=batch_size,
            epochs=epochs,
            verbose=verbose,
            callbacks=[after_epoch, *(callbacks or ())],
            validation_data=validation_data,
            **options,
        )
        calibrate()  # a callback or the optimizer may have put other weights in place at the end
        return history

    def calibrate(self, data: Data, steps: int | None = None) -> None:
        """Freezes BatchNorm, the rotation and σ, on one pass over the data.

        `fit` does this. Call it yourself only after changing the weights in another way.

        Args:
            data: An array `[rows, *event_shape]`, or a `tf.data.Dataset` of such batches.
            steps: The most batches to read of a dataset. One without an end needs it.

        Raises:
            ValueError: The data has the wrong type or shape, or fewer than two rows.

        Example:
            With the identity for a flow, the model is PCA of the standardised columns.

            >>> import numpy as np
            >>> import tensorflow_probability as tfp
            >>> from tfnpca import NeuralPCAFlow
            >>> x = np.random.default_rng(0).normal(size=(500, 2)) @ [[1, 1], [0, 1]]
            >>> model = NeuralPCAFlow(tfp.bijectors.Identity(), event_shape=(2,))
            >>> model.calibrate(x)
            >>> np.abs(np.cov(model.encode(x), rowvar=False)).round(1)
            array([[1.7, 0. ],
                   [0. , 0.3]])
        """
        mean, covariance = self._output_moments(data, steps)
        weights = self.parameters.read_weights()["block"]
        self.parameters.freeze(self.block.from_moments(weights, mean, covariance, self.base_scale))

    def train_step(self, data: KerasBatch) -> dict[str, tf.Tensor]:
        """One update, with BatchNorm and the rotation from this batch, over all the replicas."""
        step = self.optimizer.iterations
        gradients, terms = self._steps.gradients(data, step, self.trainable_weights)
        self._apply_gradients(gradients)
        return self._report(terms)

    def test_step(self, data: KerasBatch) -> dict[str, tf.Tensor]:
        """The loss with the frozen statistics and the calibrated σ, not the σ of training."""
        return self._report(self._steps.validation_terms(data, self.optimizer.iterations))

    def _measure_linear_pca(self, data: Data, steps: int | None) -> None:
        """The reconstruction term is relative to linear PCA's error."""
        rows = partial(flat_rows, event_shape=self.event_shape)
        _, covariance = MomentPass(rows, self.distribute_strategy)(data, steps)
        variances, _ = principal_axes(covariance)
        self.parameters.set_linear_variances(variances)

    # Saving

    def export(self, filepath: str | PathLike[str], format: str = "tf_saved_model") -> None:
        """Writes a SavedModel with `encode`, `decode`, `log_prob` and `sample`.

        It needs only TensorFlow, and has the interface of any other that tfnpca writes. Unlike
        Keras's `save`, this takes any flow, and not only those of tfnpca.

        Args:
            filepath: The folder to write. It appears whole or not at all, and replaces an earlier
                export.
            format: Only "tf_saved_model".

        Raises:
            ValueError: For another format, or if `filepath` holds anything but an earlier export.
        """
        if format != "tf_saved_model":
            raise InputError(f"NeuralPCAFlow exports only a tf_saved_model, not {format!r}.")
        model = self.parameters.as_model(Scaler.identity(self.event_shape))
        export_flow(model, Path(filepath))

    def get_config(self) -> dict[str, Any]:
        return {
            "flow": flow_to_config(self.flow),
            "event_shape": list(self.event_shape),
            "base_scale": self.base_scale.tolist(),
            "variant": self._variant,
            "reconstruction": self._reconstruction,
            "components": self._components,
            "chunk_size": self.objective.chunk_size,
            "name": self.name,
            "trainable": self.trainable,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        arguments = config | {"flow": flow_from_config(config["flow"])}
        return cls(**arguments)


def loss_terms(
    reconstruction: float, components: int | None, features: int
) -> tuple[LossTerm, ...]:
    """The paper's one term, and reconstruction if it has a weight."""
    if not 0 <= reconstruction < math.inf:
        raise InputError(f"reconstruction must be finite and not negative; got {reconstruction}.")
    if components is not None and components not in range(1, features + 1):
        raise InputError(
            f"components must be a whole number from 1 to {features}; got {components!r}."
        )
    terms: list[LossTerm] = [Likelihood()]
    if reconstruction and features > 1:
        terms.append(Reconstruction.up_to(components, features, reconstruction))
    return tuple(terms)


def _metric_names(terms: tuple[LossTerm, ...]) -> list[str]:
    """The loss and, if it is a sum, each of its terms."""
    if len(terms) == 1:
        return ["loss"]
    return ["loss", *(term.name for term in terms)]


def _base_scale(variant: str, given: ArrayLike | None, features: int) -> np.ndarray:
    """The σ that was given, or else the variant's own."""
    if variant not in VARIANTS:
        raise InputError(f"variant must be one of {', '.join(VARIANTS)}; got {variant!r}.")
    if given is None:
        smallest = 1 if VARIANTS[variant].isotropic else SMALLEST_SCALE
        return np.linspace(1, smallest, features)
    scale = np.asarray(given, float)
    is_positive = np.isfinite(scale) & (scale > 0)
    if scale.shape != (features,) or not is_positive.all() or (np.diff(scale) > 0).any():
        raise InputError(f"base_scale must be {features} positive values that never rise.")
    return scale
