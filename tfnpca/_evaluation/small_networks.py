"""Trains the probes' two-layer networks.

A report fits dozens of them, each for about a second. Keras would trace and compile every one
anew, which takes longer than the training; this loop is traced once for all sizes.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfnpca._core.arrays import Array, Operand
from tfnpca._core.specs import Weights
from tfnpca._core.tensorflow_arrays import graph
from tfnpca._training.optimizers import Adam
from tfnpca._training.repeatable import ordered_sums
from tfnpca._training.schedule import AdamSettings, Schedule

# Of the weights, a batch's inputs, its targets, and the number of the step.
Loss = Callable[[Weights, Array, Array, Array | int], tf.Tensor]

_ROUNDS = 15  # of training, after each of which the weights are validated
_LEARNING_RATE = 4e-3
_ADAM = Adam(AdamSettings(clip_norm=None))


class Network(NamedTuple):
    """A network with one hidden layer of ReLU units. Its weights' keys start with its `name`."""

    name: str

    def initial_weights(
        self, inputs: int, hidden: int, outputs: int, rng: np.random.Generator
    ) -> Weights:
        """Glorot's normal kernels, and biases of zero."""
        weights = {}
        for layer, shape in (("hidden", (inputs, hidden)), ("output", (hidden, outputs))):
            kernel = rng.normal(0, (2 / sum(shape)) ** 0.5, shape)
            weights[f"{self.name}_{layer}_kernel"] = kernel.astype(np.float32)
            weights[f"{self.name}_{layer}_bias"] = np.zeros((1, shape[1]), np.float32)
        return weights

    def kernel_and_bias(self, weights: Weights, layer: str) -> tuple[Array, Array]:
        """Of the "hidden" or the "output" layer."""
        return weights[f"{self.name}_{layer}_kernel"], weights[f"{self.name}_{layer}_bias"]

    def __call__(self, weights: Weights, x: Array, dropout_mask: Operand = 1.0) -> tf.Tensor:
        kernel, bias = self.kernel_and_bias(weights, "hidden")
        hidden = tf.nn.relu(tf.matmul(x, kernel) + bias) * dropout_mask
        kernel, bias = self.kernel_and_bias(weights, "output")
        return tf.matmul(hidden, kernel) + bias


def train(
    loss: Loss,
    weights: Weights,
    x: np.ndarray,
    y: np.ndarray,
    *,
    validate: Callable[[Weights], float],
    steps: int,
    batch_size: int,
    rng: np.random.Generator,
) -> Weights:
    """Minimises `loss` with Adam, and returns the weights for which `validate` was highest."""
    batch_size = min(batch_size, len(x))
    steps_per_round = math.ceil(steps / _ROUNDS)
    schedule = Schedule(steps_per_round * _ROUNDS, batch_size, _LEARNING_RATE, warmup_steps=0)
    rates_by_round = schedule.rates().reshape(_ROUNDS, steps_per_round)
    run_round = _traced_round(loss, tuple(weights))
    inputs = tf.constant(x)
    targets = tf.constant(y)

    state = _ADAM.initial_state(weights)
    best_weights = weights
    best_score = -np.inf
    for number, rates in enumerate(rates_by_round):
        draws = [rng.choice(len(x), batch_size, replace=False) for _ in range(steps_per_round)]
        batches = np.array(draws, np.int32)
        first_step = number * steps_per_round
        weights, state = run_round(weights, state, inputs, targets, batches, rates, first_step)
        score = validate(weights)
        if score >= best_score:
            best_weights = weights
            best_score = score
    return best_weights


@cache
def _traced_round(loss: Loss, names: tuple[str, ...]) -> Callable[..., tuple[Weights, Weights]]:
    """A graph that takes a step for each batch of row indices, with weights of any size."""

    def run_round(
        weights: Weights,
        state: Weights,
        x: tf.Tensor,
        y: tf.Tensor,
        batches: tf.Tensor,
        rates: tf.Tensor,
        first_step: tf.Tensor,
    ) -> tuple[Weights, Weights]:
        def has_batch(i: tf.Tensor, *_: Weights) -> tf.Tensor:
            return i < tf.shape(batches)[0]

        def step(
            i: tf.Tensor, weights: Weights, state: Weights
        ) -> tuple[tf.Tensor, Weights, Weights]:
            inputs = tf.gather(x, batches[i])
            targets = tf.gather(y, batches[i])
            with tf.GradientTape() as tape:
                tape.watch(weights)
                value = loss(weights, inputs, targets, first_step + i)
            update = _ADAM.update(weights, state, tape.gradient(value, weights), rates[i])
            return i + 1, update.weights, update.state

        _, weights, state = tf.while_loop(has_batch, step, (0, weights, state))
        return weights, state

    matrix = tf.TensorSpec([None, None])
    weight_specs = dict.fromkeys(names, matrix)
    state_specs = {"count": tf.TensorSpec([]), "first": weight_specs, "second": weight_specs}
    traced = graph(
        run_round,
        weight_specs,
        state_specs,
        matrix,
        matrix,
        tf.TensorSpec([None, None], tf.int32),
        tf.TensorSpec([None]),
        tf.TensorSpec([], tf.int32),
    )
    return ordered_sums()(traced)
