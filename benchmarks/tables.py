"""Checks that `NeuralPCA`'s defaults are never worse than linear PCA on real tables.

    python benchmarks/tables.py ["FILE [reading flags]" ...]

It always takes scikit-learn's bundled tables and a Swiss roll. Each file is one quoted argument,
such as "wine.csv --label-column=quality". Rows with a missing cell are dropped.
"""

import argparse
import shlex
import time
from pathlib import Path

import numpy as np
from sklearn import datasets
from sklearn.decomposition import PCA
from sklearn.model_selection import train_test_split

from tfnpca._cli.console import name_list, start_tensorflow

BUNDLED = ("iris", "wine", "breast_cancer", "diabetes", "linnerud", "digits", "swiss_roll")


def load_table(spec: str) -> np.ndarray:
    from tfnpca._io.files import read_data
    from tfnpca._io.table import Reading

    if spec == "swiss_roll":
        return np.asarray(datasets.make_swiss_roll(2000, noise=0.05, random_state=0)[0])
    if spec in BUNDLED:
        return np.asarray(getattr(datasets, f"load_{spec}")().data)
    parser = argparse.ArgumentParser()
    parser.add_argument("path", type=Path)
    parser.add_argument("--label-column")
    parser.add_argument("--drop-columns", type=name_list, default=())
    args = parser.parse_args(shlex.split(spec))
    return np.array(
        read_data(args.path, Reading(args.label_column, args.drop_columns, "drop")).values
    )


def one_split(x: np.ndarray, k: int, seed: int) -> tuple[float, ...]:
    """Our test error, PCA's, our gain in log-likelihood, whether a flow was kept, and seconds."""
    from tfnpca import NeuralPCA

    train, test = train_test_split(x, test_size=0.2, random_state=seed)
    start = time.perf_counter()
    model = NeuralPCA(k, random_state=seed).fit(train)
    seconds = time.perf_counter() - start
    pair = model, PCA(k, svd_solver="full").fit(train)
    errors = [np.mean(np.square(m.inverse_transform(m.transform(test)) - test)) for m in pair]
    gain = model.score(test) - NeuralPCA(k, max_steps=0).fit(train).score(test)
    return (*errors, gain, model.n_steps_ > 0, seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*")
    parser.add_argument("--bundled", type=name_list, default=BUNDLED)
    parser.add_argument("--splits", type=int, default=5)
    args = parser.parse_args()
    start_tensorflow()
    print(f"{'table':30}  k  error/PCA  worst split  nats gained  flows kept  slowest fit")
    for spec in (*args.bundled, *args.files):
        x = load_table(spec)
        for k in sorted({2, min(8, x.shape[1] - 1)}):
            splits = [one_split(x, k, seed) for seed in range(args.splits)]
            ours, linear, gain, kept, seconds = np.transpose(splits)
            print(
                f"{Path(shlex.split(spec)[0]).name:30} {k:2} {ours.mean() / linear.mean():10.3f} "
                f"{max(ours / linear):12.3f} {gain.mean():12.2f} "
                f"{kept.sum():6.0f} of {args.splits} "
                f"{seconds.max():10.0f} s",
                flush=True,
            )


if __name__ == "__main__":
    main()
