"""What `train` prints at its end: the error at each number of components, beside linear PCA's."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tfnpca._components.linear import linear_pca
from tfnpca._components.metrics import (
    bits_per_dimension,
    complete_rows,
    doubling,
    errors,
    log_probs,
)
from tfnpca._core.rows import Rows, is_image
from tfnpca._estimators.autoencoder import PCAAutoencoder
from tfnpca._model.explain import indicator_rows
from tfnpca._model.pipeline import FitResult

_NEGLIGIBLE_ERROR = 1e-12  # of the largest; a smaller error is rounding, and has no ratio


@dataclass(frozen=True)
class _Limits:
    """They keep this last measurement short beside the fit.

    Attributes:
        components: The largest k in the table, unless more were asked for.
        rows: The most test rows to use.
        cells: Wide rows are cut down to about so many cells in all, plus `extra_rows` rows.
        extra_rows: So that even the widest data gets a mean of some precision.
        paper_images: The test images for the paper's image flow, which is by far the slowest.
    """

    components: int = 64
    rows: int = 10_000
    cells: int = 2**24
    extra_rows: int = 256
    paper_images: int = 128


_LIMITS = _Limits()


def show_result(result: FitResult, test: Rows) -> None:
    """With the errors of the `test` rows or, if there are none, of the validation rows."""
    summary = result.summary
    if result.model.linear:
        print("The model is linear PCA.")
    elif summary.ks:
        print(f"Kept step {summary.kept_step:,} of {summary.steps:,}.")

    ks = _shown_ks(result.model.scaler.features, summary.identity["components"])
    measure = "Mean squared error"
    if result.model.standardized:
        measure += " in standard deviations"

    if len(test):
        rows = indicator_rows(result.model, test.sample(_test_row_count(result)))
        print(f"{measure} on {len(rows):,} test rows:")
        model_errors = errors(result.model.on_indicators, rows, ks).mean(axis=0)
        linear_errors = errors(result.linear, rows, ks).mean(axis=0)
        _print_errors("Neural-PCA", ks, model_errors, linear_errors)
        _print_likelihood(result, complete_rows(rows))
    elif summary.ks:
        print(f"{measure} on the validation rows:")
        is_shown = np.isin(summary.ks, ks)
        model_errors = np.array(summary.errors)[is_shown]
        linear_errors = np.array(summary.linear_errors)[is_shown]
        shown_ks = [k for k in summary.ks if k in ks]
        _print_errors("Neural-PCA", shown_ks, model_errors, linear_errors)


def show_autoencoder(model: PCAAutoencoder, train: Rows, test: Rows) -> None:
    ks = doubling(model.n_components_)
    linear = linear_pca(train, standardize=model.standardize)
    print(f"Mean squared error on {len(test):,} test rows:")
    model_errors = errors(model._model, test, ks, model.scale_).mean(axis=0)
    linear_errors = errors(linear, test, ks, model.scale_).mean(axis=0)
    _print_errors("autoencoder", ks, model_errors, linear_errors)


def _shown_ks(features: int, requested: int | None) -> list[int]:
    """1, 2, 4 and so on, and the number that was requested. With all of them there is no error."""
    largest = min(max(features - 1, 1), max(_LIMITS.components, requested or 0))
    return sorted({*doubling(largest), requested or 1})


def _test_row_count(result: FitResult) -> int:
    scaler = result.model.scaler
    if result.summary.identity["recipe"] == "paper" and is_image(scaler.shape):
        return _LIMITS.paper_images
    return min(_LIMITS.rows, _LIMITS.cells // scaler.features + _LIMITS.extra_rows)


def _print_errors(
    name: str, ks: Sequence[int], model_errors: np.ndarray, linear_errors: np.ndarray
) -> None:
    print(f"{'k':>6}  {name:>12}  {'linear PCA':>12}  {'ratio':>6}")
    for k, error, linear_error in zip(ks, model_errors, linear_errors, strict=True):
        has_ratio = linear_error > _NEGLIGIBLE_ERROR * max(linear_errors)
        ratio = f"{error / linear_error:.3f}" if has_ratio else "-"
        print(f"{k:>6}  {error:>12.5g}  {linear_error:>12.5g}  {ratio:>6}")


def _print_likelihood(result: FitResult, rows: Rows) -> None:
    if not len(rows):
        return
    scaler = result.model.scaler
    bits = bits_per_dimension(log_probs(result.model.on_indicators, rows), scaler.features)
    gaussian_bits = bits_per_dimension(log_probs(result.linear, rows), scaler.features)
    measure = "Bits per dimension"
    if scaler.padded != scaler.shape:
        measure += f" over {scaler.features:,} padded dimensions"
    print(f"{measure}: {bits:.3f} (a Gaussian: {gaussian_bits:.3f})")
