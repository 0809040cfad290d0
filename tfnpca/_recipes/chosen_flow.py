"""A flow that the user chose, as a `NeuralPCAFlow` that starts at linear PCA.

It trains for likelihood and reconstruction at once. Checkpoints are measured on held-out rows, and
the best is kept only if it clearly beats linear PCA.
"""

import copy
from dataclasses import field
from typing import Any

import numpy as np

from tfnpca._errors import InputError, warn_linear
from tfnpca._fitting.loop import train
from tfnpca._fitting.optimizer import Schedule
from tfnpca._fitting.pca_block import principal_block
from tfnpca._fitting.run import Run
from tfnpca._fitting.warm_start import WarmStart
from tfnpca._layers.base import Layer, Stack, Start
from tfnpca._layers.external import Continuous, Custom
from tfnpca._layers.flows import spline_couplings
from tfnpca._losses.reconstruction import Reconstruction
from tfnpca._model.frame import Summary
from tfnpca._model.model import Model
from tfnpca._model.scores import bits_per_dimension, doubling
from tfnpca._recipes.base import Fit, Outcome, Plan, Problem
from tfnpca._recipes.calibration import refined
from tfnpca._recipes.flow_stage import FlowStage, as_flow
from tfnpca._recipes.images import MIN_ROWS
from tfnpca._recipes.linear import linear_model
from tfnpca._recipes.request import Request
from tfnpca._recipes.selection import JudgedStage, Scores, gain, score
from tfnpca._rows import Rows, in_chunks
from tfnpca._specs import Weights
from tfnpca._splitting import Split
from tfnpca._statistics import principal_axes, scaled
from tfnpca.keras_model import NeuralPCAFlow

RECONSTRUCTION = 5.0  # its weight beside the nats of one dimension

# Among nearly equal variances a batch's axes are arbitrary, and the final rotation would not be
# the one that the flow was trained with. So in a narrow table each is at least twice the next.
_SEPARATED = 8
_VARIANCE_RATIO = 2.0


def fewest_rows(features: int) -> int:
    """In a batch. Its rotation needs more rows than features, and is too noisy with barely more."""
    return 2 * features + 2


