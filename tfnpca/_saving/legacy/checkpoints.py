"""Opens a checkpoint of any format."""

from pathlib import Path

from tfnpca._fitting.checkpoint import Checkpoints, read_checkpoint
from tfnpca._recipes import images, maps  # noqa: F401  (a checkpoint names their plans)
from tfnpca._saving.legacy import flow_checkpoints
from tfnpca._saving.legacy.migration import Json, upgrade_identity
from tfnpca._saving.legacy.tags import with_tags
from tfnpca._specs import FORMAT_VERSION, Weights, nest


def resumed(path: Path, shape: tuple[int, ...], *, writes: bool, imputes: bool) -> Checkpoints:
    """The checkpoints of the run at `path`, on rows of `shape`. `imputes` is whether any has a gap.

    The header of an old one gets `old_validation`, since its weights are bound to those rows.
    """
    header, arrays = read_checkpoint(path)
    if header["format_version"] == FORMAT_VERSION:
        return Checkpoints(path, header, nest(arrays), writes)
    if header["format_version"] == 3:
        plan, stages = _from_format_3(with_tags(header["plan"]), nest(arrays), imputes)
    else:
        plan, stages = flow_checkpoints.from_config(header, arrays, shape)
    identity = upgrade_identity(header["identity"], header["format_version"])
    header = {"identity": identity, "plan": plan, "old_validation": True}
    return Checkpoints(path, header, stages, writes)


def _from_format_3(plan: Json, stages: Weights, imputes: bool) -> tuple[Json, Weights]:
    if plan["kind"] in ("joint", "paper"):
        return flow_checkpoints.from_format_3(plan, stages)
    if imputes:
        # Today's imputed values turn the principal axes a little, and the weights work along those.
        # So training starts again from these weights, and they are validated afresh.
        stages = {name: {"variables": stage["variables"]} for name, stage in stages.items()}
    return plan, stages
