"""Writes a model's folder: a SavedModel, the same weights as plain arrays, and a manifest."""

from pathlib import Path

import numpy as np
import tensorflow as tf

from tfnpca._components.linear_autoencoder.projection import Projection
from tfnpca._core.files import atomic_folder
from tfnpca._model.model import Model
from tfnpca._model.truncation import Truncation
from tfnpca._saving.description import WEIGHTS, Arrays, dismantle
from tfnpca._saving.manifest import Manifest, write_manifest
from tfnpca._saving.serving import (
    SavedFlow,
    Signatures,
    projection_module,
    save_module,
    serving_module,
)


def _write(
    folder: Path, module: tf.Module, signatures: Signatures, about: Manifest, arrays: Arrays
) -> None:
    """Replaces `folder` in one step, or not at all."""
    with atomic_folder(folder) as partial:
        save_module(module, signatures, partial)
        np.savez(partial / WEIGHTS, allow_pickle=False, **arrays)
        write_manifest(partial, {"columns": None, "source": None, **about})


def export(model: Model, folder: Path, extras: Manifest, codes: Truncation | None = None) -> None:
    """`extras` join the manifest."""
    description, arrays = dismantle(model)
    _write(folder, *serving_module(model, codes or Truncation()), description | extras, arrays)


def export_projection(model: Projection, folder: Path, about: Manifest, arrays: Arrays) -> None:
    spread = float(np.sqrt(arrays["explained_variance_"].max()))
    _write(folder, *projection_module(model, spread), about, arrays)


def load_user_flow(folder: Path) -> SavedFlow:
    """The graphs of the user's bijector that the model in `folder` was trained around."""
    return SavedFlow(tf.saved_model.load(str(folder)).flow)
