"""Nonlinear PCA that inverts exactly.

`NeuralPCA` stands in for scikit-learn's PCA, and `NeuralPCAFlow` is the Neural-PCA paper's model
for Keras. A fit starts at `NeuralPCA.fit`, and its stages are listed in `_model/pipeline.py`.
"""

from contextlib import suppress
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
    from tfnpca.bijectors import BatchNormBijector, PCABijector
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

# Each is imported on first use: TensorFlow takes seconds to load, and `--help` must not wait.
_SUBMODULES = ("bijectors", "flows", "plot")
_MODULE_OF = {
    "BatchNormBijector": "tfnpca.bijectors",
    "PCABijector": "tfnpca.bijectors",
    "NeuralPCA": "tfnpca._estimators.neural_pca",
    "NeuralPCAFlow": "tfnpca.keras_model",
    "PCAAutoencoder": "tfnpca._estimators.autoencoder",
    "load": "tfnpca._estimators.loading",
    "rank_score": "tfnpca._estimators.scoring",
    "report": "tfnpca._evaluation.builder",
}


def _public_object(name: str) -> object:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'tfnpca' has no attribute {name!r}")
    return getattr(deferred.load(_MODULE_OF[name], task=name), name)


def __getattr__(name: str) -> object:
    if name in _SUBMODULES:
        return deferred.load(f"tfnpca.{name}", task=f"tfnpca.{name}")
    if name == "PCAAutoencoder":  # registers its network, so that Keras can open a saved `model_`
        with suppress(deferred.MissingPackage):
            deferred.load("tfnpca._components.linear_autoencoder.network", task=name)
    return _public_object(name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


keep_old_names(_public_object)
