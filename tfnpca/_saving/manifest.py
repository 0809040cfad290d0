"""The saved folder's description of itself. Reading it needs no TensorFlow."""

import hashlib
import json
from pathlib import Path
from typing import Any, TypedDict, cast

from tfnpca import __version__
from tfnpca._core.errors import InputError
from tfnpca._core.files import check_replaceable, whole_folder
from tfnpca._core.specs import FORMAT_VERSION

MANIFEST = "manifest.json"
_REQUIRED = ("kind", "shape", "columns", "source", "files")

Json = dict[str, Any]


class SplitSizes(TypedDict):
    kind: str  # "given" with the data set, or "held_out" by us; older formats have others
    train: int
    test: int


class Source(TypedDict, total=False):
    """How the train command read and split its data, so that `evaluate` finds the same rows."""

    dataset: str  # the name of a data set
    halve: bool  # whether its images were halved
    reading: Json  # or, for a file, the fields of `ReadSettings`
    roles: dict[str, str]  # of the file's columns that were not used
    range: list[float]  # of an image's values
    test_share: float
    split: SplitSizes
    test_fingerprint: str


class Manifest(TypedDict, total=False):
    """The keys of `manifest.json`. A pickle holds only those that describe the model."""

    # The folder
    format: str
    format_version: int
    written_by: str
    files: dict[str, str]  # each other file's SHA-256
    checksum: str

    # The model
    kind: str  # "neural_pca" or "autoencoder"
    shape: list[int]
    padded_shape: list[int]
    layers: list[Json]
    density: Json | None
    table: Json | None  # the schema
    mixture: dict[str, float | None]
    conditional: Json | None  # in place of the mixture, in a model from format 3
    components: int  # of an autoencoder
    converged: bool  # likewise

    # The estimator
    parameters: Json
    record: Json  # the fit summary
    dtype: str

    # The data, as `DataInfo` has it
    columns: list[str] | None
    source: Source | None
    left_out: list[Any]
    dtypes: list[str]
    library: str | None
    numbered_columns: list[Any] | None


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _checksum(manifest: Manifest) -> str:
    """Of all but the data's `source`. In format 3 that has a path, which users may mend."""
    settings = {k: v for k, v in manifest.items() if k not in ("checksum", "source")}
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()


def write_manifest(folder: Path, description: Manifest) -> None:
    """Written last, since it lists the other files with their checksums."""
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    manifest: Manifest = {
        "format": "tfnpca",
        "format_version": FORMAT_VERSION,
        "written_by": __version__,
        **description,
        "files": {path.relative_to(folder).as_posix(): _digest(path) for path in paths},
    }
    manifest["checksum"] = _checksum(manifest)
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n", encoding="utf-8")


def _parse(folder: Path) -> Manifest:
    if not folder.is_dir():
        message = f"There is no model folder at {folder}."
        if folder.is_file():
            message += " It is a file: open a pickled model with pickle or joblib."
        raise InputError(message)
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{folder} is not a tfnpca model: it has no {MANIFEST}.")
    try:
        manifest = json.loads((folder / MANIFEST).read_text(encoding="utf-8"))
    except ValueError as error:
        raise InputError(f"The model {folder} is damaged: {MANIFEST} is not whole.") from error
    if not isinstance(manifest, dict) or manifest.get("format") != "tfnpca":
        raise InputError(f"{folder} is not a tfnpca model: its {MANIFEST} is something else's.")
    return cast(Manifest, manifest)


def read_manifest(folder: Path) -> Manifest:
    """The manifest of a model that this release can open, and whose files are all whole."""
    folder = whole_folder(folder)
    manifest = _parse(folder)
    version = manifest.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"The model {folder} has the newer format {version}, and this release reads up to "
            f"format {FORMAT_VERSION}. Upgrade tfnpca."
        )
    for key in ("format_version", *_REQUIRED):
        if key not in manifest:
            raise InputError(f"The model {folder} is damaged: its manifest lacks {key!r}.")
    has_checksum = "checksum" in manifest or version not in (1, 2)
    if has_checksum and manifest.get("checksum") != _checksum(manifest):
        raise InputError(f"The model {folder} is damaged: its {MANIFEST} has been edited.")
    for name, digest in manifest["files"].items():
        if not (folder / name).is_file():
            raise InputError(f"The model {folder} is damaged: {name} is missing.")
        if _digest(folder / name) != digest:
            raise InputError(f"The model {folder} is damaged: {name} is truncated or changed.")
    return manifest


def is_taken(folder: Path) -> bool:
    """Whether anything but an empty folder is there."""
    return folder.exists() and (not folder.is_dir() or any(folder.iterdir()))


def check_destination(folder: Path, *, overwrite: bool, hint: str) -> None:
    """Only an empty folder is ever replaced or, with `overwrite`, one that holds just a model."""
    check_replaceable(folder)
    folder = whole_folder(folder)
    if not is_taken(folder):
        return
    try:
        ours = {MANIFEST, *_parse(folder).get("files", ())}
    except InputError as error:
        raise InputError(
            f"{folder} exists and is not a tfnpca model, so it will not be replaced. "
            "Choose another place."
        ) from error
    if not overwrite:
        raise InputError(f"{folder} already holds a model. Use {hint} to replace it.")
    for path in folder.rglob("*"):
        name = path.relative_to(folder).as_posix()
        if path.is_file() and name not in ours and path.name != ".DS_Store":
            raise InputError(f"Replacing {folder} would delete {name}. Move that file out first.")
