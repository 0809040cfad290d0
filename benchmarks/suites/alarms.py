"""The share of later, normal rows with p < 0.01: of a plant, a process and independent rows."""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy.signal import lfilter
from sklearn.covariance import EmpiricalCovariance
from sklearn.decomposition import PCA

from benchmarks.data import stem
from benchmarks.printing import MarkdownTable
from tfnpca import NeuralPCA

_LEVEL = 0.01

_PLANT_COMPONENTS = 9
_FAULT_START = 160  # the first faulty row of a run

_AUTOCORRELATIONS = (0.95, 0.99)
_PROCESS_COLUMNS = 6
_PROCESS_SEEDS = 10
_BURN_IN_ROWS = 1000
_TRAINING_ROWS = 2000
_LATER_ROWS = 10_000

_INDEPENDENT_TEST_ROWS = 50_000
_SEEDS_BY_ROWS = {500: 20, 5000: 5, 50_000: 3, 500_000: 2}  # a small table's share varies more


def run(args: argparse.Namespace) -> None:
    table = MarkdownTable("Rows", "Flagged", "")
    _plant(table, args.plant)
    for autocorrelation in _AUTOCORRELATIONS:
        _process(table, autocorrelation, seeds=args.seeds or _PROCESS_SEEDS)
    for rows in args.rows:
        _independent(table, rows, seeds=args.seeds or _SEEDS_BY_ROWS.get(rows, 1))


def _share_flagged(model: NeuralPCA, x: np.ndarray) -> float:
    return float(np.mean(model.p_values(x) < _LEVEL))


def _plant(table: MarkdownTable, folder: Path) -> None:
    train = np.loadtxt(folder / "d00.dat.gz").T  # this run alone is stored transposed
    normal = np.loadtxt(folder / "d00_te.dat.gz")
    paths = [path for path in sorted(folder.glob("d*.dat.gz")) if not stem(path).startswith("d00")]
    faulty = np.vstack([np.loadtxt(path)[_FAULT_START:] for path in paths])

    def share_found(anomaly_score: Callable[[np.ndarray], np.ndarray]) -> float:
        threshold = np.quantile(anomaly_score(normal), 1 - _LEVEL)
        return float(np.mean(anomaly_score(faulty) > threshold))

    model = NeuralPCA(_PLANT_COMPONENTS, standardize=True, random_state=0).fit(train)
    ours = share_found(lambda x: -model.score_samples(x))
    mahalanobis = share_found(EmpiricalCovariance().fit(train).mahalanobis)
    table.add(
        "The plant",
        f"{_share_flagged(model, normal):.1%}",
        f"With each threshold at a true 1%, {ours:.3f} of the faulty rows are found. "
        f"Mahalanobis distance finds {mahalanobis:.3f}.",
    )


def _process(table: MarkdownTable, autocorrelation: float, seeds: int) -> None:
    """An AR(1) process is Gaussian, so no model can beat PCA on its later rows."""
    shares = []
    ratios = []
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        shocks = rng.normal(size=(_BURN_IN_ROWS + _TRAINING_ROWS + _LATER_ROWS, _PROCESS_COLUMNS))
        mixing = rng.normal(size=(_PROCESS_COLUMNS, _PROCESS_COLUMNS))
        series = lfilter([1], [1, -autocorrelation], shocks, axis=0) @ mixing
        train, later = np.split(series[_BURN_IN_ROWS:], [_TRAINING_ROWS])

        model = NeuralPCA(2, random_state=seed).fit(train)
        shares.append(_share_flagged(model, later))
        ratios.append(_error(model, later) / _error(PCA(2).fit(train), later))
    table.add(
        f"AR(1) at {autocorrelation}, {seeds} seeds",
        f"{np.mean(shares):.1%}, at most {max(shares):.1%}",
        f"The error at k = 2 on later rows is {np.mean(ratios):.3f} of PCA's, "
        f"and at most {max(ratios):.3f}.",
    )


def _error(model: NeuralPCA | PCA, x: np.ndarray) -> float:
    return float(np.mean(np.square(model.inverse_transform(model.transform(x)) - x)))


def _independent(table: MarkdownTable, rows: int, seeds: int) -> None:
    """On a curved surface. The density does not depend on the steps, so one is enough."""
    shares = []
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        latent = rng.normal(size=(rows + _INDEPENDENT_TEST_ROWS, 3))
        x = np.sin(latent @ rng.normal(size=(3, 10)))
        x += rng.normal(0, 0.1, x.shape)
        model = NeuralPCA(max_steps=1, random_state=seed).fit(x[:rows])
        shares.append(_share_flagged(model, x[rows:]))
    table.add(f"{rows:,} independent rows, {seeds} seeds", f"{np.mean(shares):.1%}", "")
