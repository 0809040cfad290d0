"""Opens a user's file, folder or archive, whatever its format."""

import gzip
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from os.path import commonpath
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa

from tfnpca._core.errors import InputError
from tfnpca._core.names import listed, natural_order
from tfnpca._io.dataset import Data
from tfnpca._io.filters import with_na_values, without_dropped_rows
from tfnpca._io.formats import images, parquet
from tfnpca._io.matrix import read_table
from tfnpca._io.registry import find_reader, starts_with
from tfnpca._io.settings import ReadSettings
from tfnpca._io.table import Table
from tfnpca._io.transposed import transposed

_GZIP_MAGIC = b"\x1f\x8b"


def read_data(path: Path, settings: ReadSettings) -> Data:
    """Reads a file, a folder or an archive.

    Raises:
        InputError: If it is absent, damaged or ambiguous. The message names the cause.
    """
    with opened(path, settings) as content:
        return content if isinstance(content, Data) else read_table(content, settings)


@contextmanager
def opened(path: Path, settings: ReadSettings) -> Iterator[Table | Data]:
    """A table to read, or else images or a sparse matrix already read. Errors gain the path."""
    if not path.exists():
        raise InputError(f"There is no file or folder at {path}.")
    try:
        with ExitStack() as cleanup:
            if path.is_dir():
                yield _open_folder(path, settings)
            else:
                yield _open_file(path, settings, cleanup)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except UnicodeError as error:
        raise InputError(f"{path} needs another --encoding ({error}).") from error
    except pa.ArrowException as error:
        raise InputError(
            f"{path} is damaged, cut short or not in the format that it seems ({error})."
        ) from error
    except MemoryError as error:
        raise InputError(f"{path} needs more memory than there is ({error}).") from error


def _open_file(path: Path, settings: ReadSettings, cleanup: ExitStack) -> Table | Data:
    if path.suffix.lower() == ".zip" or starts_with(path, _GZIP_MAGIC):
        return _open_archive(path, settings, cleanup)
    reader = find_reader(path)
    content = reader.open(path, settings)
    return _with_flags_applied(content, settings, is_transposed=reader.transposes)


def _with_flags_applied(
    content: Table | Data, settings: ReadSettings, *, is_transposed: bool = False
) -> Table | Data:
    """Applies the flags that mean the same for every format."""
    if isinstance(content, Data):
        if settings.drops_rows:
            raise InputError("--drop-rows is for dense tables, not images or sparse matrices.")
        return content
    if settings.drops_rows:
        content = without_dropped_rows(content, settings)
    if settings.na_values:
        content = with_na_values(content, settings.na_values)
    if settings.transpose and not is_transposed:
        content = transposed(content, settings.drop_columns)
    return content


def _open_folder(folder: Path, settings: ReadSettings) -> Table | Data:
    names = _visible_files(folder)
    content: Table | Data
    if used := list(filter(images.is_image, names)):
        content = images.read_images(folder, used, settings)
        format_name = "images"
    elif used := list(filter(parquet.is_partition, names)):
        content = parquet.open_partitions(folder, [folder / name for name in used])
        format_name = "Parquet"
    elif any(name.endswith("dataset_info.json") for name in names):
        raise InputError(
            "This is a TFDS folder. Use --dataset=NAME, and --data-dir for its parent."
        )
    else:
        raise InputError(
            f"It holds no images and no Parquet files ({listed(names)}). "
            "Name one file or, for idx files, use --dataset and --data-dir."
        )
    content = _with_flags_applied(content, settings)
    if others := sorted(set(names) - set(used)):
        content.notes.append(f"Left out as not {format_name}: {listed(others)}.")
    return content


def _open_archive(path: Path, settings: ReadSettings, cleanup: ExitStack) -> Table | Data:
    folder = Path(cleanup.enter_context(TemporaryDirectory(ignore_cleanup_errors=True)))
    _unpack(path, folder)
    names = _visible_files(folder)
    if len(names) == 1 and not images.is_image(names[0]):
        return _open_file(folder / names[0], settings, cleanup)
    # The name of a folder that holds all the files is not a class label.
    parents = [(folder / name).parent for name in names] or [folder]
    return _open_folder(Path(commonpath(parents)), settings)


def _unpack(path: Path, folder: Path) -> None:
    try:
        if path.suffix.lower() == ".zip":
            with zipfile.ZipFile(path) as archive:
                archive.extractall(folder)
        else:
            with gzip.open(path) as packed, (folder / path.stem).open("wb") as unpacked:
                shutil.copyfileobj(packed, unpacked)
    except (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"The archive cannot be unpacked ({error}).") from error


def _visible_files(folder: Path) -> list[str]:
    """The relative paths of all the files below `folder` that are not hidden, sorted."""
    names = (path.relative_to(folder).as_posix() for path in _files_below(folder))
    return sorted(names, key=natural_order)


def _files_below(folder: Path, ancestors: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Follows symbolic links, but not one that leads back to `ancestors`, or above them."""
    resolved = folder.resolve()
    ancestors |= {resolved, *resolved.parents}
    for path in folder.iterdir():
        if path.name.startswith("."):
            continue
        if path.is_symlink() and not path.exists():
            raise InputError(f"The link {path} leads nowhere.")
        if path.is_file():
            yield path
        elif path.is_dir() and path.resolve() not in ancestors:
            yield from _files_below(path, ancestors)
