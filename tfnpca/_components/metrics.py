"""Held-out reconstruction error and likelihood, row by row."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfnpca._core.rows import Rows, working_dtype
from tfnpca._layers.flow_model import FlowModel


def doubling(limit: int) -> list[int]:
    """1, 2, 4, ... and `limit` itself."""
    return sorted({*(2**i for i in range(max(limit, 1).bit_length())), max(limit, 1)})


def bits_per_dimension(log_prob: np.ndarray, features: int) -> float:
    return float(-np.mean(log_prob) / (features * math.log(2)))


def errors(model: Any, rows: Rows, ks: Sequence[int], unit: Any = None) -> np.ndarray:
    """`[rows, len(ks)]`: each row's mean squared error with k components, in the model's units.

    Cells that were gaps do not count.
    """
    dtype, found = working_dtype(rows.shape), []
    unit = np.reshape(model.error_unit if unit is None else unit, rows.shape).astype(dtype)
    for part in rows.parts():
        x, known = part.take().astype(dtype), ~part.missing().reshape(len(part), -1)
        z, counts = model.encode(x), np.maximum(known.sum(axis=1), 1)
        misses = (np.square((model.decode(z[:, :k]) - x) / unit).reshape(len(x), -1) for k in ks)
        found.append(
            np.transpose([m.sum(axis=1, dtype=float, where=known) / counts for m in misses])
        )
    return np.concatenate(found)


def log_probs(model: FlowModel, rows: Rows, *, noisy: bool = True) -> np.ndarray:
    """If `noisy`, of the dequantised rows."""
    rng, found = np.random.default_rng(0), []
    for part in rows.parts():
        x = part.take().astype(working_dtype(rows.shape))
        x = model.scaler.dequantised(x, rng) if noisy else x
        found.append(model.log_prob(x))
    return np.concatenate(found, dtype=float)


def complete_rows(rows: Rows) -> Rows:
    """Those in which no value was imputed, since an imputed one is likelier than a real one."""
    if rows.imputed is None:
        return rows
    return rows.subset(np.concatenate([~part.missing().any(axis=1) for part in rows.parts()]))
