"""Mini-batch gradient descent for the linear autoencoder. Nothing here decomposes a matrix.

Neighbouring eigenvalues can differ by a few percent, and plain mini-batch noise would keep their
vectors mixed. So each epoch takes the exact gradient once, and corrects every mini-batch gradient
by it (SVRG; Johnson and Zhang, 2013). That exact gradient also decides when to stop.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
import tensorflow as tf

from tfnpca._components.linear_autoencoder.network import orthogonality_penalty
from tfnpca._core.rows import Rows
from tfnpca._core.tensorflow_arrays import graph
from tfnpca._training.repeatable import ordered_sums

_STEPS_PER_EPOCH = 100
_MOMENTUM = 0.8
_RATE = 0.15  # over the size of the covariance that is still unexplained
_PENALTY = 0.5  # times that size
_EXHAUSTED = 1e-13  # of the total variance: what is left is rounding


@dataclass(frozen=True)
class Settings:
    tied: bool
    orthogonal: bool
    unit_length: bool
    sequential: bool
    rotation_gradient: bool
    batch_size: int
    max_epochs: int
    tol: float


@dataclass
class Descent:
    """`kernels` is `[1 or 2, features, components]`: the encoder, then any separate decoder."""

    kernels: np.ndarray
    losses: list[float] = field(default_factory=list)
    converged: bool = True


def _gradient(
    settings: Settings, x: tf.Tensor, kernels: tf.Tensor, active: tf.Tensor, size: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """The direction to move against, and how much the model changes the mean of ‖x‖²."""
    count = tf.cast(tf.shape(x)[0], x.dtype)
    with tf.GradientTape() as tape:
        tape.watch(kernels)
        used = tf.unstack(kernels * active, 1 if settings.tied else 2)
        codes = x @ used[0]
        overlap = codes if settings.tied else x @ used[1]
        moments = tf.matmul(codes, codes, transpose_a=True) / count
        # ‖x - codes Dᵀ‖² less ‖x‖², expanded so that no reconstruction has to be formed.
        change = tf.reduce_sum(moments * tf.matmul(used[-1], used[-1], transpose_a=True))
        loss = change = change - 2 * tf.reduce_sum(codes * overlap) / count
        if settings.orthogonal:
            loss += _PENALTY * size * sum(orthogonality_penalty(kernel, active) for kernel in used)
    gradient = tape.gradient(loss, kernels)
    if settings.rotation_gradient:
        # Bao et al. (2020): turn correlated pairs until the earlier one has the larger variance.
        upper = tf.linalg.band_part(moments, 0, -1)
        gradient -= kernels @ (tf.transpose(upper) - upper)
    return gradient, change


def _along_sphere(settings: Settings, gradient: Any, kernels: Any) -> Any:
    if not settings.unit_length:
        return gradient
    return gradient - kernels * tf.reduce_sum(gradient * kernels, axis=1, keepdims=True)


@cache
def _graphs(settings: Settings) -> tuple[Any, Any]:
    """The gradient and one epoch, traced once for all sizes."""

    def spec(rank: int) -> tf.TensorSpec:
        return tf.TensorSpec([None] * rank, tf.float64)

    def gradient(x: Any, kernels: Any, active: Any, size: Any) -> tuple[tf.Tensor, tf.Tensor]:
        return _gradient(settings, x, kernels, active, size)

    def epoch(
        batches: Any, anchor: Any, exact: Any, active: Any, size: Any, rates: Any, damping: Any
    ) -> tf.Tensor:
        def step(i: Any, kernels: Any, velocity: Any) -> tuple[Any, Any, Any]:
            now, then = (gradient(batches[i], at, active, size)[0] for at in (kernels, anchor))
            push = _along_sphere(settings, now - then + exact, kernels)
            push -= damping @ tf.matmul(damping, push, transpose_a=True)
            velocity = _MOMENTUM * velocity - rates * push
            moved = kernels + velocity
            if settings.unit_length:
                moved /= tf.norm(moved, axis=1, keepdims=True)
            return i + 1, moved, velocity

        start = (0, anchor, tf.zeros_like(anchor))
        return tf.while_loop(lambda i, *_: i < tf.shape(batches)[0], step, start)[1]

    first = graph(gradient, *map(spec, (2, 3, 1, 0)))
    second = graph(epoch, *map(spec, (3, 3, 3, 1, 0, 1, 2)))
    return ordered_sums()(first), ordered_sums()(second)


class Descender:
    """Trains on `prepare(rows)`, which must be centred and have a total variance of 1, or of 0."""

    def __init__(
        self, rows: Rows, prepare: Callable[..., Any], settings: Settings, seed: int, on_epoch: Any
    ) -> None:
        self._rows, self._prepare, self._settings, self._on_epoch = (
            rows,
            prepare,
            settings,
            on_epoch,
        )
        self._batch_size = min(settings.batch_size, len(rows))
        self._rng = np.random.default_rng(seed)
        self._gradient, self._epoch = _graphs(settings)

    def run(self, components: int) -> Descent:
        features = int(np.prod(self._rows.shape))
        start = self._rng.normal(size=(1 if self._settings.tied else 2, features, components))
        result = Descent(start / np.linalg.norm(start, axis=1, keepdims=True))
        one_by_one = self._settings.sequential and not self._settings.rotation_gradient
        stages = pairwise(range(components + 1)) if one_by_one else [(0, components)]
        for first, last in stages:
            result.converged &= self._stage(result, first, last)
        return result

    def _batches(self, count: int) -> np.ndarray:
        rows, size = len(self._rows), self._batch_size
        positions = np.concatenate([self._rng.choice(rows, size, False) for _ in range(count)])
        return self._prepare(self._rows.take(positions)).reshape(count, size, -1)

    def _exact(
        self, kernels: np.ndarray, active: np.ndarray, size: float
    ) -> tuple[np.ndarray, float]:
        gradient, loss = np.zeros_like(kernels), 0.0
        for chunk in self._rows.chunks():
            x, share = self._prepare(chunk), len(chunk) / len(self._rows)
            part, change = self._gradient(x, kernels, active, np.float64(size))
            gradient += share * part.numpy()
            loss += share * (float(change) + np.vdot(x, x) / len(x))
        return gradient, loss

    def _scales(self, frozen: np.ndarray) -> tuple[float, np.ndarray]:
        """The size of the unexplained covariance, and a damping of the frozen directions.

        The loss is far steeper along those, by the ratio of the variances, and would force tiny
        steps. Damping them is a positive-definite rescaling, so it changes no solution.
        """
        batches = self._batches(8)
        codes = batches @ frozen[0]
        rest = batches - codes @ frozen[-1].T
        narrow = rest if rest.shape[1] < rest.shape[2] else rest.transpose(0, 2, 1)
        grams = narrow @ narrow.transpose(0, 2, 1) / rest.shape[1]
        size = float(np.linalg.norm(grams, axis=(1, 2)).mean())
        directions = frozen[-1] / np.linalg.norm(frozen[-1], axis=0)
        for i in range(directions.shape[1]):  # Gram-Schmidt, so that the damping never overshoots
            directions[:, i] -= directions[:, :i] @ (directions[:, i] @ directions[:, :i])
            directions[:, i] /= np.linalg.norm(directions[:, i])
        variances = np.mean(np.square(batches @ directions), axis=(0, 1))
        return size, directions * np.sqrt(1 - size / np.maximum(variances, size or 1.0))

    def _stage(self, result: Descent, first: int, last: int) -> bool:
        """Trains the vectors `first:last`, with earlier ones frozen and later ones masked."""
        index = np.arange(result.kernels.shape[2])
        active, training = (index < last) * 1.0, ((index >= first) & (index < last)) * 1.0
        size, damping = self._scales(result.kernels[..., :first])
        fresh = result.kernels[..., first:last]
        fresh -= damping @ (damping.T @ fresh)  # or the first steps would be far too long
        fresh /= np.linalg.norm(fresh, axis=1, keepdims=True)
        if size < _EXHAUSTED:
            fresh[-1] = fresh[0]
            return True
        if not self._settings.unit_length:
            fresh *= 0.1
        rate = _RATE / size * (0.5 if self._settings.tied else 1.0)
        gradient, loss = self._exact(result.kernels, active, size)
        for _ in range(self._settings.max_epochs):
            batches = self._batches(_STEPS_PER_EPOCH if self._batch_size < len(self._rows) else 50)
            arguments = result.kernels, gradient, active, np.float64(size), rate * training, damping
            moved = self._epoch(batches, *arguments).numpy()
            next_gradient, next_loss = self._exact(moved, active, size)
            if not next_loss <= loss + 0.1 * size:  # it diverged: take the epoch back
                rate /= 2
                continue
            result.kernels, gradient, loss = moved, next_gradient, next_loss
            result.losses.append(max(loss, 0.0))
            self._on_epoch(last, loss)
            left = np.asarray(_along_sphere(self._settings, gradient, moved))
            left = (left - damping @ (damping.T @ left)) * training
            if np.linalg.norm(left, axis=1).max() < self._settings.tol * size:
                return True
        return False


def train(
    rows: Rows,
    prepare: Callable[[np.ndarray], np.ndarray],
    components: int,
    settings: Settings,
    seed: int,
    on_epoch: Callable[[int, float], None],
) -> Descent:
    return Descender(rows, prepare, settings, seed, on_epoch).run(components)
