"""Rows as read, and rows with a test split."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tfnpca._columns.roles import Profile
from tfnpca._core.names import natural_order
from tfnpca._core.rows import Rows
from tfnpca._core.splitting import Split

TEST_SHARE = 0.2
_MAX_TEST_ROWS = 10_000
_SPLIT_SEED = 0  # not the training seed: models of one data set share their test rows


@dataclass(frozen=True)
class Data:
    """What a reader found."""

    # [rows, columns], which may be a `csr_array`, or [rows, height, width, channels]. All are
    # finite, but for NaN in a cell that is left to impute.
    values: Any
    columns: list[str] | None = None  # `column_3` is the third of a file without a header
    labels: np.ndarray | None = None  # each row's index into `classes`, or -1 where it has none
    classes: list[str] = field(default_factory=list)
    carried: dict[str, list[str]] = field(default_factory=dict)  # columns asked for as text
    row_numbers: np.ndarray | None = None  # where each row stood in the file, if any were dropped
    notes: list[str] = field(default_factory=list)  # all that was left out, filled in or assumed
    categories: dict[str, list[str]] = field(default_factory=dict)  # these columns hold indices
    positions: list[int] = field(default_factory=list)  # where each column stands in its sheet
    profiles: list[Profile] = field(default_factory=list)  # of a table's columns, used or not
    imputed: Any = None  # as dense or sparse as `values`: marks the cells that were given a mean


@dataclass(frozen=True)
class Dataset:
    """`source` is JSON from which `open_source` reads and splits the same rows. It has no path."""

    name: str
    data: Data
    train: Rows
    test: Rows
    source: dict[str, Any]

    def labels_of(self, rows: Rows) -> np.ndarray | None:
        return None if self.data.labels is None else self.data.labels[rows.index]


def count_test_rows(rows: int, share: float) -> int:
    return min(int(share * rows), _MAX_TEST_ROWS)


def seeded_split(values: np.ndarray, share: float = TEST_SHARE) -> tuple[Rows, Rows]:
    """The training and the test rows."""
    rows = Rows.of(values)
    count = count_test_rows(len(rows), share)
    is_test = Split.of(rows, _SPLIT_SEED).held_out(count) if count else np.zeros(len(rows), bool)
    return rows.subset(~is_test), rows.subset(is_test)


def split_at(values: np.ndarray, training_rows: int) -> tuple[Rows, Rows]:
    rows = Rows.of(values)
    return rows.subset(slice(training_rows)), rows.subset(slice(training_rows, None))


def number_labels(names: list[str]) -> tuple[np.ndarray, list[str]]:
    """Indices into the sorted classes. An empty name is no label."""
    classes = sorted(set(names) - {""}, key=natural_order)
    index = {name: i for i, name in enumerate(classes)}
    return np.array([index.get(name, -1) for name in names], np.int32), classes
