"""The share of later, normal rows with p < 0.01: of a plant, of a process and of independent rows.

    python benchmarks/alarms.py plant

The folder holds runs of the Tennessee Eastman process: `d00.dat.gz` to fit on, the later normal run
`d00_te.dat.gz`, and others in which a fault starts at row 160.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
from scipy.signal import lfilter
from sklearn.covariance import EmpiricalCovariance
from sklearn.decomposition import PCA

from tfnpca import NeuralPCA
from tfnpca._cli.console import start_tensorflow

_LEVEL = 0.01
_FAULT_START = 160
_COLUMNS = 6


def plant(folder: Path) -> None:
    runs = {path.name.split(".")[0]: np.loadtxt(path) for path in sorted(folder.glob("d*.dat.gz"))}
    train = runs.pop("d00").T
    normal = runs.pop("d00_te")
    faulty = np.vstack([run[_FAULT_START:] for run in runs.values()])
    model = NeuralPCA(9, standardize=True, random_state=0).fit(train)
    print(f"Plant: {np.mean(model.p_values(normal) < _LEVEL):.2%} flagged.")
    distances = {
        "tfnpca": lambda x: -model.score_samples(x),
        "Mahalanobis distance": EmpiricalCovariance().fit(train).mahalanobis,
    }
    for name, distance in distances.items():
        found = np.mean(distance(faulty) > np.quantile(distance(normal), 1 - _LEVEL))
        print(f"  At a true 1%, {name} finds {found:.3f} of the faulty rows.")


def process(memory: float, seeds: int) -> None:
    """An AR(1) process is Gaussian, so no model can beat PCA on its later rows."""
    shares, ratios = [], []
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        series = lfilter([1], [1, -memory], rng.normal(size=(13_000, _COLUMNS)), axis=0)
        _, train, later = np.split(series @ rng.normal(size=(_COLUMNS, _COLUMNS)), [1000, 3000])
        models = NeuralPCA(2, random_state=seed).fit(train), PCA(2).fit(train)
        ours, theirs = (
            np.mean((m.inverse_transform(m.transform(later)) - later) ** 2) for m in models
        )
        shares.append(np.mean(models[0].p_values(later) < _LEVEL))
        ratios.append(ours / theirs)
    print(f"AR(1) at {memory}: {np.mean(shares):.2%} flagged, and at most {max(shares):.2%}.")
    print(f"  Error over PCA's at k = 2: {np.mean(ratios):.3f}, and at most {max(ratios):.3f}.")


def independent(rows: int, seeds: int) -> None:
    """On a curved surface. The density does not depend on the steps, so one is enough."""
    shares = []
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        x = np.sin(rng.normal(size=(rows + 50_000, 3)) @ rng.normal(size=(3, 10)))
        x += rng.normal(0, 0.1, x.shape)
        model = NeuralPCA(max_steps=1, random_state=seed).fit(x[:rows])
        shares.append(np.mean(model.p_values(x[rows:]) < _LEVEL))
    print(f"{rows:,} independent rows: {np.mean(shares):.2%} flagged, over {seeds} seeds.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plant", type=Path)
    args = parser.parse_args()
    start_tensorflow()
    warnings.simplefilter("ignore")
    plant(args.plant)
    for memory in (0.95, 0.99):
        process(memory, seeds=10)
    for rows, seeds in ((500, 20), (5000, 5), (50_000, 3), (500_000, 2)):
        independent(rows, seeds)


if __name__ == "__main__":
    main()
