"""Training batches. Order, noise and truncation are functions of the seed and the step alone."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfnpca._config import Config
from tfnpca._fitting.descriptor import nearest_rows
from tfnpca._frame import Frame
from tfnpca._rows import Rows, chunk_rows

_ORDER, _NOISE, _PASS, _PARTNER = 1, 2, 3, 5  # separate streams of one seed


class Batch(NamedTuple):
    """Rows in the flow's units, with their noise, numbers of components kept, and descriptors."""

    clean: tf.Tensor
    noise: tf.Tensor
    kept: tf.Tensor
    described: tf.Tensor


def largest_truncation(config: Config, features: int) -> int:
    return max(1, min(config.components or config.max_truncation, features - 1))


class Batches:
    """Every batch is full: one that reaches the end of an epoch runs on into the next.

    With a neighbour term, a batch's second half holds a neighbour, by `described`, of each row in
    its first half.
    """

    def __init__(
        self, rows: Rows, frame: Frame, config: Config, described: np.ndarray | None = None
    ) -> None:
        self._rows, self._frame, self._config = rows, frame, config
        self._described = np.empty((len(rows), 0), "f4") if described is None else described
        paired = described is not None and config.neighbour_weight
        self._neighbours = nearest_rows(self._described) if paired else None
        self._order = lru_cache(maxsize=2)(self._shuffle)

    def _shuffle(self, epoch: int) -> np.ndarray:
        return np.random.default_rng([self._config.seed, _ORDER, epoch]).permutation(
            len(self._rows)
        )

    def positions(self, step: int) -> np.ndarray:
        size = self._config.batch_size
        if self._neighbours is None:
            return self._in_order(step, size)
        half, own = size // 2, self._in_order(step, size - size // 2)
        rng = np.random.default_rng([self._config.seed, _PARTNER, step])
        partners = self._neighbours[own[:half], rng.integers(self._neighbours.shape[1], size=half)]
        return np.concatenate([own[:half], partners, own[half:]])

    def _in_order(self, step: int, size: int) -> np.ndarray:
        epochs, places = np.divmod(np.arange(step * size, (step + 1) * size), len(self._rows))
        return np.concatenate([self._order(e)[places[epochs == e]] for e in np.unique(epochs)])

    def at(self, step: int, shard: int = 0, shards: int = 1) -> Batch:
        """One shard of a step's batch. Only that shard's rows are read."""
        config, size = self._config, self._config.batch_size
        rng = np.random.default_rng([config.seed, _NOISE, step])
        top = largest_truncation(config, self._frame.features)
        offset = config.truncation_offset
        draws = np.exp(rng.uniform(np.log(1 + offset), np.log(top + 1 + offset), size))
        kept = np.clip(draws - offset, 1, top).astype(np.int32)
        if config.components == top:
            kept[rng.random(size) < 0.5] = top  # the number that the user will keep
        noise = self._frame.draw_noise(size, rng)
        part = slice(shard * size // shards, (shard + 1) * size // shards)
        positions = self.positions(step)[part]
        clean = self._frame.to_units(self._rows.take(positions))
        return Batch(clean, noise[part], kept[part], np.asarray(self._described[positions]))

    def dataset(self, start: int, context: tf.distribute.InputContext) -> tf.data.Dataset:
        """From step `start`, the shards of this worker's replicas in turn."""
        shards = context.num_replicas_in_sync
        local = shards // context.num_input_pipelines
        first = context.input_pipeline_id * local

        def read(index: int) -> Batch:
            return self.at(int(index) // local, first + int(index) % local, shards)

        size = self._config.batch_size
        count, features = None if size % shards else size // shards, self._frame.features
        shapes = [count, features], [count, features], [count], [count, self._described.shape[1]]

        def element(index: tf.Tensor) -> Batch:
            parts = tf.numpy_function(read, [index], [tf.float32, tf.float32, tf.int32, tf.float32])
            return Batch(*map(tf.ensure_shape, parts, shapes))

        return _stream(start * local, self._config.steps * local, element)


def one_pass(rows: Rows, frame: Frame, seed: int) -> Iterator[tf.Tensor]:
    """All the rows in order, dequantised and in the flow's units, a chunk at a time."""
    size = chunk_rows(frame.features) // 256 * 256

    def read(index: int) -> np.ndarray:
        x = frame.to_units(rows.take(slice(int(index) * size, (int(index) + 1) * size)))
        return np.asarray(x + frame.draw_noise(len(x), np.random.default_rng([seed, _PASS, index])))

    return iter(
        _stream(0, -(-len(rows) // size), lambda i: tf.numpy_function(read, [i], tf.float32))
    )


def _stream(start: int, stop: int, element: object) -> tf.data.Dataset:
    options = tf.data.Options()
    options.autotune.enabled = False  # or it would grow its buffers into the free memory
    plain = tf.autograph.experimental.do_not_convert(element)
    return tf.data.Dataset.range(start, stop).map(plain).prefetch(2).with_options(options)
