"""What reading returns: the rows of a file, and the same rows with a test split."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tfnpca._columns.roles import Profile
from tfnpca._core.names import natural_order
from tfnpca._core.rows import Rows
from tfnpca._core.splitting import Split
from tfnpca._saving.manifest import Source

TEST_SHARE = 0.2
_MAX_TEST_ROWS = 10_000
_SPLIT_SEED = 0  # not the training seed: models of one data set share their test rows


@dataclass(frozen=True)
class Data:
    """The features that were read, and what the file says about them.

    Attributes:
        values: `[rows, columns]`, which may be a `csr_array`, or `[rows, height, width, channels]`.
            All are finite, but for NaN where a value is left for the model to impute.
        columns: The features' names. `column_3` is the third of a file without a header.
        labels: `[rows]`, each row's index into `classes`, or -1 where it has none.
        classes: The class labels, sorted.
        carried: Columns that were asked for as text, such as identifiers, by name.
        row_numbers: `[rows]`, where each row stood in the file, if `--missing=drop` dropped any.
        notes: All that was left out, imputed or assumed, for the user.
        categories: Those of each categorical column, by its name. `values` has indices into them.
        positions: Each feature's index among the columns of its `Table`, if it came from one.
        profiles: How each column of a table was read, whether it is used or not.
        imputed: Marks the cells that were given their column's mean. It is sparse if `values` is.
    """

    values: Any  # NumPy's and SciPy's arrays share no type
    columns: list[str] | None = None
    labels: np.ndarray | None = None
    classes: list[str] = field(default_factory=list)
    carried: dict[str, list[str]] = field(default_factory=dict)
    row_numbers: np.ndarray | None = None
    notes: list[str] = field(default_factory=list)
    categories: dict[str, list[str]] = field(default_factory=dict)
    positions: list[int] = field(default_factory=list)
    profiles: list[Profile] = field(default_factory=list)
    imputed: Any = None


@dataclass(frozen=True)
class Dataset:
    """Data with a test split.

    Attributes:
        name: The data set's name, or the stem of its file.
        data: All the rows.
        train: The rows to fit.
        test: The rows to evaluate on.
        source: JSON from which `open_source` reads and splits the same rows. It holds no path.
    """

    name: str
    data: Data
    train: Rows
    test: Rows
    source: Source

    def labels_of(self, rows: Rows) -> np.ndarray | None:
        return None if self.data.labels is None else self.data.labels[rows.index]


def count_test_rows(rows: int, share: float) -> int:
    return min(int(share * rows), _MAX_TEST_ROWS)


def seeded_split(values: np.ndarray, share: float = TEST_SHARE) -> tuple[Rows, Rows]:
    """The training rows and the test rows, which are the same ones every time."""
    rows = Rows.of(values)
    count = count_test_rows(len(rows), share)
    is_test = Split.of(rows, _SPLIT_SEED).held_out(count) if count else np.zeros(len(rows), bool)
    return rows.subset(~is_test), rows.subset(is_test)


def split_at(values: np.ndarray, training_rows: int) -> tuple[Rows, Rows]:
    """The first `training_rows` rows, and the rest."""
    rows = Rows.of(values)
    return rows.subset(slice(training_rows)), rows.subset(slice(training_rows, None))


def encode_labels(labels: list[str]) -> tuple[np.ndarray, list[str]]:
    """Each label's index among the sorted classes, and those classes. An empty label gets -1."""
    classes = sorted(set(labels) - {""}, key=natural_order)
    index_of = {label: index for index, label in enumerate(classes)}
    return np.array([index_of.get(label, -1) for label in labels], np.int32), classes
