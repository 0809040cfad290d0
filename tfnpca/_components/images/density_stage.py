"""The stage that trains an image's density: a spline flow on the pixels, for likelihood alone."""

from dataclasses import dataclass, replace

import numpy as np
from sklearn.isotonic import isotonic_regression

from tfnpca._components.flows.stage import FlowStage, trainable_flow
from tfnpca._components.metrics import bits_per_dimension, log_probs
from tfnpca._components.outcome import Outcome
from tfnpca._components.selection import best_weights, is_validation_step
from tfnpca._components.training_data import TrainingData
from tfnpca._core.arrays import NUMPY
from tfnpca._core.specs import Weights
from tfnpca._core.streams import Stream
from tfnpca._layers.base import Initializer, Stack
from tfnpca._layers.density import Gaussian
from tfnpca._layers.flow_density import FlowDensity
from tfnpca._layers.flow_model import BlockStatistics, FlowModel
from tfnpca._layers.graph import GraphLayer
from tfnpca._layers.pixel_flow import PixelFlow, PixelLevel
from tfnpca._training.loop import train
from tfnpca._training.objective import single_layer_weights
from tfnpca._training.pca_block import principal_block
from tfnpca._training.run import Run
from tfnpca._training.schedule import Schedule
from tfnpca._training.trainer import Trainer
from tfnpca.keras_model import NeuralPCAFlow


@dataclass(frozen=True)
class PixelStageSettings:
    """The splines' knots, and how much is measured.

    Attributes:
        grey_bins: How many bins the range of grey levels is first cut into.
        dark_knots: The darkest of those is cut again, at these shares of its width.
        knot_images: The sample whose grey levels place the knots.
        validations: How many times a run is validated.
        calibration_images: The sample that gives the PCA block's statistics.
    """

    grey_bins: int = 19
    dark_knots: tuple[float, ...] = (0.2, 0.5)
    knot_images: int = 500
    validations: int = 4
    calibration_images: int = 20_000


SETTINGS = PixelStageSettings()


def with_density(
    outcome: Outcome,
    levels: tuple[PixelLevel, ...],
    schedule: Schedule,
    data: TrainingData,
    run: Run,
) -> Outcome:
    """Trains the flow, and adds it to the outcome if the validation rows prefer it to a Gaussian.

    Otherwise the density is left to the mixture.
    """
    stage = PixelStage(levels, schedule, data, run)
    model = stage.build_model(train(stage, run), outcome.model)
    log_prob = log_probs(model, data.validation).mean()
    gaussian_log_prob = log_probs(data.baseline, data.validation).mean()
    if not log_prob > gaussian_log_prob:  # also if it is NaN
        return outcome.for_mixture()
    weights = outcome.validated.weights | {"density": model.weights["density"]}
    validated = replace(outcome.validated, density=model.density, weights=weights)
    return outcome._replace(model=model, validated=validated)


def grey_knots(data: TrainingData) -> np.ndarray:
    """The knots of every pixel's spline, in the data's units and counted from the darkest level.

    Dequantisation spreads each grey level over an interval, and the knots lie between intervals.
    The two darkest levels and the brightest get bins of their own. The other knots are quantiles of
    an equal mixture: the grey pixels, and a uniform distribution.
    """
    darkest = data.statistics.low.min()
    level_width = data.scaler.noise.max()
    brightest_level = np.ceil((data.statistics.high.max() - darkest) / level_width)

    pixels = data.training.sample(SETTINGS.knot_images).take().ravel().astype(float)
    levels = (pixels - darkest) / level_width
    greys = levels[(levels > 0.5) & (levels < brightest_level - 0.5)]
    uniform = np.linspace(0, brightest_level, max(len(greys), 2))
    quantiles = np.quantile(np.r_[greys, uniform], np.linspace(0, 1, SETTINGS.grey_bins + 1))
    dark = quantiles[1] * np.array(SETTINGS.dark_knots)

    # Each knot lies half a level below the first level of its bin.
    first_levels = np.r_[1, 2, dark, quantiles, brightest_level, brightest_level + 1]
    first_levels = np.unique(np.clip(np.rint(first_levels), 0, brightest_level + 1))
    return np.asarray((first_levels - 0.5) * level_width)


