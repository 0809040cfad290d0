"""Opens a saved folder as the estimator that it came from."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from tfnpca._errors import InputError
from tfnpca._estimators.neural_pca import NeuralPCA
from tfnpca._format.description import read_saved

if TYPE_CHECKING:
    from tfnpca._estimators.autoencoder import PCAAutoencoder


def load(path: str | PathLike[str]) -> "NeuralPCA | PCAAutoencoder":
    """The estimator saved at `path` by its `save` method or by `python -m training.train`.

    It reads JSON and plain arrays, and never a pickle. Only a model with a custom flow also opens
    the TensorFlow graph beside them.

    Raises:
        ValueError: The folder is no model, is damaged, or has a newer format.
    """
    folder = Path(path)
    try:
        manifest, arrays = read_saved(folder)
        if manifest["kind"] == "autoencoder":
            from tfnpca._estimators.autoencoder import PCAAutoencoder

            return PCAAutoencoder._restore(manifest, arrays)
        if manifest["layers"][0]["kind"] != "Custom":
            return NeuralPCA._restore(manifest, arrays)
        import tensorflow as tf

        return NeuralPCA._restore(manifest, arrays, tf.saved_model.load(str(folder)).flow)
    except (KeyError, TypeError) as error:
        raise InputError(
            f"The manifest of {folder} is damaged, or from a newer release of tfnpca ({error})."
        ) from error
