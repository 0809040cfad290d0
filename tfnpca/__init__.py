"""Nonlinear PCA that inverts exactly."""

from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING

from tfnpca._core import deferred
from tfnpca._core.errors import DataWarning, LinearFallbackWarning
from tfnpca._saving.legacy.pickles import keep_old_names

if TYPE_CHECKING:
    from tfnpca import bijectors, flows, plot
    from tfnpca._estimators.autoencoder import PCAAutoencoder
    from tfnpca._estimators.loading import load
    from tfnpca._estimators.neural_pca import NeuralPCA
    from tfnpca._estimators.scoring import rank_score
    from tfnpca._evaluation.builder import report
    from tfnpca.bijectors._batch_norm import BatchNormBijector
    from tfnpca.bijectors._pca import PCABijector
    from tfnpca.keras_model import NeuralPCAFlow

__all__ = [
    "BatchNormBijector",
    "DataWarning",
    "LinearFallbackWarning",
    "NeuralPCA",
    "NeuralPCAFlow",
    "PCAAutoencoder",
    "PCABijector",
    "bijectors",
    "flows",
    "load",
    "plot",
    "rank_score",
    "report",
]
__version__ = "0.1.0"

# Imported on first use: TensorFlow takes seconds to load, and `--help` must not wait for it.
_HOMES = {
    "BatchNormBijector": "bijectors._batch_norm",
    "PCABijector": "bijectors._pca",
    "NeuralPCA": "_estimators.neural_pca",
    "NeuralPCAFlow": "keras_model",
    "PCAAutoencoder": "_estimators.autoencoder",
    "load": "_estimators.loading",
    "rank_score": "_estimators.scoring",
    "report": "_evaluation.builder",
}


def _find(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'tfnpca' has no attribute {name!r}")
    return getattr(deferred.load(f"tfnpca.{_HOMES[name]}", task=name), name)


keep_old_names(_find)


def __getattr__(name: str) -> object:
    if name in ("bijectors", "flows", "plot"):
        return deferred.load(f"tfnpca.{name}", task=f"tfnpca.{name}")
    if name == "PCAAutoencoder":  # naming it lets Keras open a saved `model_`, where there is Keras
        with suppress(ModuleNotFoundError):
            import_module("tfnpca._components.linear_autoencoder.network")
    return _find(name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
