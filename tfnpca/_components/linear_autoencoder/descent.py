"""Trains the linear autoencoder by mini-batch gradient descent. No matrix is decomposed.

Neighbouring eigenvalues can differ by a few percent, and plain mini-batch noise would keep their
vectors mixed. So each epoch takes the exact gradient once, and corrects every mini-batch gradient
by it (SVRG; Johnson and Zhang, 2013). That exact gradient also decides when to stop.

This is why it does not use `_training.loop`, which takes Adam's steps in float32 on one gradient
for each batch, to a fixed schedule. Here a step needs two gradients and a full pass, an epoch that
diverges is taken back, and the vectors must converge to a tolerance, in float64.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tfnpca._components.linear_autoencoder.gradient import DescentSettings, constrained, graphs
from tfnpca._core.rows import Rows

__all__ = ["Descent", "DescentSettings", "train"]


@dataclass(frozen=True)
class Tuning:
    """The step sizes. "The norm" is the Frobenius norm of the covariance that is unexplained.

    Attributes:
        rate: The learning rate is `rate / norm`, so the data's scale needs no tuning.
        tied_rate: Multiplies the learning rate for a tied kernel, which gets the gradients of two.
        steps_per_epoch: The steps between two exact gradients.
        full_batch_steps: The steps per epoch when a batch has all the rows.
        probe_batches: The batches from which the norm and the damping are estimated.
        initial_length: The length of a new vector, unless vectors have unit length.
        divergence: An epoch is taken back if it raises the error by this share of the norm.
        exhausted: A smaller norm, as a share of the total variance, is only rounding.
    """

    rate: float = 0.15
    tied_rate: float = 0.5
    steps_per_epoch: int = 100
    full_batch_steps: int = 50
    probe_batches: int = 8
    initial_length: float = 0.1
    divergence: float = 0.1
    exhausted: float = 1e-13


TUNING = Tuning()


@dataclass
class Descent:
    """The state of the training, and in the end its result.

    Attributes:
        kernels: `[1 or 2, features, components]`, the encoder and then any separate decoder.
        losses: The mean squared error of a row after each epoch.
        converged: Whether every vector reached the tolerance.
    """

    kernels: np.ndarray
    losses: list[float] = field(default_factory=list)
    converged: bool = True


def train(
    rows: Rows,
    prepare: Callable[[np.ndarray], np.ndarray],
    components: int,
    settings: DescentSettings,
    seed: int,
    on_epoch: Callable[[int, float], None],
) -> Descent:
    """Trains the vectors one after another, or all at once.

    Args:
        rows: The data.
        prepare: Flattens and centres some rows, and scales them to a total variance of 1, or of 0.
        components: How many vectors a kernel has.
        settings: The estimator's arguments.
        seed: The seed of the first weights and the batches.
        on_epoch: Is told how many vectors are in use, and the error.
    """
    rng = np.random.default_rng(seed)
    kernels = rng.normal(size=(1 if settings.tied else 2, math.prod(rows.shape), components))
    descent = Descent(kernels / np.linalg.norm(kernels, axis=1, keepdims=True))
    solver = _Solver(rows, prepare, settings, rng, on_epoch)
    if settings.sequential and not settings.rotation_gradient:
        for i in range(components):
            descent.converged &= solver.train_vectors(descent, i, i + 1)
    else:
        descent.converged = solver.train_vectors(descent, 0, components)
    return descent


class _Curvature(NamedTuple):
    """How steep the loss is for new vectors, given the frozen ones.

    It is far steeper along the frozen directions, by the ratio of the variances, and would force
    tiny steps. Damping those is a positive-definite rescaling, so it changes no solution.

    Attributes:
        norm: The norm of the covariance that the frozen vectors leave unexplained.
        damping: `[features, frozen]`, orthogonal columns that are shorter than 1.
    """

    norm: float
    damping: np.ndarray

    def damp(self, vectors: np.ndarray) -> np.ndarray:
        return vectors - self.damping @ (self.damping.T @ vectors)


class _Solver:
    """Runs the epochs. Its arguments are those of `train`."""

    def __init__(
        self,
        rows: Rows,
        prepare: Callable[[np.ndarray], np.ndarray],
        settings: DescentSettings,
        rng: np.random.Generator,
        on_epoch: Callable[[int, float], None],
    ) -> None:
        self._rows = rows
        self._prepare = prepare
        self._settings = settings
        self._rng = rng
        self._on_epoch = on_epoch
        self._graphs = graphs(settings)
        self._batch_size = min(settings.batch_size, len(rows))
        is_full_batch = self._batch_size == len(rows)
        self._steps = TUNING.full_batch_steps if is_full_batch else TUNING.steps_per_epoch

    def train_vectors(self, descent: Descent, start: int, stop: int) -> bool:
        """Trains `start:stop`, with earlier vectors frozen and later ones masked.

        Returns:
            Whether they converged.
        """
        curvature = self._curvature(descent.kernels[..., :start])
        vectors = curvature.damp(descent.kernels[..., start:stop])  # or the first steps overshoot
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        if curvature.norm < TUNING.exhausted:  # any vector will do, with a decoder to match
            descent.kernels[..., start:stop] = vectors[0]
            return True
        if not self._settings.unit_length:
            vectors *= TUNING.initial_length
        descent.kernels[..., start:stop] = vectors
        return self._run_epochs(descent, start, stop, curvature)

    def _run_epochs(self, descent: Descent, start: int, stop: int, curvature: _Curvature) -> bool:
        places = np.arange(descent.kernels.shape[2])
        active = (places < stop).astype(float)
        trained = active * (places >= start)
        norm = np.float64(curvature.norm)
        rate = TUNING.rate / norm
        if self._settings.tied:
            rate *= TUNING.tied_rate

        gradient, loss = self._exact_gradient(descent.kernels, active, norm)
        for _ in range(self._settings.max_epochs):
            batches = self._batches(self._steps)
            kernels = self._graphs.epoch(
                batches, descent.kernels, gradient, active, norm, rate * trained, curvature.damping
            ).numpy()
            new_gradient, new_loss = self._exact_gradient(kernels, active, norm)
            if not new_loss <= loss + TUNING.divergence * norm:  # a NaN has diverged too
                rate /= 2
                continue
            descent.kernels = kernels
            gradient = new_gradient
            loss = new_loss
            descent.losses.append(max(loss, 0.0))
            self._on_epoch(stop, loss)

            remaining = curvature.damp(np.asarray(constrained(self._settings, gradient, kernels)))
            if np.linalg.norm(remaining * trained, axis=1).max() < self._settings.tol * norm:
                return True
        return False

    def _batches(self, count: int) -> np.ndarray:
        """`[count, batch_size, features]`, each drawn without replacement."""
        positions = [
            self._rng.choice(len(self._rows), self._batch_size, replace=False) for _ in range(count)
        ]
        x = self._prepare(self._rows.take(np.concatenate(positions)))
        return x.reshape(count, self._batch_size, -1)

    def _exact_gradient(
        self, kernels: np.ndarray, active: np.ndarray, norm: np.float64
    ) -> tuple[np.ndarray, float]:
        """The gradient and the mean squared error, over all the rows."""
        gradient = np.zeros_like(kernels)
        loss = 0.0
        for chunk in self._rows.chunks():
            x = self._prepare(chunk)
            share = len(chunk) / len(self._rows)
            chunk_gradient, error_change = self._graphs.gradient(x, kernels, active, norm)
            gradient += share * chunk_gradient.numpy()
            loss += share * (float(error_change) + np.vdot(x, x) / len(x))
        return gradient, loss

    def _curvature(self, frozen: np.ndarray) -> _Curvature:
        """Estimates the curvature on a few batches, for the kernels' `frozen` columns."""
        encoder = frozen[0]
        decoder = frozen[-1]
        batches = self._batches(TUNING.probe_batches)
        norm = _covariance_norm(batches - batches @ encoder @ decoder.T)
        directions = _gram_schmidt(decoder)  # so that the damping never overshoots
        variances = np.mean(np.square(batches @ directions), axis=(0, 1))
        # Along each direction a step keeps the share norm / variance of its length.
        lengths = np.sqrt(1 - norm / np.maximum(variances, norm or 1.0))
        return _Curvature(norm, directions * lengths)


def _covariance_norm(batches: np.ndarray) -> float:
    """The mean Frobenius norm of the covariances, from XᵀX or XXᵀ, whichever is smaller."""
    _, rows, features = batches.shape
    short = batches if rows < features else np.matrix_transpose(batches)
    grams = short @ np.matrix_transpose(short) / rows
    return float(np.linalg.norm(grams, axis=(1, 2)).mean())


def _gram_schmidt(vectors: np.ndarray) -> np.ndarray:
    """Orthonormal columns, of which the first k span what the first k `vectors` do."""
    basis = vectors / np.linalg.norm(vectors, axis=0)
    for i in range(basis.shape[1]):
        basis[:, i] -= basis[:, :i] @ (basis[:, i] @ basis[:, :i])
        basis[:, i] /= np.linalg.norm(basis[:, i])
    return basis
