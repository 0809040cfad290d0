"""Adam and SOAP, as pure functions of the weights, their gradients and the optimizer's state.

Keras's optimizers do not serve here. They clip on each replica before the gradients are summed,
and cannot take back a step whose gradient turns out not to be finite.

Weights and gradients are flat dictionaries. The state is a tree that checkpoints hold, so its keys
never change.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfnpca._core.arrays import Operand
from tfnpca._core.specs import State, Weights
from tfnpca._training.schedule import AdamSettings, SoapSettings

# Adam's β₁ and ε, as Kingma and Ba give them.
_FIRST_MOMENT_DECAY = 0.9
_EPSILON = 1e-8

_SIDES = ("left", "right")
_COVARIANCE_DECAY = 0.95  # of SOAP's running covariances, each time that they are updated
_COVARIANCE_INTERVAL = 4  # the steps between two such updates
_EARLY_REFRESHES = (5, 10, 20, 40, 70)  # the steps after which the first bases are found
_TINY = 1e-30  # keeps a covariance of zero from being divided by zero


class Update(NamedTuple):
    """The result of one step. `state` has only the entries that changed."""

    weights: Weights
    state: State
    gradient_norm: tf.Tensor


class Adam:
    """Adam, with clipping and weight decay.

    Its state has the `count` of steps, the `first` and `second` moments, and any `average`.
    """

    def __init__(self, settings: AdamSettings) -> None:
        self.settings = settings

    def initial_state(self, weights: Weights) -> State:
        zeros = {name: np.zeros(w.shape, w.dtype.name) for name, w in weights.items()}
        state: State = {"count": np.float32(0), "first": zeros, "second": zeros}
        if self.settings.average_decay:
            state["average"] = weights
        return state

    def update(self, weights: Weights, state: State, gradients: Weights, rate: Operand) -> Update:
        """Takes one step at the learning rate `rate`."""
        beta_1 = _FIRST_MOMENT_DECAY
        beta_2 = self.settings.second_moment_decay
        norm = _global_norm(gradients)
        clipping = self._clipping_factor(norm)
        count = state["count"] + 1
        step_size = rate * tf.sqrt(1 - beta_2**count) / (1 - beta_1**count)

        new_weights = {}
        first = {}
        second = {}
        for name, weight in weights.items():
            gradient = self._rotate(state, name, gradients[name])
            gradient *= tf.cast(clipping, weight.dtype)
            first[name] = beta_1 * state["first"][name] + (1 - beta_1) * gradient
            second[name] = beta_2 * state["second"][name] + (1 - beta_2) * tf.square(gradient)
            if self.settings.weight_decay and "kernel" in name:
                weight = weight * (1 - rate * self.settings.weight_decay)
            step = tf.cast(step_size, weight.dtype) * first[name]
            step /= tf.sqrt(second[name]) + _EPSILON
            new_weights[name] = weight - self._rotate(state, name, step, back=True)

        new_state = {"count": count, "first": first, "second": second}
        if self.settings.average_decay:
            new_state["average"] = self._running_average(state["average"], new_weights)
        return Update(new_weights, new_state, norm)

    def needs_refresh(self, step: int) -> bool:
        """Whether the trainer must call `refresh` after this many steps."""
        return False

    def refresh(self, state: State) -> State:
        """Work that is done between steps, with NumPy. Returns the entries that it changed."""
        return {}

    def _clipping_factor(self, norm: tf.Tensor) -> Operand:
        limit = self.settings.clip_norm
        if limit is None:
            return 1.0
        return limit / tf.maximum(norm, limit)

    def _running_average(self, average: Weights, weights: Weights) -> Weights:
        decay = self.settings.average_decay
        return {name: w + decay * (average[name] - w) for name, w in weights.items()}

    def _rotate(self, state: State, name: str, x: tf.Tensor, *, back: bool = False) -> tf.Tensor:
        """Takes a gradient into the basis of the moments or, with `back`, a step out of it."""
        return x


class Soap(Adam):
    """SOAP (Vyas et al., 2024): Adam in the eigenvectors of each matrix's gradient covariances.

    For the gradient G of a matrix, the left covariance is GGᵀ and the right one is GᵀG. The state
    has their running means under "spread" and their eigenvectors under "axes", each by the key
    "name.side". Adam's moments are held in that basis.
    """

    settings: SoapSettings

    def initial_state(self, weights: Weights) -> State:
        axes = {}
        for name, weight in weights.items():
            if len(weight.shape) != 2:
                continue
            for side, size in zip(_SIDES, weight.shape, strict=True):
                if size <= self.settings.widest:
                    axes[f"{name}.{side}"] = np.eye(size, dtype=np.float32)
        covariances = {key: np.zeros_like(matrix) for key, matrix in axes.items()}
        return super().initial_state(weights) | {"axes": axes, "spread": covariances}

    def update(self, weights: Weights, state: State, gradients: Weights, rate: Operand) -> Update:
        update = super().update(weights, state, gradients, rate)
        covariances = tf.cond(
            tf.cast(state["count"], tf.int32) % _COVARIANCE_INTERVAL == 0,
            lambda: _updated_covariances(state["spread"], gradients),
            lambda: dict(state["spread"]),
        )
        return update._replace(state=update.state | {"spread": covariances})

    def needs_refresh(self, step: int) -> bool:
        if step < self.settings.refresh_every:
            return step in _EARLY_REFRESHES
        return step % self.settings.refresh_every == 0

    def refresh(self, state: State) -> State:
        """Finds the covariances' eigenvectors anew, and carries the moments over to them."""
        first = dict(state["first"])
        second = dict(state["second"])
        axes = {}
        for key, covariance in state["spread"].items():
            name, side = key.rsplit(".", 1)
            _, axes[key] = np.linalg.eigh(covariance / (np.trace(covariance) + _TINY))
            change = state["axes"][key].T @ axes[key]
            if side == "left":
                first[name] = change.T @ first[name]
                second[name] = (change**2).T @ second[name]
            else:
                first[name] = first[name] @ change
                second[name] = second[name] @ change**2
        return {"first": first, "second": second, "axes": axes}

    def _rotate(self, state: State, name: str, x: tf.Tensor, *, back: bool = False) -> tf.Tensor:
        left = state["axes"].get(f"{name}.left")
        right = state["axes"].get(f"{name}.right")
        if left is not None:
            x = tf.matmul(left, x, transpose_a=not back)
        if right is not None:
            x = tf.matmul(x, right, transpose_b=back)
        return x


def make_optimizer(settings: AdamSettings) -> Adam:
    """The optimizer that these are the settings of."""
    return Soap(settings) if isinstance(settings, SoapSettings) else Adam(settings)


def _global_norm(gradients: Weights) -> tf.Tensor:
    """The gradients' norm, summed in order in float32, unlike `tf.linalg.global_norm`'s."""
    total = 0.0
    for gradient in gradients.values():
        total += tf.cast(tf.reduce_sum(tf.square(gradient)), tf.float32)
    return tf.sqrt(total)


def _updated_covariances(covariances: Weights, gradients: Weights) -> Weights:
    updated = {}
    for key, covariance in covariances.items():
        name, side = key.rsplit(".", 1)
        gradient = gradients[name]
        product = tf.matmul(
            gradient, gradient, transpose_a=side == "right", transpose_b=side == "left"
        )
        updated[key] = _COVARIANCE_DECAY * covariance + (1 - _COVARIANCE_DECAY) * product
    return updated
