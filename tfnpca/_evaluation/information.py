"""Mutual information by density-ratio fitting (Tsai et al., 2020), with Li and Hooi's critic.

Between data and a deterministic code the true value is infinite, so there the estimate is a score:
comparable only under this one critic.
"""

from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from tfnpca._evaluation.probes import Splits
from tfnpca._evaluation.small_networks import Weights, apply, standardized, train, two_layers

_HIDDEN = 64
_EMBEDDING = 32


def _embed(weights: Weights, x: Any, z: Any) -> tuple[tf.Tensor, tf.Tensor]:
    """The data is mapped into the code's space, and both then share one embedding."""
    # Adam's steps add up over a wide code, and would drive the softplus to where it has no slope.
    calm = tf.minimum(1.0, tf.sqrt(8 / tf.cast(tf.shape(z)[1], tf.float32)))
    mapped = calm * apply(weights[:4], x)
    return apply(weights[4:], calm * mapped), apply(weights[4:], calm * z)


def _fit_loss(weights: Weights, x: Any, z: Any, step: Any, floor: float) -> tf.Tensor:
    ratio = floor + tf.nn.softplus(tf.matmul(*_embed(weights, x, z), transpose_b=True))
    joint, count = tf.linalg.diag_part(ratio), tf.cast(tf.shape(x)[0], tf.float32)
    apart = (tf.reduce_sum(ratio**2) - tf.reduce_sum(joint**2)) / (count * (count - 1))
    return 0.5 * apart - tf.reduce_mean(joint)


_LOSSES = [partial(_fit_loss, floor=floor) for floor in (0.0, 1.0)]  # the second is as published


def mutual_information(
    data: Splits, codes: Splits, *, published: bool, shuffled: bool = False, seed: int = 0
) -> float:
    """The mean log-ratio on the test rows, in nats.

    Args:
        data: One variable.
        codes: The other.
        published: Whether the ratio is the paper's `1 + softplus`, which cannot give less than 0,
            or `softplus` alone, which is right where the answer is known.
        shuffled: Whether to break the pairs first, as a control whose true value is 0.
        seed: Seeds the critic.
    """
    rng = np.random.default_rng(seed)
    x, z = standardized(*data), standardized(*codes)
    if shuffled:
        z = [rng.permutation(part) for part in z]
    floor, width = float(published), z[0].shape[1]
    first = two_layers(x[0].shape[1], _HIDDEN, width, rng)
    first += two_layers(width, _HIDDEN, _EMBEDDING, rng)
    loss, held = _LOSSES[published], (x[1][:1000], z[1][:1000])
    best = train(loss, first, (x[0], z[0]), lambda w: -float(loss(w, *held, 0)), (450, 128), rng)
    left, right = _embed(best, x[2], z[2])
    ratio = floor + np.logaddexp(0, np.sum(left * right, axis=1, dtype=np.float64))
    return float(np.mean(np.log(np.maximum(ratio, 1e-6))))
