"""What a writer is given."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Result:
    """`count` rows of `shape`, in chunks."""

    chunks: Iterable[np.ndarray]
    count: int
    shape: tuple[int, ...]
    columns: Sequence[str]
    carried: dict[str, list[str]] = field(default_factory=dict)  # text to put before each row
    levels: Sequence[float] | None = None  # the training data's range, which image files need
    categories: dict[str, list[str]] = field(default_factory=dict)  # these columns hold indices

    def parts(self) -> Iterator[tuple[list[list[str]], np.ndarray, dict[int, list[str | None]]]]:
        """Each chunk's carried columns, its rows as vectors, and its columns of labels."""
        stop, known = 0, self.categories
        labels = {j: known[name] for j, name in enumerate(self.columns) if name in known}
        for chunk in self.chunks:
            rows, values = slice(stop, stop := stop + len(chunk)), chunk.reshape(len(chunk), -1)
            texts = {j: labels_at(values[:, j], names) for j, names in labels.items()}
            yield [cells[rows] for cells in self.carried.values()], values, texts

    def rows(self, numbers: Callable[[np.ndarray], np.ndarray]) -> Iterator[list[Any]]:
        """The header, and then each row's cells."""
        yield [*self.carried, *self.columns]
        for carried, values, texts in self.parts():
            rows = zip(*carried, numbers(values).tolist(), strict=True)
            for i, (*before, row) in enumerate(rows):
                for j, cells in texts.items():
                    row[j] = cells[i]
                yield before + row


def labels_at(indices: np.ndarray, labels: list[str]) -> list[str | None]:
    """None stands for NaN, for a blank, and for the -1 of a label that the model cannot name."""
    return [labels[int(i)] or None if i >= 0 else None for i in indices.tolist()]
