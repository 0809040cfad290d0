"""Opens a saved folder as the estimator that it came from."""

from os import PathLike
from pathlib import Path

import tensorflow as tf

from tfnpca._autoencoder.estimator import PCAAutoencoder
from tfnpca._errors import InputError
from tfnpca._estimator import NeuralPCA
from tfnpca._export import assemble, read_arrays
from tfnpca._flows.custom import RestoredFlow
from tfnpca._manifest import read_manifest


def load(path: str | PathLike[str]) -> NeuralPCA | PCAAutoencoder:
    """The estimator saved at `path` by its `save` method or by `python -m training.train`.

    It reads JSON and plain arrays, and never a pickle. Only a model with a custom flow also opens
    the TensorFlow graph beside them.

    Raises:
        ValueError: The folder is no model, is damaged, or has a newer format.
    """
    folder = Path(path)
    manifest = read_manifest(folder)
    arrays = read_arrays(folder)
    try:
        if manifest["kind"] == "autoencoder":
            return PCAAutoencoder._restore(manifest, arrays)
        flow = None
        if manifest["config"]["architecture"] == "custom":
            saved = tf.saved_model.load(str(folder))
            flow = RestoredFlow(saved.flow)
        return NeuralPCA._restore(manifest, assemble(manifest, arrays, flow))
    except (KeyError, TypeError) as error:
        raise InputError(
            f"The manifest of {folder} is damaged, or from a newer release of tfnpca ({error})."
        ) from error
