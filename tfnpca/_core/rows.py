"""Random access to rows that may be larger than memory."""

import hashlib
import math
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tfnpca._core.errors import InputError
from tfnpca._core.files import naming

MAX_COLUMNS = 250_000
MAX_SQUARE = 4096  # dimensions, where a fit needs their whole covariance
_CHUNK_VALUES = 2**20


def check_width(shape: tuple[int, ...], *, square: bool = False) -> None:
    """Refuses rows of this shape if they are too wide. Images always need a `square` matrix."""
    features, images = math.prod(shape), len(shape) > 1
    if features > (limit := MAX_SQUARE if square or images else MAX_COLUMNS):
        advice = "The default recipe and flow take more." if square else "Leave some columns out."
        raise InputError(
            f"The data has {features:,} dimensions, and the limit is {limit:,}. "
            + ("Shrink the images." if images else advice)
        )


def chunk_rows(features: int, least: int = 32) -> int:
    """How many rows to hold at a time. Products are fastest with 256 or more, if they fit."""
    fitting = _CHUNK_VALUES // max(features, 1)
    return min(16_384, max(fitting, min(256, 4 * _CHUNK_VALUES // max(features, 1)), least))


def dense(x: Any) -> np.ndarray:
    return np.asarray(x.toarray() if hasattr(x, "toarray") else x)


def working_dtype(shape: tuple[int, ...]) -> str:
    """Tables go through a model in float64, which keeps a small spread on a large offset."""
    return "float32" if len(shape) == 3 else "float64"


def in_chunks(
    function: Callable[[np.ndarray], np.ndarray], x: Any, width: int, least: int = 32
) -> np.ndarray:
    """`function` of all the rows, a few at a time. The larger `width` is, the fewer."""
    size, count = chunk_rows(width, least), x.shape[0]
    first = function(dense(x[:size]))
    result = np.empty((count, *first.shape[1:]), first.dtype)
    result[:size] = first
    for start in range(size, count, size):
        result[start : start + size] = function(dense(x[start : start + size]))
    return result


@dataclass(frozen=True)
class Rows:
    """The rows `index` of `array`, which may be sparse or mapped from disk. Subsets copy no data.

    Attributes:
        imputed: Marks the cells of `array` that were not known, and have been filled.
        indicators: Marks its columns that stand for a label.
    """

    array: Any
    index: np.ndarray
    imputed: np.ndarray | None = None
    indicators: np.ndarray | None = None

    @classmethod
    def of(cls, array: Any) -> "Rows":
        return cls(array, np.arange(array.shape[0]))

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
        return dense(self.array[self.index[positions]])

    def missing(self) -> np.ndarray:
        """Marks the cells that were not known."""
        if self.imputed is None:
            return np.zeros((len(self), *self.shape), bool)
        return dense(self.imputed[self.index])

    def subset(self, positions: np.ndarray | slice) -> "Rows":
        return replace(self, index=self.index[positions])

    def without(self, positions: Any) -> "Rows":
        return replace(self, index=np.delete(self.index, positions))

    def sample(self, limit: int) -> "Rows":
        """At most `limit` rows, the same ones every time, in their own order."""
        if len(self) <= limit:
            return self
        return self.subset(np.sort(np.random.default_rng(0).choice(len(self), limit, False)))

    def parts(self) -> Iterator["Rows"]:
        size = chunk_rows(int(np.prod(self.shape)))
        for start in range(0, len(self), size):
            yield self.subset(slice(start, start + size))

    def chunks(self) -> Iterator[np.ndarray]:
        return (part.take() for part in self.parts())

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
            file.write(np.ascontiguousarray(last).data)
            count += len(last)
        if last is None or not count:
            raise InputError("The data has no rows.")
        file.flush()
        return np.memmap(file, last.dtype, "r", shape=(count, *last.shape[1:]))
