"""Filling hidden cells, and blaming a biased one, beside the usual methods.

    python benchmarks/cells.py impute tables/*.csv.gz
    python benchmarks/cells.py blame tables/*.csv.gz

Tables are named, split and standardised as in `tables.py`.
The density does not depend on the steps.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
from sklearn.decomposition import PCA
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer, SimpleImputer
from tables import load_table, split

from tfnpca import NeuralPCA
from tfnpca._cli.console import start_tensorflow

_HIDDEN, _BIAS, _CASES = 0.2, 4.0, 2000


def impute(train: np.ndarray, test: np.ndarray, seed: int) -> dict[str, float]:
    """The RMSE of the test rows' hidden cells. The training rows have as many hidden."""
    rng = np.random.default_rng([seed, 1])
    train, gappy = (np.where(rng.random(x.shape) < _HIDDEN, np.nan, x) for x in (train, test))
    filled = {"tfnpca": NeuralPCA(missing="impute", random_state=0).fit(train).impute(gappy)}
    peers = {
        "KNN": KNNImputer(),
        "Iterative": IterativeImputer(random_state=0),
        "mean": SimpleImputer(),
    }
    filled |= {name: peer.fit(train).transform(gappy) for name, peer in peers.items()}
    found = {name: np.sqrt(np.mean((x - test)[np.isnan(gappy)] ** 2)) for name, x in filled.items()}
    return found | {"over better": found["tfnpca"] / min(found["KNN"], found["Iterative"])}


def blame(train: np.ndarray, test: np.ndarray, seed: int) -> dict[str, float]:
    """How often the biased column ranks first. Each column takes its turn equally often."""
    n = train.shape[1]
    columns = np.repeat(np.arange(n), -(-_CASES // n))
    x = test[np.random.default_rng([seed, 1]).integers(len(test), size=len(columns))]
    x[np.arange(len(x)), columns] += _BIAS
    precision = np.linalg.inv(np.cov(train.T) + 1e-6 * np.eye(n))
    found = {
        "tfnpca": NeuralPCA(max_steps=1, random_state=0).fit(train).contributions(x),
        "Gaussian": np.square((x - train.mean(axis=0)) @ precision) / np.diag(precision),
    }
    hits = {name: float(np.mean(c.argmax(axis=1) == columns)) for name, c in found.items()}
    pca = PCA().fit(train)
    codes = pca.transform(x)
    # PCA gets whichever k serves it best on these very rows.
    ranks = (np.square(codes[:, k:] @ pca.components_[k:]).argmax(axis=1) for k in range(1, n))
    return hits | {"PCA, best k": max(float(np.mean(first == columns)) for first in ranks)}


def main() -> None:
    tasks = {"impute": impute, "blame": blame}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=tasks)
    parser.add_argument("tables", nargs="+")
    parser.add_argument("--seed", type=int, default=0, help="of the split and the cells")
    args, results = parser.parse_args(), list[list[float]]()
    start_tensorflow()
    warnings.simplefilter("ignore")
    for spec in args.tables:
        x, train, test = split(load_table(spec)[0], args.seed)
        found = tasks[args.task](x[train], x[test], args.seed)
        if not results:
            print(f"{'':14}" + "".join(f"{name:>13}" for name in found))
        results.append(list(found.values()))
        name = Path(spec).name.split(".")[0]
        print(f"{name:14}" + "".join(f"{value:13.4f}" for value in results[-1]), flush=True)
    print(f"{'mean':14}" + "".join(f"{value:13.4f}" for value in np.mean(results, axis=0)))


if __name__ == "__main__":
    main()
