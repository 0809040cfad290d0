"""The sections on what the probes find in each model's codes, and on how stable its axes are."""

from collections.abc import Mapping
from typing import NamedTuple

from matplotlib.figure import Figure

from tfnpca._evaluation.charts import legend, panels
from tfnpca._evaluation.comparison_sections.by_components import (
    Curves,
    curves_table,
    draw_curves,
    has_lines,
)
from tfnpca._evaluation.metrics import ALIGNMENT_BATCHES, EvaluationData
from tfnpca._evaluation.page import Item, PageTable, Picture, Section
from tfnpca._evaluation.results import DatasetMetrics, ModelMetrics, ProbeCurve, ProbeResults

_TITLES = {
    "mlp": "MLP accuracy",
    "svm": "Linear SVM accuracy",
    "information": "Information score, nats",
}
_CLASSIFIERS = ("mlp", "svm")
_TYPICAL_ACCURACY = 0.8  # for which the text gives a standard error


class _Truncation(NamedTuple):
    """One way to cut the codes, with the results by each model's name."""

    xlabel: str
    caption: str
    results: Mapping[str, ProbeCurve]

    @property
    def probes(self) -> list[str]:
        """Those of `_TITLES` that were run."""
        names: set[str] = set()
        for curve in self.results.values():
            for results in curve.values():
                names.update(results)
        return [probe for probe in _TITLES if probe in names]

    def curves(self, probe: str, factor: float = 1) -> Curves:
        curves = {}
        for name, curve in self.results.items():
            curves[name] = {k: factor * results[probe] for k, results in curve.items()}
        return curves


def probe_results(data: EvaluationData, metrics: DatasetMetrics) -> Section:
    models = metrics["models"]
    raw = metrics["raw_inputs"]
    kept = _Truncation(
        "leading components kept",
        "With trailing components removed.",
        {name: measured["leading_kept"] for name, measured in models.items()},
    )
    removed = _Truncation(
        "leading components removed",
        "With leading components removed.",
        {name: measured["leading_removed"] for name, measured in models.items()},
    )
    after_pca = _Truncation(
        "components kept after PCA",
        "After PCA of each finished model's codes.",
        {name: measured.get("post_hoc_pca", {}) for name, measured in models.items()},
    )

    items: list[Item] = []
    for truncation in (kept, removed, after_pca):
        if has_lines(truncation.results):
            items.append(Picture.of(_chart(truncation, raw), truncation.caption))
        for probe in truncation.probes:
            if probe in _CLASSIFIERS:
                items.append(_accuracy_table(truncation, probe, raw[probe]))
    items.append(_published_information_table(kept, models))
    return Section("Probes", _introduction(data), items)


def rotations(metrics: DatasetMetrics) -> list[Section]:
    """There is no such section if no model has more than one axis."""
    curves = {}
    for name, measured in metrics["models"].items():
        cosines = measured["batch_alignment"]
        curves[name] = {str(component): cosine for component, cosine in enumerate(cosines, 1)}
    if not has_lines(curves):
        return []

    figure, (ax,) = panels(1, width=6.5, height=3.3)
    entries = draw_curves(ax, curves, "component", "Median |cosine| to the model's axis")
    legend(figure, entries)
    ax.set_ylim(0, 1.03)
    caption = (
        "How far single batches' own principal axes lie from the rotation that the model keeps, "
        f"over {ALIGNMENT_BATCHES} batches of its training size. At 1 they agree; near 0, that "
        "component's direction changes from batch to batch."
    )
    return [Section("Rotations", items=[Picture.of(figure, caption)])]


def _introduction(data: EvaluationData) -> str:
    rows = data.rows
    text = (
        f"Each probe is fitted on the standardised codes of {len(rows.train):,} training rows, and "
        f"chosen on {len(rows.validation):,} others. The information score is a density-ratio "
        "estimate of the mutual information between a row and its truncated code. The true value "
        "is infinite, so compare scores only with each other."
    )
    if data.labels is None:
        return f"{text} The data has no class labels, so there are no classifiers."
    standard_error = (_TYPICAL_ACCURACY * (1 - _TYPICAL_ACCURACY) / len(rows.test)) ** 0.5
    return (
        f"{text} An accuracy near {_TYPICAL_ACCURACY:.0%} has a standard error of "
        f"{100 * standard_error:.1f} points."
    )


def _chart(truncation: _Truncation, raw: ProbeResults) -> Figure:
    """A panel for each probe. A dotted line is its result on the raw inputs."""
    probes = truncation.probes
    figure, axes = panels(len(probes), width=3.3 if len(probes) > 1 else 5, height=3.5)
    for ax, probe in zip(axes, probes, strict=True):
        entries = draw_curves(ax, truncation.curves(probe), truncation.xlabel, _TITLES[probe])
        entries.append(("raw inputs", ax.axhline(raw[probe], color="grey", linestyle=":")))
    legend(figure, entries)  # every panel has the same
    return figure


def _accuracy_table(truncation: _Truncation, probe: str, raw_accuracy: float) -> PageTable:
    caption = (
        f"{_TITLES[probe]} in percent, by the {truncation.xlabel}; on the raw inputs, "
        f"{100 * raw_accuracy:.1f}."
    )
    percentages = truncation.curves(probe, factor=100)
    measured = {name: curve for name, curve in percentages.items() if curve}
    return curves_table(caption, measured, ".1f")


def _published_information_table(
    kept: _Truncation, models: Mapping[str, ModelMetrics]
) -> PageTable:
    def worst_control(probe: str) -> float:
        return max((measured["shuffled_control"][probe] for measured in models.values()), key=abs)

    caption = (
        "The information score as published, whose ratio cannot fall below 1. On shuffled pairs, "
        f"where the truth is 0, it gives at worst {worst_control('information_as_published'):.2f}, "
        f"and the charts' score {worst_control('information'):.2f}."
    )
    return curves_table(caption, kept.curves("information_as_published"), ".2f")
