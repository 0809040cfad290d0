"""Probes the models of one data set. For a single model, the results follow its report."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from tfnpca._core.errors import note
from tfnpca._core.rows import Rows
from tfnpca._evaluation import charts
from tfnpca._evaluation.builder import build_sections
from tfnpca._evaluation.charts import LINEAR, Results
from tfnpca._evaluation.from_file import content_of
from tfnpca._evaluation.information import mutual_information
from tfnpca._evaluation.metrics import (
    EvaluationData,
    classify,
    kept_counts,
    measure,
    sample_distances,
)
from tfnpca._evaluation.page import Item, Picture, Section, Table, style
from tfnpca._evaluation.probes import Splits
from tfnpca._evaluation.subjects import Subject
from tfnpca._evaluation.views import Encoded, views
from tfnpca._io.dataset import Dataset
from tfnpca._io.recoding import for_model
from tfnpca._model.explain import plain_rows

_DENSITY = {"log_likelihood": ",.2f", "bits_per_dimension": ".3f", "round_trip_error": ".1e"}


def evaluate_models(
    folders: Mapping[str, Path], dataset: Dataset
) -> tuple[list[Section], dict[str, Any]]:
    """The page's sections and the metrics, for named models that share `dataset`."""
    subjects = [Subject.saved(folder, name) for name, folder in folders.items()]
    standardize = bool(subjects[0].config.get("standardize"))
    estimator = subjects[0].estimator
    alone = estimator is not None and len(subjects) == 1
    as_read = dataset
    if estimator is not None:
        model = estimator._model
        given = for_model(dataset, model.schema)
        rows = plain_rows(model, Rows.of(given.data.values))
        train, test = (rows.subset(part.index) for part in (given.train, given.test))
        names = model.schema and model.schema.feature_names(given.data.columns)
        data = replace(given.data, columns=names or given.data.columns)
        dataset = replace(given, data=data, train=train, test=test)
    material = EvaluationData.of(dataset)
    if alone and model.linear:  # a new fit could differ, by a row left out or a cell imputed
        linear = subjects[0].as_baseline()
    else:
        linear = Subject.linear(dataset.train, standardize=standardize)
    unit = linear.coder.error_unit
    all_ks = {k for subject in (*subjects, linear) for k in kept_counts(subject)}
    results, encoded = {}, {}
    for subject in (*subjects, linear):
        note(f"Evaluating {subject.name}.")
        codes = material.codes(subject)
        ks = sorted(k for k in all_ks if k <= subject.components)
        results[subject.name] = measure(subject, material, codes, ks, unit)
        encoded[subject.name] = Encoded(subject, Splits(*(part[:3000].copy() for part in codes)))
    raw = classify(material, material.rows)
    raw["information"] = mutual_information(material.rows, material.rows, published=False)
    distances = sample_distances([*subjects, linear], material)
    with style():
        sections = [_overview(subjects, material, results, standardize, distances)]
        sections += [_probes(material, results, raw), *_rotations(results)]
        for s in subjects:
            sections.append(_details(encoded[s.name], encoded[LINEAR], material, mapped=alone))
            sections[-1].folded = len(subjects) > 2
    if estimator is not None and alone:
        for section in sections if len(dataset.train.shape) == 1 else sections[1:-1]:
            section.folded = True
        sections[-1].title = "Beside linear PCA"
        sections = build_sections(content_of(estimator, as_read)) + sections
    counts = {name: len(part) for name, part in material.rows._asdict().items()}
    metrics = {"data": dataset.name, "rows": counts, "models": results, "raw_inputs": raw}
    return sections, metrics | {"frechet_distances": distances}


def _by_k(
    caption: str, points: Mapping[str, Mapping[str, Any]], show: Callable[[Any], str]
) -> Table:
    ks = sorted({k for values in points.values() for k in values}, key=int)
    rows = [[name, *(show(v[k]) if k in v else "" for k in ks)] for name, v in points.items()]
    return Table(caption, ["k", *ks], rows)


