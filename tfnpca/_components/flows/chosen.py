"""A flow that the user chose, as a `NeuralPCAFlow` that starts at linear PCA.

It trains for likelihood and reconstruction at once. Checkpoints are measured on held-out rows, and
the best is kept only if it clearly beats linear PCA.
"""

import copy
from dataclasses import field, replace
from typing import Any

import numpy as np

from tfnpca._components.base import MIN_ROWS, Fit, Fitter
from tfnpca._components.flows.outputs import refine_solver
from tfnpca._components.flows.stage import FlowStage, as_bijector
from tfnpca._components.linear import linear_model
from tfnpca._components.metrics import bits_per_dimension, doubling
from tfnpca._components.outcome import Outcome, summarize
from tfnpca._components.selection import Scores, ValidatedStage, gain, score
from tfnpca._components.settings import FitSettings
from tfnpca._components.training_data import TrainingData
from tfnpca._core.errors import InputError, warn_linear
from tfnpca._core.rows import Rows, in_chunks
from tfnpca._core.specs import Weights
from tfnpca._core.splitting import Split
from tfnpca._core.statistics import principal_axes, scaled
from tfnpca._layers.architectures import spline_couplings
from tfnpca._layers.base import Initializer, Layer, Stack
from tfnpca._layers.external import ContinuousFlow, UserFlow
from tfnpca._layers.flow_model import FlowModel
from tfnpca._layers.scaler import ColumnStatistics
from tfnpca._training.loop import train
from tfnpca._training.losses.reconstruction import Reconstruction
from tfnpca._training.pca_block import principal_block
from tfnpca._training.run import Run
from tfnpca._training.schedule import Schedule
from tfnpca._training.warm_start import WarmStart
from tfnpca.keras_model import NeuralPCAFlow

RECONSTRUCTION = 5.0  # its weight beside the nats of one dimension

# Among nearly equal variances a batch's axes are arbitrary, and the final rotation would not be
# the one that the flow was trained with. So in a narrow table each is at least twice the next.
_SEPARATED = 8
_VARIANCE_RATIO = 2.0


def min_batch_size(features: int) -> int:
    """In a batch. Its rotation needs more rows than features, and is too noisy with barely more."""
    return 2 * features + 2


