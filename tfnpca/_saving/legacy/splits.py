"""The random splits of formats 1 to 3, which their checkpoints and test rows are bound to."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from tfnpca._core.duplicates import duplicate_groups
from tfnpca._core.rows import Rows
from tfnpca._core.splitting import Split
from tfnpca._io.dataset import Dataset, count_test_rows
from tfnpca._saving.manifest import Source, SplitSizes

# That of format 3, and that of formats 1 and 2, which could part near-duplicates.
OLD_SPLITS = ("grouped", "seeded")


def _held_out(groups: np.ndarray, count: int, seed: int | list[int]) -> np.ndarray:
    order = np.random.default_rng(seed).permutation(len(groups))
    sizes = np.bincount(groups, minlength=len(groups))[order]
    sizes[sizes > max(count // 2, 1)] = 0
    return np.isin(groups, order[(sizes > 0) & (np.cumsum(sizes) <= count)])


@dataclass(frozen=True, eq=False)
class OldValidation(Split):
    """Today's folds, but the validation rows that a checkpoint's weights were trained without."""

    seed: int | list[int]

    @classmethod
    def of(cls, rows: Rows, seed: int | list[int]) -> "OldValidation":
        return cls(**vars(Split.of(rows, seed)), seed=seed)

    def held_out(self, count: int) -> np.ndarray:
        return _held_out(self.groups, count, self.seed)


def with_old_split(dataset: Dataset, kind: str) -> Dataset:
    """With the test rows of one of `OLD_SPLITS`, unless the data comes with its own."""
    source = dataset.source
    if source["split"]["kind"] == "given":
        return dataset
    rows = Rows.of(dataset.data.values)
    count = count_test_rows(len(rows), source["test_share"])
    groups = duplicate_groups(rows) if kind == "grouped" and count else rows.index
    is_test = _held_out(groups, count, seed=0)
    train = rows.subset(~is_test)
    test = rows.subset(is_test)
    split: SplitSizes = {"kind": kind, "train": len(train), "test": len(test)}
    source = source | {"split": split, "test_fingerprint": test.fingerprint}
    return replace(dataset, train=train, test=test, source=source)


def with_each_split(dataset: Dataset) -> Iterator[Dataset]:
    """As it is, and then with each of `OLD_SPLITS`."""
    yield dataset
    for kind in OLD_SPLITS:
        yield with_old_split(dataset, kind)


def split_as_saved(dataset: Dataset, source: Source) -> Dataset:
    """With the test rows that the release which wrote this `source` held out."""
    if "split" in source and source["split"]["kind"] in OLD_SPLITS:
        return with_old_split(dataset, source["split"]["kind"])
    return dataset
