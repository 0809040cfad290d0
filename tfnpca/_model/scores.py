"""Held-out reconstruction error and likelihood, row by row."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfnpca._model.model import Model
from tfnpca._rows import Rows, working_dtype


def doubling(limit: int) -> list[int]:
    """1, 2, 4, ... and `limit` itself."""
    return sorted({*(2**i for i in range(max(limit, 1).bit_length())), max(limit, 1)})


def bits_per_dimension(log_prob: np.ndarray, features: int) -> float:
    return float(-np.mean(log_prob) / (features * math.log(2)))


def errors(model: Any, rows: Rows, ks: Sequence[int], unit: Any = None) -> np.ndarray:
    """`[rows, len(ks)]`: each row's mean squared error with k components, in the model's units."""
    dtype, found = working_dtype(rows.shape), []
    unit = np.reshape(model.error_unit if unit is None else unit, rows.shape).astype(dtype)
    for x in (chunk.astype(dtype) for chunk in rows.chunks()):
        z = model.encode(x)
        misses = (np.square((model.decode(z[:, :k]) - x) / unit).reshape(len(x), -1) for k in ks)
        found.append(np.transpose([miss.mean(axis=1, dtype=float) for miss in misses]))
    return np.concatenate(found)


def log_probs(model: Model, rows: Rows, *, noisy: bool = True) -> np.ndarray:
    rng, chunks = (
        np.random.default_rng(0),
        (x.astype(working_dtype(rows.shape)) for x in rows.chunks()),
    )
    found = [model.log_prob(model.frame.dequantised(x, rng) if noisy else x) for x in chunks]
    return np.concatenate(found, dtype=float)
