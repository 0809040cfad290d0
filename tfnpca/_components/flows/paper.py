"""The method as Li and Hooi publish it: one stage, on likelihood alone, and no validation."""

import math
from typing import ClassVar, NamedTuple

import numpy as np
import tensorflow as tf

from tfnpca._components.base import Fit, Fitter
from tfnpca._components.flows.outputs import flow_outputs, refine_solver
from tfnpca._components.flows.stage import FlowStage, as_bijector
from tfnpca._components.outcome import Outcome, summarize
from tfnpca._components.settings import FitSettings
from tfnpca._components.training_data import TrainingData
from tfnpca._core.errors import InputError
from tfnpca._core.rows import Rows, spool
from tfnpca._core.specs import Weights, mapped
from tfnpca._core.splitting import Split
from tfnpca._core.statistics import Moments
from tfnpca._core.tensorflow_arrays import TF
from tfnpca._layers import architectures
from tfnpca._layers.base import Initializer, Layer, Stack
from tfnpca._layers.external import ContinuousFlow
from tfnpca._layers.flow_model import FlowModel
from tfnpca._training.loop import train
from tfnpca._training.pca_block import principal_block
from tfnpca._training.run import Run
from tfnpca._training.schedule import AdamSettings, Schedule
from tfnpca._training.variants import SMALLEST_SCALE, VARIANTS
from tfnpca.keras_model import NeuralPCAFlow

LEVELS = 3


class MultiscaleSize(NamedTuple):
    couplings: int
    hidden: int
    blocks: int


BUDGETS = {"paper": MultiscaleSize(7, 96, 3), "small": MultiscaleSize(2, 32, 1)}


def padded_shape(shape: tuple[int, ...], levels: int = LEVELS) -> tuple[int, ...]:
    """The multiscale flow halves each side of an image once for each level."""
    if len(shape) != 3:
        return shape
    return (*(side + -side % 2**levels for side in shape[:2]), shape[2])


def paper_fitter(settings: FitSettings, shape: tuple[int, ...], rows: int) -> "PaperFitter":
    padded, chunk_size, smallest = padded_shape(shape), None, SMALLEST_SCALE
    n = math.prod(padded)
    if len(shape) == 3:
        flow: Layer = architectures.multiscale(padded, LEVELS, *BUDGETS[settings.budget])
        values, chunk_size = {"steps": 100_000, "batch_size": 1800, "learning_rate": 5e-4}, 100
        if (
            settings.budget == "small"
        ):  # as many rows for each dimension as the paper's 1,800 for 1,024
            values = {"steps": 2500, "batch_size": n * 1800 // 1024, "learning_rate": 3e-3}
            chunk_size = None
    else:
        flow = architectures.spline_couplings(n)
        flow = ContinuousFlow(n, zero_init=False) if settings.flow == "ffjord" else flow
        values = {"steps": 2000, "batch_size": min(max(256, 2 * n), rows)}
    if (
        settings.spirals
    ):  # more steps fit the density better, but mix the arms in the first component
        values, smallest = {"steps": 1500, "batch_size": 100}, math.sqrt(0.1)
    settings.check(padded, rows)
    schedule = settings.applied_to(
        Schedule(**values, warmup_steps=0, optimizer=AdamSettings(0.999, None))
    )
    batch_norm, rotation, isotropic = VARIANTS[settings.variant]
    if rotation == "batch" and min(schedule.batch_size, rows) <= n:
        raise InputError(
            f"The paper's recipe takes a rotation from each batch, which needs more rows than the "
            f"{n} dimensions; the batch size is {schedule.batch_size} and the data has {rows} "
            "rows. Use a larger batch, or the default recipe."
        )
    if batch_norm and schedule.batch_size < 2:
        raise InputError("The paper's BatchNorm needs a batch of at least 2 rows.")
    return PaperFitter(
        seed=settings.seed,
        standardize=settings.standardize,
        components=settings.components,
        schedule=schedule,
        padded=padded,
        flow=(flow,),
        variant=settings.variant,
        smallest_scale=1.0 if isotropic else smallest,
        chunk_size=chunk_size,
        post_pca=settings.post_pca,
    )


class PaperFitter(Fitter, tag="paper"):
    """σ runs evenly from 1 to `smallest_scale`. With `post_pca`, PCA of the codes follows."""

    drops_outliers: ClassVar[bool] = False
    padded: tuple[int, ...]
    flow: tuple[Layer, ...]
    variant: str
    smallest_scale: float
    chunk_size: int | None
    post_pca: bool

    def initial_weights(self, data: TrainingData, rng: np.random.Generator) -> Weights:
        return Stack(self.flow).init(Initializer(rng))

    def stage(self, data: TrainingData) -> FlowStage:
        rng = np.random.default_rng([self.seed, 0])
        model = NeuralPCAFlow(
            as_bijector(self.flow, self.initial_weights(data, rng), self.padded),
            self.padded,
            variant=self.variant,
            base_scale=np.linspace(1, self.smallest_scale, data.scaler.features),
            chunk_size=self.chunk_size,
            seed=rng,
        )
        stage = FlowStage(model, data, self.schedule, self.seed)
        if len(self.padded) == 3:  # ActNorm starts from the first batch
            first = stage.initial_variables["weights"]["flow"]
            settled = mapped(lambda w: TF.asarray(w, "float32"), first)
            Stack(self.flow).init_from_batch(
                TF, settled, tf.constant(_noisy(stage, 0)[: self.chunk_size])
            )
            settled = tf.nest.map_structure(lambda w, new: np.asarray(new, w.dtype), first, settled)
            stage.initial_variables["weights"]["flow"] = settled
        return stage

    def calibrate(self, stage: FlowStage, weights: Weights) -> FlowModel:
        """Freezes the statistics over the batches of the last epoch, as in the paper."""
        model, rows, scaler = stage.model, stage.data.rows, stage.data.scaler
        flow = refine_solver(self.flow, weights["flow"], scaler.transform(rows.sample(512).take()))
        count = max(1, min(self.schedule.steps, len(rows) // self.schedule.batch_size))
        last = (_noisy(stage, step) for step in range(max(self.schedule.steps, count))[-count:])
        batches = spool(h[np.newaxis] for h in flow_outputs(flow, weights["flow"], last))
        block = model.block.from_batches(weights.get("block", {}), batches, model.base_scale)
        if self.post_pca:  # PCA of the codes is PCA of BatchNorm's output, whatever came between
            moments = Moments(scaler.features)
            for h in batches:
                moments.add(h)
            gain = block.scale / np.sqrt(block.variance)
            block = principal_block(moments.mean, moments.covariance, gain)
        model.parameters.write_weights(weights)
        model.parameters.freeze(block)
        return model.parameters.as_model(scaler).with_flow(flow)

    def fit(self, rows: Rows, split: Split, run: Run) -> Fit:
        data = TrainingData(self, rows, split, self.padded)
        stage = self.stage(data)
        model = self.calibrate(stage, train(stage, run))
        return summarize(data, Outcome(model, model, self.schedule.steps), run)


def _noisy(stage: FlowStage, step: int) -> np.ndarray:
    batch = stage.batch(step)
    return np.asarray(batch["clean"] + batch["noise"])
