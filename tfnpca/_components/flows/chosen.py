"""A flow that the user chose, as a `NeuralPCAFlow` that starts at linear PCA.

It trains for likelihood and reconstruction at once. Checkpoints are measured on the validation
rows, and the best is accepted only if it clearly beats linear PCA.
"""

import copy
from dataclasses import dataclass, field, replace

import numpy as np
import tensorflow_probability as tfp

from tfnpca._components.base import MIN_ROWS, Fit, Fitter
from tfnpca._components.flows.outputs import SOLVER_CHECK_ROWS, refine_solver
from tfnpca._components.flows.stage import FlowStage, trainable_flow
from tfnpca._components.linear import linear_model
from tfnpca._components.metrics import bits_per_dimension, doubling
from tfnpca._components.outcome import Outcome, summarize, untrained
from tfnpca._components.selection import RowScores, ValidatedStage, gain, score
from tfnpca._components.settings import FitSettings
from tfnpca._components.training_data import TrainingData
from tfnpca._core.errors import InputError, warn_linear
from tfnpca._core.rows import Rows, in_chunks
from tfnpca._core.specs import Weights
from tfnpca._core.splitting import Split
from tfnpca._core.statistics import principal_axes, scaled
from tfnpca._core.streams import Stream
from tfnpca._layers.architectures import spline_couplings
from tfnpca._layers.base import Initializer, Layer, Stack
from tfnpca._layers.external import ContinuousFlow, UserFlow
from tfnpca._layers.flow_model import FlowModel
from tfnpca._layers.linear import BatchNorm
from tfnpca._layers.scaler import ColumnStatistics
from tfnpca._training.loop import train
from tfnpca._training.losses.reconstruction import Reconstruction
from tfnpca._training.pca_block import MIN_VARIANCE, principal_block
from tfnpca._training.run import Run
from tfnpca._training.schedule import Schedule
from tfnpca._training.warm_start import WarmStart
from tfnpca.keras_model import NeuralPCAFlow


@dataclass(frozen=True)
class ChosenFlowSettings:
    """The loss, the schedule and the sizes of samples.

    Attributes:
        reconstruction: That term's weight, beside 1 for the nats of one dimension.
        step_bounds: The fewest and the most steps.
        narrow_features: Up to this many features, there is one step for each row. Beyond it the
            steps fall in inverse proportion to the features.
        wide_features: Beyond this many they fall no further.
        batch_size: The batch size with fewer than `many_rows` rows.
        large_batch_size: The batch size with more rows.
        many_rows: The row count at which the batch size changes.
        variance_ratio: Among nearly equal variances a batch's axes are arbitrary, and the final
            rotation would not be the one that the flow was trained with. So each of the Gaussian's
            variances is at least this many times the next.
        separated_features: That is done only up to this many features.
        variance_floor: The Gaussian's least variance, as a share of the narrowest column's.
        checkpoint_rows: The training rows on which a checkpoint's statistics are frozen.
        checkpoint_rows_per_feature: Or this many for each feature, if that is more.
        variance_rows: The rows of a table on which the components' variances are measured.
    """

    reconstruction: float = 5.0
    step_bounds: tuple[int, int] = (200, 4000)
    narrow_features: int = 8
    wide_features: int = 20
    batch_size: int = 128
    large_batch_size: int = 256
    many_rows: int = 5000
    variance_ratio: float = 2.0
    separated_features: int = 8
    variance_floor: float = 1e-10
    checkpoint_rows: int = 10_000
    checkpoint_rows_per_feature: int = 10
    variance_rows: int = 20_000


SETTINGS = ChosenFlowSettings()


class ChosenFlowFitter(Fitter, tag="chosen_flow"):
    """Trains the flow, and falls back on linear PCA if no checkpoint is accepted.

    Attributes:
        flow: The layers of a flow that was chosen by name.
        bijector: Or else a copy of the user's own, on vectors. It is never saved in a checkpoint.
    """

    flow: tuple[Layer, ...]
    bijector: tfp.bijectors.Bijector | None = field(default=None, repr=False)

    def fit(self, rows: Rows, split: Split, run: Run) -> Fit:
        data = TrainingData(self, rows, split, warm_start=run.warm_start)
        if not self.schedule.steps or not data.can_validate:
            return summarize(data, untrained(data, run), run)
        stage = ValidatedFlowStage(self, data, run)
        weights = train(stage, run)
        if not stage.best_step:
            warn_linear("no checkpoint clearly beat it on the held-out rows")
            return summarize(data, Outcome.linear(data), run)
        return summarize(data, _accepted_outcome(stage, weights, run.warm_start), run)

    def initial_weights(self, data: TrainingData, rng: np.random.Generator) -> Weights:
        """The first weights of `flow`."""
        return Stack(self.flow).init(Initializer(rng))

    def initial_scales(self, data: TrainingData) -> np.ndarray:
        """BatchNorm's first scales: the columns' standard deviations, which give linear PCA."""
        scaler = data.scaler
        variances = data.statistics.moments.variance / scaler.unit**2 + scaler.noise_variance
        return np.asarray(np.sqrt(variances) * scaler.error_scale)


