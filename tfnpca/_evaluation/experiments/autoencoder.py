"""Tests the claims of the article "Can a neural network perform PCA?" on the digits.

It trains `PCAAutoencoder` with each of its constraints alone, with none and with all, and compares
the vectors that it learns with exact PCA's.
"""

import time
import warnings
from dataclasses import asdict, dataclass

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning

from tfnpca._core.errors import note
from tfnpca._estimators.autoencoder import PCAAutoencoder
from tfnpca._evaluation.charts import legend, panels
from tfnpca._evaluation.experiments.runs import ExperimentSettings
from tfnpca._evaluation.page import Item, PageTable, Picture, Report, Section, style
from tfnpca._io.sources import open_named

_COMPONENTS = 8
_SEEDS = 5
_UNCONSTRAINED = {"tied": False, "orthogonal": False, "unit_length": False, "sequential": False}

# The estimator's parameters, by the name of each setting.
_CONSTRAINTS = {
    "unconstrained": _UNCONSTRAINED,
    "tied only": _UNCONSTRAINED | {"tied": True},
    "orthogonality only": _UNCONSTRAINED | {"orthogonal": True},
    "sequential only": _UNCONSTRAINED | {"sequential": True},
    "all together": {},
    "rotation gradient": {"rotation_gradient": True},
}
_MARKERS = "osD^x+"  # one for each


@dataclass(frozen=True)
class _Result:
    """One fit, beside exact PCA. The fields' names are keys of `metrics.json`.

    The vectors are compared in the order in which they were learned, and are never sorted.

    Attributes:
        skew: The largest |cosine| between two of the encoder's vectors.
        worst_cosine: The smallest of `cosines`.
        variance_gap: The largest relative difference between a variance and its eigenvalue.
        loss_over_pca: The reconstruction error, over PCA's.
        pseudoinverse_gap: The decoder's relative distance from the encoder's pseudoinverse.
        recovered_cosine: As `worst_cosine`, after PCA of the codes.
        seconds: Of the fit.
        converged: Whether it stopped by its tolerance.
        cosines: Each vector's |cosine| to its eigenvector.
        variances: Of the data along each vector.
        losses: After each epoch, over PCA's.
        overlaps: The |cosine| between each pair of vectors.
    """

    skew: float
    worst_cosine: float
    variance_gap: float
    loss_over_pca: float
    pseudoinverse_gap: float
    recovered_cosine: float
    seconds: float
    converged: bool
    cosines: list[float]
    variances: list[float]
    losses: list[float]
    overlaps: list[list[float]]


def run(settings: ExperimentSettings) -> Report:
    seeds = settings.seeds or _SEEDS
    x = open_named("digits").data.values
    exact = PCA(_COMPONENTS, svd_solver="full").fit(x)
    results = {}
    metrics = {}
    for name, constraints in _CONSTRAINTS.items():
        note(f"{name}: training.")
        results[name] = [_fit_and_measure(constraints, seed, x, exact) for seed in range(seeds)]
        metrics[name] = [asdict(result) for result in results[name]]

    first_seed = {name: by_seed[0] for name, by_seed in results.items()}
    items: list[Item] = [_worst_table(results, seeds)]
    with style():
        caption = "Seed 0. The vectors are never sorted."
        items.append(Picture.of(_curves(first_seed, exact), caption))
        caption = "Seed 0: |cosine| between each pair of encoder vectors."
        items.append(Picture.of(_overlaps(first_seed), caption))
    text = f"{_COMPONENTS} components of scikit-learn's digits ({len(x):,} rows), beside exact PCA."
    sections = [Section("The switches", text, items)]
    return Report("The PCA-like autoencoder", sections, {"runs": metrics})


