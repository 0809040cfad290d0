"""Writes an output in the format that its path's suffix names, so that it is whole or absent."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from tfnpca._core.errors import InputError
from tfnpca._core.files import atomic_file, atomic_folder, check_replaceable
from tfnpca._io.formats.images import write_images
from tfnpca._io.output import NUMBERS_ARRAY, ModelOutput, Output
from tfnpca._io.registry import WRITERS


def check_output(path: Path, *, images: bool, overwrite: bool, inputs: Sequence[Path] = ()) -> None:
    """Refuses a path that cannot be written, before any work is done.

    Args:
        path: Where the output is to go.
        images: Whether the rows are images, which a path with no suffix takes as a folder.
        overwrite: Whether a file that exists may be replaced.
        inputs: Files and folders that must not be replaced, nor any file in them.
    """
    if any(_lies_in(path, source) for source in inputs):
        raise InputError(f"{path} is an input, which not even --overwrite replaces.")
    check_replaceable(path)
    if images and not path.suffix:
        if path.exists() and (not path.is_dir() or any(path.iterdir())):
            raise InputError(f"{path} is not empty. Images are written only to a new folder.")
    elif path.suffix.lower() not in WRITERS or path.is_dir():
        raise InputError(f"The output must be a file ending in one of {', '.join(WRITERS)}.")
    elif path.exists() and not overwrite:
        raise InputError(f"{path} exists. Use --overwrite to replace it.")


def _lies_in(path: Path, source: Path) -> bool:
    """Whether `path` exists, and is `source` or is inside it, under any name."""
    if not path.exists() or not source.exists():
        return False
    return any(place.samefile(source) for place in (path, *path.resolve().parents))


def write_file(path: Path, output: Output) -> None:
    with atomic_file(path) as partial:
        WRITERS[path.suffix.lower()](partial, output)


def write(path: Path, result: ModelOutput) -> list[str]:
    """Writes a file or, if `path` has no suffix, a folder of images. Returns notes for the user."""
    suffix = path.suffix.lower()
    names = [NUMBERS_ARRAY, *result.categories] if suffix == ".npz" else result.columns
    for name, count in Counter([*result.carried, *names]).items():
        if count > 1:
            raise InputError(f"The output would have two columns named {name!r}.")

    notes = []
    if suffix:
        write_file(path, result)
    else:
        with atomic_folder(path) as partial:
            notes += write_images(partial, result)
    if result.carried and suffix in ("", ".npy"):
        notes.append(f"This format has no room for the columns {', '.join(result.carried)}.")
    return notes
