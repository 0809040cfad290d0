"""A model's reconstruction error and log-density on some rows, row by row."""

import math
from collections.abc import Sequence
from typing import Protocol, cast

import numpy as np

from tfnpca._core.rows import Rows, working_dtype
from tfnpca._layers.flow_model import FlowModel


class Reconstructs(Protocol):
    """Anything that encodes rows, and decodes any number of their leading components."""

    def encode(self, x: np.ndarray, /) -> np.ndarray: ...
    def decode(self, z: np.ndarray, /) -> np.ndarray: ...


def doubling(limit: int) -> list[int]:
    """The powers of two up to `limit`, and `limit` itself."""
    limit = max(limit, 1)
    powers = {2**exponent for exponent in range(limit.bit_length())}
    return sorted(powers | {limit})


def bits_per_dimension(log_prob: np.ndarray, features: int) -> float:
    """The mean negative log-likelihood of some rows, in bits for each feature."""
    return float(-np.mean(log_prob) / (features * math.log(2)))


def errors(
    model: Reconstructs, rows: Rows, ks: Sequence[int], unit: np.ndarray | None = None
) -> np.ndarray:
    """`[rows, len(ks)]`: each row's mean squared error with k components.

    Imputed values do not count.

    Args:
        model: What encodes and decodes.
        rows: Complete rows of numbers.
        ks: The numbers of components to keep.
        unit: What each feature's error is measured in. Only a `FlowModel` can do without it, and
            then has its own `error_unit`.
    """
    if unit is None:
        unit = cast(FlowModel, model).error_unit
    unit = np.reshape(unit, rows.shape).astype(working_dtype(rows.shape))
    return np.concatenate([_errors_of_part(model, part, ks, unit) for part in rows.parts()])


def _errors_of_part(
    model: Reconstructs, rows: Rows, ks: Sequence[int], unit: np.ndarray
) -> np.ndarray:
    x = rows.take().astype(unit.dtype)
    is_known = ~rows.missing().reshape(len(rows), -1)
    known_counts = np.maximum(is_known.sum(axis=1), 1)
    z = model.encode(x)
    by_k = []
    for k in ks:
        squares = np.square((model.decode(z[:, :k]) - x) / unit).reshape(len(rows), -1)
        by_k.append(squares.sum(axis=1, dtype=float, where=is_known) / known_counts)
    return np.transpose(by_k)


def log_probs(model: FlowModel, rows: Rows, *, noisy: bool = True) -> np.ndarray:
    """`[rows]`: each row's log-density. `noisy` first adds the same dequantisation noise."""
    rng = np.random.default_rng(0)
    parts = []
    for chunk in rows.chunks():
        x = chunk.astype(working_dtype(rows.shape))
        if noisy:
            x = model.scaler.dequantised(x, rng)
        parts.append(model.log_prob(x))
    return np.concatenate(parts, dtype=float)


def complete_rows(rows: Rows) -> Rows:
    """The rows without an imputed value, since such a value is likelier than a real one."""
    if rows.imputed is None:
        return rows
    return rows.subset(np.concatenate([~part.missing().any(axis=1) for part in rows.parts()]))
