"""A model as JSON and named arrays: what a saved folder and a pickle both hold."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tfnpca._core.errors import InputError
from tfnpca._core.files import whole_folder
from tfnpca._core.specs import FORMAT_VERSION, flatten, from_json, nest, to_json
from tfnpca._layers.external import UserFlow
from tfnpca._layers.flow_model import FlowModel
from tfnpca._layers.scaler import Scaler
from tfnpca._model.model import Model
from tfnpca._saving.legacy.migration import upgrade
from tfnpca._saving.legacy.model import LegacyModel
from tfnpca._saving.manifest import Manifest, read_manifest

WEIGHTS = "weights.npz"
_SCALER_KEY = "frame"  # what saved files call the scaler, from an earlier name of its class
_SCALER_ARRAYS = ("offset", "unit", "noise", "error_unit")

Arrays = dict[str, np.ndarray]


def dismantle(model: Model) -> tuple[Manifest, Arrays]:
    """The model's settings as JSON, and its arrays by name. Every key is part of the format."""
    scaler = {name: getattr(model.scaler, name) for name in _SCALER_ARRAYS}
    description: Manifest = {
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
    tree = {_SCALER_KEY: scaler, "layers": model.weights, "spread": model.spread}
    return description, flatten(tree)


def assemble(description: Manifest, arrays: Arrays, flow: Any = None) -> Model:
    """The reverse of `dismantle`. `flow` is what a `UserFlow` layer runs."""
    tree = nest(arrays)
    schema = from_json(description.get("table"))
    padded = tuple(description["padded_shape"])
    shape = padded if schema else tuple(description["shape"])  # a schema's scaler takes indicators
    layers = tuple(
        replace(layer, flow=flow) if isinstance(layer, UserFlow) else layer
        for layer in from_json(description["layers"])
    )
    components = FlowModel(
        scaler=Scaler(shape, padded, **tree[_SCALER_KEY]),
        layers=layers,
        density=from_json(description["density"]),
        weights=tree["layers"],
        spread=tree["spread"],
    )
    if "mixture" in description:
        model = Model.from_flow(components, schema=schema)
        return replace(model, dof=description["mixture"]["dof"])
    conditional = from_json(description.get("conditional"))
    return replace(LegacyModel.from_flow(components, schema=schema), conditional=conditional)


@contextmanager
def interpreting(folder: Path | None = None) -> Iterator[None]:
    """Says that the folder's manifest, or else a pickle, has a name that is absent or unknown."""
    try:
        yield
    except (KeyError, TypeError) as error:
        what = f"manifest of {folder}" if folder else "pickled model"
        raise InputError(
            f"The {what} is damaged, or from a newer release of tfnpca ({error})."
        ) from error


def read_saved(folder: Path) -> tuple[Manifest, Arrays]:
    """A saved folder of any release, in today's format."""
    folder = whole_folder(folder)
    manifest = read_manifest(folder)
    with np.load(folder / WEIGHTS, allow_pickle=False) as file:
        arrays = dict(file)
    with interpreting(folder):
        manifest, arrays = upgrade(manifest, arrays)
        from_json(manifest.get("layers", []))  # refuses a kind of layer that is not known
    return manifest, arrays


def runs_on_numpy(manifest: Manifest) -> bool:
    """Whether the model applies without TensorFlow."""
    return all(layer.portable for layer in from_json(manifest.get("layers", [])))
