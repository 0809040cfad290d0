"""Nonlinear PCA that inverts exactly."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tfnpca._autoencoder.estimator import PCAAutoencoder
    from tfnpca._bijectors.batch_norm import BatchNormBijector
    from tfnpca._bijectors.pca import PCABijector
    from tfnpca._estimator import NeuralPCA
    from tfnpca._loading import load

__all__ = ["BatchNormBijector", "NeuralPCA", "PCAAutoencoder", "PCABijector", "load"]
__version__ = "0.1.0"

# Imported on first use: TensorFlow takes seconds to load, and `--help` must not wait for it.
_HOMES = {
    "BatchNormBijector": "_bijectors.batch_norm",
    "NeuralPCA": "_estimator",
    "PCAAutoencoder": "_autoencoder.estimator",
    "PCABijector": "_bijectors.pca",
    "load": "_loading",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'tfnpca' has no attribute {name!r}")
    return getattr(import_module(f"tfnpca.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
