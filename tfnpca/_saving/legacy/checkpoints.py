"""Opens a checkpoint of any format."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from tfnpca._fitting.checkpoint import Checkpoints, read_checkpoint
from tfnpca._fitting.optimizer import Adam, Schedule
from tfnpca._losses.edges import Edges
from tfnpca._losses.likelihood import Likelihood
from tfnpca._losses.neighbours import Neighbours
from tfnpca._losses.spectrum import Gaps, Spectrum
from tfnpca._recipes import images  # noqa: F401  (a checkpoint names its classes)
from tfnpca._recipes.joint import Joint, reconstruction
from tfnpca._recipes.paper import Paper, padded_shape
from tfnpca._recipes.paper_block import PaperBlock
from tfnpca._recipes.running_block import RunningBlock
from tfnpca._saving.legacy.migration import (
    Arrays,
    Json,
    by_position,
    first_weights,
    named,
    old_flow,
    upgrade_identity,
)
from tfnpca._saving.legacy.tags import with_tags
from tfnpca._specs import FORMAT_VERSION, Weights, flatten, nest, to_json


def resumed(path: Path, shape: tuple[int, ...], *, writes: bool, imputes: bool) -> Checkpoints:
    """The checkpoints of the run at `path`, on rows of `shape`. `imputes` is whether any has a gap.

    The header of an old one gets `old_validation`, since its weights are bound to those rows.
    """
    header, arrays = read_checkpoint(path)
    if header["format_version"] == FORMAT_VERSION:
        return Checkpoints(path, header, nest(arrays), writes)
    if header["format_version"] == 3:
        header, stages = _from_format_3(header, nest(arrays), imputes)
    else:
        header, stages = _from_config(header, arrays, shape)
    return Checkpoints(path, header | {"old_validation": True}, stages, writes)


def _from_format_3(header: Json, stages: Weights, imputes: bool) -> tuple[Json, Weights]:
    plan = with_tags(header["plan"])
    plan.pop("pooled", None)
    if imputes and plan["kind"] in ("tables", "maps"):
        # Today's imputed values turn the principal axes a little, and the weights work along those.
        # So training starts again from these weights, and they are validated afresh.
        stages = {name: {"variables": stage["variables"]} for name, stage in stages.items()}
    return header | {"plan": plan}, stages


def _from_config(header: Json, arrays: Arrays, shape: tuple[int, ...]) -> tuple[Json, Weights]:
    """One of formats 1 and 2 gets a plan, and names for its arrays."""
    plan, progress = _plan(header["identity"], shape), header["progress"]
    block = {"log_scale": np.float32()}
    if isinstance(plan, Paper):
        block = plan.block.start(np.random.default_rng())[0]
    weights = flatten({"flow": first_weights(plan.flow), "block": block})
    names = [name for name, w in weights.items() if w is not None and w.dtype == "f4"]
    order = [f"weights.{k}" for k in names] + ["adam.count"]
    order += [f"adam.{moment}.{k}" for moment in ("first", "second") for k in names]
    stored, state = by_position(arrays, "state"), {}
    if isinstance(plan, Joint):
        order += ["state.block.first", "state.block.second"]
        order += ["state.edges.cross"] if plan.descriptor else []
        order.append("state.block.mean")  # the rest follows from these, at the next refresh
        share = progress.pop("shape_share", 1.0)
        state = {t.name: {"weight": t.weight * share} for t in plan.terms if t.backoff < 1}
    variables = named(order, stored[: len(order)]) | {"state": state}
    best = named(names, by_position(arrays, "best")) if progress["best_step"] else {}
    notes = progress | {"best": best, "stale": True}
    done = progress["step"] == plan.schedule.steps
    stage = {"step": progress["step"], "done": done, "notes": notes, "variables": variables}
    header = {"identity": upgrade_identity(header["identity"]), "plan": to_json(plan)}
    return header, {str(plan.tag): nest(flatten(stage))}


def _plan(c: dict[str, Any], shape: tuple[int, ...]) -> Joint | Paper:
    adam = Adam(c["second_moment_decay"], c["clip_norm"], c["weight_decay"])
    schedule = Schedule(c["steps"], c["batch_size"], c["learning_rate"], c["warmup_steps"], adam)
    common = c["seed"], c["standardize"], c["components"], schedule
    if c["recipe"] == "paper":
        shape = padded_shape(shape, c["levels"])
        smallest = 1.0 if c["base"] == "isotropic" else c["smallest_base_scale"]
        block = PaperBlock(math.prod(shape), c["batch_norm"], c["rotation"], smallest)
        return Paper(*common, shape, old_flow(c, shape), block, c["chunk_size"], c["post_pca"])
    backoff, n = c.get("shape_backoff", 1.0), math.prod(shape)
    terms = (
        Likelihood(),
        reconstruction(c["reconstruction_weight"], n, c["components"], c["truncation_offset"]),
        Spectrum(c["spectrum_weight"]),
        Gaps(c["gap_weight"]),
        Edges(c["edge_weight"], backoff),
        Neighbours(c["neighbour_weight"], backoff),
    )
    running = RunningBlock(c["batch_moments"], c["scale_rate"], c["covariance_decay"])
    descriptor = c.get("descriptor", "edges") if c["edge_weight"] else None
    used = tuple(term for term in terms if term.weight)
    return Joint(*common, old_flow(c, shape), running, used, c["refresh_every"], descriptor)
