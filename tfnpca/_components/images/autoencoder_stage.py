"""The stage that trains an image's components: an invertible autoencoder, for every k at once."""

from dataclasses import fields

import numpy as np
import tensorflow as tf

from tfnpca._components.images.calibration import Spectrum, calibrated
from tfnpca._components.images.descriptor import describe, most_alike
from tfnpca._components.linear import descending
from tfnpca._components.metrics import doubling, errors
from tfnpca._components.selection import RowScores, ValidatedStage, gain
from tfnpca._components.training_data import TrainingData
from tfnpca._core.rows import Rows
from tfnpca._core.specs import Batch, State, Weights
from tfnpca._core.statistics import principal_axes, scaled
from tfnpca._core.streams import Stream
from tfnpca._layers.base import Initializer, Stack
from tfnpca._layers.flow_model import FlowModel
from tfnpca._layers.image_autoencoder import CodeOnly, ImageAutoencoder
from tfnpca._training.batches import ShuffledBatches
from tfnpca._training.losses.base import Encoded, LossTerm
from tfnpca._training.losses.neighbors import Neighbors
from tfnpca._training.losses.whiteness import Whiteness
from tfnpca._training.objective import (
    Objective,
    TrainingBlock,
    as_single_layer,
    single_layer_weights,
)
from tfnpca._training.run import Run

_SMALLEST_CONTRAST_BATCH = 4  # for the terms that compare a batch's rows with each other
_CALIBRATION_ROWS = 4000  # for a checkpoint; the final model is calibrated on all the rows
_COORDINATE_UNIT = 1.5  # the half-whitened coordinates are divided by this


class Standardized(TrainingBlock):
    """Divides the code by the standard deviations that it starts with."""

    def __call__(self, w: Weights, state: State, h: tf.Tensor) -> Encoded:
        def decode(z: tf.Tensor) -> tf.Tensor:
            return z * state["spread"]

        z = h / state["spread"]
        return Encoded(z, decode, log_prob=0.0, whitened=z)


class ImageAutoencoderStage(ValidatedStage):
    """Trains the autoencoder, and keeps the checkpoint with the lowest validation error.

    Args:
        layer: The autoencoder.
        coordinates: How many principal coordinates its encoder reads.
        terms: The loss terms.
        data: The images. Its fitter gives the schedule and the seed.
        run: Gives the monitor, and any model to start from.
    """

    name = "components"

    def __init__(
        self,
        layer: ImageAutoencoder,
        coordinates: int,
        terms: tuple[LossTerm, ...],
        data: TrainingData,
        run: Run,
    ) -> None:
        super().__init__(data.fitter.schedule, run.monitor)
        self._layer = layer
        self._data = data

        batch_size = self.schedule.batch_size
        if batch_size < _SMALLEST_CONTRAST_BATCH:
            terms = tuple(term for term in terms if not isinstance(term, Neighbors | Whiteness))
        self.objective = Objective(Stack((_code_only(layer),)), Standardized(), terms, batch_size)

        self._descriptors = describe(data.training, data.training_statistics)
        is_paired = any(isinstance(term, Neighbors) for term in terms)
        neighbors = most_alike(self._descriptors) if is_paired else None
        self._batches = ShuffledBatches(len(data.training), batch_size, data.fitter.seed, neighbors)

        if run.warm_start and not run.warm_start.model.linear:
            weights, self._pca = _from_earlier_model(run.warm_start.model, data)
        else:
            weights, self._pca = _from_linear_pca(layer, coordinates, data)
        weights |= _grey_range(data)
        state = self._initial_state(weights["read"])
        self.initial_variables = {"weights": as_single_layer(weights), "state": state}

        self.ks = doubling(min(data.fitter.components or layer.code_size, layer.code_size))
        self.baseline = self._scores_of(data.baseline)

    def batch(self, step: int) -> Batch:
        positions = self._batches.positions(step)
        rng = self._batches.rng(step)
        batch = self._data.batch(positions, rng) | self.objective.draw(rng)
        return batch | {"descriptors": np.asarray(self._descriptors[positions])}

    def build_model(self, weights: Weights, rows: Rows | None = None) -> FlowModel:
        """The model with the stage's weights, measured on `rows` or else on some training rows."""
        rows = rows or self._data.training.sample(_CALIBRATION_ROWS)
        return calibrated(self._layer, single_layer_weights(weights), self._pca, self._data, rows)

    def scores(self, weights: Weights) -> RowScores:
        return self._scores_of(self.build_model(weights))

    def gain_of(self, scores: RowScores) -> float:
        return gain(scores, self.baseline, error_weight=1.0, features=self._layer.features)

    def _scores_of(self, model: FlowModel) -> RowScores:
        """The model's validation errors. The density has its own stage, so its scores are 0."""
        validation = self._data.validation
        zeros = np.zeros(len(validation))
        return RowScores(errors(model, validation, self.ks), log_prob=zeros, clean_log_prob=zeros)

    def _initial_state(self, read: np.ndarray) -> State:
        """The first state of the loss terms, which see only the code, and of `Standardized`."""
        code_size = self._layer.code_size
        statistics = self._data.loss_statistics(self._descriptors.shape[1])
        state = self.objective.initial_state(statistics._replace(unit=statistics.unit[:code_size]))
        variances = np.diag(read.T @ self._data.covariance @ read)[:code_size]
        return state | {"block": {"spread": np.sqrt(variances).astype("f4")}}