class ValidatedFlowStage(FlowStage, ValidatedStage):
    """Trains as a `FlowStage`, and as a `ValidatedStage` keeps the best of a few checkpoints."""

    def __init__(self, fitter: ChosenFlowFitter, data: TrainingData, run: Run) -> None:
        features = data.scaler.features
        flow, scales = _initial_flow(fitter, data, run.warm_start)
        self._unit = scales.max()  # the data's scales may be far from 1, which float32 needs
        covariance = scaled(data.covariance, data.scaler.error_scale / self._unit)
        model = NeuralPCAFlow(
            flow,
            (features,),
            base_scale=_base_scale(covariance),
            reconstruction=SETTINGS.reconstruction,
            components=fitter.components,
        )
        log_scale = np.log(scales / self._unit).astype(np.float32)
        model.parameters.write_weights({"block": {"log_scale": log_scale}})
        FlowStage.__init__(self, model, data, fitter.schedule, fitter.seed)
        ValidatedStage.__init__(self, fitter.schedule, run.monitor)

        max_ks = [term.max_k for term in self.objective.terms if isinstance(term, Reconstruction)]
        self.ks = doubling(max(max_ks, default=1))  # a single column has no such term
        rows = max(SETTINGS.checkpoint_rows, SETTINGS.checkpoint_rows_per_feature * features)
        self._checkpoint_rows = data.training.sample(rows)
        self.baseline = self._baseline_scores()

    def build_model(
        self, weights: Weights, rows: Rows | None = None, flow: tuple[Layer, ...] | None = None
    ) -> FlowModel:
        """The model with these weights, and its block frozen.

        Args:
            weights: The stage's weights.
            rows: The rows that give the statistics. By default, a sample of the training rows.
            flow: The layers, if they have a finer solver than in training.
        """
        flow = flow or self.objective.flow.layers
        moments = self.output_moments(flow, weights, rows or self._checkpoint_rows)
        scale = self._unit * np.exp(weights["block"]["log_scale"], dtype=float)
        multiplier = scale / np.sqrt(np.maximum(moments.variance, MIN_VARIANCE))
        block = principal_block(moments.mean, moments.covariance, multiplier)
        return self.frozen_model(weights, block).with_flow(flow)

    def scores(self, weights: Weights) -> RowScores:
        return score(self.build_model(weights), self.data.validation, self.ks)

    def gain_of(self, scores: RowScores) -> float:
        return gain(scores, self.baseline, SETTINGS.reconstruction, self.data.scaler.features)

    def logged(self, scores: RowScores) -> dict[str, float]:
        features = self.data.scaler.features
        return {"bits_per_dimension": bits_per_dimension(scores.log_prob, features)}

    def _baseline_scores(self) -> RowScores:
        """Linear PCA's scores, with its Gaussian from the same rows as a checkpoint's.

        A covariance of n features from N rows costs about n²/4N nats, so more rows would be unfair.
        """
        data = self.data
        rows = self._checkpoint_rows
        scores = score(data.baseline, data.validation, self.ks)
        if len(rows) == len(data.training):
            return scores
        gaussian = linear_model(rows, ColumnStatistics(rows.shape).add(rows), data.scaler).model
        return score(gaussian, data.validation, [1])._replace(errors=scores.errors)


def chosen_flow_fitter(
    settings: FitSettings, features: int, rows: int, bijector: tfp.bijectors.Bijector | None
) -> ChosenFlowFitter:
    """The fitter for the user's `bijector`, or else for the flow that the settings name."""
    schedule = settings.applied_to(_schedule(features, rows))
    schedule = replace(schedule, batch_size=max(schedule.batch_size, min_batch_size(features)))
    flow: tuple[Layer, ...]
    if bijector is not None:
        flow = ()
        bijector = _copy(bijector)
    elif settings.flow == "ffjord":
        flow = (ContinuousFlow(features),)
    else:
        flow = (spline_couplings(features),)
    return ChosenFlowFitter(
        seed=settings.seed,
        standardize=settings.standardize,
        components=settings.components,
        schedule=schedule,
        flow=flow,
        bijector=bijector,
    )


