"""AUROC of `score_samples` with default settings, beside 5 neighbours and an isolation forest.

    python benchmarks/anomalies.py anomalies/*.npz

Each file has `train`, with normal rows only, `test` and `is_anomaly`.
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    files, found = parser.parse_args().files, []
    start_tensorflow()
    warnings.simplefilter("ignore")
    print(f"{'':14}  tfnpca    5-NN  forest")
    for path in files:
        with np.load(path) as data:
            train, test, truth = data["train"], data["test"], data["is_anomaly"]
        scores = [
            -NeuralPCA(random_state=0).fit(train).score_samples(test),
            NearestNeighbors(n_neighbors=5).fit(train).kneighbors(test)[0].mean(axis=1),
            -IsolationForest(random_state=0).fit(train).score_samples(test),
        ]
        found.append([roc_auc_score(truth, score) for score in scores])
        print(f"{path.stem:14}" + "".join(f"{value:8.3f}" for value in found[-1]), flush=True)
    print(f"{'mean':14}" + "".join(f"{value:8.3f}" for value in np.mean(found, axis=0)))


if __name__ == "__main__":
    main()
