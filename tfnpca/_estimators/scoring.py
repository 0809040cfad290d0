"""`rank_score`, a scorer that chooses the number of components.

It describes a row by k Gaussian components, which place it on the decoder's k-dimensional
surface, and by isotropic Gaussian noise off that surface. For a flat surface this is
probabilistic PCA. A curved one also stretches volumes, which the change of variables accounts for.
"""

from dataclasses import dataclass

import numpy as np
from sklearn.pipeline import Pipeline

from tfnpca._columns.dataframes import UserData
from tfnpca._core.errors import InputError
from tfnpca._core.rows import Rows
from tfnpca._estimators.neural_pca import NeuralPCA
from tfnpca._model.model import Model


@dataclass(frozen=True)
class RankScoreSettings:
    """The numbers in `rank_score`.

    Attributes:
        penalty: In nats for each component. It is about what one gains that has twice the
            noise's variance.
        step: Of the central differences for the decoder's Jacobian, in standard deviations.
        jacobian_values: The rows are sampled down until their Jacobians have this many values,
            which bounds the memory.
        fewest_rows: The least that the rows are sampled down to.
        most_rows: More rows than this are always sampled down.
        variance_floor: Relative to the largest variance. It keeps the logarithms finite.
    """

    penalty: float = 0.1
    step: float = 0.05
    jacobian_values: int = 2**24
    fewest_rows: int = 20
    most_rows: int = 5000
    variance_floor: float = 1e-12


RANK_SCORE = RankScoreSettings()


def rank_score(estimator: NeuralPCA | Pipeline, X: UserData, y: object = None) -> float:
    """How well `n_components_` components and isotropic noise explain `X`.

    Pass it as `scoring` to `GridSearchCV`. `NeuralPCA.score` cannot choose k, since its density
    always uses all the components. This is the likelihood of probabilistic PCA, which is PCA's
    `score`, on the model's curved surface, less 0.1 for each component.

    Args:
        estimator: A fitted `NeuralPCA`, or a `Pipeline` that ends in one.
        X: `[rows, n_features]`, or images, that it was not fitted on.
        y: Ignored.

    Returns:
        The score, in nats for each row. Higher is better.

    Raises:
        ValueError: `estimator` is no `NeuralPCA`, and does not end in one.

    Example:
        >>> import numpy as np
        >>> from sklearn.model_selection import GridSearchCV
        >>> from tfnpca import NeuralPCA, rank_score
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(200, 2)) @ rng.normal(size=(2, 6)) + rng.normal(0, 0.1, (200, 6))
        >>> grid = {"n_components": [1, 2, 3]}
        >>> GridSearchCV(NeuralPCA(max_steps=0), grid, scoring=rank_score, cv=3).fit(X).best_params_
        {'n_components': 2}
    """
    if isinstance(estimator, Pipeline):
        if len(estimator) > 1:
            X = estimator[:-1].transform(X)
        estimator = estimator[-1]
    if not isinstance(estimator, NeuralPCA):
        raise InputError(f"rank_score takes a NeuralPCA, got {type(estimator).__name__}.")

    rows = Rows.of(estimator._rows(X))
    model = estimator._model
    k = estimator.n_components_
    features = model.error_unit.size
    x = rows.sample(_sample_size(features, k)).take()
    z = model.encode(x)[:, :k].astype(float)

    variances = np.mean(np.square(z), axis=0)
    if k < features:
        noise_variance = estimator._errors(x).mean() * features / (features - k)
        variances = np.concatenate([variances, np.full(features - k, noise_variance)])
    log_likelihood = (
        -_gaussian_entropy(variances) - _mean_log_stretch(model, z) - np.log(model.error_unit).sum()
    )
    return float(log_likelihood - RANK_SCORE.penalty * k)


def _sample_size(features: int, k: int) -> int:
    affordable = RANK_SCORE.jacobian_values // (features * k)
    return max(RANK_SCORE.fewest_rows, min(RANK_SCORE.most_rows, affordable))


def _gaussian_entropy(variances: np.ndarray) -> float:
    variances = np.maximum(variances, RANK_SCORE.variance_floor * variances.max())
    return np.log(2 * np.pi * np.e * variances).sum() / 2


def _mean_log_stretch(model: Model, z: np.ndarray) -> float:
    """The mean of ½ log det(JᵀJ), where J is the decoder's Jacobian at each row of `[rows, k]`."""

    def decode(components: np.ndarray) -> np.ndarray:
        x = model.on_indicators.decode(components) / model.error_unit
        return np.asarray(x.reshape(len(components), -1))

    steps = RANK_SCORE.step * model.spread[: z.shape[1]]
    differences = [decode(z + move) - decode(z - move) for move in np.diag(steps)]
    scaled_jacobians = np.stack(differences, axis=1)  # [rows, k, features], times twice the steps
    _, log_dets = np.linalg.slogdet(scaled_jacobians @ scaled_jacobians.mT)
    return log_dets.mean() / 2 - np.log(2 * steps).sum()
