"""Compares the error with PCA's at every k: with no k named, with k = 2, and in a map.

    python benchmarks/every_k.py tables/*.csv.gz

The tables and their splits are those of `tables.py`. A k counts while PCA still leaves 1% of the
test rows' variance.
"""

import argparse
import warnings

import numpy as np
from scipy.stats import gmean
from sklearn.decomposition import PCA
from tables import load_table, split

from tfnpca import NeuralPCA
from tfnpca._cli.console import start_tensorflow

_LEAST_ERROR = 0.01
_MODELS = {
    "no k": NeuralPCA(random_state=0),
    "k = 2": NeuralPCA(2, random_state=0),
    "map": NeuralPCA(2, n_neighbors=10, random_state=0),
}


def error_curves(model: NeuralPCA, train: np.ndarray, test: np.ndarray) -> np.ndarray:
    """`[2, ks]`: the model's test error and PCA's, from k = 1."""
    squares = np.square(PCA(svd_solver="full").fit(train).transform(test)).mean(axis=0)
    linear = np.cumsum(squares[::-1])[::-1]
    ks = [k for k in range(1, len(linear)) if linear[k] >= _LEAST_ERROR * linear[0]]
    z = model.fit(train).bijector_.inverse(test).numpy()
    misses = (model.inverse_transform(z[:, :k]) - test for k in ks)
    return np.array([[np.square(miss).sum(axis=1).mean() for miss in misses], linear[ks]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+")
    parser.add_argument("--seed", type=int, default=0, help="of the split")
    args = parser.parse_args()
    start_tensorflow()
    warnings.simplefilter("ignore")
    for name, model in _MODELS.items():
        print(f"{name}: error over PCA's as a mean, at k = 1, and at worst beyond; largest step")
        curves = []
        for spec in args.tables:
            x, train, test = split(load_table(spec)[0], args.seed)
            ours, linear = error_curves(model, x[train], x[test])
            ratios = ours / linear
            worst = ratios[model.n_components or 1 :].max(initial=0)
            step = (ours[1:] / ours[:-1]).max(initial=0)
            print(
                f"  {gmean(ratios):.3f} {ratios[0]:.2f} {worst:.2f} {step:.2f} {spec}", flush=True
            )
            curves.append(ratios)
        by_table = gmean([gmean(ratios) for ratios in curves])
        print(f"  mean of the tables {by_table:.3f}, of all the k {gmean(np.hstack(curves)):.3f}")


if __name__ == "__main__":
    main()
