"""How well a classifier tells samples from real rows, and how well scores tell the fitted rows.

    python benchmarks/samples.py tables/*.csv.gz

Each table is shuffled and cut into two halves of at most 2,000 rows, and a model is fitted on the
first. "Detector" is the 3-fold AUROC of gradient boosting, for samples against the second half.
"Membership" is the AUROC of `score_samples`, for the first half against the second. 0.5 is best.
The baselines are a Gaussian copula, and adversarial random forests (Watson et al., 2023).
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from arfpy.arf import arf
from scipy.stats import norm, rankdata
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score
from tables import load_table

from tfnpca import NeuralPCA
from tfnpca._cli.console import start_tensorflow
from tfnpca._core.arrays import NUMPY
from tfnpca._density.margins import Margins

_HALF = 2000


def copula_samples(x: np.ndarray, seed: int) -> np.ndarray:
    """With the rows' own quantiles, so each value is one that its column has."""
    scores = norm.ppf(rankdata(x, axis=0) / (len(x) + 1))
    draws = np.random.default_rng(seed).multivariate_normal(0 * x[0], np.cov(scores.T), len(x))
    ranks = rankdata(draws, axis=0, method="ordinal") - 1
    return np.take_along_axis(np.sort(x, axis=0), ranks, axis=0)


def forest_samples(x: np.ndarray, seed: int) -> np.ndarray:
    """With arfpy's defaults. They are then clipped and rounded, as ours are."""
    np.random.seed(seed)
    vars(np)["in1d"] = np.isin  # arfpy 0.1.1 uses this name, which NumPy 2.4 has dropped
    varies = np.ptp(x, axis=0) > 0
    forest = arf(pd.DataFrame(x[:, varies]), verbose=False)
    forest.forde()
    draws = x.copy()
    draws[:, varies] = forest.forge(len(x)).to_numpy(float)
    draws = np.where(np.isnan(draws), np.median(x, axis=0), draws)
    ends = np.stack([x.min(axis=0), x.max(axis=0)])
    return np.asarray(Margins(ends, ends, ends, Margins.of(x).grid).snapped(NUMPY, draws))


def measure(table: np.ndarray, seed: int) -> list[float]:
    half = min(len(table) // 2, _HALF)
    both = np.random.default_rng(seed).permutation(table)[: 2 * half]
    fitted, other = both[:half], both[half:]
    is_first = np.arange(len(both)) < half

    def detector(samples: np.ndarray) -> float:
        classifier = HistGradientBoostingClassifier(max_iter=60)
        x = np.vstack([samples, other])
        return float(cross_val_score(classifier, x, is_first, cv=3, scoring="roc_auc").mean())

    # The density does not depend on the components, so one step is enough.
    model = NeuralPCA(max_steps=1, random_state=seed).fit(fitted)
    samples = model.sample(half), copula_samples(fitted, seed), forest_samples(fitted, seed)
    return [*map(detector, samples), roc_auc_score(is_first, model.score_samples(both))]


def _show(name: str, values: np.ndarray) -> None:
    print(f"{name:12}" + "".join(f"{value:12.3f}" for value in values), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+")
    parser.add_argument("--seeds", type=int, default=1, help="how many, from 0")
    args = parser.parse_args()
    start_tensorflow()
    warnings.simplefilter("ignore")
    print(" " * 12 + "".join(f"{name:>12}" for name in ("tfnpca", "copula", "arfpy", "membership")))
    found = []
    for spec in args.tables:
        found.append([measure(load_table(spec)[0], seed) for seed in range(args.seeds)])
        _show(Path(spec).name.split(".")[0], np.mean(found[-1], axis=0))
    for seed, means in enumerate(np.mean(found, axis=0)):
        _show(f"mean, seed {seed}", means)
    _show("mean", np.mean(found, axis=(0, 1)))


if __name__ == "__main__":
    main()
