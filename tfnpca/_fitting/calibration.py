"""The frozen pass that fixes the PCA block's statistics."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import tensorflow as tf

from tfnpca._config import Config
from tfnpca._errors import TrainingError
from tfnpca._fitting.block import EPSILON, PaperBlock
from tfnpca._fitting.start import scaled
from tfnpca._model import Block
from tfnpca._rows import spool
from tfnpca._statistics import Moments, nearest_rotation, principal_axes


def _finite(outputs: Iterable[Any]) -> Iterable[np.ndarray]:
    for h in map(np.asarray, outputs):
        if not np.isfinite(h).all():
            raise TrainingError("The flow gives values that are not finite on the training rows.")
        yield h


def pooled_block(
    outputs: Iterable[Any], features: int, gain_for: Callable[[np.ndarray], np.ndarray]
) -> Block:
    """The default recipe: the moments of all the flow's outputs, and their eigenvectors."""
    moments = Moments(features)
    for h in _finite(outputs):
        moments.add(h)
    variance = np.maximum(np.diag(moments.covariance), 1e-20)
    gain = gain_for(variance)
    covariance = moments.covariance + 1e-12 * np.diag(variance)
    values, rotation = principal_axes(scaled(covariance, gain))
    floor = 1e-12 * np.min(variance * gain**2)
    spread = np.sqrt(np.maximum(values, floor))
    return Block(moments.mean, variance, gain * np.sqrt(variance), rotation, spread)


def mean_rotation(covariances: Callable[[], Iterable[np.ndarray]]) -> np.ndarray:
    """The mean of the batches' rotations, projected onto SO(n).

    An eigenvector's sign is arbitrary, so each is first aligned with the pooled covariance's.
    """
    pooled = principal_axes(np.asarray(sum(covariances())))[1]
    pooled[:, -1] *= np.linalg.slogdet(pooled)[0]
    total = np.zeros_like(pooled)
    for covariance in covariances():
        axes = principal_axes(covariance)[1]
        total += np.where(np.sum(axes * pooled, axis=0) < 0, -axes, axes)
    return nearest_rotation(total)


def paper_block(outputs: Iterable[Any], trained: PaperBlock, config: Config) -> Block:
    """The paper's recipe: means over batches. `outputs` gives one whole batch at a time."""
    batches = spool(h[np.newaxis] for h in _finite(outputs))
    features = batches.shape[-1]
    mean, variance, scale = np.zeros(features), np.ones(features), np.ones(features)
    if config.batch_norm:
        mean = np.mean([h.mean(axis=0, dtype=np.float64) for h in batches], axis=0)
        variance = np.mean([h.var(axis=0, dtype=np.float64) for h in batches], axis=0) + EPSILON
        scale = trained.scale()

    def covariances() -> Iterable[np.ndarray]:
        for h in batches:
            covariance = np.atleast_2d(np.cov(h, rowvar=False, bias=True))
            yield scaled(covariance, scale / np.sqrt(np.diag(covariance) + EPSILON))

    rotation = np.eye(features)
    if config.rotation == "batch":
        rotation = mean_rotation(covariances)
    elif trained.reflections is not None:
        rotation = trained.reflections.normalize(tf.constant(rotation))[0].numpy()
    if config.post_pca:
        # PCA of the codes is PCA of BatchNorm's output, whatever rotation came between.
        return pooled_block(batches, features, lambda _: scale / np.sqrt(variance))
    return Block(mean, variance, scale, rotation, trained.base_scale)
