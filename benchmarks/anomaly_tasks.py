"""Makes tasks for `anomalies.py` out of labelled tables, in KEEL's format with the label last.

    python benchmarks/anomaly_tasks.py tasks keel/*.dat --seed=1

Of classes, some are normal and the others are odd. Of a quantity, the top or the bottom 6% are odd,
and the 70% furthest from them are normal. Only numeric columns are kept, and only tables with four.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

_MAX_CLASSES, _LEAST_COLUMNS = 30, 4
_MAX_TRAIN, _MAX_NORMAL, _MAX_ODD = 3500, 1200, 400
_LEAST_TRAIN, _LEAST_ODD = 60, 10


def divisions(label: pd.Series, rng: np.random.Generator) -> list[tuple[pd.Series, pd.Series]]:
    """Masks of the normal rows and the odd ones."""
    classes = label.value_counts().index
    if len(classes) > _MAX_CLASSES:
        least, low, high, most = label.quantile([0.06, 0.3, 0.7, 0.94])
        return [(label <= high, label >= most), (label >= low, label <= least)]
    halves = [rng.permutation(classes)[: (len(classes) + 1) // 2] for _ in range(3)]
    normal = [classes[:1], *(halves if len(classes) > 2 else [classes[1:]])]
    return [(label.isin(some), ~label.isin(some)) for some in normal]


def task(x: np.ndarray, normal: np.ndarray, odd: np.ndarray) -> dict[str, np.ndarray] | None:
    """From the positions of the rows, shuffled. The columns are standardised over both kinds."""
    train, test = np.split(normal, [min(len(normal) * 6 // 10, _MAX_TRAIN)])
    test = np.r_[test[:_MAX_NORMAL], odd[:_MAX_ODD]]
    if len(train) < _LEAST_TRAIN or len(odd) < _LEAST_ODD:
        return None
    used = x[np.r_[train, test]]
    used = used[:, np.ptp(used, axis=0) > 0]
    parts = np.split((used - used.mean(axis=0)) / used.std(axis=0), [len(train)])
    return {"train": parts[0], "test": parts[1], "is_anomaly": np.isin(test, odd).astype(int)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("tables", type=Path, nargs="+")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    args.folder.mkdir(exist_ok=True)
    for path in args.tables:
        options = {"comment": "@", "skipinitialspace": True, "na_values": "?"}
        table = pd.read_csv(path, header=None, **options).dropna()
        x = table.iloc[:, :-1].select_dtypes("number").to_numpy(float)
        if x.shape[1] < _LEAST_COLUMNS:
            continue
        rng = np.random.default_rng(args.seed)
        for i, masks in enumerate(divisions(table.iloc[:, -1], rng)):
            if arrays := task(x, *(rng.permutation(np.flatnonzero(mask)) for mask in masks)):
                np.savez(args.folder / f"{path.stem}-{i}", allow_pickle=False, **arrays)


if __name__ == "__main__":
    main()
