"""A model as JSON and named arrays: what a saved folder and a pickle both hold."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tfnpca._core.arrays import NUMPY
from tfnpca._core.errors import InputError
from tfnpca._core.specs import FORMAT_VERSION, flatten, from_json, nest, to_json
from tfnpca._layers.external import UserFlow
from tfnpca._layers.scaler import Scaler
from tfnpca._model.model import Model
from tfnpca._saving.legacy.migration import upgrade
from tfnpca._saving.legacy.model import LegacyModel
from tfnpca._saving.manifest import Manifest, read_manifest

WEIGHTS = "weights.npz"
_FRAME_ARRAYS = ("offset", "unit", "noise", "error_unit")

Arrays = dict[str, np.ndarray]


def dismantle(model: Model) -> tuple[Manifest, Arrays]:
    scaler = {name: getattr(model.scaler, name) for name in _FRAME_ARRAYS}
    description = {
        "format_version": FORMAT_VERSION,
        "kind": "neural_pca",
        "shape": list(model.shape),
        "padded_shape": list(model.scaler.padded),
        "layers": to_json(model.layers),
        "density": to_json(model.density),
        "table": to_json(model.schema),
    }
    if isinstance(model, LegacyModel):
        description["conditional"] = to_json(model.conditional)
    else:
        description["mixture"] = {"dof": model.dof}
    return description, flatten({"frame": scaler, "layers": model.weights, "spread": model.spread})


def assemble(description: Manifest, arrays: Arrays, flow: Any = None) -> Model:
    """The reverse of `dismantle`. `flow` is what a `UserFlow` layer runs."""
    tree = nest(arrays)
    columns = from_json(description.get("table"))
    padded = tuple(description["padded_shape"])
    scaler = Scaler(padded if columns else tuple(description["shape"]), padded, **tree["frame"])
    layers = from_json(description["layers"])
    layers = tuple(replace(x, flow=flow) if isinstance(x, UserFlow) else x for x in layers)
    density = from_json(description["density"])
    parts = scaler, layers, density, tree["layers"], tree["spread"], NUMPY, columns
    if "mixture" in description:
        return Model(*parts, dof=description["mixture"]["dof"])
    return LegacyModel(*parts, conditional=from_json(description.get("conditional")))


@contextmanager
def interpreting(folder: Path | None = None) -> Iterator[None]:
    """Blames the folder's manifest, or else a pickle, for a name that is absent or unknown."""
    try:
        yield
    except (KeyError, TypeError) as error:
        what = f"manifest of {folder}" if folder else "pickled model"
        raise InputError(
            f"The {what} is damaged, or from a newer release of tfnpca ({error})."
        ) from error


def read_saved(folder: Path) -> tuple[Manifest, Arrays]:
    """A saved folder of any release, in today's format."""
    manifest = read_manifest(folder)
    with np.load(folder / WEIGHTS, allow_pickle=False) as file:
        arrays = dict(file)
    with interpreting(folder):
        manifest, arrays = upgrade(manifest, arrays)
        from_json(manifest.get("layers", []))  # refuses a kind of layer that is not known
    return manifest, arrays


def runs_on_numpy(manifest: Manifest) -> bool:
    return all(layer.portable for layer in from_json(manifest.get("layers", [])))
