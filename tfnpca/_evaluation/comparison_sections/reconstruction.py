"""The section on each model's reconstruction error, likelihood and samples."""

from collections.abc import Mapping

from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from tfnpca._evaluation.charts import legend, panels
from tfnpca._evaluation.comparison_sections.by_components import (
    Curves,
    curves_table,
    draw_curves,
    has_lines,
)
from tfnpca._evaluation.evaluated import EvaluatedModel
from tfnpca._evaluation.metrics import EvaluationData
from tfnpca._evaluation.page import Item, PageTable, Picture, Section
from tfnpca._evaluation.results import LINEAR, DatasetMetrics, ModelMetrics

_NEGLIGIBLE_ERROR = 1e-12  # of linear PCA's largest; a smaller error is rounding, and has no ratio
_LARGEST_LINEAR_RATIO = 5  # with a larger ratio of errors, their axis is logarithmic


def reconstruction_and_likelihood(
    models: list[EvaluatedModel], data: EvaluationData, metrics: DatasetMetrics
) -> Section:
    errors = {name: measured["error"] for name, measured in metrics["models"].items()}
    ratios = _over_linear(errors)
    model_ratios = {name: curve for name, curve in ratios.items() if name != LINEAR}

    items: list[Item] = [_models_table(models, metrics["models"])]
    if has_lines(model_ratios):
        unit = "standard deviations" if models[0].is_standardized else "the data's own units"
        caption = f"Error with k leading components, in {unit}."
        items.append(Picture.of(_error_chart(errors, ratios), caption))
    caption = "Error over linear PCA's at the same k. Below 1 is better."
    items.append(curves_table(caption, model_ratios, ".3f"))
    if metrics["frechet_distances"]:
        items.append(_distances_table(metrics["frechet_distances"]))
    return Section("Reconstruction and likelihood", _about_the_data(data), items)


def _about_the_data(data: EvaluationData) -> str:
    dataset = data.dataset
    size = "×".join(map(str, dataset.train.shape))
    split = "its own" if dataset.source["split"]["kind"] == "given" else "a seeded"
    return (
        f"{dataset.name}: {len(dataset.train):,} training rows of {size} values, with {split} test "
        f"split. From here on, every figure is measured on {len(data.rows.test):,} test rows, "
        f"with frozen statistics. {' '.join(dataset.data.notes)}"
    )


def _models_table(models: list[EvaluatedModel], metrics: Mapping[str, ModelMetrics]) -> PageTable:
    header = ["Model", "Method", "Steps", "Components", "Log-likelihood", "Bits/dim", "Round trip"]
    rows = []
    for model in models:
        rows.append([model.name, _method(model), _steps(model), *_figures(metrics[model.name])])
    rows.append([LINEAR, "exact", "", *_figures(metrics[LINEAR])])

    caption = (
        "Log-likelihood is in nats for each row, with integers uniformly dequantised; linear PCA's "
        "is its full Gaussian's. Round trip is the largest error of decode(encode(x))."
    )
    scalers = [model.model.scaler for model in models if model.has_density]
    if any(scaler.padded != scaler.shape for scaler in scalers):
        caption += (
            " Padded images have more dimensions, so compare only rows with as many components."
        )
    return PageTable(caption, header, rows)


def _method(model: EvaluatedModel) -> str:
    if model.summary is None:
        return "linear autoencoder"
    identity = model.summary.identity
    method = f"{identity['recipe']} recipe"
    return f"{method}, {identity['variant']}" if model.is_paper_recipe else method


def _steps(model: EvaluatedModel) -> str:
    """The step whose weights the model has, and how many there were if that was not the last."""
    summary = model.summary
    if summary is None:
        return ""
    if summary.kept_step == summary.steps:
        return f"{summary.steps:,}"
    return f"{summary.kept_step:,} of {summary.steps:,}"


def _figures(metrics: ModelMetrics) -> list[str]:
    return [
        f"{metrics['components']:,}",
        _or_none(metrics.get("log_likelihood"), ",.2f"),
        _or_none(metrics.get("bits_per_dimension"), ".3f"),
        _or_none(metrics.get("round_trip_error"), ".1e"),
    ]


def _or_none(value: float | None, number_format: str) -> str:
    return "none" if value is None else format(value, number_format)


def _over_linear(errors: Curves) -> Curves:
    """Each model's error over linear PCA's, wherever that is more than rounding."""
    linear = errors[LINEAR]
    floor = _NEGLIGIBLE_ERROR * max(linear.values(), default=0)
    ks = [k for k in linear if linear[k] > floor]
    ratios = {}
    for name, curve in errors.items():
        ratios[name] = {k: curve[k] / linear[k] for k in ks if k in curve}
    return ratios


def _error_chart(errors: Curves, ratios: Curves) -> Figure:
    figure, (left, right) = panels(2, width=4.4, height=3.4)
    entries = draw_curves(left, errors, "components kept", "Mean squared error")
    left.set_ylim(bottom=0)
    draw_curves(right, ratios, "components kept", "Error over linear PCA's")
    if any(ratio > _LARGEST_LINEAR_RATIO for curve in ratios.values() for ratio in curve.values()):
        right.set_yscale("log")
        right.yaxis.set_major_formatter("{x:g}")
        right.yaxis.set_minor_formatter(NullFormatter())
    legend(figure, entries)
    return figure


def _distances_table(distances: Mapping[str, float]) -> PageTable:
    caption = (
        "The Fréchet distance of samples to the test images, in the hidden layer of the MLP "
        "probe of the pixels. Lower is better. Linear PCA's samples are a Gaussian's."
    )
    rows = [[name, f"{distance:.2f}"] for name, distance in distances.items()]
    return PageTable(caption, ["Samples", "Distance"], rows)
