"""Compares the test error with PCA's at every k: with no k named, with k = 2, and in a map.

Means are geometric. A later k is one beyond the k that the fit names, or else beyond 1.
"""

import argparse
from typing import NamedTuple

import numpy as np
from scipy.stats import gmean
from sklearn.decomposition import PCA

from benchmarks.data import TrainTest, load_table
from benchmarks.printing import MarkdownTable
from tfnpca import NeuralPCA

_MIN_SHARE_LEFT = 0.01  # a k counts while PCA leaves so much of the test rows' variance
_MODELS = {
    "No k named": NeuralPCA(random_state=0),
    "k = 2": NeuralPCA(2, random_state=0),
    "A map": NeuralPCA(2, n_neighbors=10, random_state=0),
}
_WORST_CASES = ("Worst at k = 1", "Worst later k", "Largest factor from one k to the next")


class Curve(NamedTuple):
    """Of one fit of one table.

    Attributes:
        ratios: `[ks]`, the error over PCA's, from k = 1.
        worst_cases: The figures that `_WORST_CASES` names.
    """

    ratios: np.ndarray
    worst_cases: tuple[float, float, float]


def run(args: argparse.Namespace) -> None:
    log = MarkdownTable("Fit, table", "Mean", *_WORST_CASES)
    curves: dict[str, list[Curve]] = {fit: [] for fit in _MODELS}
    for fit, model in _MODELS.items():
        for source in args.tables:
            table = load_table(source)
            curve = _measure(model, table.split(args.seed))
            curves[fit].append(curve)
            figures = [gmean(curve.ratios), *curve.worst_cases]
            log.add_numbers(f"{fit}, {table.name}", figures, ".3f")

    means = ("Mean of the tables' means", "Mean over all their k")
    summary = MarkdownTable("Fit", *means, *_WORST_CASES)
    for fit, of_tables in curves.items():
        by_table = gmean([gmean(curve.ratios) for curve in of_tables])
        by_k = gmean(np.hstack([curve.ratios for curve in of_tables]))
        worst_cases = np.max([curve.worst_cases for curve in of_tables], axis=0)
        summary.add_numbers(fit, [by_table, by_k, *worst_cases], ".2f")


def _measure(model: NeuralPCA, data: TrainTest) -> Curve:
    linear_codes = PCA(svd_solver="full").fit(data.train).transform(data.test)
    variances = np.square(linear_codes).mean(axis=0)
    linear_errors = np.cumsum(variances[::-1])[::-1]  # from k = 0
    least = _MIN_SHARE_LEFT * linear_errors[0]
    ks = [k for k in range(1, len(linear_errors)) if linear_errors[k] >= least]

    codes = model.fit(data.train).bijector_.inverse(data.test).numpy()
    errors = np.empty(len(ks))
    for index, k in enumerate(ks):
        residuals = model.inverse_transform(codes[:, :k]) - data.test
        errors[index] = np.square(residuals).sum(axis=1).mean()

    ratios = errors / linear_errors[ks]
    worst_later = ratios[model.n_components or 1 :].max(initial=0)
    largest_factor = (errors[1:] / errors[:-1]).max(initial=0)
    return Curve(ratios, (ratios[0], worst_later, largest_factor))
