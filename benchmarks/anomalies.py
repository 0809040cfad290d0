"""AUROC of `score_samples` with default settings, beside 5 neighbours and an isolation forest.

    python benchmarks/anomalies.py anomalies/*.npz --seeds=10 --steps=1

Each file has `train`, with normal rows only, `test` and `is_anomaly`. The last columns are the
shares of the normal test rows that `p_values` flags. Each line is a mean over the seeds.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors

from tfnpca import NeuralPCA
from tfnpca._cli.console import start_tensorflow


def measure(path: Path, seed: int, steps: int | None) -> tuple[list[float], np.ndarray]:
    """Each contender's AUROC, and the normal test rows' p-values."""
    with np.load(path) as data:
        train, test, truth = data["train"], data["test"], data["is_anomaly"]
    model = NeuralPCA(max_steps=steps, random_state=seed).fit(train)
    scores = [
        -model.score_samples(test),
        NearestNeighbors(n_neighbors=5).fit(train).kneighbors(test)[0].mean(axis=1),
        -IsolationForest(random_state=seed).fit(train).score_samples(test),
    ]
    return [roc_auc_score(truth, score) for score in scores], model.p_values(test[truth == 0])


def _show(name: str, areas: np.ndarray, p: np.ndarray) -> None:
    values = *areas, np.mean(p < 0.01), np.mean(p < 0.05)
    print(f"{name:20}" + "".join(f"{value:8.4f}" for value in values), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--seeds", type=int, default=1, help="how many, from 0")
    parser.add_argument("--steps", type=int, help="1 gives the same density, sooner")
    args, found, normal = parser.parse_args(), [], []
    start_tensorflow()
    warnings.simplefilter("ignore")
    print(f"{'':20}  tfnpca    5-NN  forest  p<0.01  p<0.05")
    for path in args.files:
        runs = [measure(path, seed, args.steps) for seed in range(args.seeds)]
        found.append([areas for areas, _ in runs])
        normal.append(np.concatenate([p for _, p in runs]))
        _show(path.stem, np.mean(found[-1], axis=0), normal[-1])
    _show("mean; pooled", np.mean(found, axis=(0, 1)), np.concatenate(normal))
    print("tfnpca's mean for each seed:", np.mean(found, axis=0)[:, 0].round(4))


if __name__ == "__main__":
    main()
