"""The AUROC of `score_samples`, beside 5 neighbours and an isolation forest.

The last columns are the shares of the normal test rows that `p_values` flags. Each row of the
results is over all the seeds.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors

from benchmarks.printing import MarkdownTable, paragraph
from tfnpca import NeuralPCA

_METHODS = ("`score_samples`", "Mean distance to 5 neighbours", "Isolation forest")
_LEVELS = (0.01, 0.05)


class Result(NamedTuple):
    """The AUROC of each of `_METHODS`, and our p-values of the normal test rows."""

    aurocs: list[float]
    p_values: np.ndarray


def run(args: argparse.Namespace) -> None:
    table = MarkdownTable("Data", *_METHODS, *(f"p < {level}" for level in _LEVELS))
    by_file = []
    for path in args.files:
        by_seed = [_measure(path, seed, args.steps) for seed in range(args.seeds)]
        by_file.append(by_seed)
        table.add(path.stem, *_cells(by_seed))
    table.add("**Mean**; pooled", *_cells([result for by_seed in by_file for result in by_seed]))

    ours = np.array([[result.aurocs[0] for result in by_seed] for by_seed in by_file])
    seed_means = ours.mean(axis=0)
    paragraph(f"One seed's mean ranges from {seed_means.min():.3f} to {seed_means.max():.3f}.")
    for level in _LEVELS:
        shares = [_share_flagged(by_seed, level) for by_seed in by_file]
        print(f"At p < {level}, the sets range from {min(shares):.1%} to {max(shares):.1%}.")


def _measure(path: Path, seed: int, steps: int | None) -> Result:
    with np.load(path) as data:
        train = data["train"]
        test = data["test"]
        is_anomaly = data["is_anomaly"]
    model = NeuralPCA(max_steps=steps, random_state=seed).fit(train)
    distances, _ = NearestNeighbors(n_neighbors=5).fit(train).kneighbors(test)
    forest = IsolationForest(random_state=seed).fit(train)
    scores = [-model.score_samples(test), distances.mean(axis=1), -forest.score_samples(test)]
    aurocs = [roc_auc_score(is_anomaly, score) for score in scores]
    return Result(aurocs, model.p_values(test[is_anomaly == 0]))


def _share_flagged(results: list[Result], level: float) -> float:
    return float(np.mean(np.concatenate([result.p_values for result in results]) < level))


def _cells(results: list[Result]) -> list[str]:
    aurocs = np.mean([result.aurocs for result in results], axis=0)
    shares = [_share_flagged(results, level) for level in _LEVELS]
    return [f"{auroc:.3f}" for auroc in aurocs] + [f"{share:.1%}" for share in shares]
