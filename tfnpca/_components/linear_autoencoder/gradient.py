"""The linear autoencoder's gradient, and one epoch of variance-reduced steps, as graphs.

`kernels` is `[1 or 2, features, components]`: the encoder, and then the decoder unless it is tied.
Each column of a kernel is one vector. All is in float64.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import tensorflow as tf

from tfnpca._components.linear_autoencoder.network import orthogonality_penalty
from tfnpca._core.arrays import Array
from tfnpca._core.tensorflow_arrays import graph
from tfnpca._training.repeatable import ordered_sums

_MOMENTUM = 0.8
_PENALTY_WEIGHT = 0.5  # of orthogonality, times the norm of the unexplained covariance


@dataclass(frozen=True)
class DescentSettings:
    """The arguments of `PCAAutoencoder` that decide how it trains. It describes them."""

    tied: bool
    orthogonal: bool
    unit_length: bool
    sequential: bool
    rotation_gradient: bool
    batch_size: int
    max_epochs: int
    tol: float


class Graphs(NamedTuple):
    """`gradient` and `epoch`, without their first argument."""

    gradient: Callable[..., tuple[tf.Tensor, tf.Tensor]]
    epoch: Callable[..., tf.Tensor]


@cache
def graphs(settings: DescentSettings) -> Graphs:
    """The two graphs for these settings. They are traced once, for data of any size."""
    scalar, vector, matrix, matrices = (tf.TensorSpec([None] * n, tf.float64) for n in range(4))
    gradient_graph = graph(partial(gradient, settings), matrix, matrices, vector, scalar)
    epoch_graph = graph(
        partial(epoch, settings), matrices, matrices, matrices, vector, scalar, vector, matrix
    )
    return Graphs(ordered_sums()(gradient_graph), ordered_sums()(epoch_graph))


def gradient(
    settings: DescentSettings, x: tf.Tensor, kernels: tf.Tensor, active: tf.Tensor, norm: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """The direction to move against, and the mean squared error less the mean of ‖x‖².

    Args:
        settings: Say which terms there are.
        x: `[rows, features]`, centred.
        kernels: The weights.
        active: `[components]`, 1 for the vectors in use and 0 for those that are masked.
        norm: The norm of the unexplained covariance. It sets the penalty's weight.
    """
    rows = tf.cast(tf.shape(x)[0], x.dtype)
    with tf.GradientTape() as tape:
        tape.watch(kernels)
        masked = tf.unstack(kernels * active, 1 if settings.tied else 2)
        encoder = masked[0]
        decoder = masked[-1]
        codes = x @ encoder
        along_decoder = codes if settings.tied else x @ decoder
        code_moments = tf.matmul(codes, codes, transpose_a=True) / rows
        # ‖x - codes Dᵀ‖² - ‖x‖², expanded so that no reconstruction has to be formed.
        quadratic = tf.reduce_sum(code_moments * tf.matmul(decoder, decoder, transpose_a=True))
        error_change = quadratic - 2 * tf.reduce_sum(codes * along_decoder) / rows
        loss = error_change
        if settings.orthogonal:
            penalties = (orthogonality_penalty(kernel, active) for kernel in masked)
            loss += _PENALTY_WEIGHT * norm * sum(penalties)
    direction = tape.gradient(loss, kernels)
    if settings.rotation_gradient:
        # Bao et al. (2020): turn correlated pairs until the earlier one has the larger variance.
        upper = tf.linalg.band_part(code_moments, 0, -1)
        direction -= kernels @ (tf.transpose(upper) - upper)
    return direction, error_change


def epoch(
    settings: DescentSettings,
    batches: tf.Tensor,
    anchor: tf.Tensor,
    anchor_gradient: tf.Tensor,
    active: tf.Tensor,
    norm: tf.Tensor,
    rates: tf.Tensor,
    damping: tf.Tensor,
) -> tf.Tensor:
    """The kernels after one step of SVRG with momentum on each batch.

    Args:
        settings: As for `gradient`, and so are `active` and `norm`.
        batches: `[steps, rows, features]`.
        anchor: The kernels at the start.
        anchor_gradient: Their gradient on all the rows.
        rates: `[components]`, each vector's learning rate. A frozen one's is 0.
        damping: `[features, frozen]`. Each step is multiplied by `I - damping dampingᵀ`.
    """

    def step(i: tf.Tensor, kernels: tf.Tensor, velocity: tf.Tensor) -> tuple[tf.Tensor, ...]:
        here, _ = gradient(settings, batches[i], kernels, active, norm)
        at_anchor, _ = gradient(settings, batches[i], anchor, active, norm)
        direction = constrained(settings, here - at_anchor + anchor_gradient, kernels)
        direction -= damping @ tf.matmul(damping, direction, transpose_a=True)
        velocity = _MOMENTUM * velocity - rates * direction
        kernels += velocity
        if settings.unit_length:
            kernels /= tf.norm(kernels, axis=1, keepdims=True)
        return i + 1, kernels, velocity

    start = (0, anchor, tf.zeros_like(anchor))
    _, kernels, _ = tf.while_loop(lambda i, *_: i < tf.shape(batches)[0], step, start)
    return kernels


def constrained(settings: DescentSettings, direction: Array, kernels: Array) -> Array:
    """With vectors of unit length, the part of `direction` that is tangent to their sphere."""
    if not settings.unit_length:
        return direction
    return direction - kernels * tf.reduce_sum(direction * kernels, axis=1, keepdims=True)
