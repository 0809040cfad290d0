"""Predicts the weak coordinates from the leading components, in closed form.

A decoder alone cannot do harm: subtracting a prediction only shrinks a residual. So each doubling
of k gets one ridge regression on random features, which is kept if cross-validation accepts it.
This is dimensionality reduction via regression (Laparra, Malo and Camps-Valls, 2015).
"""

from dataclasses import dataclass

import numpy as np

from tfnpca._components.validation import Comparison, relative_changes
from tfnpca._core.arrays import NUMPY
from tfnpca._core.specs import Weights
from tfnpca._layers.base import Stack
from tfnpca._layers.tables import Regression


@dataclass(frozen=True)
class Settings:
    """Of each regression.

    Attributes:
        features: Twice as many gain under 2%.
        gain: The standard deviation of a feature's input. With less it would be nearly linear.
        offset: That of its bias, which spreads the features' bends across the data.
        penalties: Those that cross-validation tries, over a feature's mean square.
        caution: The share of the best gain that is given up for a larger penalty, which keeps the
            predictions for unusual rows small.
    """

    features: int = 128
    gain: float = 2.0
    offset: float = 1.4
    caution: float = 0.1
    penalties: tuple[float, ...] = tuple(np.geomspace(1e-2, 1e4, 13))


SETTINGS = Settings()


def fit_regressions(
    z: np.ndarray, folds: np.ndarray, first_size: int, first_target: int, seed: int
) -> tuple[Stack, Weights, np.ndarray]:
    """The regressions, their weights, and the residuals that they leave of the centred rows `z`.

    Args:
        folds: Each row's.
        first_size: The first regression reads this many components, and each next twice as many.
        first_target: The components before it stay as they are.
    """
    rng = np.random.default_rng([seed, 3])
    layers: list[Regression] = []
    weights: Weights = {}
    known = 0
    size = first_size
    while max(size, first_target) < z.shape[1]:
        layer = Regression(known, size, max(size, first_target))
        if own := _fitted(layer, z, folds, rng):
            z = layer.inverse_and_log_det(NUMPY, own, z)[0]
            weights[str(len(layers))] = own
            layers.append(layer)
        known = size
        size *= 2
    return Stack(tuple(layers)), weights, z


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
        features = features @ projection
    else:
        features = features - mean

    slopes, predictions = _ridge(features, targets, folds)
    errors = np.sum((predictions - targets) ** 2, axis=1, keepdims=True)
    changes = relative_changes(errors, np.sum(targets**2, axis=1, keepdims=True))
    if not changes.size or not Comparison(changes, changes[:, 0]).is_accepted:
        return None
    if layer.known:
        return weights | {"slopes": projection @ slopes, "intercept": np.zeros(targets.shape[1])}
    return weights | {"slopes": slopes, "intercept": -mean @ slopes}


def _random_features(spread: np.ndarray, rng: np.random.Generator) -> Weights:
    """Strong components count for more in them, by the root of their standard deviation."""
    shares = np.sqrt(spread / spread.sum())
    directions = rng.standard_normal((len(spread), SETTINGS.features)) * shares[:, None]
    offsets = SETTINGS.offset * rng.standard_normal(SETTINGS.features)
    return {"spread": spread, "directions": SETTINGS.gain * directions, "offsets": offsets}


def _ridge(x: np.ndarray, y: np.ndarray, folds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The slopes for the best penalty, and each row's prediction when its fold was held out.

    One decomposition serves every penalty of a fold. scikit-learn's `RidgeCV` does that only for
    leaving out single rows, which would flatter rows in time order.
    """
    gram = x.T @ x
    cross = x.T @ y
    penalties = np.mean(x**2) * np.array(SETTINGS.penalties)
    candidates = []
    losses = np.zeros(len(penalties))
    for fold in np.unique(folds):
        held_x = x[folds == fold]
        held_gram = held_x.T @ held_x
        held_cross = held_x.T @ y[folds == fold]
        slopes = _ridge_path(gram - held_gram, cross - held_cross, penalties)
        losses += np.sum(slopes * (held_gram @ slopes - 2 * held_cross), axis=(1, 2))
        candidates.append(slopes)

    # The losses are counted from that of no prediction. The safest of the nearly best is taken.
    best = int(np.flatnonzero(losses <= losses.min() + SETTINGS.caution * abs(losses.min()))[-1])
    predictions = np.empty_like(y)
    for fold, slopes in zip(np.unique(folds), candidates, strict=True):
        predictions[folds == fold] = x[folds == fold] @ slopes[best]
    return _ridge_path(gram, cross, penalties[[best]])[0], predictions


def _ridge_path(gram: np.ndarray, cross: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    """`[penalties, features, targets]`."""
    values, vectors = np.linalg.eigh(gram)
    shrunk = (vectors.T @ cross) / (values + penalties[:, None])[:, :, None]
    return np.asarray(vectors @ shrunk)
