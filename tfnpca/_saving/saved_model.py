"""Writes a model's folder: a SavedModel, the same weights as plain arrays, and a manifest."""

from pathlib import Path

import numpy as np
import tensorflow as tf

from tfnpca._components.linear_autoencoder.projection import Projection
from tfnpca._core.files import atomic_folder, whole_folder
from tfnpca._model.model import Model
from tfnpca._model.truncation import Truncation
from tfnpca._saving.description import WEIGHTS, Arrays, dismantle
from tfnpca._saving.manifest import Manifest, write_manifest
from tfnpca._saving.serving import Servable, model_servable, projection_servable
from tfnpca._saving.user_flow import SavedFlow


def export(
    model: Model, folder: Path, extras: Manifest, truncation: Truncation | None = None
) -> None:
    """Writes the folder of a `NeuralPCA`.

    Args:
        model: The fitted model.
        folder: It is replaced in one step, or not at all.
        extras: What else the manifest says, such as the columns' names and the fit's summary.
        truncation: What `transform` gives. The default is every component.
    """
    description, arrays = dismantle(model)
    servable = model_servable(model, truncation or Truncation())
    _write(folder, servable, description | extras, arrays)


def export_projection(model: Projection, folder: Path, manifest: Manifest, arrays: Arrays) -> None:
    """Writes the folder of a `PCAAutoencoder`, whose fitted attributes are `arrays`."""
    spread = float(np.sqrt(arrays["explained_variance_"].max()))
    _write(folder, projection_servable(model, spread), manifest, arrays)


def load_user_flow(folder: Path) -> SavedFlow:
    """The graphs of the user's bijector that the model in `folder` was trained around."""
    return SavedFlow(tf.saved_model.load(str(whole_folder(folder))).flow)


def _write(folder: Path, servable: Servable, manifest: Manifest, arrays: Arrays) -> None:
    with atomic_folder(folder) as partial:
        servable.save(partial)
        np.savez(partial / WEIGHTS, allow_pickle=False, **arrays)
        write_manifest(partial, {"columns": None, "source": None, **manifest})