def flow_plan(request: Request, n: int, rows: int, bijector: Any) -> "ChosenFlow":
    """For the flow that the request names, unless there is a `bijector`."""
    steps = min(max(200, rows * 8 // min(max(n, 8), 20)), 4000) if rows >= max(MIN_ROWS, n) else 0
    batch_size = 128 if rows < 5000 else 256
    values = request.schedule(
        steps=steps, batch_size=batch_size, learning_rate=Schedule.learning_rate
    )
    values["batch_size"] = max(values["batch_size"], fewest_rows(n))
    if bijector is None:
        layer = Continuous(n) if request.flow == "ffjord" else spline_couplings(n)
        return ChosenFlow(*request.basics, Schedule(**values), (layer,))
    try:
        return ChosenFlow(*request.basics, Schedule(**values), (), copy.deepcopy(bijector))
    except (TypeError, NotImplementedError) as error:
        raise InputError(f"The flow is trained as a copy, and has none: {error}") from error


class ChosenFlow(Plan, tag="chosen_flow"):
    """The flow is a user's own `bijector`, on vectors, or else the layers of `flow`."""

    flow: tuple[Layer, ...]
    bijector: Any = field(default=None, repr=False)

    def first_weights(self, problem: Problem, rng: np.random.Generator) -> Weights:
        return Stack(self.flow).init(Start(rng))

    def first_spreads(self, problem: Problem) -> np.ndarray:
        """BatchNorm's scale starts at each column's own, so that the components are PCA's."""
        frame = problem.frame
        variances = problem.whole.moments.variance / frame.unit**2 + frame.noise_variance
        return np.asarray(np.sqrt(variances) * frame.gain)

    def fit(self, rows: Rows, split: Split, run: Run) -> Fit:
        problem = Problem(self, rows, split, warm_start=run.warm_start)
        linear = Outcome(problem.linear, problem.rival)
        if not self.schedule.steps or len(problem.held_out) < 2:
            return problem.result(run, linear)
        stage = ValidatedFlowStage(self, problem, run)
        weights = train(stage, run)
        if not (kept_step := int(stage.notes["best_step"])):
            warn_linear("no checkpoint clearly beat it on the held-out rows")
            return problem.result(run, linear)

        is_table = len(rows.shape) == 1
        x = rows.sample(20_000 if is_table else 512).take().astype(float)
        few = problem.frame.to_units(x[:: 1 + len(x) // 512])
        flow = refined(stage.objective.flow.layers, weights["flow"], few)
        judged = stage.calibrate(weights)
        model = stage.calibrate(weights, rows, flow)
        if run.warm_start:
            model = run.warm_start.with_same_signs(model)
        # The spread has the noise in it, which may be most of a rare column's.
        variances = in_chunks(model.encode, x, x.shape[1]).var(axis=0) if is_table else None
        return problem.result(run, Outcome(model, judged, kept_step, variances))


def _earlier_flow(warm_start: WarmStart) -> tuple[Any, np.ndarray]:
    """A copy of the model's flow as a bijector, and its BatchNorm's scale."""
    model = warm_start.model
    if not warm_start.has_same_features:
        raise InputError("With a chosen flow, warm_start needs the categories of the first fit.")
    layers = model.layers[: model.block]
    scale = model.weights[str(model.block)]["scale"]
    if not isinstance(layers[0], Custom):
        return as_flow(layers, model.weights, (model.frame.features,)), scale
    if not hasattr(layers[0].flow, "bijector"):
        raise InputError("A loaded model cannot train its custom flow again. Turn warm_start off.")
    return copy.deepcopy(layers[0].flow.bijector), scale


def _base_scale(covariance: np.ndarray) -> np.ndarray:
    """Linear PCA's standard deviations, moved apart if they are few and close."""
    variances = np.maximum(principal_axes(covariance)[0], 1e-10 * np.diag(covariance).min())
    for place in range(1, len(variances)) if len(variances) <= _SEPARATED else ():
        variances[place] = min(variances[place], variances[place - 1] / _VARIANCE_RATIO)
    return np.asarray(np.sqrt(variances))


class ValidatedFlowStage(FlowStage, JudgedStage):
    def __init__(self, plan: ChosenFlow, problem: Problem, run: Run) -> None:
        frame = problem.frame
        shape = (frame.features,)
        flow = plan.bijector
        spreads = plan.first_spreads(problem)
        if run.warm_start and not run.warm_start.model.linear:
            flow, spreads = _earlier_flow(run.warm_start)
        elif flow is None:
            first = plan.first_weights(problem, np.random.default_rng([plan.seed, 0]))
            flow = as_flow(plan.flow, first, shape)

        self._unit = spreads.max()  # the data's scales may be far from 1, which float32 needs
        model = NeuralPCAFlow(
            flow,
            shape,
            base_scale=_base_scale(scaled(problem.covariance, frame.gain / self._unit)),
            reconstruction=RECONSTRUCTION,
            components=plan.components,
        )
        model.write_weights({"block": {"log_scale": np.log(spreads / self._unit).astype("f4")}})
        FlowStage.__init__(self, model, problem, plan.schedule, plan.seed)
        JudgedStage.__init__(self, plan.schedule, run.monitor)

        terms = [term for term in self.objective.terms if isinstance(term, Reconstruction)]
        self.ks = doubling(terms[0].top if terms else 1)
        self.linear = score(problem.rival, problem.held_out, self.ks)
        self._few = problem.training.sample(max(10_000, 10 * frame.features))
        if len(self._few) < len(problem.training):
            # A covariance from N rows costs about n²/4N nats, and a checkpoint has only these.
            like = linear_model(Summary(self._few.shape).add(self._few), frame)[0]
            self.linear = score(like, problem.held_out, [1])._replace(errors=self.linear.errors)

    def calibrate(
        self, weights: Weights, rows: Rows | None = None, flow: tuple[Layer, ...] | None = None
    ) -> Model:
        """Freezes the block on dequantised rows: by default, a sample of the training rows."""
        flow = flow or self.objective.flow.layers
        moments = self.moments(flow, weights, rows or self._few)
        scale = self._unit * np.exp(weights["block"]["log_scale"], dtype=float)
        multiplier = scale / np.sqrt(np.maximum(moments.variance, 1e-20))
        self.model.write_weights(weights)
        self.model.freeze(principal_block(moments.mean, moments.covariance, multiplier))
        return self.model.as_model(self.problem.frame).with_flow(flow)

    def scores(self, weights: Weights) -> Scores:
        return score(self.calibrate(weights), self.problem.held_out, self.ks)

    def merit(self, scores: Scores) -> float:
        return gain(scores, self.linear, RECONSTRUCTION, self.problem.frame.features)

    def logged(self, scores: Scores) -> dict[str, float]:
        features = self.problem.frame.features
        return {"bits_per_dimension": bits_per_dimension(scores.log_prob, features)}
