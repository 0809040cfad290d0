"""Old checkpoints of the paper's recipe and of the joint stage, as those of today's flow stage.

The joint stage took its rotation from a running covariance, and had more loss terms. Its flow keeps
its weights, and goes on with today's block and terms.
"""

import math
from dataclasses import replace

import numpy as np

from tfnpca._components.flows.chosen import ChosenFlowFitter, min_batch_size
from tfnpca._components.flows.paper import PaperFitter, padded_shape
from tfnpca._components.flows.stage import FlowStage
from tfnpca._components.images.autoencoder_stage import half_whitened_basis
from tfnpca._components.images.calibration import Spectrum
from tfnpca._components.training_data import TrainingData
from tfnpca._core.rows import is_image
from tfnpca._core.specs import Weights, flatten, from_json, nest, to_json
from tfnpca._core.statistics import principal_axes, scaled
from tfnpca._layers.base import Layer, Stack
from tfnpca._saving.legacy.configs import Arrays, by_position, first_weights, named, old_flow
from tfnpca._saving.legacy.initializer import OldInitializer
from tfnpca._saving.manifest import Json
from tfnpca._training.pca_block import PCABlock
from tfnpca._training.schedule import AdamSettings, Schedule
from tfnpca._training.variants import VARIANTS, Variant

Basics = tuple[int, bool, int | None]  # the first fields of every fitter

# Shares of the range of grey levels: crowded near black, where the density changes fastest.
_GREY_KNOTS = np.array([0.01, 0.035, 0.1, 0.25, 0.5, 0.8, 1.0])


def _knots(data: TrainingData) -> np.ndarray:
    """`Marginal`'s. An image's darkest and brightest levels get pieces of their own."""
    scaler = data.scaler
    low = data.training_statistics.low.min()
    high = data.training_statistics.high.max()
    width = scaler.noise.max()
    darkest = low + width * np.array([-0.5, -0.25, 0.25, 0.5])
    greys = darkest[-1] + max(high - low - width, width) * _GREY_KNOTS
    knots = np.concatenate([darkest, greys, [greys[-1] + width]])
    if not is_image(scaler.shape):
        knots = np.linspace(low - width, high + width, len(knots))
    return np.asarray((knots[:, None] - scaler.offset) / scaler.unit)


