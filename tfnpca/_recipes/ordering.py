"""Puts lifted coordinates in order, in closed form."""

import numpy as np

from tfnpca._layers.lifting import Lifting
from tfnpca._specs import Weights, mapped


def in_order(layer: Lifting, w: Weights, x: np.ndarray, least: float) -> tuple[Weights, np.ndarray]:
    """The weights of an `Affine` to follow `layer`, and the standard deviations that it gives.

    On the rows `x` its outputs are centred, descend down to `least`, and correlate positively with
    the principal coordinates that they began as. The tail is ordered by the error that it removes.
    """
    w, x, top = mapped(lambda weight: weight.astype(float), w), x.astype(float), layer.steps[0].cut
    z = layer.normalize(np, w, x)[0]
    mean, matrix = z.mean(axis=0), np.eye(x.shape[1])
    z -= mean
    missed = x - layer.generate(np, w, mean + z * (np.arange(x.shape[1]) < top))
    values, axes = np.linalg.eigh(z[:, top:].T @ z[:, top:] / len(x))
    whiten = axes / np.sqrt(np.maximum(values, 1e-12 * values[-1] + 1e-30))
    axes, removed, _ = np.linalg.svd((z[:, top:] @ whiten).T @ missed / len(x), full_matrices=False)
    matrix[top:, top:] = whiten @ axes * np.maximum(removed, 1e-6 * removed[0] + 1e-15)
    z = z @ matrix
    # No component is shrunk to fit under a later one: the earlier one is raised instead.
    spread = np.maximum(z.std(axis=0), 1e-9)
    wanted = np.maximum.accumulate(np.r_[least, spread[::-1]])[1:]
    wanted = (wanted * (1 + 1e-6) ** np.arange(1, len(spread) + 1))[::-1]
    matrix *= wanted / spread * np.where(np.sum(z * x, axis=0) < 0, -1, 1)
    both = {"matrix": matrix, "inverse": np.linalg.inv(matrix)}
    return both | {"mean": mean, "log_det": np.asarray(np.linalg.slogdet(matrix)[1])}, wanted
