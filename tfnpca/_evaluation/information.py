"""Mutual information by density-ratio fitting (Tsai et al., 2020), with Li and Hooi's critic.

The critic estimates p(x, z) / (p(x) p(z)) as `floor + softplus(<f(g(x)), f(z)>)`, where g maps
the data into the code's space and f is an embedding that both share. Between data and a
deterministic code the true value is infinite, so there the estimate is a score: comparable only
under this one critic.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
import tensorflow as tf

from tfnpca._core.arrays import Array
from tfnpca._core.specs import Weights
from tfnpca._evaluation.probes import Splits
from tfnpca._evaluation.small_networks import Loss, Network, train


@dataclass(frozen=True)
class _CriticSettings:
    """The critic's size and training.

    Attributes:
        hidden: The units of each of its two networks.
        embedding: The width of the shared embedding.
        widest_unscaled: A wider code is scaled down. Adam's steps add up over its components, and
            would drive the softplus to where it has no slope.
        validation_rows: The loss compares every pair of them.
        smallest_ratio: It keeps the logarithm finite.
    """

    hidden: int = 64
    embedding: int = 32
    widest_unscaled: int = 8
    steps: int = 450
    batch_size: int = 128
    validation_rows: int = 1000
    smallest_ratio: float = 1e-6


_CRITIC = _CriticSettings()
_TO_CODE = Network("to_code")
_EMBEDDING = Network("embedding")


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
    x = data.standardized()
    z = codes.standardized()
    if shuffled:
        z = z.map(rng.permutation)
    floor = 1.0 if published else 0.0
    weights = _fit_critic(x, z, floor, rng)

    embedded_x, embedded_z = _embed(weights, x.test, z.test)
    products = np.sum(embedded_x * embedded_z, axis=1, dtype=np.float64)
    ratios = floor + np.logaddexp(0, products)
    return float(np.mean(np.log(np.maximum(ratios, _CRITIC.smallest_ratio))))


def _fit_critic(x: Splits, z: Splits, floor: float, rng: np.random.Generator) -> Weights:
    code_width = z.train.shape[1]
    weights = _TO_CODE.initial_weights(x.train.shape[1], _CRITIC.hidden, code_width, rng)
    weights |= _EMBEDDING.initial_weights(code_width, _CRITIC.hidden, _CRITIC.embedding, rng)
    loss = _least_squares_loss(floor)
    validation_x = x.validation[: _CRITIC.validation_rows]
    validation_z = z.validation[: _CRITIC.validation_rows]
    return train(
        loss,
        weights,
        x.train,
        z.train,
        validate=lambda weights: -float(loss(weights, validation_x, validation_z, 0)),
        steps=_CRITIC.steps,
        batch_size=_CRITIC.batch_size,
        rng=rng,
    )


def _embed(weights: Weights, x: Array, z: Array) -> tuple[tf.Tensor, tf.Tensor]:
    code_width = tf.cast(tf.shape(z)[1], tf.float32)
    scale = tf.minimum(1.0, tf.sqrt(_CRITIC.widest_unscaled / code_width))
    x_as_code = scale * _TO_CODE(weights, x)
    return _EMBEDDING(weights, scale * x_as_code), _EMBEDDING(weights, scale * z)


@cache  # training is traced once for each loss function
def _least_squares_loss(floor: float) -> Loss:
    """Half the mean squared ratio of unrelated pairs, less the mean ratio of the true pairs."""

    def loss(weights: Weights, x: Array, z: Array, step: Array | int) -> tf.Tensor:
        embedded_x, embedded_z = _embed(weights, x, z)
        ratios = floor + tf.nn.softplus(tf.matmul(embedded_x, embedded_z, transpose_b=True))
        true_ratios = tf.linalg.diag_part(ratios)
        count = tf.cast(tf.shape(x)[0], tf.float32)
        unrelated_squares = tf.reduce_sum(ratios**2) - tf.reduce_sum(true_ratios**2)
        return 0.5 * (unrelated_squares / (count * (count - 1))) - tf.reduce_mean(true_ratios)

    return loss