class PixelStage(FlowStage):
    """Trains the flow, and keeps the checkpoint with the best validation likelihood.

    A batch has far fewer images than pixels, so it cannot give a rotation. The flow trains on a
    standard Gaussian, as the paper's baseline does, and `build_model` finds the PCA block
    afterwards. Its `progress` has the "best" weights and their "best_bits".
    """

    name = "density"

    def __init__(
        self, levels: tuple[PixelLevel, ...], schedule: Schedule, data: TrainingData, run: Run
    ) -> None:
        scaler = data.scaler
        seed = data.fitter.seed
        knots = grey_knots(data)
        self._monitor = run.monitor
        self._layer = PixelFlow(scaler.shape, levels, len(knots) - 1)

        weights = self._layer.init(
            Initializer(np.random.default_rng([seed, Stream.PIXEL_FLOW_WEIGHTS]))
        )
        weights["knots"] = knots / scaler.unit[0]
        weights["offset"] = (scaler.offset - data.statistics.low.min()) / scaler.unit
        flow = trainable_flow((self._layer,), {"0": weights}, scaler.shape)
        model = NeuralPCAFlow(flow, scaler.shape, variant="baseline")
        super().__init__(model, data, schedule, seed + 1)  # so its batches are not the components'

    def after_step(self, step: int, trainer: Trainer) -> bool:
        if is_validation_step(step, self.schedule.steps, SETTINGS.validations):
            weights = trainer.read("weights")
            bits = self._validation_bits(weights)
            if bits < self.progress.get("best_bits", np.inf):
                self.progress |= {"best_bits": bits, "best": weights}
            self._monitor.on_validation(step, {"bits_per_dimension": bits})
        return False

    def final_weights(self, trainer: Trainer) -> Weights:
        return best_weights(self, trainer)

    def build_model(self, weights: Weights, model: FlowModel) -> FlowModel:
        """`model` with this flow as its density. The PCA block takes up any correlation left."""
        block = self._block(weights)
        flow = self.frozen_model(weights, block)

        values_per_row = self._layer.bins * flow.scaler.features
        density = FlowDensity(start=0, stop=0, flow=Stack(flow.layers), units=values_per_row)
        by_place = {str(place): flow.weights[str(place)] for place in range(len(flow.layers))}
        density_weights = {"flow": by_place, "scale": block.base_scale}
        return replace(model, density=density, weights=model.weights | {"density": density_weights})

    def _block(self, weights: Weights) -> BlockStatistics:
        """The training rows give the axes, and the validation rows the variances along them.

        The rows that gave the axes would exaggerate how those variances differ.
        """
        rows = self.data.training.sample(SETTINGS.calibration_images)
        moments = self.output_moments((GraphLayer(self._layer),), weights, rows)
        block = principal_block(moments.mean, moments.covariance, np.ones(len(moments.mean)))
        outputs, _ = self._validation_outputs(weights)
        z = (outputs - block.mean) @ block.rotation
        variances = isotonic_regression(np.square(z).mean(axis=0), increasing=False)
        return block._replace(base_scale=np.sqrt(variances))

    def _validation_bits(self, weights: Weights) -> float:
        """The validation rows' bits per dimension, with a standard Gaussian after the flow."""
        scaler = self.data.scaler
        outputs, log_det = self._validation_outputs(weights)
        log_prob = Gaussian(start=0, stop=0).log_prob(
            NUMPY, {"scale": np.ones(scaler.features)}, outputs
        )
        return bits_per_dimension(log_prob + log_det - scaler.log_volume, scaler.features)

    def _validation_outputs(self, weights: Weights) -> tuple[np.ndarray, np.ndarray]:
        """The flow's outputs and log-determinants for the dequantised validation rows."""
        layer = GraphLayer(self._layer)
        outputs = []
        log_dets = []
        for x in self.data.dequantised(self.data.validation):
            output, log_det = layer.inverse_and_log_det(
                NUMPY, single_layer_weights(weights), x.astype("f4")
            )
            outputs.append(output)
            log_dets.append(log_det)
        return np.concatenate(outputs), np.concatenate(log_dets)
