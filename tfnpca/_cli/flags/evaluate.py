"""`evaluate MODEL_DIR...`: writes `metrics.json` and `report.html`."""

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING

from tfnpca._cli.console import Parser, name_list, start_tensorflow
from tfnpca._cli.flags.reading import add_reading_flags, reading_options
from tfnpca._core.errors import InputError, note
from tfnpca._saving.manifest import Manifest, read_manifest

if TYPE_CHECKING:
    from tfnpca._io.dataset import Dataset


def add_flags(parser: Parser, command: str) -> None:
    add = parser.add_argument
    add("models", type=Path, nargs="+", metavar="MODEL_DIR")
    add("--output", type=Path, help="the report's folder (default: reports/<first model>)")
    add("--data", type=Path, help="the data, unless the run's folder says where it is")
    add("--data-dir", type=Path, help="the folder of a named data set, if it has moved")
    add("--label-column", help="the classes for the probes, if training was not told of them")
    add("--drop-columns", type=name_list, default=(), help="for a file without column names")
    add_reading_flags(parser)


def _names(folders: list[Path]) -> dict[str, Path]:
    """Each model by its folder's name, or by its path where names clash."""
    unique = list({folder.resolve(): folder for folder in folders}.values())
    short = [folder.resolve().name for folder in unique]
    clash = {name for name in short if short.count(name) > 1} | {"linear PCA"}
    return {f"{f}/" if n in clash else n: f for n, f in zip(short, unique, strict=True)}


def _find_data(folder: Path, manifest: Manifest, args: argparse.Namespace) -> "Dataset":
    from tfnpca._cli.jobs.model_reading import defaults_of, wanted_by
    from tfnpca._cli.jobs.run_folder import remembered_data
    from tfnpca._evaluation.from_file import shown_columns
    from tfnpca._io.dataset import TEST_SHARE
    from tfnpca._io.sources import open_source
    from tfnpca._saving.legacy.reading import is_old_reading, open_as_released
    from tfnpca._saving.legacy.splits import OLD_SPLITS, with_old_split

    if manifest["source"] is None and args.data is None:
        raise InputError("This model was saved from Python, so name its data with --data.")
    source = {"test_share": TEST_SHARE, **(manifest["source"] or {})}
    recorded = source.get("path") or source.get("data_dir")  # up to format 3
    place = Path(recorded) if recorded else remembered_data(folder)
    path = args.data
    if path is None and "dataset" not in source:
        if place is None:
            raise InputError("The model does not say where its data is. Name it with --data.")
        if not place.exists():
            raise InputError(f"The model's data is no longer at {place}. Name it with --data.")
        path = place
    flags = reading_options(args)
    if flags.get("missing") == "error":  # which leaves the training's choice alone
        del flags["missing"]
    split = source.get("split", {}).get("kind")
    older = split == "seeded"  # formats 1 and 2, which kept summaries
    reading = defaults_of(manifest) | source.get("reading", {}) | flags
    reading = {"summaries": older} | reading | wanted_by(manifest)
    reading["shown_columns"] = shown_columns(source.get("roles", {}))
    if path is not None and is_old_reading(source):
        dataset = open_as_released(path, reading, source["test_share"])
    else:
        dataset = open_source(source | {"reading": reading}, path, args.data_dir or place)
    dataset.source["roles"] = source.get("roles", {})
    if split in OLD_SPLITS:
        dataset = with_old_split(dataset, split)
    if list(dataset.train.shape) != manifest["shape"]:
        raise InputError(
            f"The model takes rows of shape {manifest['shape']}, "
            f"and the data has {list(dataset.train.shape)}."
        )
    if dataset.source["test_fingerprint"] != source.get("test_fingerprint"):
        dataset.data.notes.append(
            "Caution: these are not test rows that the model is known to have held out, so it may "
            "have been trained on some of them."
        )
    for line in dataset.data.notes:
        note(line)
    return dataset


def run(args: argparse.Namespace) -> None:
    folders = _names(args.models)
    manifests = {name: read_manifest(folder) for name, folder in folders.items()}
    output = args.output or Path("reports", args.models[0].resolve().name)
    groups: dict[str, list[str]] = {}  # models of the same rows share their charts
    for name, manifest in manifests.items():
        rows = (manifest["source"] or {}).get("test_fingerprint")
        key = json.dumps([rows, manifest["shape"], manifest["columns"]])
        groups.setdefault(key, []).append(name)
    start_tensorflow()
    from tfnpca._evaluation.comparison import evaluate_models
    from tfnpca._evaluation.page import write_report

    datasets = [_find_data(folders[first], manifests[first], args) for first, *_ in groups.values()]
    output.mkdir(parents=True, exist_ok=True)
    sections, metrics = [], []
    for names, dataset in zip(groups.values(), datasets, strict=True):
        parts, numbers = evaluate_models({name: folders[name] for name in names}, dataset)
        for part in parts if len(groups) > 1 else ():
            part.title = f"{dataset.name}: {part.title}"
        sections += parts
        metrics.append(numbers)
    title = f"tfnpca on {', '.join(dict.fromkeys(dataset.name for dataset in datasets))}"
    print(f"Wrote {write_report(output, title, sections, {'datasets': metrics})}")
