"""AUROC of `score_samples` with default settings, beside 5 neighbours and an isolation forest.

    python benchmarks/anomalies.py anomalies/*.npz

Each file has `train`, with normal rows only, `test` and `is_anomaly`. The last columns are the
shares of the normal test rows that `p_values` flags.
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


def _show(name: str, areas: list[float], p: np.ndarray) -> None:
    values = *areas, np.mean(p < 0.01), np.mean(p < 0.05)
    print(f"{name:14}" + "".join(f"{value:8.4f}" for value in values), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    files, found, normal = parser.parse_args().files, [], []
    start_tensorflow()
    warnings.simplefilter("ignore")
    print(f"{'':14}  tfnpca    5-NN  forest  p<0.01  p<0.05")
    for path in files:
        with np.load(path) as data:
            train, test, truth = data["train"], data["test"], data["is_anomaly"]
        model = NeuralPCA(random_state=0).fit(train)
        scores = [
            -model.score_samples(test),
            NearestNeighbors(n_neighbors=5).fit(train).kneighbors(test)[0].mean(axis=1),
            -IsolationForest(random_state=0).fit(train).score_samples(test),
        ]
        found.append([roc_auc_score(truth, score) for score in scores])
        normal.append(model.p_values(test[truth == 0]))
        _show(path.stem, found[-1], normal[-1])
    _show("mean; pooled", np.mean(found, axis=0).tolist(), np.concatenate(normal))


if __name__ == "__main__":
    main()