def _overview(
    subjects: list[Subject],
    material: EvaluationData,
    results: Results,
    standardize: bool,
    distances: Mapping[str, float],
) -> Section:
    dataset = material.dataset
    size = "×".join(map(str, dataset.train.shape))
    split = "its own" if dataset.source["split"]["kind"] == "given" else "a seeded"
    text = (
        f"{dataset.name}: {len(dataset.train):,} training rows of {size} values, with {split} test "
        f"split. From here on, every figure is measured on {len(material.rows.test):,} test rows, "
        f"with frozen statistics. {' '.join(dataset.data.notes)}"
    )
    rows = []
    for name, result in results.items():
        subject = next((s for s in subjects if s.name == name), None)
        density = [format(result[k], f) if k in result else "none" for k, f in _DENSITY.items()]
        rows.append([name, *_training(subject), f"{result['components']:,}", *density])
    header = ["Model", "Method", "Steps", "Components", "Log-likelihood", "Bits/dim", "Round trip"]
    padded = any(s.model and s.model.scaler.padded != s.model.scaler.shape for s in subjects)
    caption = (
        "Log-likelihood is in nats for each row, with integers uniformly dequantised; linear PCA's "
        "is its full Gaussian's. Round trip is the largest error of decode(encode(x))."
        + " Padded images have more dimensions, so compare only rows with as many components."
        * padded
    )
    unit = "standard deviations" if standardize else "the data's own units"
    ratios = {name: r for name, r in charts.error_ratios(results).items() if name != LINEAR}
    table = _by_k(
        "Error over linear PCA's at the same k. Below 1 is better.", ratios, "{:.3f}".format
    )
    items: list[Item] = [Table(caption, header, rows), table]
    if charts.has_lines(ratios):
        caption = f"Error with k leading components, in {unit}."
        items.insert(1, Picture.of(charts.error_chart(results), caption))
    if distances:
        caption = (
            "The Fréchet distance of samples to the test images, in the hidden layer of the MLP "
            "probe of the pixels. Lower is better. Linear PCA's samples are a Gaussian's."
        )
        items.append(
            Table(caption, ["Samples", "Distance"], [[n, f"{d:.2f}"] for n, d in distances.items()])
        )
    return Section("Reconstruction and likelihood", text, items)


def _training(subject: Subject | None) -> list[str]:
    if subject is None:
        return ["exact", ""]
    if subject.model is None:
        return ["linear autoencoder", ""]
    config, kept = subject.config, subject.config["kept_step"]
    method = f"{config['recipe']} recipe" + f", {config['variant']}" * (config["recipe"] == "paper")
    return [method, f"{kept:,}" + f" of {config['steps']:,}" * (kept != config["steps"])]


def _percent(probe: str, found: Mapping[str, float]) -> str:
    return f"{100 * found[probe]:.1f}"


def _probes(material: EvaluationData, results: Results, raw: Mapping[str, float]) -> Section:
    rows = material.rows
    text = (
        f"Each probe is fitted on the standardised codes of {len(rows.train):,} training rows, and "
        f"chosen on {len(rows.validation):,} others. The information score is a density-ratio "
        "estimate of the mutual information between a row and its cut code. The true value is "
        "infinite, so compare scores only with each other."
    )
    if material.labels is None:
        text += " The data has no class labels, so there are no classifiers."
    else:
        margin = 100 * (0.8 * 0.2 / len(rows.test)) ** 0.5
        text += f" An accuracy near 80% has a standard error of {margin:.1f} points."
    items: list[Item] = []
    for curve, xlabel, caption in (
        ("leading_kept", "leading components kept", "With trailing components removed."),
        ("leading_removed", "leading components removed", "With leading components removed."),
        ("post_hoc_pca", "components kept after PCA", "After PCA of each finished model's codes."),
    ):
        points = {name: result[curve] for name, result in results.items() if result.get(curve)}
        if not points:
            continue
        if charts.has_lines(points):
            chart = charts.probe_chart(results, curve, xlabel, raw)
            items.append(Picture.of(chart, caption))
        for probe in ("mlp", "svm") if material.labels is not None else ():
            title = (
                f"{charts.PROBES[probe]} in percent, by the {xlabel}; on the raw inputs, "
                f"{100 * raw[probe]:.1f}."
            )
            items.append(_by_k(title, points, partial(_percent, probe)))
    kept = {name: result["leading_kept"] for name, result in results.items()}
    controls = [result["shuffled_control"] for result in results.values()]
    worst = [
        max((c[key] for c in controls), key=abs)
        for key in ("information_as_published", "information")
    ]
    caption = (
        "The information score as published, whose ratio cannot fall below 1. On shuffled pairs, "
        f"where the truth is 0, it gives at worst {worst[0]:.2f}, "
        f"and the charts' score {worst[1]:.2f}."
    )
    items.append(_by_k(caption, kept, lambda r: f"{r['information_as_published']:.2f}"))
    return Section("Probes", text, items)


def _rotations(results: Results) -> list[Section]:
    if all(len(result["batch_alignment"]) < 2 for result in results.values()):
        return []
    caption = (
        "How far single batches' own principal axes lie from the rotation that the model keeps, "
        "over 40 batches of its training size. At 1 they agree; near 0, that component's direction "
        "changes from batch to batch."
    )
    return [Section("Rotations", items=[Picture.of(charts.alignment_chart(results), caption)])]


def _details(model: Encoded, linear: Encoded, material: EvaluationData, *, mapped: bool) -> Section:
    """If the page has `mapped` the rows already, this does not do it again."""
    items = views(model, linear, material)
    if not mapped:
        codes = {e.subject.name: e.codes.test for e in (model, linear)}
        labels = None if material.labels is None else material.labels.test
        scatter = charts.scatter_chart(codes, labels, material.dataset.data.classes)
        caption = "The test rows in the first two components. Training never saw these labels."
        items.append(Picture.of(scatter, caption))
    return Section(model.subject.name, items=items)
