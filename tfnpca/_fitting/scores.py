"""Held-out reconstruction error and likelihood, row by row."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from tfnpca._frame import flatten
from tfnpca._model import Model
from tfnpca._rows import Rows, chunk_rows


@dataclass(frozen=True)
class Scores:
    """`errors` is `[rows, len(ks)]`: mean squared errors over a row's values.

    `log_prob` is of dequantised rows, and `plain_log_prob` of the rows as they are.
    """

    ks: tuple[int, ...]
    errors: np.ndarray
    log_prob: np.ndarray
    plain_log_prob: np.ndarray


def doubling(limit: int) -> list[int]:
    """1, 2, 4, ... and `limit` itself."""
    return sorted({*(2**i for i in range(max(limit, 1).bit_length())), max(limit, 1)})


def bits_per_dimension(log_prob: np.ndarray, features: int) -> float:
    return float(-np.mean(log_prob) / (features * math.log(2)))


def score(model: Model, rows: Rows, ks: Sequence[int]) -> Scores:
    frame, rng = model.frame, np.random.default_rng(0)
    error_unit = frame.error_unit.reshape(frame.padded)[frame.window]
    errors, noisy, plain = [], [], []
    for chunk in rows.chunks():
        x = chunk.astype(np.float64)
        z, log_prob = model.encode_and_score(tf.constant(x))
        plain.append(log_prob.numpy())
        dequantised = flatten(x, frame.padded) + frame.draw_noise(len(x), rng) * frame.unit
        noisy.append(model.log_prob(tf.constant(dequantised.reshape(-1, *frame.padded))).numpy())
        # A few rows at many k go through the flow together.
        together = max(1, chunk_rows(frame.features) // len(x))
        columns = []
        for group in (ks[i : i + together] for i in range(0, len(ks), together)):
            leading = z.numpy()[:, : max(group)]
            cut = np.concatenate([leading * (np.arange(max(group)) < k) for k in group])
            decoded = model.decode(tf.constant(cut)).numpy().reshape(len(group), *x.shape)
            columns += list(
                np.square((decoded - x) / error_unit).reshape(len(group), len(x), -1).mean(2)
            )
        errors.append(np.stack(columns, axis=1))
    return Scores(tuple(ks), np.concatenate(errors), np.concatenate(noisy), np.concatenate(plain))
