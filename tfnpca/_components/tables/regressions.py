"""Predicts the weak coordinates from the leading components, in closed form.

A decoder alone cannot do harm: subtracting a prediction only shrinks a residual. So each doubling
of k gets one ridge regression on random features, which is kept if cross-validation accepts it.
This is dimensionality reduction via regression (Laparra, Malo and Camps-Valls, 2015).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tfnpca._components.validation import Comparison, relative_changes
from tfnpca._core.arrays import NUMPY
from tfnpca._core.specs import Weights
from tfnpca._core.streams import Stream
from tfnpca._layers.base import Stack
from tfnpca._layers.tables import Regression


@dataclass(frozen=True)
class RegressionSettings:
    """The random features and the penalties of each regression.

    Attributes:
        features: How many random features a regression has. Twice as many gain under 2%.
        input_spread: The standard deviation of a feature's input. With less the feature would be
            nearly linear.
        offset_spread: The standard deviation of a feature's bias, which spreads the features' bends
            across the data.
        penalties: Cross-validation tries `penalty * mean(features ** 2)` for each of these.
        tolerance: The share of the best gain that is given up for a larger penalty, which keeps the
            predictions for unusual rows small.
    """

    features: int = 128
    input_spread: float = 2.0
    offset_spread: float = 1.4
    penalties: tuple[float, ...] = tuple(np.geomspace(1e-2, 1e4, 13))
    tolerance: float = 0.1


SETTINGS = RegressionSettings()


class Regressions(NamedTuple):
    """The accepted regressions as one layer, its weights, and what it leaves of the rows."""

    stack: Stack
    weights: Weights
    residuals: np.ndarray


def fit_regressions(
    z: np.ndarray, folds: np.ndarray, first_size: int, first_target: int, seed: int
) -> Regressions:
    """Fits each regression to the residuals of those before it.

    Args:
        z: `[rows, components]`, centred.
        folds: `[rows]`, each one's fold for cross-validation.
        first_size: The first regression reads this many components, and each next twice as many.
        first_target: The components before it stay as they are.
        seed: The seed of the random features.
    """
    rng = np.random.default_rng([seed, Stream.REGRESSION_FEATURES])
    layers: list[Regression] = []
    weights: Weights = {}
    earlier_size = 0
    size = first_size
    while max(size, first_target) < z.shape[1]:
        layer = Regression(earlier_size, size, max(size, first_target))
        layer_weights = _fitted(layer, z, folds, rng)
        if layer_weights:
            z, _ = layer.inverse_and_log_det(NUMPY, layer_weights, z)
            weights[str(len(layers))] = layer_weights
            layers.append(layer)
        earlier_size = size
        size *= 2
    return Regressions(Stack(tuple(layers)), weights, z)


def _fitted(
    layer: Regression, z: np.ndarray, folds: np.ndarray, rng: np.random.Generator
) -> Weights | None:
    """The layer's weights, unless it gains nothing."""
    weights = _random_features(z[:, : layer.inputs].std(axis=0), rng)
    features = layer.features(NUMPY, weights, z)
    targets = z[:, layer.first_target :]

    # The prediction must have a mean of zero, so that the residuals stay centred.
    mean = features.mean(axis=0)
    if layer.known:  # it can have no intercept, so its slopes are orthogonal to the features' mean
        projection = np.eye(len(mean)) - np.outer(mean, mean) / (mean @ mean)
        slopes, predictions = _ridge(features @ projection, targets, folds)
        weights |= {"slopes": projection @ slopes, "intercept": np.zeros(targets.shape[1])}
    else:
        slopes, predictions = _ridge(features - mean, targets, folds)
        weights |= {"slopes": slopes, "intercept": -mean @ slopes}
    return weights if _beats_no_prediction(predictions, targets) else None


def _beats_no_prediction(predictions: np.ndarray, targets: np.ndarray) -> bool:
    errors = np.sum((predictions - targets) ** 2, axis=1, keepdims=True)
    baseline_errors = np.sum(targets**2, axis=1, keepdims=True)
    changes = relative_changes(errors, baseline_errors)
    return changes.size > 0 and Comparison(changes, changes[:, 0]).is_accepted


def _random_features(spread: np.ndarray, rng: np.random.Generator) -> Weights:
    """Draws the features' weights. A component counts by `sqrt(spread / sum(spread))`."""
    shares = np.sqrt(spread / spread.sum())
    directions = rng.standard_normal((len(spread), SETTINGS.features)) * shares[:, None]
    offsets = SETTINGS.offset_spread * rng.standard_normal(SETTINGS.features)
    return {"spread": spread, "directions": SETTINGS.input_spread * directions, "offsets": offsets}


def _ridge(x: np.ndarray, y: np.ndarray, folds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The slopes for the best penalty, and each row's prediction when its fold was held out.

    One decomposition serves every penalty of a fold. scikit-learn's `RidgeCV` does that only for
    leaving out single rows, which would flatter rows in time order.
    """
    gram = x.T @ x
    cross = x.T @ y
    penalties = np.mean(x**2) * np.array(SETTINGS.penalties)
    paths = {}
    losses = np.zeros(len(penalties))  # the squared error, less that of predicting nothing
    for fold in np.unique(folds):
        fold_x = x[folds == fold]
        fold_gram = fold_x.T @ fold_x
        fold_cross = fold_x.T @ y[folds == fold]
        slopes = _ridge_path(gram - fold_gram, cross - fold_cross, penalties)
        losses += np.sum(slopes * (fold_gram @ slopes - 2 * fold_cross), axis=(1, 2))
        paths[fold] = slopes

    is_nearly_best = losses <= losses.min() + SETTINGS.tolerance * abs(losses.min())
    chosen = int(np.flatnonzero(is_nearly_best)[-1])  # the largest of those penalties
    predictions = np.empty_like(y)
    for fold, slopes in paths.items():
        predictions[folds == fold] = x[folds == fold] @ slopes[chosen]
    return _ridge_path(gram, cross, penalties[[chosen]])[0], predictions


def _ridge_path(gram: np.ndarray, cross: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    """`[penalties, features, targets]`: the slopes, from `x.T @ x` and `x.T @ y`."""
    values, vectors = np.linalg.eigh(gram)
    shrunk = (vectors.T @ cross) / (values + penalties[:, None])[:, :, None]
    return np.asarray(vectors @ shrunk)
