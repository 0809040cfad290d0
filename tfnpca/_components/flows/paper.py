"""The method as Li and Hooi publish it: one stage, on likelihood alone, and no validation."""

import math
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np
import tensorflow as tf

from tfnpca._components.base import Fit, Fitter
from tfnpca._components.flows.outputs import SOLVER_CHECK_ROWS, flow_outputs, refine_solver
from tfnpca._components.flows.stage import FlowStage, trainable_flow
from tfnpca._components.outcome import Outcome, summarize
from tfnpca._components.settings import FitSettings
from tfnpca._components.training_data import TrainingData
from tfnpca._core.errors import InputError
from tfnpca._core.rows import Rows, is_image, spool
from tfnpca._core.specs import Weights, mapped
from tfnpca._core.splitting import Split
from tfnpca._core.statistics import Moments
from tfnpca._core.streams import Stream
from tfnpca._core.tensorflow_arrays import TF
from tfnpca._layers import architectures
from tfnpca._layers.base import Initializer, Layer, Stack
from tfnpca._layers.external import ContinuousFlow
from tfnpca._layers.flow_model import BlockStatistics, FlowModel
from tfnpca._training.loop import train
from tfnpca._training.pca_block import principal_block
from tfnpca._training.run import Run
from tfnpca._training.schedule import AdamSettings, Schedule
from tfnpca._training.variants import SMALLEST_SCALE, VARIANTS
from tfnpca.keras_model import NeuralPCAFlow


class MultiscaleSize(NamedTuple):
    """The couplings at each level of the image flow, and their networks' channels and blocks."""

    couplings: int
    hidden: int
    blocks: int


LEVELS = 3  # of the image flow
BUDGETS = {
    "paper": MultiscaleSize(couplings=7, hidden=96, blocks=3),
    "small": MultiscaleSize(couplings=2, hidden=32, blocks=1),
}


@dataclass(frozen=True)
class PaperSettings:
    """The schedules. Only that of full-size images is the paper's own.

    Attributes:
        image_steps: The paper's number of steps.
        image_batch_size: The paper's batch size, for images of `image_features` values.
        image_features: The paper's 32 × 32. The small budget has as many rows for each feature.
        image_learning_rate: The paper's learning rate.
        image_chunk_size: The images whose activations are held at once, to bound the memory.
        small_steps: The steps with `--budget=small`, which trains in minutes on a CPU.
        small_learning_rate: The learning rate with that budget.
        table_steps: The steps for a table.
        table_batch_size: The batch size for a table, or twice its columns if that is more.
        spiral_steps: The steps for Two-Spiral. More fit the density better, but mix the two arms in
            the first component.
        spiral_batch_size: The batch size for Two-Spiral.
        spiral_variance: The variance of the second component there, as in the paper. The first has
            1.
    """

    image_steps: int = 100_000
    image_batch_size: int = 1800
    image_features: int = 1024
    image_learning_rate: float = 5e-4
    image_chunk_size: int = 100
    small_steps: int = 2500
    small_learning_rate: float = 3e-3
    table_steps: int = 2000
    table_batch_size: int = 256
    spiral_steps: int = 1500
    spiral_batch_size: int = 100
    spiral_variance: float = 0.1


SETTINGS = PaperSettings()
_PLAIN_ADAM = AdamSettings(second_moment_decay=0.999, clip_norm=None)


