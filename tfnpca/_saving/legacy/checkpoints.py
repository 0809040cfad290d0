"""Opens a checkpoint of any format."""

from pathlib import Path

from tfnpca._core.specs import FORMAT_VERSION, Weights, nest
from tfnpca._saving.legacy import flow_checkpoints, table_checkpoints
from tfnpca._saving.legacy.migration import upgrade_identity
from tfnpca._saving.legacy.tags import with_tags
from tfnpca._saving.manifest import Json
from tfnpca._training.checkpoint import Checkpoints, read_checkpoint


def resumed(path: Path, shape: tuple[int, ...], *, writes: bool) -> Checkpoints:
    """The checkpoints of the run at `path`, on rows of `shape`.

    The header of an old one gets `old_validation`, since its weights are bound to those rows.
    """
    header, arrays = read_checkpoint(path)
    if header["format_version"] == FORMAT_VERSION:
        return Checkpoints(path, header, nest(arrays), writes)
    if header["format_version"] == 3:
        fitter, stages = _from_format_3(with_tags(header["plan"]), nest(arrays))
    else:
        fitter, stages = flow_checkpoints.from_config(header, arrays, shape)
    identity = upgrade_identity(header["identity"], header["format_version"])
    header = {"identity": identity, "plan": fitter, "old_validation": True}
    return Checkpoints(path, header, stages, writes)


def _from_format_3(fitter: Json, stages: Weights) -> tuple[Json, Weights]:
    if fitter["kind"] in ("joint", "paper"):
        return flow_checkpoints.from_format_3(fitter, stages)
    if fitter["kind"] in ("tables", "maps"):
        return table_checkpoints.from_format_3(fitter, stages)
    return fitter, stages
