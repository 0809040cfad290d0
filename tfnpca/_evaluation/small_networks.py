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

from tfnpca._compiled import graph

Weights = list[Any]
Loss = Callable[[Weights, tf.Tensor, tf.Tensor, tf.Tensor], tf.Tensor]  # weights, x, y, step

_ROUNDS = 15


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
    def run(state: Any, x: Any, y: Any, batches: Any, rates: Any, done: Any) -> Any:
        def step(i: Any, weights: Weights, first: Weights, second: Weights) -> Any:
            with tf.GradientTape() as tape:
                tape.watch(weights)
                value = loss(weights, tf.gather(x, batches[i]), tf.gather(y, batches[i]), done + i)
            gradients = tape.gradient(value, weights)
            first = [0.9 * m + 0.1 * g for m, g in zip(first, gradients, strict=True)]
            second = [0.99 * v + 0.01 * g * g for v, g in zip(second, gradients, strict=True)]
            moves = zip(weights, first, second, strict=True)
            return (
                i + 1,
                [w - rates[i] * m * tf.math.rsqrt(v + 1e-14) for w, m, v in moves],
                first,
                second,
            )

        return tf.while_loop(lambda i, *_: i < tf.shape(batches)[0], step, (0, *state))[1:]

    matrix, index = tf.TensorSpec([None, None]), tf.TensorSpec([None, None], tf.int32)
    scalars = tf.TensorSpec([None]), tf.TensorSpec([], tf.int32)
    state: Any = tuple([matrix] * count for _ in range(3))
    return graph(run, state, matrix, matrix, index, *scalars)


def train(
    loss: Loss,
    weights: Weights,
    rows: tuple[np.ndarray, np.ndarray],
    merit: Callable[[Weights], float],
    *,
    steps: int,
    batch_size: int,
    rate: float,
    rng: np.random.Generator,
) -> Weights:
    """Adam with a cosine decay. Returns the weights of the round with the highest `merit`."""
    x, y = map(tf.constant, rows)
    size, each = min(batch_size, len(x)), math.ceil(steps / _ROUNDS)
    state = (weights, *([np.zeros_like(w) for w in weights] for _ in range(2)))
    best, best_merit = weights, -np.inf
    for done in range(0, each * _ROUNDS, each):
        t = done + 1 + np.arange(each)
        rates = rate * np.cos(np.pi / 2 * t / (each * _ROUNDS + 1)) ** 2
        rates *= np.sqrt(1 - 0.99**t) / (1 - 0.9**t)
        batches = np.array([rng.choice(len(x), size, False) for _ in t], np.int32)
        state = tuple(_round(loss, len(weights))(state, x, y, batches, rates.astype("f4"), done))
        if (value := merit(state[0])) >= best_merit:
            best, best_merit = state[0], value
    return best
