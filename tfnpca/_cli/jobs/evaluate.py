"""`evaluate`: finds each saved model's data again, and writes `metrics.json` and `report.html`."""

import argparse
import json
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from tfnpca._cli.console import start_tensorflow
from tfnpca._cli.flags.reading import ReadingOptions, reading_options
from tfnpca._cli.jobs.model_reading import defaults_of, wanted_by
from tfnpca._cli.jobs.run_folder import remembered_data
from tfnpca._core import deferred
from tfnpca._core.errors import InputError, note
from tfnpca._evaluation.from_file import shown_columns
from tfnpca._evaluation.page import Report, write_report
from tfnpca._evaluation.results import LINEAR
from tfnpca._io.dataset import TEST_SHARE, Dataset
from tfnpca._io.sources import open_source
from tfnpca._saving.legacy.reading import (
    is_old_reading,
    kept_summary_rows,
    open_as_released,
    saved_path,
)
from tfnpca._saving.legacy.splits import split_as_saved
from tfnpca._saving.manifest import Manifest, Source, read_manifest

_NOT_HELD_OUT = (
    "Caution: these are not test rows that the model is known to have held out, so it may have "
    "been trained on some of them."
)


def evaluate(args: argparse.Namespace) -> None:
    folders = _by_name(args.models)
    manifests = {name: read_manifest(folder) for name, folder in folders.items()}
    groups = _sharing_test_rows(manifests)
    start_tensorflow()
    datasets = [find_data(folders[names[0]], manifests[names[0]], args) for names in groups]
    args.output.mkdir(parents=True, exist_ok=True)

    sections = []
    metrics = []
    for names, dataset in zip(groups, datasets, strict=True):
        models = {name: folders[name] for name in names}
        comparison = deferred.comparison.compare_models(models, dataset)
        prefix = f"{dataset.name}: " if len(groups) > 1 else ""
        sections += [replace(part, title=prefix + part.title) for part in comparison.sections]
        metrics.append(comparison.metrics)

    data_names = dict.fromkeys(dataset.name for dataset in datasets)
    report = Report(f"tfnpca on {', '.join(data_names)}", sections, {"datasets": metrics})
    print(f"Wrote {write_report(args.output, report)}")


def _by_name(folders: list[Path]) -> dict[str, Path]:
    """Each model once, by its folder's name, or by its path where names clash."""
    by_real_path = {folder.resolve(): folder for folder in folders}
    uses = Counter([LINEAR, *(path.name for path in by_real_path)])
    named = {}
    for path, folder in by_real_path.items():
        name = path.name if uses[path.name] == 1 else f"{folder}/"
        named[name] = folder
    return named


def _sharing_test_rows(manifests: dict[str, Manifest]) -> list[list[str]]:
    """The models' names in groups. Those of one group are compared in the same charts."""
    groups = defaultdict(list)
    for name, manifest in manifests.items():
        fingerprint = (manifest["source"] or {}).get("test_fingerprint")
        key = json.dumps([fingerprint, manifest["shape"], manifest["columns"]])
        groups[key].append(name)
    return list(groups.values())


def find_data(folder: Path, manifest: Manifest, args: argparse.Namespace) -> Dataset:
    """The data of the model in `folder`, read and split as it was for training."""
    if manifest["source"] is None and args.data is None:
        raise InputError("This model was saved from Python, so name its data with --data.")
    source: Source = {"test_share": TEST_SHARE, **(manifest["source"] or {})}
    dataset = _reopen(folder, manifest, source, args)

    if list(dataset.train.shape) != manifest["shape"]:
        raise InputError(
            f"The model takes rows of shape {manifest['shape']}, "
            f"and the data has {list(dataset.train.shape)}."
        )
    if dataset.source["test_fingerprint"] != source.get("test_fingerprint"):
        dataset.data.notes.append(_NOT_HELD_OUT)
    for line in dataset.data.notes:
        note(line)
    return dataset


def _reopen(folder: Path, manifest: Manifest, source: Source, args: argparse.Namespace) -> Dataset:
    """`source` is the manifest's entry on how the data was read and split."""
    training_path = saved_path(source) or remembered_data(folder)
    file = args.data
    if file is None and "dataset" not in source:
        file = _still_there(training_path)

    reading = {"summaries": kept_summary_rows(source)} | _reading(manifest, source, args)
    if file is not None and is_old_reading(source):
        dataset = open_as_released(file, reading, source["test_share"])
    else:
        dataset = open_source(source | {"reading": reading}, file, args.data_dir or training_path)
    dataset.source["roles"] = source.get("roles", {})
    return split_as_saved(dataset, source)


def _still_there(path: Path | None) -> Path:
    if path is None:
        raise InputError("The model does not say where its data is. Name it with --data.")
    if not path.exists():
        raise InputError(f"The model's data is no longer at {path}. Name it with --data.")
    return path


def _reading(manifest: Manifest, source: Source, args: argparse.Namespace) -> ReadingOptions:
    """As training read the file, but for the flags that are given now."""
    flags = reading_options(args)
    if flags.get("missing") == "error":  # which leaves training's choice alone
        del flags["missing"]
    reading = defaults_of(manifest) | source.get("reading", {}) | flags | wanted_by(manifest)
    return reading | {"shown_columns": shown_columns(source.get("roles", {}))}
