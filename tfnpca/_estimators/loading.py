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
    """Opens a model that `save` or `tfnpca train` wrote, in this release or an earlier one.

    It reads JSON and plain arrays, and never a pickle. Only a model with a custom flow also opens
    the TensorFlow graph beside them.

    Args:
        path: The model's folder.

    Returns:
        The fitted estimator.

    Raises:
        ValueError: The folder is no model, is damaged, or has a newer format.

    Example:
        >>> import tempfile
        >>> from sklearn.datasets import load_iris
        >>> import tfnpca
        >>> X = load_iris().data
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     tfnpca.NeuralPCA(2, max_steps=0).fit(X).save(f"{folder}/iris")
        ...     model = tfnpca.load(f"{folder}/iris")
        >>> model.transform(X).shape
        (150, 2)
    """
    folder = Path(path)
    manifest, arrays = read_saved(folder)
    return restore(folder, manifest, arrays)


def restore(folder: Path, manifest: Manifest, arrays: Arrays) -> NeuralPCA | PCAAutoencoder:
    """`load`, from what `read_saved` has read and verified."""
    with interpreting(folder):
        if manifest["kind"] == "autoencoder":
            return PCAAutoencoder._restore(manifest, arrays)
        user_flow = None
        if manifest["layers"][0]["kind"] == UserFlow.tag:
            user_flow = deferred.saved_model.load_user_flow(folder)
        return NeuralPCA._restore(manifest, arrays, user_flow)
