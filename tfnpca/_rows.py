"""Random access to rows that may be larger than memory."""

import hashlib
import math
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tfnpca._errors import InputError
from tfnpca._files import naming

MAX_FEATURES = 4096
_CHUNK_VALUES = 2**20


def check_width(shape: tuple[int, ...]) -> None:
    """Refuses rows of this shape if their covariance would be too large to work with."""
    if (features := math.prod(shape)) > MAX_FEATURES:
        raise InputError(
            f"The data has {features:,} dimensions, and the limit is {MAX_FEATURES:,}. "
            "Shrink the images, or reduce the columns with linear PCA first."
        )


def chunk_rows(features: int) -> int:
    """How many rows to hold at a time."""
    return min(16_384, max(256, _CHUNK_VALUES // max(features, 1)))


def working_dtype(shape: tuple[int, ...]) -> str:
    """Tables go through a model in float64, which keeps a small spread on a large offset."""
    return "float32" if len(shape) == 3 else "float64"


def in_chunks(
    function: Callable[[np.ndarray], np.ndarray], x: np.ndarray, width: int
) -> np.ndarray:
    """`function` of all the rows, a few at a time. The larger `width` is, the fewer."""
    size = chunk_rows(width)
    first = function(x[:size])
    result = np.empty((len(x), *first.shape[1:]), first.dtype)
    result[:size] = first
    for start in range(size, len(x), size):
        result[start : start + size] = function(x[start : start + size])
    return result


@dataclass(frozen=True)
class Rows:
    """The rows `index` of `array`, which may be mapped from disk. Subsets copy no data."""

    array: np.ndarray
    index: np.ndarray

    @classmethod
    def of(cls, array: np.ndarray) -> "Rows":
        return cls(array, np.arange(len(array)))

    def __len__(self) -> int:
        return len(self.index)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one row."""
        return tuple(self.array.shape[1:])

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256(repr(self.shape).encode())
        for chunk in self.chunks():
            digest.update(np.ascontiguousarray(chunk).data)
        return digest.hexdigest()[:16]

    def take(self, positions: np.ndarray | slice = slice(None)) -> np.ndarray:
        return np.asarray(self.array[self.index[positions]])

    def subset(self, positions: np.ndarray | slice) -> "Rows":
        return Rows(self.array, self.index[positions])

    def sample(self, limit: int) -> "Rows":
        """At most `limit` rows, the same ones every time, in their own order."""
        if len(self) <= limit:
            return self
        return self.subset(np.sort(np.random.default_rng(0).choice(len(self), limit, False)))

    def chunks(self) -> Iterator[np.ndarray]:
        size = chunk_rows(int(np.prod(self.shape)))
        for start in range(0, len(self), size):
            yield self.take(slice(start, start + size))

    def split(self, held_out: int, seed: int | list[int]) -> tuple["Rows", "Rows"]:
        """The remaining rows and `held_out` random ones, each in their own order."""
        order = np.random.default_rng(seed).permutation(len(self))
        return self.subset(np.sort(order[held_out:])), self.subset(np.sort(order[:held_out]))


def spool(chunks: Iterable[np.ndarray]) -> np.ndarray:
    """Writes chunks of one dtype to a nameless temporary file, and maps it.

    Shuffling needs random access, which Parquet, images and TFDS do not give.
    """
    count, last = 0, None
    with naming(tempfile.gettempdir()), tempfile.TemporaryFile() as file:
        for last in chunks:
            file.write(np.ascontiguousarray(last).tobytes())
            count += len(last)
        if last is None or not count:
            raise InputError("The data has no rows.")
        file.flush()
        return np.memmap(file, last.dtype, "r", shape=(count, *last.shape[1:]))
