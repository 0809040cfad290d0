"""A scorer that chooses the number of components."""

from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from tfnpca._core.errors import InputError
from tfnpca._core.rows import Rows
from tfnpca._estimators.neural_pca import NeuralPCA

_PRICE = 0.1  # nats for each component; about what one with twice the noise's variance gains
_STEP = 0.05  # standard deviations, for the decoder's slopes


def rank_score(estimator: Any, X: Any, y: Any = None) -> float:
    """How well `n_components_` components and round noise explain `X`, in nats for each row.

    Pass it as `scoring` to `GridSearchCV`. `NeuralPCA.score` cannot choose k, since its density
    always uses all the components. This is the likelihood of probabilistic PCA, which is PCA's
    `score`, on the model's curved surface, less 0.1 for each component.

    Args:
        estimator: A fitted `NeuralPCA`, or a `Pipeline` that ends in one.
        X: Rows that it was not fitted on.
        y: Never read.
    """
    if isinstance(estimator, Pipeline):
        X, estimator = estimator[:-1].transform(X) if len(estimator) > 1 else X, estimator[-1]
    if not isinstance(estimator, NeuralPCA):
        raise InputError(f"rank_score takes a NeuralPCA, got {type(estimator).__name__}.")
    x, model, k = estimator._rows(X), estimator._model, estimator.n_components_
    n, steps = model.error_unit.size, _STEP * model.spread[:k]
    x = Rows.of(x).sample(max(20, min(5000, 2**24 // (n * k)))).take()
    z, unit = model.encode(x)[:, :k].astype(float), model.error_unit

    def decoded(codes: np.ndarray) -> np.ndarray:
        return np.asarray((model.plain.decode(codes) / unit).reshape(len(codes), n))

    slopes = np.stack([decoded(z + step) - decoded(z - step) for step in np.diag(steps)], axis=1)
    stretch = np.linalg.slogdet(slopes @ slopes.mT)[1].mean() / 2 - np.log(2 * steps).sum()
    variances = np.mean(np.square(z), axis=0)
    if k < n:
        noise = estimator._errors(x).mean() * n / (n - k)
        variances = np.r_[variances, np.full(n - k, noise)]
    entropy = np.log(2 * np.pi * np.e * np.maximum(variances, 1e-12 * variances.max())).sum() / 2
    return float(-entropy - stretch - np.log(unit).sum() - _PRICE * k)
