"""Classifiers that measure how useful a code is. The test rows only ever give the final figure."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import SGDClassifier
from sklearn.svm import LinearSVC

from tfnpca._evaluation.small_networks import Weights, apply, standardized, train, two_layers

_HIDDEN = 200
_DROPOUT = 0.2
_WIDEST_EXACT_SVM = 128  # liblinear takes minutes on wider codes


class Splits(NamedTuple):
    """One array for each of the probes' three sets of rows."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray

    def columns(self, which: slice) -> "Splits":
        return Splits(*(part[:, which] for part in self))


def _labelled(codes: list[np.ndarray], labels: Splits) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Codes and labels, without the rows that have no label."""
    pairs = zip(codes, labels, strict=True)
    return [x[y >= 0] for x, y in pairs], [y[y >= 0] for y in labels]


def _cross_entropy(weights: Weights, x: Any, y: Any, step: Any) -> tf.Tensor:
    draws = tf.random.stateless_uniform([tf.shape(x)[0], _HIDDEN], [0, step], alg="philox")
    logits = apply(weights, x, tf.cast(draws >= _DROPOUT, tf.float32) / (1 - _DROPOUT))
    return -tf.reduce_mean(tf.reduce_sum(y * tf.nn.log_softmax(logits), axis=1))


def _mlp(x: list[np.ndarray], y: list[np.ndarray], seed: int = 0) -> tuple[Weights, float]:
    classes, rng = 1 + max(part.max() for part in y), np.random.default_rng(seed)

    def accuracy(weights: Weights, part: int) -> float:
        return float(np.mean(np.argmax(apply(weights, x[part]), axis=1) == y[part]))

    first, steps = two_layers(x[0].shape[1], _HIDDEN, classes, rng), 30 * len(x[0]) // 200
    rows, size = (x[0], np.eye(classes, dtype="f4")[y[0]]), (min(max(steps, 600), 1500), 200)
    best = train(_cross_entropy, first, rows, lambda weights: accuracy(weights, 1), size, rng)
    return best, accuracy(best, 2)


def mlp_accuracy(codes: Splits, labels: Splits, seed: int = 0) -> float:
    """The paper's probe: 200 ReLU units and dropout of 0.2, chosen on the validation rows."""
    return _mlp(*_labelled(standardized(*codes), labels), seed)[1]


def frechet_distances(
    rows: Splits, labels: Splits, sets: dict[str, np.ndarray]
) -> dict[str, float]:
    """From each set to the test images, in the hidden layer of the MLP probe of their pixels.

    All pixels share one scale. With its own, a corner that is nearly always black would decide.
    """
    mean, spread = rows.train.mean(axis=0), rows.train.std(dtype=float) or 1.0
    flat = [((x - mean) / spread).reshape(len(x), -1).astype("f4") for x in (*rows, *sets.values())]
    kernel, bias = map(np.asarray, _mlp(*_labelled(flat[:3], labels))[0][:2])
    test, *others = (np.maximum(x @ kernel + bias, 0) for x in flat[2:])
    return {name: frechet(x, test) for name, x in zip(sets, others, strict=True)}


def frechet(first: np.ndarray, second: np.ndarray) -> float:
    """The squared distance between the Gaussians of two sets of rows."""
    a, b = np.cov(first.T), np.cov(second.T)
    shared = np.sqrt(np.maximum(np.linalg.eigvals(a @ b).real, 0)).sum()
    return float(np.sum(np.square(first.mean(0) - second.mean(0))) + np.trace(a + b) - 2 * shared)


def svm_accuracy(codes: Splits, labels: Splits) -> float:
    """A linear SVM. Wide codes use averaged SGD, with the penalty chosen on validation."""
    x, y = _labelled(standardized(*codes), labels)
    candidates = [LinearSVC(dual=False, tol=1e-3)]
    if x[0].shape[1] > _WIDEST_EXACT_SVM:
        options = {"average": 2 * len(x[0]), "max_iter": 10, "tol": None, "random_state": 0}
        candidates = [SGDClassifier(alpha=alpha, **options) for alpha in (3e-3, 3e-2)]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        best = max(candidates, key=lambda svm: svm.fit(x[0], y[0]).score(x[1], y[1]))
    return float(best.score(x[2], y[2]))