def half_whitened_basis(
    pca: Spectrum, error_scale: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The matrices that read the first principal coordinates of scaled images, and write them back.

    The coordinates go only halfway to whitened, so that the networks still see which are large.

    Returns:
        `[features, count]` and `[count, features]`.
    """
    axes = pca.axes[:, :count]
    spread = np.sqrt(pca.variances[:count])
    unit = _COORDINATE_UNIT * np.sqrt(spread * error_scale[0])
    read = error_scale[:, None] * axes / unit
    write = unit[:, None] * axes.T / error_scale
    return read, write


def _code_only(layer: ImageAutoencoder) -> CodeOnly:
    return CodeOnly(**{field.name: getattr(layer, field.name) for field in fields(layer)})


def _from_linear_pca(
    layer: ImageAutoencoder, coordinates: int, data: TrainingData
) -> tuple[Weights, Spectrum]:
    """New weights, whose code is the first principal coordinates, and the axes of those."""
    weights = layer.init(Initializer(np.random.default_rng([data.fitter.seed, Stream.WEIGHTS])))
    error_scale = data.scaler.error_scale
    variances, axes = principal_axes(scaled(data.covariance, error_scale))
    pca = Spectrum(variances, axes)
    read, write = half_whitened_basis(pca, error_scale, coordinates)
    return weights | {"read": read, "write": write[: layer.code_size]}, pca


def _from_earlier_model(model: FlowModel, data: TrainingData) -> tuple[Weights, Spectrum]:
    """An image model's weights for today's scaler, and today's variances along its axes."""
    earlier = model.layer_weights(ImageAutoencoder)
    change = data.scaler.error_scale / model.scaler.error_scale
    weights = earlier | {
        "inner": earlier["inner"].get("0", {}),  # without the whitening that calibration added
        "read": earlier["read"] * change[:, None],
        "write": earlier["write"] / change,
    }
    axes = model.axes(data.scaler.features)
    covariance = scaled(data.covariance, data.scaler.error_scale)
    variances = np.sum(covariance @ axes * axes, axis=0)
    return weights, Spectrum(descending(variances), axes)


def _grey_range(data: TrainingData) -> Weights:
    """The darkest and the brightest level in each pixel's units. The decoder is held to them."""
    scaler = data.scaler
    return {
        "low": (data.statistics.low.min() - scaler.offset) / scaler.unit,
        "high": (data.statistics.high.max() - scaler.offset) / scaler.unit,
    }
