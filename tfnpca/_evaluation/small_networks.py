"""Trains the probes' two-layer networks.

A report fits dozens of them, each for about a second. Keras would trace and compile every one
anew, which takes longer than the training; this loop is traced once for all sizes.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import tensorflow as tf

from tfnpca._core.tensorflow_arrays import graph
from tfnpca._training.optimizers import Adam
from tfnpca._training.repeatable import ordered_sums
from tfnpca._training.schedule import AdamSettings, Schedule

Weights = list[Any]
Loss = Callable[[Weights, tf.Tensor, tf.Tensor, tf.Tensor], tf.Tensor]  # weights, x, y, step

_ROUNDS = 15
_ADAM = Adam(AdamSettings(clip_norm=None))


def two_layers(inputs: int, hidden: int, outputs: int, rng: np.random.Generator) -> Weights:
    shapes = ((inputs, hidden), (hidden, outputs))
    kernels = [rng.normal(0, (2 / sum(shape)) ** 0.5, shape) for shape in shapes]
    return [w.astype("f4") for kernel in kernels for w in (kernel, np.zeros((1, kernel.shape[1])))]


def apply(weights: Weights, x: Any, keep: Any = 1.0) -> tf.Tensor:
    """`keep` multiplies the hidden units, for dropout."""
    return (tf.nn.relu(tf.matmul(x, weights[0]) + weights[1]) * keep) @ weights[2] + weights[3]


def standardized(train: np.ndarray, *others: np.ndarray) -> list[np.ndarray]:
    """Flat float32 copies, scaled by the moments of `train`."""
    flat = [x.reshape(len(x), -1) for x in (train, *others)]
    mean, spread = flat[0].mean(axis=0, dtype=float), flat[0].std(axis=0, dtype=float)
    return [((x - mean) / np.where(spread > 0, spread, 1)).astype("f4") for x in flat]


@cache
def _round(loss: Loss, count: int) -> Any:
    def run(weights: Any, state: Any, x: Any, y: Any, batches: Any, rates: Any, done: Any) -> Any:
        def step(i: Any, weights: Any, state: Any) -> Any:
            with tf.GradientTape() as tape:
                tape.watch(weights)
                inputs, targets = (tf.gather(part, batches[i]) for part in (x, y))
                value = loss([weights[name] for name in names], inputs, targets, done + i)
            return i + 1, *_ADAM.update(weights, state, tape.gradient(value, weights), rates[i])[:2]

        return tf.while_loop(lambda i, *_: i < tf.shape(batches)[0], step, (0, weights, state))[1:]

    names = list(map(str, range(count)))
    matrix, index = tf.TensorSpec([None, None]), tf.TensorSpec([None, None], tf.int32)
    weights, scalars = (
        dict.fromkeys(names, matrix),
        map(tf.TensorSpec, ([None], []), (tf.float32, tf.int32)),
    )
    state = {"count": tf.TensorSpec([]), "first": weights, "second": weights}
    return ordered_sums()(graph(run, weights, state, matrix, matrix, index, *scalars))


def train(
    loss: Loss,
    weights: Weights,
    rows: tuple[np.ndarray, np.ndarray],
    merit: Callable[[Weights], float],
    sizes: tuple[int, int],
    rng: np.random.Generator,
) -> Weights:
    """`sizes` are the steps and the batch. Returns the weights with the highest `merit`."""
    x, y = map(tf.constant, rows)
    size, each = min(sizes[1], len(x)), math.ceil(sizes[0] / _ROUNDS)
    rates = Schedule(each * _ROUNDS, size, 4e-3, warmup_steps=0).rates().reshape(_ROUNDS, each)
    named = {str(i): weight for i, weight in enumerate(weights)}
    state, best, best_merit = (named, _ADAM.initial_state(named)), weights, -np.inf
    for i in range(_ROUNDS):
        batches = np.array([rng.choice(len(x), size, False) for _ in range(each)], np.int32)
        state = _round(loss, len(named))(*state, x, y, batches, rates[i], i * each)
        if (value := merit(now := [state[0][name] for name in named])) >= best_merit:
            best, best_merit = now, value
    return best
