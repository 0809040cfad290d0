"""Random access to rows that may be sparse, or larger than memory, a chunk at a time."""

import hashlib
import math
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from tfnpca._core.errors import InputError
from tfnpca._core.files import path_in_errors

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# `[rows, *shape]`: in memory, mapped from disk, or sparse.
Matrix: TypeAlias = "np.ndarray | csr_array"

MAX_COLUMNS = 250_000
MAX_SQUARE = 4096  # dimensions, where a fit needs their whole covariance

_CHUNK_VALUES = 2**20  # 8 MiB in float64
_MAX_CHUNK_ROWS = 16_384
_FAST_CHUNK_ROWS = 256  # products are fastest with so many rows or more
_FAST_CHUNK_FACTOR = 4  # a chunk may hold this many times its values to reach that


def check_width(shape: tuple[int, ...], *, square: bool = False) -> None:
    """Refuses rows that are too wide.

    Args:
        shape: That of one row.
        square: Whether the fit needs a matrix with as many rows and columns as a row has values.
            That of images always does.
    """
    features = math.prod(shape)
    if len(shape) > 1:
        limit = MAX_SQUARE
        advice = "Shrink the images."
    elif square:
        limit = MAX_SQUARE
        advice = "The default recipe and flow take more."
    else:
        limit = MAX_COLUMNS
        advice = "Leave some columns out."
    if features > limit:
        raise InputError(
            f"The data has {features:,} dimensions, and the limit is {limit:,}. {advice}"
        )


def chunk_rows(features: int, least: int = 32) -> int:
    """How many rows of so many values to hold at a time, and at `least`."""
    features = max(features, 1)
    within_budget = _CHUNK_VALUES // features
    for_speed = min(_FAST_CHUNK_ROWS, _FAST_CHUNK_FACTOR * _CHUNK_VALUES // features)
    return min(_MAX_CHUNK_ROWS, max(within_budget, for_speed, least))


def dense(x: Matrix) -> np.ndarray:
    """The same values as an ordinary array."""
    return np.asarray(x.toarray() if hasattr(x, "toarray") else x)


def is_image(shape: tuple[int, ...]) -> bool:
    """Whether one row of this shape is an image, `(height, width, channels)`."""
    return len(shape) == 3


def working_dtype(shape: tuple[int, ...]) -> str:
    """Images go through a model in float32. Tables need float64, for a small spread far from 0."""
    return "float32" if is_image(shape) else "float64"


def sampled_positions(count: int, limit: int) -> np.ndarray:
    """At most `limit` of the positions below `count`, ascending and the same ones every time."""
    if count <= limit:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, limit, replace=False))


def in_chunks(
    function: Callable[[np.ndarray], np.ndarray], x: Matrix, width: int, least: int = 32
) -> np.ndarray:
    """Applies `function` to a few dense rows at a time, and joins the results.

    Args:
        function: Gives one row of results for each row.
        x: The rows.
        width: About how many values `function` holds for each row. The more, the fewer rows.
        least: The fewest rows in a chunk.
    """
    size = chunk_rows(width, least)
    count = x.shape[0]
    first = function(dense(x[:size]))
    result = np.empty((count, *first.shape[1:]), first.dtype)
    result[:size] = first
    for start in range(size, count, size):
        result[start : start + size] = function(dense(x[start : start + size]))
    return result


@dataclass(frozen=True)
class Rows:
    """Some of the rows of an array. Taking a subset copies no data.

    Attributes:
        array: All the rows.
        index: The positions in `array` of those that are meant.
        imputed: Marks the cells of `array` whose values were missing, and have been imputed.
        indicators: Marks the columns of `array` that stand for a category.
    """

    array: Matrix
    index: np.ndarray
    imputed: np.ndarray | None = None
    indicators: np.ndarray | None = None

    @classmethod
    def of(cls, array: Matrix) -> "Rows":
        """All the rows of `array`."""
        return cls(array, np.arange(array.shape[0]))

    def __len__(self) -> int:
        return len(self.index)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one row."""
        return tuple(self.array.shape[1:])

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the values, by which a checkpoint or a model knows its data again."""
        digest = hashlib.sha256(repr(self.shape).encode())
        for chunk in self.chunks():
            digest.update(np.ascontiguousarray(chunk).data)
        return digest.hexdigest()[:16]

    # Reading values

    def take(self, positions: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The values of the rows at these positions, or of all of them."""
        return dense(self.array[self.index[positions]])

    def chunks(self) -> Iterator[np.ndarray]:
        """The values of all the rows, a few at a time."""
        return (part.take() for part in self.parts())

    def missing(self) -> np.ndarray:
        """`[rows, *shape]`: marks the cells that were missing before they were imputed."""
        if self.imputed is None:
            return np.zeros((len(self), *self.shape), bool)
        return dense(self.imputed[self.index])

    # Choosing rows

    def subset(self, positions: np.ndarray | slice) -> "Rows":
        return replace(self, index=self.index[positions])

    def without(self, positions: np.ndarray | list[int]) -> "Rows":
        return replace(self, index=np.delete(self.index, positions))

    def sample(self, limit: int) -> "Rows":
        """At most `limit` rows, the same ones every time, in their own order."""
        if len(self) <= limit:
            return self
        return self.subset(sampled_positions(len(self), limit))

    def parts(self) -> Iterator["Rows"]:
        """Consecutive subsets, each small enough to hold in memory."""
        size = chunk_rows(math.prod(self.shape))
        for start in range(0, len(self), size):
            yield self.subset(slice(start, start + size))

    def split(self, held_out: int, seed: int | list[int]) -> tuple["Rows", "Rows"]:
        """The remaining rows and `held_out` random ones, each in their own order."""
        order = np.random.default_rng(seed).permutation(len(self))
        remaining = self.subset(np.sort(order[held_out:]))
        return remaining, self.subset(np.sort(order[:held_out]))


def spool(chunks: Iterable[np.ndarray]) -> np.ndarray:
    """Writes chunks of one dtype to a nameless temporary file, and maps it as one array.

    Shuffling needs random access, which Parquet, images and TFDS do not give.
    """
    count = 0
    chunk = None
    with path_in_errors(tempfile.gettempdir()), tempfile.TemporaryFile() as file:
        for chunk in chunks:
            file.write(np.ascontiguousarray(chunk).data)
            count += len(chunk)
        if chunk is None or count == 0:
            raise InputError("The data has no rows.")
        file.flush()
        return np.memmap(file, chunk.dtype, "r", shape=(count, *chunk.shape[1:]))
