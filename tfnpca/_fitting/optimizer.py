"""Adam as a pure function.

Keras's optimizers clip on each replica before reducing, and cannot take back a step whose
gradient turns out not to be finite.
"""

import math

import tensorflow as tf

from tfnpca._config import Config

_MOMENTUM = 0.9


def learning_rate(config: Config, step: int) -> float:
    """A linear warm-up, and a cosine decay to zero."""
    warmup = min(1.0, (step + 1) / max(config.warmup_steps, 1))
    return config.learning_rate * warmup * 0.5 * (1 + math.cos(math.pi * step / config.steps))


class Adam:
    def __init__(self, weights: list[tf.Variable], config: Config) -> None:
        self._config = config
        self.weights = weights
        self._count = tf.Variable(0.0, trainable=False)
        self._moments = [tf.Variable(tf.zeros_like(w), trainable=False) for w in 2 * weights]
        self.state = [self._count, *self._moments]

    def proposal(
        self, gradients: list[tf.Tensor], norm: tf.Tensor, rate: tf.Tensor
    ) -> list[tf.Tensor]:
        """The next values of `weights + state`, for gradients whose global norm is `norm`."""
        limit, decay = self._config.clip_norm, self._config.second_moment_decay
        shrink = tf.constant(1.0) if limit is None else limit / tf.maximum(norm, limit)
        count = self._count + 1
        size = rate * tf.sqrt(1 - decay**count) / (1 - _MOMENTUM**count)
        weights, firsts, seconds = [], [], []
        for i, (weight, raw) in enumerate(zip(self.weights, gradients, strict=True)):
            gradient = raw * tf.cast(shrink, raw.dtype)
            first = _MOMENTUM * self._moments[i] + (1 - _MOMENTUM) * gradient
            second = decay * self._moments[len(gradients) + i] + (1 - decay) * tf.square(gradient)
            decays = self._config.weight_decay and "kernel" in weight.name
            start = weight * (1 - rate * self._config.weight_decay) if decays else weight
            weights.append(start - tf.cast(size, raw.dtype) * first / (tf.sqrt(second) + 1e-8))
            firsts.append(first)
            seconds.append(second)
        return [*weights, count, *firsts, *seconds]
