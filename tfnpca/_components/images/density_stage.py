"""The density stage for images: a `NeuralPCAFlow` on the pixels, trained on likelihood alone."""

from dataclasses import replace

import numpy as np
from sklearn.isotonic import isotonic_regression

from tfnpca._components.flows.stage import FlowStage, as_bijector
from tfnpca._components.metrics import bits_per_dimension, log_probs
from tfnpca._components.outcome import Outcome
from tfnpca._components.training_data import TrainingData
from tfnpca._core.arrays import NUMPY
from tfnpca._core.rows import Rows
from tfnpca._core.specs import Weights
from tfnpca._layers.base import Initializer, Stack
from tfnpca._layers.density import Gaussian
from tfnpca._layers.flow_density import FlowDensity
from tfnpca._layers.flow_model import FlowModel
from tfnpca._layers.graph import GraphLayer
from tfnpca._layers.pixel_flow import PixelFlow, PixelLevel
from tfnpca._training.loop import train
from tfnpca._training.pca_block import principal_block
from tfnpca._training.run import Run
from tfnpca._training.schedule import Schedule
from tfnpca._training.trainer import Trainer
from tfnpca.keras_model import NeuralPCAFlow

_VALIDATIONS = 4
_EVEN_PIECES = 19
_CALIBRATION_ROWS = 20_000


def with_density(
    outcome: Outcome,
    scales: tuple[PixelLevel, ...],
    schedule: Schedule,
    data: TrainingData,
    run: Run,
) -> Outcome:
    """The flow if the held-out rows prefer it to a Gaussian, and otherwise the mixture."""
    stage = PixelStage(scales, schedule, data, run)
    model = stage.calibrate(train(stage, run), outcome.model)
    ours, gaussian = (log_probs(one, data.validation).mean() for one in (model, data.baseline))
    if not ours > gaussian:
        return outcome.for_mixture()
    weights = outcome.validated.weights | {"density": model.weights["density"]}
    validated = replace(outcome.validated, density=model.density, weights=weights)
    return outcome._replace(model=model, validated=validated)


def grey_knots(data: TrainingData) -> np.ndarray:
    """Edges of the noise's bins, counted from the darkest level, in the data's units.

    The darkest and brightest levels get pieces of their own. Half of what spaces the others is
    even, and half is the share of the pixels between them.
    """
    low, width = data.statistics.low.min(), data.scaler.noise.max()
    top = np.ceil((data.statistics.high.max() - low) / width)
    levels = (data.training.sample(500).take().ravel().astype(float) - low) / width
    greys = levels[(levels > 0.5) & (levels < top - 0.5)]
    both = np.r_[greys, np.linspace(0, top, max(len(greys), 2))]
    even = np.quantile(both, np.linspace(0, 1, _EVEN_PIECES + 1))
    dark = even[1] * np.array([0.2, 0.5])
    edges = np.clip(np.rint(np.r_[1, 2, dark, even, top, top + 1]), 0, top + 1)
    return np.asarray((np.unique(edges) - 0.5) * width)


class PixelStage(FlowStage):
    """A batch has far fewer images than pixels, so it cannot give the rotation. The flow trains on
    a standard Gaussian, as the paper's baseline does, and the PCA block is found afterwards.
    """

    name = "density"

    def __init__(
        self, scales: tuple[PixelLevel, ...], schedule: Schedule, data: TrainingData, run: Run
    ) -> None:
        scaler, knots, seed = data.scaler, grey_knots(data), data.fitter.seed
        self._monitor = run.monitor
        self._layer = PixelFlow(scaler.shape, scales, len(knots) - 1)
        weights = self._layer.init(Initializer(np.random.default_rng([seed, 8])))
        weights["knots"] = knots / scaler.unit[0]
        weights["offset"] = (scaler.offset - data.statistics.low.min()) / scaler.unit
        flow = as_bijector((self._layer,), {"0": weights}, scaler.shape)
        model = NeuralPCAFlow(flow, scaler.shape, variant="baseline")
        super().__init__(model, data, schedule, seed + 1)

    def _outputs(self, weights: Weights, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """The flow's values and log-dets for the rows, dequantised."""
        layer, own = GraphLayer(self._layer), weights["flow"]["0"]
        found = [
            layer.inverse_and_log_det(NUMPY, own, x.astype("f4")) for x in self.dequantised(rows)
        ]
        values, log_dets = map(np.concatenate, zip(*found, strict=True))
        return values, log_dets

    def after_step(self, step: int, trainer: Trainer) -> bool:
        if step * _VALIDATIONS % self.schedule.steps < _VALIDATIONS:
            weights, scaler = trainer.read("weights"), self.data.scaler
            h, log_det = self._outputs(weights, self.data.validation)
            log_prob = (
                Gaussian(0, 0).log_prob(NUMPY, {"scale": np.ones(scaler.features)}, h) + log_det
            )
            bits = bits_per_dimension(log_prob - scaler.log_volume, scaler.features)
            if bits < self.progress.get("best_bits", np.inf):
                self.progress |= {"best_bits": bits, "best": weights}
            self._monitor.on_validation(step, {"bits_per_dimension": bits})
        return False

    def final_weights(self, trainer: Trainer) -> Weights:
        trainer.write({"weights": self.progress.get("best", {})})
        return trainer.read("weights")

    def calibrate(self, weights: Weights, model: FlowModel) -> FlowModel:
        """`model` with this density. BatchNorm and the rotation take up any correlation left."""
        scaler = self.data.scaler
        moments = self.output_moments(
            (GraphLayer(self._layer),), weights, self.data.training.sample(_CALIBRATION_ROWS)
        )
        block = principal_block(moments.mean, moments.covariance, np.ones(scaler.features))
        # The rows that gave the axes exaggerate how their variances differ. Held-out rows do not.
        z = (self._outputs(weights, self.data.validation)[0] - block.mean) @ block.rotation
        scale = np.sqrt(isotonic_regression(np.square(z).mean(axis=0), increasing=False))
        self.model.parameters.write_weights(weights)
        self.model.parameters.freeze(block._replace(base_scale=scale))
        paper = self.model.parameters.as_model(scaler)
        density = FlowDensity(0, 0, Stack(paper.layers), self._layer.bins * scaler.features)
        own = {"flow": {str(i): paper.weights[str(i)] for i in range(3)}, "scale": scale}
        return replace(model, density=density, weights=model.weights | {"density": own})
