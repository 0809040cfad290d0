"""Opens a saved folder as the estimator that it came from."""

from os import PathLike
from pathlib import Path

from tfnpca._core import deferred
from tfnpca._estimators.autoencoder import PCAAutoencoder
from tfnpca._estimators.neural_pca import NeuralPCA
from tfnpca._layers.external import UserFlow
from tfnpca._saving.description import Arrays, interpreting, read_saved
from tfnpca._saving.manifest import Manifest


def load(path: str | PathLike[str]) -> NeuralPCA | PCAAutoencoder:
    """The estimator saved at `path` by its `save` method or by `python -m training.train`.

    It reads JSON and plain arrays, and never a pickle. Only a model with a custom flow also opens
    the TensorFlow graph beside them.

    Raises:
        ValueError: The folder is no model, is damaged, or has a newer format.
    """
    return restore(Path(path), *read_saved(Path(path)))


def restore(folder: Path, manifest: Manifest, arrays: Arrays) -> NeuralPCA | PCAAutoencoder:
    """`load`, from what `read_saved` has read and verified."""
    with interpreting(folder):
        if manifest["kind"] == "autoencoder":
            return PCAAutoencoder._restore(manifest, arrays)
        if manifest["layers"][0]["kind"] != UserFlow.tag:
            return NeuralPCA._restore(manifest, arrays)
        return NeuralPCA._restore(manifest, arrays, deferred.saved_model.load_user_flow(folder))
