"""The density stage for images: a flow on the pixels, trained on likelihood alone."""

from dataclasses import replace

import numpy as np
import tensorflow as tf
from sklearn.isotonic import isotonic_regression

from tfnpca._bijectors.graphed import Graphed
from tfnpca._fitting.batches import Batches
from tfnpca._fitting.loop import Stage, train
from tfnpca._fitting.objective import Objective, TrainingBlock
from tfnpca._fitting.optimizer import Schedule
from tfnpca._fitting.run import Run
from tfnpca._fitting.trainer import Trainer
from tfnpca._layers.base import Stack, Start
from tfnpca._layers.density import Gaussian
from tfnpca._layers.flow_density import FlowDensity
from tfnpca._layers.pyramid import Pyramid, Scale
from tfnpca._losses.base import Coded
from tfnpca._losses.likelihood import Likelihood
from tfnpca._model.model import Model
from tfnpca._model.scores import bits_per_dimension, log_probs
from tfnpca._recipes.base import Outcome, Problem
from tfnpca._recipes.calibration import pooled_block
from tfnpca._rows import Rows
from tfnpca._specs import Weights

_VALIDATIONS = 4
_EVEN_PIECES = 19
_CALIBRATION_ROWS = 20_000


class Standard(TrainingBlock):
    """A standard normal base."""

    def __call__(self, w: Weights, state: Weights, h: tf.Tensor) -> Coded:
        log_prob = -0.5 * tf.reduce_sum(tf.square(h) + np.log(2 * np.pi), axis=1)
        return Coded(h, tf.identity, log_prob, h, h)


def with_density(
    outcome: Outcome, scales: tuple[Scale, ...], schedule: Schedule, problem: Problem, run: Run
) -> Outcome:
    """The flow if the held-out rows prefer it to a Gaussian, and otherwise the mixture."""
    stage = PyramidStage(scales, schedule, problem, run)
    model = stage.calibrate(train(stage, run), outcome.model)
    ours, gaussian = (log_probs(one, problem.held_out).mean() for one in (model, problem.rival))
    if not ours > gaussian:
        return outcome.for_mixture()
    weights = outcome.judged.weights | {"density": model.weights["density"]}
    judged = replace(outcome.judged, density=model.density, weights=weights)
    return outcome._replace(model=model, judged=judged)


def grey_knots(problem: Problem) -> np.ndarray:
    """Edges of the noise's bins, counted from the darkest level, in the data's units.

    The darkest and brightest levels get pieces of their own. Half of what spaces the others is
    even, and half is the share of the pixels between them.
    """
    low, width = problem.whole.low.min(), problem.frame.noise.max()
    top = np.ceil((problem.whole.high.max() - low) / width)
    levels = (problem.training.sample(500).take().ravel().astype(float) - low) / width
    greys = levels[(levels > 0.5) & (levels < top - 0.5)]
    both = np.r_[greys, np.linspace(0, top, max(len(greys), 2))]
    even = np.quantile(both, np.linspace(0, 1, _EVEN_PIECES + 1))
    dark = even[1] * np.array([0.2, 0.5])
    edges = np.clip(np.rint(np.r_[1, 2, dark, even, top, top + 1]), 0, top + 1)
    return np.asarray((np.unique(edges) - 0.5) * width)


class PyramidStage(Stage):
    name = "density"

    def __init__(
        self, scales: tuple[Scale, ...], schedule: Schedule, problem: Problem, run: Run
    ) -> None:
        self._problem, self._monitor, self.schedule = problem, run.monitor, schedule
        frame, knots, seed = problem.frame, grey_knots(problem), problem.plan.seed
        self._layer = Pyramid(frame.shape, scales, len(knots) - 1)
        self._batches = Batches(len(problem.training), schedule.batch_size, seed + 1)
        flow, terms = Stack((self._layer,)), (Likelihood(),)
        self.objective = Objective(flow, Standard(), terms, schedule.batch_size)
        weights = self._layer.init(Start(np.random.default_rng([seed, 8])))
        weights["knots"] = knots / frame.unit[0]
        weights["offset"] = (frame.offset - problem.whole.low.min()) / frame.unit
        state = self.objective.start(problem.setting())
        self.start, self.notes = {"weights": {"flow": {"0": weights}}, "state": state}, {}

    def batch(self, step: int, trainer: Trainer) -> Weights:
        return self._problem.batch(self._batches.positions(step), self._batches.rng(step))

    def _outputs(self, weights: Weights, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """The flow's values and log-dets for the rows, dequantised."""
        frame, rng, layer = self._problem.frame, np.random.default_rng(0), Graphed(self._layer)
        inputs = (frame.to_units(x) + frame.draw_noise(len(x), rng) for x in rows.chunks())
        found = [layer.normalize(np, weights["flow"]["0"], x.astype("f4")) for x in inputs]
        values, log_dets = map(np.concatenate, zip(*found, strict=True))
        return values, log_dets

    def review(self, step: int, trainer: Trainer) -> bool:
        if step * _VALIDATIONS % self.schedule.steps < _VALIDATIONS:
            weights, frame = trainer.read("weights"), self._problem.frame
            h, log_det = self._outputs(weights, self._problem.held_out)
            log_prob = Gaussian(0, 0).log_prob(np, {"scale": np.ones(frame.features)}, h) + log_det
            bits = bits_per_dimension(log_prob - frame.log_volume, frame.features)
            if bits < self.notes.get("best_bits", np.inf):
                self.notes |= {"best_bits": bits, "best": weights}
            self._monitor.validated(step, {"bits_per_dimension": bits})
        return False

    def finish(self, trainer: Trainer) -> Weights:
        trainer.write({"weights": self.notes.get("best", {})})
        return trainer.read("weights")

    def calibrate(self, weights: Weights, model: Model) -> Model:
        """`model` with this density. BatchNorm and the rotation take up any correlation left."""
        frame, flow = self._problem.frame, (self._layer,)
        h = self._outputs(weights, self._problem.training.sample(_CALIBRATION_ROWS))[0]
        block = pooled_block(np.array_split(h, 1 + len(h) // 2000), frame.features, np.ones_like)
        # The rows that gave the axes exaggerate how their variances differ. Held-out rows do not.
        z = (self._outputs(weights, self._problem.held_out)[0] - block.mean) @ block.rotation
        scale = np.sqrt(isotonic_regression(np.square(z).mean(axis=0), increasing=False))
        paper = Model.of(frame, flow, weights["flow"], block)
        density = FlowDensity(0, 0, Stack(paper.layers), self._layer.pieces * frame.features)
        own = {"flow": {str(i): paper.weights[str(i)] for i in range(3)}, "scale": scale}
        return replace(model, density=density, weights=model.weights | {"density": own})