def _fit_and_measure(constraints: dict[str, bool], seed: int, x: np.ndarray, exact: PCA) -> _Result:
    model = PCAAutoencoder(_COMPONENTS, random_state=seed).set_params(**constraints)
    start = time.perf_counter()
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # see the table
        model.fit(x)
    seconds = time.perf_counter() - start

    unit_vectors = model.components_ / np.linalg.norm(model.components_, axis=1, keepdims=True)
    gram = unit_vectors @ unit_vectors.T
    cosines = _cosines_to_eigenvectors(unit_vectors, exact)
    variance_ratios = model.explained_variance_ / exact.explained_variance_
    least_loss = _reconstruction_error(exact, x)
    pseudoinverse = np.linalg.pinv(model.components_).T
    decoder_distance = np.linalg.norm(model.decoder_ - pseudoinverse)
    recovered_axes = model.principal_axes(x)[0]
    return _Result(
        skew=np.abs(gram - np.eye(_COMPONENTS)).max(),
        worst_cosine=cosines.min(),
        variance_gap=np.abs(variance_ratios - 1).max(),
        loss_over_pca=_reconstruction_error(model, x) / least_loss,
        pseudoinverse_gap=float(decoder_distance / np.linalg.norm(pseudoinverse)),
        recovered_cosine=_cosines_to_eigenvectors(recovered_axes, exact).min(),
        seconds=seconds,
        converged=model.converged_,
        cosines=cosines.tolist(),
        variances=model.explained_variance_.tolist(),
        losses=(model.loss_curve_ / least_loss).tolist(),
        overlaps=np.abs(gram).tolist(),
    )


def _cosines_to_eigenvectors(unit_vectors: np.ndarray, exact: PCA) -> np.ndarray:
    return np.abs(np.sum(unit_vectors * exact.components_, axis=1))


def _reconstruction_error(model: PCA | PCAAutoencoder, x: np.ndarray) -> float:
    return float(np.mean((model.inverse_transform(model.transform(x)) - x) ** 2))


def _worst_table(results: dict[str, list[_Result]], seeds: int) -> PageTable:
    header = [
        "Setting",
        "Largest |cosine| between two vectors",
        "Smallest |cosine| to the eigenvector",
        "Largest relative difference from the eigenvalue",
        "Loss over PCA's",
        "Decoder's relative distance from the pseudoinverse",
        "Smallest |cosine| after PCA of the codes",
        "Seconds",
        "Converged",
    ]
    rows = [
        [
            name,
            f"{max(fit.skew for fit in fits):.4f}",
            f"{min(fit.worst_cosine for fit in fits):.4f}",
            f"{max(fit.variance_gap for fit in fits):.4f}",
            f"{max(fit.loss_over_pca for fit in fits):.4f}",
            f"{max(fit.pseudoinverse_gap for fit in fits):.4f}",
            f"{min(fit.recovered_cosine for fit in fits):.4f}",
            f"{max(fit.seconds for fit in fits):.1f}",
            f"{sum(fit.converged for fit in fits)} of {seeds}",
        ]
        for name, fits in results.items()
    ]
    return PageTable(
        f"The worst of {seeds} seeds. Exact PCA has 0, 1, 0, 1, 0 and 1.", header, rows
    )


def _curves(results: dict[str, _Result], exact: PCA) -> Figure:
    figure, (left, middle, right) = panels(3, width=3.2, height=3.4)
    ranks = np.arange(1, _COMPONENTS + 1)
    entries: list[tuple[str, Artist]] = []
    for (name, result), marker in zip(results.items(), _MARKERS, strict=True):
        (line,) = left.plot(ranks, result.cosines, marker=marker, fillstyle="none")
        entries.append((name, line))
        middle.plot(ranks, result.variances, marker=marker, fillstyle="none")
        right.plot(np.arange(1, len(result.losses) + 1), result.losses)
    (line,) = middle.plot(ranks, exact.explained_variance_, "k--")
    entries.append(("exact PCA", line))
    right.axhline(1, color="black", linestyle="--")

    left.set(title="|cosine| to the eigenvector", xlabel="vector, in the order learned")
    middle.set(title="Projected variance", xlabel="vector, in the order learned")
    right.set(title="Loss over PCA's", xlabel="epoch", xscale="log")
    right.xaxis.set_major_formatter("{x:g}")
    legend(figure, entries)
    return figure


def _overlaps(results: dict[str, _Result]) -> Figure:
    figure, axes = panels(len(results), width=1.55, height=1.9)
    for ax, (name, result) in zip(axes, results.items(), strict=True):
        image = ax.imshow(result.overlaps, cmap="Blues", vmin=0, vmax=1)
        ax.set(title=name, xticks=[], yticks=[])
    figure.colorbar(image, ax=axes, shrink=0.7)
    return figure
