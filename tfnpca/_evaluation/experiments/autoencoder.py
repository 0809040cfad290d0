"""Tests the claims of the article "Can a neural network perform PCA?" on the digits."""

import argparse
import time
import warnings
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning

from tfnpca import PCAAutoencoder
from tfnpca._core.errors import note
from tfnpca._evaluation.charts import legend, panels
from tfnpca._evaluation.page import Picture, Section, Table, style
from tfnpca._io.sources import open_named

_COMPONENTS = 8
_OFF = {"tied": False, "orthogonal": False, "unit_length": False, "sequential": False}
_SETTINGS: dict[str, dict[str, Any]] = {
    "unconstrained": _OFF,
    "tied only": _OFF | {"tied": True},
    "orthogonality only": _OFF | {"orthogonal": True},
    "sequential only": _OFF | {"sequential": True},
    "all together": {},
    "rotation gradient": {"rotation_gradient": True},
}
_COLUMNS = {
    "skew": ("Largest |cosine| between two vectors", max),
    "worst_cosine": ("Smallest |cosine| to the eigenvector", min),
    "variance_gap": ("Largest relative gap to the eigenvalue", max),
    "loss_over_pca": ("Loss over PCA's", max),
    "pseudoinverse_gap": ("Decoder's relative distance from the pseudoinverse", max),
    "recovered_cosine": ("Smallest |cosine| after PCA of the codes", min),
    "seconds": ("Seconds", max),
}


def _measure(settings: dict[str, Any], seed: int, x: np.ndarray, exact: PCA) -> dict[str, Any]:
    start = time.perf_counter()
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # see the table
        model = PCAAutoencoder(_COMPONENTS, random_state=seed, **settings).fit(x)
    seconds = time.perf_counter() - start
    unit = model.components_ / np.linalg.norm(model.components_, axis=1, keepdims=True)
    cosines = np.abs(np.sum(unit * exact.components_, axis=1))  # in the order learned: no sorting
    variances = model.explained_variance_ / exact.explained_variance_
    loss, best = (np.mean((m.inverse_transform(m.transform(x)) - x) ** 2) for m in (model, exact))
    inverse, recovered = np.linalg.pinv(model.components_).T, model.principal_axes(x)[0]
    return {
        "skew": np.abs(unit @ unit.T - np.eye(_COMPONENTS)).max(),
        "worst_cosine": cosines.min(),
        "variance_gap": np.abs(variances - 1).max(),
        "loss_over_pca": loss / best,
        "pseudoinverse_gap": np.linalg.norm(model.decoder_ - inverse) / np.linalg.norm(inverse),
        "recovered_cosine": np.abs(np.sum(recovered * exact.components_, axis=1)).min(),
        "seconds": seconds,
        "converged": model.converged_,
        "cosines": cosines.tolist(),
        "variances": model.explained_variance_.tolist(),
        "losses": (model.loss_curve_ / best).tolist(),
        "overlaps": np.abs(unit @ unit.T).tolist(),
    }


def _curves(first: dict[str, dict[str, Any]], exact: PCA) -> Figure:
    figure, (left, middle, right) = panels(3, height=3.4, width=3.2)
    ranks, handles = np.arange(1, _COMPONENTS + 1), []
    for result, marker in zip(first.values(), "osD^x+", strict=True):
        handles += left.plot(ranks, result["cosines"], marker=marker, fillstyle="none")
        middle.plot(ranks, result["variances"], marker=marker, fillstyle="none")
        right.plot(np.arange(len(result["losses"])) + 1, result["losses"])
    handles += middle.plot(ranks, exact.explained_variance_, "k--")
    right.axhline(1, color="black", linestyle="--")
    left.set(title="|cosine| to the eigenvector", xlabel="vector, in the order learned")
    middle.set(title="Projected variance", xlabel="vector, in the order learned")
    right.set(title="Loss over PCA's", xlabel="epoch", xscale="log")
    right.xaxis.set_major_formatter("{x:g}")
    legend(figure, handles, [*first, "exact PCA"])
    return figure


def _overlaps(first: dict[str, dict[str, Any]]) -> Figure:
    figure, axes = panels(len(first), height=1.9, width=1.55)
    for panel, (name, result) in zip(axes, first.items(), strict=True):
        image = panel.imshow(result["overlaps"], cmap="Blues", vmin=0, vmax=1)
        panel.set(title=name, xticks=[], yticks=[])
    figure.colorbar(image, ax=axes, shrink=0.7)
    return figure


def run(args: argparse.Namespace) -> tuple[str, list[Section], dict[str, Any]]:
    x, seeds = open_named("digits").data.values, args.seeds or 5
    exact, results, rows = PCA(_COMPONENTS, svd_solver="full").fit(x), {}, []
    for name, settings in _SETTINGS.items():
        note(f"{name}: training.")
        found = results[name] = [_measure(settings, seed, x, exact) for seed in range(seeds)]
        worst = [pick(result[key] for result in found) for key, (_, pick) in _COLUMNS.items()]
        converged = f"{sum(result['converged'] for result in found)} of {seeds}"
        rows.append([name, *map("{:.4f}".format, worst[:-1]), f"{worst[-1]:.1f}", converged])
    first = {name: found[0] for name, found in results.items()}
    header = ["Setting", *(title for title, _ in _COLUMNS.values()), "Converged"]
    with style():
        items: list[Picture | Table] = [
            Table(f"The worst of {seeds} seeds. Exact PCA has 0, 1, 0, 1, 0 and 1.", header, rows),
            Picture.of(_curves(first, exact), "Seed 0. The vectors are never sorted."),
            Picture.of(_overlaps(first), "Seed 0: |cosine| between each pair of encoder vectors."),
        ]
    text = f"{_COMPONENTS} components of scikit-learn's digits ({len(x):,} rows), beside exact PCA."
    return "The PCA-like autoencoder", [Section("The switches", text, items)], {"runs": results}
