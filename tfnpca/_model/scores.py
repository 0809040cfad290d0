"""Held-out reconstruction error and likelihood, row by row."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tfnpca._model.model import Model
from tfnpca._rows import Rows


@dataclass(frozen=True)
class Scores:
    """`log_prob` is of dequantised rows, and `plain_log_prob` of the rows as they are."""

    ks: tuple[int, ...]
    errors: np.ndarray
    log_prob: np.ndarray
    plain_log_prob: np.ndarray


def doubling(limit: int) -> list[int]:
    """1, 2, 4, ... and `limit` itself."""
    return sorted({*(2**i for i in range(max(limit, 1).bit_length())), max(limit, 1)})


def bits_per_dimension(log_prob: np.ndarray, features: int) -> float:
    return float(-np.mean(log_prob) / (features * math.log(2)))


def errors(model: Model, rows: Rows, ks: Sequence[int]) -> np.ndarray:
    """`[rows, len(ks)]`: each row's mean squared error with k components."""
    frame, found = model.frame, []
    unit = frame.error_unit.reshape(frame.padded)[frame.window].astype(frame.dtype)
    for chunk in rows.chunks():
        x = chunk.astype(frame.dtype)
        z = model.encode(x)
        misses = (np.square((model.decode(z[:, :k]) - x) / unit).reshape(len(x), -1) for k in ks)
        found.append(np.transpose([miss.mean(axis=1, dtype=float) for miss in misses]))
    return np.concatenate(found)


def log_probs(model: Model, rows: Rows, *, noisy: bool = True) -> np.ndarray:
    frame, rng = model.frame, np.random.default_rng(0)
    chunks = (chunk.astype(frame.dtype) for chunk in rows.chunks())
    found = [model.log_prob(frame.dequantised(x, rng) if noisy else x) for x in chunks]
    return np.concatenate(found, dtype=float)


def score(model: Model, rows: Rows, ks: Sequence[int]) -> Scores:
    densities = (log_probs(model, rows, noisy=noisy) for noisy in (True, False))
    return Scores(tuple(ks), errors(model, rows, ks), *densities)
