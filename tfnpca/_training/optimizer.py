"""Adam as a pure function, and its schedule.

Keras's optimizers clip on each replica before reducing, and cannot take back a step whose
gradient turns out not to be finite. A plan holds these settings even if it takes no step, so
TensorFlow is imported only where it is used.
"""

import math
from typing import Any

import numpy as np

from tfnpca._core.specs import Spec, Weights

_MOMENTUM = 0.9


class Adam(Spec, tag="adam"):
    """`weight_decay` is decoupled from the gradient, and acts only on the networks' kernels.

    With an `average_decay`, the state also holds a running average of the weights.
    """

    second_moment_decay: float = 0.99
    clip_norm: float | None = 10.0
    weight_decay: float = 0.0
    average_decay: float = 0.0

    def start(self, weights: Weights) -> Weights:
        zeros = {k: np.zeros(w.shape, w.dtype.name) for k, w in weights.items()}
        state = {"count": np.float32(0), "first": zeros, "second": zeros}
        return state | {"average": weights} if self.average_decay else state

    def turned(self, state: Weights, name: str, x: Any, *, back: bool = False) -> Any:
        """A gradient in the coordinates of the moments or, with `back`, a step out of them."""
        return x

    def due(self, step: int) -> bool:
        """Whether the state must be `refreshed` after this many steps."""
        return False

    def refreshed(self, state: Weights) -> Weights:
        return {}

    def update(self, weights: Weights, state: Weights, gradients: Weights, rate: Any) -> Any:
        """The next weights and state, and the gradient's norm. Weights have flat names."""
        import tensorflow as tf

        squares = (tf.cast(tf.reduce_sum(tf.square(g)), tf.float32) for g in gradients.values())
        norm, limit, decay = tf.sqrt(sum(squares, 0.0)), self.clip_norm, self.second_moment_decay
        shrink = 1.0 if limit is None else limit / tf.maximum(norm, limit)
        count = state["count"] + 1
        size = rate * tf.sqrt(1 - decay**count) / (1 - _MOMENTUM**count)
        moved, first, second = {}, {}, {}
        for name, weight in weights.items():
            gradient = self.turned(state, name, gradients[name]) * tf.cast(shrink, weight.dtype)
            first[name] = _MOMENTUM * state["first"][name] + (1 - _MOMENTUM) * gradient
            second[name] = decay * state["second"][name] + (1 - decay) * tf.square(gradient)
            if self.weight_decay and "kernel" in name:
                weight = weight * (1 - rate * self.weight_decay)
            step = tf.cast(size, weight.dtype) * first[name] / (tf.sqrt(second[name]) + 1e-8)
            moved[name] = weight - self.turned(state, name, step, back=True)
        following = {"count": count, "first": first, "second": second}
        if keep := self.average_decay:
            following["average"] = {
                k: w + keep * (state["average"][k] - w) for k, w in moved.items()
            }
        return moved, following, norm


class Schedule(Spec, tag="schedule"):
    """A linear warm-up, and a cosine decay to zero."""

    steps: int
    batch_size: int
    learning_rate: float = 2e-3
    warmup_steps: int = 50
    adam: Adam = Adam()

    def warmed_rate(self, step: int) -> float:
        """The learning rate after `step` steps, without the decay."""
        return self.learning_rate * min(1, (step + 1) / max(self.warmup_steps, 1))

    def rate(self, step: int) -> float:
        return self.warmed_rate(step) * (1 + math.cos(math.pi * step / self.steps)) / 2

    def rates(self) -> np.ndarray:
        return np.array([self.rate(step) for step in range(self.steps)], "f4")
