"""How well a classifier tells samples from real rows, and how well scores tell the fitted rows.

Each table is shuffled and cut into two halves, and a model is fitted on the first. "Detector" is
the 3-fold AUROC of gradient boosting, for samples against the second half. "Membership" is the
AUROC of `score_samples`, for the first half against the second. 0.5 is best. The baselines are a
Gaussian copula, and adversarial random forests (Watson et al., 2023).
"""

import argparse

import numpy as np
import pandas as pd
from arfpy.arf import arf
from scipy.stats import norm, rankdata
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score

from benchmarks.data import load_table
from benchmarks.printing import MarkdownTable
from tfnpca import NeuralPCA
from tfnpca._core.arrays import NUMPY
from tfnpca._density.margins import Margins

_MAX_HALF = 2000  # rows


def run(args: argparse.Namespace) -> None:
    results = MarkdownTable(
        "Table", "Detector: tfnpca", "Gaussian copula", "arfpy", "Membership: tfnpca"
    )
    aurocs = []  # [tables, seeds, figures]
    for source in args.tables:
        table = load_table(source)
        by_seed = [_measure(table.x, seed) for seed in range(args.seeds)]
        aurocs.append(by_seed)
        results.add_numbers(table.name, np.mean(by_seed, axis=0), ".3f")
    results.add_numbers("**Mean**", np.mean(aurocs, axis=(0, 1)), ".3f")
    if args.seeds > 1:
        for seed, means in enumerate(np.mean(aurocs, axis=0)):
            results.add_numbers(f"Mean, seed {seed}", means, ".3f")


def _measure(x: np.ndarray, seed: int) -> list[float]:
    half = min(len(x) // 2, _MAX_HALF)
    both_halves = np.random.default_rng(seed).permutation(x)[: 2 * half]
    train, test = np.split(both_halves, 2)
    is_first_half = np.arange(2 * half) < half

    def detect(samples: np.ndarray) -> float:
        classifier = HistGradientBoostingClassifier(max_iter=60)
        rows = np.vstack([samples, test])
        aurocs = cross_val_score(classifier, rows, is_first_half, cv=3, scoring="roc_auc")
        return float(aurocs.mean())

    # The density does not depend on the components, so one step is enough.
    model = NeuralPCA(max_steps=1, random_state=seed).fit(train)
    ours = model.sample(half)
    copula = _copula_samples(train, seed)
    forest = _forest_samples(train, seed)
    membership = roc_auc_score(is_first_half, model.score_samples(both_halves))
    return [detect(ours), detect(copula), detect(forest), membership]


def _copula_samples(x: np.ndarray, seed: int) -> np.ndarray:
    """With the rows' own quantiles, so each value is one that its column has."""
    normal_scores = norm.ppf(rankdata(x, axis=0) / (len(x) + 1))
    rng = np.random.default_rng(seed)
    draws = rng.multivariate_normal(np.zeros(x.shape[1]), np.cov(normal_scores.T), len(x))
    ranks = rankdata(draws, axis=0, method="ordinal") - 1
    return np.take_along_axis(np.sort(x, axis=0), ranks, axis=0)


def _forest_samples(x: np.ndarray, seed: int) -> np.ndarray:
    """With arfpy's defaults. They are then clipped and rounded, as ours are."""
    np.random.seed(seed)
    vars(np)["in1d"] = np.isin  # arfpy 0.1.1 uses this name, which NumPy 2.4 has dropped
    varies = np.ptp(x, axis=0) > 0
    forest = arf(pd.DataFrame(x[:, varies]), verbose=False)
    forest.forde()
    draws = x.copy()
    draws[:, varies] = forest.forge(len(x)).to_numpy(float)
    draws = np.where(np.isnan(draws), np.median(x, axis=0), draws)

    extremes = np.stack([x.min(axis=0), x.max(axis=0)])
    clip_and_round = Margins(extremes, values=extremes, sources=extremes, grid=Margins.of(x).grid)
    return np.asarray(clip_and_round.snapped(NUMPY, draws))