class PaperFitter(Fitter, tag="paper"):
    """Trains a `NeuralPCAFlow` on all the rows, and freezes it on the last epoch's batches.

    Attributes:
        padded: The shape of a row, once an image is padded with zeros.
        flow: The layers before the PCA block.
        variant: The paper's model, or one of its ablations.
        smallest_scale: σ runs evenly from 1 to this.
        chunk_size: The most rows whose activations are held at once, or None for a whole batch.
        post_pca: Whether PCA of the trained codes follows.
    """

    drops_outliers: ClassVar[bool] = False
    padded: tuple[int, ...]
    flow: tuple[Layer, ...]
    variant: str
    smallest_scale: float
    chunk_size: int | None
    post_pca: bool

    def fit(self, rows: Rows, split: Split, run: Run) -> Fit:
        data = TrainingData(self, rows, split, self.padded)
        stage = self.stage(data)
        weights = train(stage, run)
        model = self.build_model(stage, weights)
        return summarize(data, Outcome(model, model, self.schedule.steps), run)

    def initial_weights(self, data: TrainingData, rng: np.random.Generator) -> Weights:
        """The first weights of the flow."""
        return Stack(self.flow).init(Initializer(rng))

    def stage(self, data: TrainingData) -> FlowStage:
        """The untrained model, ready for the loop."""
        rng = np.random.default_rng([self.seed, Stream.WEIGHTS])
        model = NeuralPCAFlow(
            trainable_flow(self.flow, self.initial_weights(data, rng), self.padded),
            self.padded,
            variant=self.variant,
            base_scale=np.linspace(1, self.smallest_scale, data.scaler.features),
            chunk_size=self.chunk_size,
            seed=rng,
        )
        stage = FlowStage(model, data, self.schedule, self.seed)
        if is_image(self.padded):
            weights = stage.initial_variables["weights"]
            first_rows = _flow_inputs(stage, step=0)[: self.chunk_size]
            weights["flow"] = self._with_actnorm_set(weights["flow"], first_rows)
        return stage

    def build_model(self, stage: FlowStage, weights: Weights) -> FlowModel:
        """Freezes the block's statistics over the batches of the last epoch, as in the paper."""
        rows = stage.data.rows
        sample = stage.data.scaler.transform(rows.sample(SOLVER_CHECK_ROWS).take())
        flow = refine_solver(self.flow, weights["flow"], sample)

        inputs = (_flow_inputs(stage, step) for step in self._last_epoch(len(rows)))
        outputs = spool(h[np.newaxis] for h in flow_outputs(flow, weights["flow"], inputs))
        model = stage.model
        block = model.block.from_batches(weights.get("block", {}), outputs, model.base_scale)
        if self.post_pca:
            block = _with_post_pca(block, outputs)
        return stage.frozen_model(weights, block).with_flow(flow)

    def _with_actnorm_set(self, weights: Weights, x: np.ndarray) -> Weights:
        """The flow's weights, with each ActNorm set to standardise what it gets from `x`."""
        tensors = mapped(partial(TF.asarray, dtype=tf.float32), weights)
        Stack(self.flow).init_from_batch(TF, tensors, tf.constant(x))
        return tf.nest.map_structure(lambda old, new: np.asarray(new, old.dtype), weights, tensors)

    def _last_epoch(self, rows: int) -> range:
        """The steps of the last epoch, of which there is at least one."""
        steps = max(self.schedule.steps, 1)
        steps_per_epoch = max(rows // self.schedule.batch_size, 1)
        return range(max(steps - steps_per_epoch, 0), steps)


def paper_fitter(settings: FitSettings, shape: tuple[int, ...], rows: int) -> PaperFitter:
    """The paper's recipe for so many rows of that shape.

    Raises:
        InputError: The settings do not suit the data.
    """
    padded = padded_shape(shape)
    flow = _flow(settings, padded)
    settings.check(padded, rows)
    schedule = settings.applied_to(_schedule(settings, padded, rows))
    _check_batch_size(settings.variant, schedule.batch_size, math.prod(padded), rows)
    is_full_size = is_image(shape) and settings.budget != "small"
    return PaperFitter(
        seed=settings.seed,
        standardize=settings.standardize,
        components=settings.components,
        schedule=schedule,
        padded=padded,
        flow=(flow,),
        variant=settings.variant,
        smallest_scale=_smallest_scale(settings),
        chunk_size=SETTINGS.image_chunk_size if is_full_size else None,
        post_pca=settings.post_pca,
    )


def padded_shape(shape: tuple[int, ...], levels: int = LEVELS) -> tuple[int, ...]:
    """An image's shape, grown so that the flow can halve its sides once for each level.

    A table's shape is returned as it is.
    """
    if not is_image(shape):
        return shape
    height, width, channels = shape
    multiple = 2**levels
    return height + -height % multiple, width + -width % multiple, channels


def _flow(settings: FitSettings, shape: tuple[int, ...]) -> Layer:
    if is_image(shape):
        size = BUDGETS[settings.budget]
        return architectures.multiscale(shape, LEVELS, size.couplings, size.hidden, size.blocks)
    if settings.flow == "ffjord":
        return ContinuousFlow(math.prod(shape), zero_init=False)
    return architectures.spline_couplings(math.prod(shape))


def _schedule(settings: FitSettings, shape: tuple[int, ...], rows: int) -> Schedule:
    """The schedule if the user asks for no other."""
    schedule = partial(Schedule, warmup_steps=0, optimizer=_PLAIN_ADAM)
    features = math.prod(shape)
    if settings.spirals:
        return schedule(SETTINGS.spiral_steps, SETTINGS.spiral_batch_size)
    if not is_image(shape):
        batch_size = max(SETTINGS.table_batch_size, 2 * features)
        return schedule(SETTINGS.table_steps, min(batch_size, rows))
    if settings.budget == "small":
        batch_size = features * SETTINGS.image_batch_size // SETTINGS.image_features
        return schedule(SETTINGS.small_steps, batch_size, SETTINGS.small_learning_rate)
    return schedule(SETTINGS.image_steps, SETTINGS.image_batch_size, SETTINGS.image_learning_rate)


def _smallest_scale(settings: FitSettings) -> float:
    if VARIANTS[settings.variant].isotropic:
        return 1.0
    return math.sqrt(SETTINGS.spiral_variance) if settings.spirals else SMALLEST_SCALE


def _check_batch_size(variant: str, batch_size: int, features: int, rows: int) -> None:
    if VARIANTS[variant].rotation == "batch" and min(batch_size, rows) <= features:
        raise InputError(
            "The paper's recipe takes a rotation from each batch, which needs more rows than the "
            f"{features} dimensions; the batch size is {batch_size} and the data has {rows} rows. "
            "Use a larger batch, or the default recipe."
        )
    if VARIANTS[variant].batch_norm and batch_size < 2:
        raise InputError("The paper's BatchNorm needs a batch of at least 2 rows.")


def _flow_inputs(stage: FlowStage, step: int) -> np.ndarray:
    """The rows that the flow is given at that step."""
    batch = stage.batch(step)
    return np.asarray(batch["clean"] + batch["noise"])


def _with_post_pca(block: BlockStatistics, outputs: np.ndarray) -> BlockStatistics:
    """The block followed by PCA of its codes, for the flow's `[batches, rows, features]` outputs.

    That is PCA of BatchNorm's output, whatever rotation came between.
    """
    moments = Moments(len(block.mean))
    for h in outputs:
        moments.add(h)
    return principal_block(moments.mean, moments.covariance, block.scale / np.sqrt(block.variance))