def _principal_basis(data: TrainingData, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The matrices that read and write the first principal coordinates. A table's are whitened."""
    error_scale = data.scaler.error_scale
    variances, axes = principal_axes(scaled(data.covariance, error_scale))
    if is_image(data.scaler.shape):
        return half_whitened_basis(Spectrum(variances, axes), error_scale, count)
    axes = axes[:, :count]
    unit = np.sqrt(variances[:count])
    return error_scale[:, None] * axes / unit, unit[:, None] * axes.T / error_scale


def _first_weights(
    flow: tuple[Layer, ...], data: TrainingData, rng: np.random.Generator
) -> Weights:
    """Old layers take constants from the data, which the first two formats did not save."""
    read, write = _principal_basis(data, getattr(flow[-1], "leading", 0))
    return Stack(flow).init(OldInitializer(rng, read=read, write=write, knots=_knots(data)))


class OldPaperFitter(PaperFitter, tag="format_3_paper"):
    def initial_weights(self, data: TrainingData, rng: np.random.Generator) -> Weights:
        return _first_weights(self.flow, data, rng)


class OldJointFitter(ChosenFlowFitter, tag="format_3_joint"):
    """`spreads` are those of the flow's outputs, over what they were at the start."""

    spreads: tuple[float, ...] = ()

    def initial_scales(self, data: TrainingData) -> np.ndarray:
        return np.asarray(super().initial_scales(data) * self.spreads)

    def initial_weights(self, data: TrainingData, rng: np.random.Generator) -> Weights:
        return _first_weights(self.flow, data, rng)


def _variant(batch_norm: bool, rotation: str, smallest_scale: float) -> str:
    wanted = Variant(batch_norm, rotation, isotropic=smallest_scale == 1)
    return next(name for name, variant in VARIANTS.items() if variant == wanted)


def _joint_fitter(
    basics: Basics, schedule: Schedule, flow: tuple[Layer, ...], stage: Weights
) -> Json:
    running = stage["variables"]["state"]["block"]
    spreads = np.sqrt(np.diag(running["second"]) - running["first"] ** 2)
    schedule = replace(schedule, batch_size=max(schedule.batch_size, min_batch_size(len(spreads))))
    return dict(to_json(OldJointFitter(*basics, schedule, flow, spreads=tuple(spreads.tolist()))))


def _joint_stage(stage: Weights) -> Weights:
    """Without the block's weights and the terms' state."""
    variables = stage["variables"]
    notes = {name: stage["notes"][name] for name in ("best_step", "best_gain")}
    if "best" in stage["notes"]:
        notes["best"] = {"flow": stage["notes"]["best"]["flow"]}
    adam = variables["adam"]
    moments = {name: {"flow": adam[name]["flow"]} for name in ("first", "second")}
    kept = {"weights": {"flow": variables["weights"]["flow"]}, "adam": adam | moments}
    return stage | {"notes": notes, "variables": kept}


def from_format_3(fitter: Json, stages: Weights) -> tuple[Json, Weights]:
    basics = fitter["seed"], fitter["standardize"], fitter["components"]
    schedule = from_json(fitter["schedule"])
    flow = from_json(fitter["flow"])
    block = fitter["block"]
    (stage,) = stages.values()
    if fitter["kind"] == "joint":
        return _joint_fitter(basics, schedule, flow, stage), {FlowStage.name: _joint_stage(stage)}
    variant = _variant(block["batch_norm"], block["rotation"], block["smallest_scale"])
    paper = OldPaperFitter(
        *basics,
        schedule,
        tuple(fitter["padded"]),
        flow,
        variant,
        block["smallest_scale"],
        fitter["chunk_size"],
        fitter["post_pca"],
    )
    return to_json(paper), {FlowStage.name: stage}


def from_config(header: Json, arrays: Arrays, shape: tuple[int, ...]) -> tuple[Json, Weights]:
    """Formats 1 and 2 have a flat config for a fitter, and their arrays have no names."""
    config = header["identity"]
    progress = header["progress"]
    adam = AdamSettings(config["second_moment_decay"], config["clip_norm"], config["weight_decay"])
    schedule = Schedule(
        config["steps"], config["batch_size"], config["learning_rate"], config["warmup_steps"], adam
    )
    basics = config["seed"], config["standardize"], config["components"]
    is_paper = config["recipe"] == "paper"
    shape = padded_shape(shape, config["levels"]) if is_paper else shape
    flow = old_flow(config, shape)

    block: Weights = {"log_scale": np.float32()}
    if is_paper:
        pca_block = PCABlock(math.prod(shape), config["batch_norm"], config["rotation"])
        block = pca_block.initial_weights(np.random.default_rng(0))
    weights = flatten({"flow": first_weights(flow), "block": block})
    names = [name for name, w in weights.items() if w is not None and w.dtype == "f4"]
    order = [f"weights.{name}" for name in names] + ["adam.count"]
    order += [f"adam.{moment}.{name}" for moment in ("first", "second") for name in names]
    order += [] if is_paper else ["state.block.first", "state.block.second"]
    variables = named(order, by_position(arrays, "state")[: len(order)])
    best = named(names, by_position(arrays, "best")) if progress["best_step"] else {}
    stage = {"step": progress["step"], "done": progress["step"] == schedule.steps}
    stage = nest(flatten(stage | {"notes": progress | {"best": best}, "variables": variables}))

    if not is_paper:
        fitter = _joint_fitter(basics, schedule, flow, stage)
        return fitter, {FlowStage.name: _joint_stage(stage)}
    smallest = 1.0 if config["base"] == "isotropic" else config["smallest_base_scale"]
    variant = _variant(config["batch_norm"], config["rotation"], smallest)
    paper = OldPaperFitter(
        *basics, schedule, shape, flow, variant, smallest, config["chunk_size"], config["post_pca"]
    )
    return to_json(paper), {FlowStage.name: stage}
