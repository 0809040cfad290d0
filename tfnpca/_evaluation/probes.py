"""Classifiers that measure how useful a code is. The test rows only ever give the final figure."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import SGDClassifier
from sklearn.svm import LinearSVC

from tfnpca._core.arrays import Array
from tfnpca._core.specs import Weights
from tfnpca._evaluation.small_networks import Network, train


@dataclass(frozen=True)
class _MlpSettings:
    """The network and its dropout are those of Li and Hooi (2022).

    It trains for `epochs`, but for no fewer than `min_steps` and no more than `max_steps`.
    """

    hidden: int = 200
    dropout: float = 0.2
    batch_size: int = 200
    epochs: int = 30
    min_steps: int = 600
    max_steps: int = 1500


@dataclass(frozen=True)
class _SvmSettings:
    """liblinear takes minutes on wide codes, so these get averaged SGD on the hinge loss.

    Attributes:
        widest_exact: The most components for liblinear.
        tolerance: Its stopping criterion.
        penalties: SGD's, of which validation chooses one.
        epochs: Of SGD.
        epochs_before_averaging: The first ones, whose weights do not count in the average.
    """

    widest_exact: int = 128
    tolerance: float = 1e-3
    penalties: tuple[float, ...] = (3e-3, 3e-2)
    epochs: int = 10
    epochs_before_averaging: int = 2


_MLP = _MlpSettings()
_SVM = _SvmSettings()
_CLASSIFIER = Network("classifier")


class Splits(NamedTuple):
    """One array for each of the probes' three sets of rows."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray

    def map(self, function: Callable[[np.ndarray], np.ndarray]) -> "Splits":
        return Splits(function(self.train), function(self.validation), function(self.test))

    def columns(self, start: int, stop: int) -> "Splits":
        return self.map(lambda x: x[:, start:stop])

    def standardized(self) -> "Splits":
        """Flat float32 copies, scaled by the moments of the training rows."""
        flat = self.map(lambda x: x.reshape(len(x), -1))
        mean = flat.train.mean(axis=0, dtype=float)
        std = flat.train.std(axis=0, dtype=float)
        std = np.where(std > 0, std, 1)
        return flat.map(lambda x: ((x - mean) / std).astype(np.float32))


def mlp_accuracy(codes: Splits, labels: Splits, seed: int = 0) -> float:
    """The test accuracy of the paper's probe. A label of -1 marks a row that has none."""
    x, y = _labelled_rows(codes.standardized(), labels)
    weights = _fit_mlp(x, y, seed)
    return _accuracy(weights, x.test, y.test)


def svm_accuracy(codes: Splits, labels: Splits) -> float:
    """The test accuracy of a linear SVM."""
    x, y = _labelled_rows(codes.standardized(), labels)
    rows, width = x.train.shape
    if width <= _SVM.widest_exact:
        candidates = [LinearSVC(dual=False, tol=_SVM.tolerance)]
    else:
        candidates = [_averaged_sgd(penalty, rows) for penalty in _SVM.penalties]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        for svm in candidates:
            svm.fit(x.train, y.train)
    best = max(candidates, key=lambda svm: svm.score(x.validation, y.validation))
    return float(best.score(x.test, y.test))


def frechet_distances(
    images: Splits, labels: Splits, sets: dict[str, np.ndarray]
) -> dict[str, float]:
    """From each set to the test images, in the hidden layer of the MLP probe of their pixels.

    All pixels share one scale. With its own, a corner that is nearly always black would decide.
    """
    mean = images.train.mean(axis=0)
    std = images.train.std(dtype=float) or 1.0

    def scaled(x: np.ndarray) -> np.ndarray:
        return ((x - mean) / std).reshape(len(x), -1).astype(np.float32)

    x, y = _labelled_rows(images.map(scaled), labels)
    weights = _fit_mlp(x, y, seed=0)
    kernel, bias = map(np.asarray, _CLASSIFIER.kernel_and_bias(weights, "hidden"))

    def features(x: np.ndarray) -> np.ndarray:
        return np.maximum(scaled(x) @ kernel + bias, 0)

    test_features = features(images.test)
    return {name: frechet(features(x), test_features) for name, x in sets.items()}


def frechet(first: np.ndarray, second: np.ndarray) -> float:
    """The squared Fréchet distance between the Gaussians of two sets of rows."""
    between_means = np.sum(np.square(first.mean(axis=0) - second.mean(axis=0)))
    first_covariance = np.cov(first.T)
    second_covariance = np.cov(second.T)
    eigenvalues = np.linalg.eigvals(first_covariance @ second_covariance).real
    trace_of_root = np.sqrt(np.maximum(eigenvalues, 0)).sum()
    return float(between_means + np.trace(first_covariance + second_covariance) - 2 * trace_of_root)


def _labelled_rows(codes: Splits, labels: Splits) -> tuple[Splits, Splits]:
    """Codes and labels, without the rows that have no label."""
    labelled_codes = Splits._make(x[y >= 0] for x, y in zip(codes, labels, strict=True))
    return labelled_codes, labels.map(lambda y: y[y >= 0])


def _averaged_sgd(penalty: float, rows: int) -> SGDClassifier:
    return SGDClassifier(
        alpha=penalty,
        average=_SVM.epochs_before_averaging * rows,
        max_iter=_SVM.epochs,
        tol=None,
        random_state=0,
    )


def _fit_mlp(x: Splits, y: Splits, seed: int) -> Weights:
    rng = np.random.default_rng(seed)
    rows, width = x.train.shape
    classes = 1 + max(labels.max() for labels in y)
    steps = _MLP.epochs * rows // _MLP.batch_size
    return train(
        _cross_entropy,
        _CLASSIFIER.initial_weights(width, _MLP.hidden, classes, rng),
        x.train,
        np.eye(classes, dtype=np.float32)[y.train],
        validate=lambda weights: _accuracy(weights, x.validation, y.validation),
        steps=min(max(steps, _MLP.min_steps), _MLP.max_steps),
        batch_size=_MLP.batch_size,
        rng=rng,
    )


def _cross_entropy(weights: Weights, x: Array, one_hot: Array, step: Array | int) -> tf.Tensor:
    draws = tf.random.stateless_uniform([tf.shape(x)[0], _MLP.hidden], [0, step], alg="philox")
    dropout_mask = tf.cast(draws >= _MLP.dropout, tf.float32) / (1 - _MLP.dropout)
    logits = _CLASSIFIER(weights, x, dropout_mask)
    return -tf.reduce_mean(tf.reduce_sum(one_hot * tf.nn.log_softmax(logits), axis=1))


def _accuracy(weights: Weights, x: np.ndarray, labels: np.ndarray) -> float:
    predictions = np.argmax(_CLASSIFIER(weights, x), axis=1)
    return float(np.mean(predictions == labels))