def min_batch_size(features: int) -> int:
    """A batch's rotation needs more rows than features, and is too noisy with barely more."""
    return 2 * features + 2


def _schedule(features: int, rows: int) -> Schedule:
    """The schedule if the user asks for no other. Too few rows get no steps."""
    batch_size = SETTINGS.batch_size if rows < SETTINGS.many_rows else SETTINGS.large_batch_size
    if rows < max(MIN_ROWS, features):
        return Schedule(0, batch_size)
    width = np.clip(features, SETTINGS.narrow_features, SETTINGS.wide_features)
    steps = np.clip(rows * SETTINGS.narrow_features // width, *SETTINGS.step_bounds)
    return Schedule(int(steps), batch_size)


def _copy(bijector: tfp.bijectors.Bijector) -> tfp.bijectors.Bijector:
    try:
        return copy.deepcopy(bijector)
    except (TypeError, NotImplementedError) as error:
        raise InputError(f"The flow is trained as a copy, and has none: {error}") from error


def _initial_flow(
    fitter: ChosenFlowFitter, data: TrainingData, warm_start: WarmStart | None
) -> tuple[tfp.bijectors.Bijector, np.ndarray]:
    """The bijector to train, and the scales that BatchNorm starts at."""
    if warm_start and not warm_start.model.linear:
        return _earlier_flow(warm_start)
    flow = fitter.bijector
    if flow is None:
        weights = fitter.initial_weights(data, np.random.default_rng([fitter.seed, Stream.WEIGHTS]))
        flow = trainable_flow(fitter.flow, weights, (data.scaler.features,))
    return flow, fitter.initial_scales(data)


def _earlier_flow(warm_start: WarmStart) -> tuple[tfp.bijectors.Bijector, np.ndarray]:
    """A copy of the earlier model's flow, and its BatchNorm's scales."""
    if not warm_start.has_same_features:
        raise InputError("With a chosen flow, warm_start needs the categories of the first fit.")
    model = warm_start.model
    layers = model.layers[: model.batch_norm_index]
    scales = model.layer_weights(BatchNorm)["scale"]
    if not isinstance(layers[0], UserFlow):
        return trainable_flow(layers, model.weights, (model.scaler.features,)), scales
    if not hasattr(layers[0].flow, "bijector"):
        raise InputError("A loaded model cannot train its custom flow again. Turn warm_start off.")
    return copy.deepcopy(layers[0].flow.bijector), scales


def _base_scale(covariance: np.ndarray) -> np.ndarray:
    """The σ to train on: linear PCA's standard deviations, moved apart if they are few."""
    variances, _ = principal_axes(covariance)
    variances = np.maximum(variances, SETTINGS.variance_floor * np.diag(covariance).min())
    if len(variances) <= SETTINGS.separated_features:
        for i in range(1, len(variances)):
            variances[i] = min(variances[i], variances[i - 1] / SETTINGS.variance_ratio)
    return np.asarray(np.sqrt(variances))


def _accepted_outcome(
    stage: ValidatedFlowStage, weights: Weights, warm_start: WarmStart | None
) -> Outcome:
    """Freezes the best checkpoint on all the rows, the validation rows among them."""
    rows = stage.data.rows
    is_table = len(rows.shape) == 1
    sample_size = SETTINGS.variance_rows if is_table else SOLVER_CHECK_ROWS
    sample = rows.sample(sample_size).take().astype(float)
    stride = 1 + len(sample) // SOLVER_CHECK_ROWS
    solver_rows = stage.data.scaler.transform(sample[::stride])
    flow = refine_solver(stage.objective.flow.layers, weights["flow"], solver_rows)

    validated = stage.build_model(weights)
    model = stage.build_model(weights, rows, flow)
    if warm_start:
        model = warm_start.with_same_signs(model)

    variances = None
    if is_table:  # the model's own have the noise in them, which may be most of a rare column's
        variances = in_chunks(model.encode, sample, sample.shape[1]).var(axis=0)
    return Outcome(model, validated, stage.best_step, variances)
