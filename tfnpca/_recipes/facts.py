"""What a fit keeps beside the model, to fill gaps with and to explain itself."""

from dataclasses import replace

import numpy as np

from tfnpca._layers.conditional import Factors
from tfnpca._model.model import Model
from tfnpca._rows import Rows, in_chunks, working_dtype

_MAX_FACTORS, _SLOPES = 100, 32


def factor_count(features: int, rows: int) -> int:
    return max(1, min(features, _MAX_FACTORS, rows // 4))


def with_factors(model: Model, linear: Model, eigenvalues: np.ndarray, rows: Rows) -> Model:
    """The model with a Gaussian conditional, from the `linear` PCA of `rows`.

    The leading components are its factors, and each column keeps the rest of its own variance. A
    narrow table with enough rows has all its components there, and so its whole covariance.
    """
    frame, count = linear.frame, len(rows)
    rank = factor_count(frame.features, count)
    rest = eigenvalues[rank:].mean() if rank < frame.features else 0.0
    loadings = linear.axes(rank) * np.sqrt(np.maximum(eigenvalues[:rank] - rest, 0))
    loadings /= frame.gain[:, None]
    # In the flow's units each column of a table has a variance of 1, and a pixel has its own.
    variance = 1.0 if len(frame.shape) == 1 else linear.weights["0"]["variance"]
    left = np.maximum(variance - np.square(loadings).sum(axis=1), frame.noise_variance)
    # These rows chose the factors, so new ones lie further from them.
    noise = np.sqrt(left * count / max(count - rank - 1, 1) + 1 / count)
    loadings = (loadings / noise[:, None]).astype(np.result_type(rows.array.dtype, "f4"))
    precision = np.eye(rank) + np.matmul(loadings.T, loadings, dtype=float)
    w = {"mean": linear.weights["0"]["mean"], "noise": noise}
    w |= {"loadings": loadings, "covariance": np.linalg.inv(precision)}
    conditional = Factors(frame.features, rank)
    return replace(model, conditional=conditional, weights=model.weights | {"conditional": w})


def slopes(model: Model, rows: Rows, components: int | None) -> np.ndarray:
    """`[components, features]`: each column's least-squares slope on each leading component."""
    n = model.frame.features
    x = rows.sample(min(20_000, 2**22 // n + 1)).take().astype(working_dtype(rows.shape))
    count = min(n, components or _SLOPES)
    z = in_chunks(lambda part: model.encode(part)[:, :count], x, n).astype(float)
    z -= z.mean(axis=0)
    columns = (model.frame.to_units(x) * model.frame.gain).astype(float)
    found = z.T @ (columns - columns.mean(axis=0))
    # A component with no variance has no slope, so it is left out with all that follow it.
    real = np.minimum.accumulate(z.std(axis=0) > 1e-3 * model.spread[:count])
    return np.asarray(found[real] / np.square(z[:, real]).sum(axis=0)[:, None])