def chosen_flow_fitter(
    settings: FitSettings, n: int, rows: int, bijector: Any
) -> "ChosenFlowFitter":
    """For the flow that the request names, unless there is a `bijector`."""
    steps = min(max(200, rows * 8 // min(max(n, 8), 20)), 4000) if rows >= max(MIN_ROWS, n) else 0
    batch_size = 128 if rows < 5000 else 256
    schedule = settings.applied_to(Schedule(steps, batch_size))
    schedule = replace(schedule, batch_size=max(schedule.batch_size, min_batch_size(n)))
    if bijector is None:
        layer = ContinuousFlow(n) if settings.flow == "ffjord" else spline_couplings(n)
        return ChosenFlowFitter(
            settings.seed, settings.standardize, settings.components, schedule, (layer,)
        )
    try:
        return ChosenFlowFitter(
            settings.seed,
            settings.standardize,
            settings.components,
            schedule,
            (),
            copy.deepcopy(bijector),
        )
    except (TypeError, NotImplementedError) as error:
        raise InputError(f"The flow is trained as a copy, and has none: {error}") from error


class ChosenFlowFitter(Fitter, tag="chosen_flow"):
    """The flow is a user's own `bijector`, on vectors, or else the layers of `flow`."""

    flow: tuple[Layer, ...]
    bijector: Any = field(default=None, repr=False)

    def initial_weights(self, data: TrainingData, rng: np.random.Generator) -> Weights:
        return Stack(self.flow).init(Initializer(rng))

    def initial_scales(self, data: TrainingData) -> np.ndarray:
        """BatchNorm's scale starts at each column's own, so that the components are PCA's."""
        scaler = data.scaler
        variances = data.statistics.moments.variance / scaler.unit**2 + scaler.noise_variance
        return np.asarray(np.sqrt(variances) * scaler.error_scale)

    def fit(self, rows: Rows, split: Split, run: Run) -> Fit:
        data = TrainingData(self, rows, split, warm_start=run.warm_start)
        linear = Outcome.linear(data)
        if not self.schedule.steps or not data.can_validate:
            return summarize(data, linear, run)
        stage = ValidatedFlowStage(self, data, run)
        weights = train(stage, run)
        if not (kept_step := int(stage.progress["best_step"])):
            warn_linear("no checkpoint clearly beat it on the held-out rows")
            return summarize(data, linear, run)

        is_table = len(rows.shape) == 1
        x = rows.sample(20_000 if is_table else 512).take().astype(float)
        few = data.scaler.transform(x[:: 1 + len(x) // 512])
        flow = refine_solver(stage.objective.flow.layers, weights["flow"], few)
        validated = stage.calibrate(weights)
        model = stage.calibrate(weights, rows, flow)
        if run.warm_start:
            model = run.warm_start.with_same_signs(model)
        # The spread has the noise in it, which may be most of a rare column's.
        variances = in_chunks(model.encode, x, x.shape[1]).var(axis=0) if is_table else None
        return summarize(data, Outcome(model, validated, kept_step, variances), run)


def _earlier_flow(warm_start: WarmStart) -> tuple[Any, np.ndarray]:
    """A copy of the model's flow as a bijector, and its BatchNorm's scale."""
    model = warm_start.model
    if not warm_start.has_same_features:
        raise InputError("With a chosen flow, warm_start needs the categories of the first fit.")
    layers = model.layers[: model.block]
    scale = model.weights[str(model.block)]["scale"]
    if not isinstance(layers[0], UserFlow):
        return as_bijector(layers, model.weights, (model.scaler.features,)), scale
    if not hasattr(layers[0].flow, "bijector"):
        raise InputError("A loaded model cannot train its custom flow again. Turn warm_start off.")
    return copy.deepcopy(layers[0].flow.bijector), scale


def _base_scale(covariance: np.ndarray) -> np.ndarray:
    """Linear PCA's standard deviations, moved apart if they are few and close."""
    variances = np.maximum(principal_axes(covariance)[0], 1e-10 * np.diag(covariance).min())
    for place in range(1, len(variances)) if len(variances) <= _SEPARATED else ():
        variances[place] = min(variances[place], variances[place - 1] / _VARIANCE_RATIO)
    return np.asarray(np.sqrt(variances))


class ValidatedFlowStage(FlowStage, ValidatedStage):
    def __init__(self, fitter: ChosenFlowFitter, data: TrainingData, run: Run) -> None:
        scaler = data.scaler
        shape = (scaler.features,)
        flow = fitter.bijector
        spreads = fitter.initial_scales(data)
        if run.warm_start and not run.warm_start.model.linear:
            flow, spreads = _earlier_flow(run.warm_start)
        elif flow is None:
            first = fitter.initial_weights(data, np.random.default_rng([fitter.seed, 0]))
            flow = as_bijector(fitter.flow, first, shape)

        self._unit = spreads.max()  # the data's scales may be far from 1, which float32 needs
        model = NeuralPCAFlow(
            flow,
            shape,
            base_scale=_base_scale(scaled(data.covariance, scaler.error_scale / self._unit)),
            reconstruction=RECONSTRUCTION,
            components=fitter.components,
        )
        model.parameters.write_weights(
            {"block": {"log_scale": np.log(spreads / self._unit).astype("f4")}}
        )
        FlowStage.__init__(self, model, data, fitter.schedule, fitter.seed)
        ValidatedStage.__init__(self, fitter.schedule, run.monitor)

        terms = [term for term in self.objective.terms if isinstance(term, Reconstruction)]
        self.ks = doubling(terms[0].max_k if terms else 1)
        self.baseline = score(data.baseline, data.validation, self.ks)
        self._few = data.training.sample(max(10_000, 10 * scaler.features))
        if len(self._few) < len(data.training):
            # A covariance from N rows costs about n²/4N nats, and a checkpoint has only these.
            like = linear_model(
                self._few, ColumnStatistics(self._few.shape).add(self._few), scaler
            ).model
            self.baseline = score(like, data.validation, [1])._replace(errors=self.baseline.errors)

    def calibrate(
        self, weights: Weights, rows: Rows | None = None, flow: tuple[Layer, ...] | None = None
    ) -> FlowModel:
        """Freezes the block on dequantised rows: by default, a sample of the training rows."""
        flow = flow or self.objective.flow.layers
        moments = self.output_moments(flow, weights, rows or self._few)
        scale = self._unit * np.exp(weights["block"]["log_scale"], dtype=float)
        multiplier = scale / np.sqrt(np.maximum(moments.variance, 1e-20))
        self.model.parameters.write_weights(weights)
        self.model.parameters.freeze(principal_block(moments.mean, moments.covariance, multiplier))
        return self.model.parameters.as_model(self.data.scaler).with_flow(flow)

    def scores(self, weights: Weights) -> Scores:
        return score(self.calibrate(weights), self.data.validation, self.ks)

    def gain_of(self, scores: Scores) -> float:
        return gain(scores, self.baseline, RECONSTRUCTION, self.data.scaler.features)

    def logged(self, scores: Scores) -> dict[str, float]:
        features = self.data.scaler.features
        return {"bits_per_dimension": bits_per_dimension(scores.log_prob, features)}
