"""Opens a user's file or folder, whatever its format."""

import gzip
import shutil
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import compress
from os.path import commonpath
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa

from tfnpca._core.errors import InputError
from tfnpca._core.names import listed, natural_order
from tfnpca._io.arff import open_arff
from tfnpca._io.arrays import open_arrays
from tfnpca._io.dataset import Data
from tfnpca._io.images import IMAGE_SUFFIXES, read_images
from tfnpca._io.matrix import read_sheet
from tfnpca._io.missing import with_na_values
from tfnpca._io.parquet import open_parquet
from tfnpca._io.settings import ReadSettings
from tfnpca._io.sparse import is_sparse_npz, open_sparse
from tfnpca._io.table import Chunk, Table
from tfnpca._io.text import open_text
from tfnpca._io.transposed import transposed
from tfnpca._io.workbook import open_workbook

_PARQUET = (".parquet", ".pq")


def read_data(path: Path, reading: ReadSettings) -> Data:
    with opened(path, reading) as found:
        return found if isinstance(found, Data) else read_sheet(found, reading)


@contextmanager
def opened(path: Path, reading: ReadSettings) -> Iterator[Table | Data]:
    """A table to read, or images or a sparse matrix already read. Errors gain the path."""
    if not path.exists():
        raise InputError(f"There is no file or folder at {path}.")
    try:
        with ExitStack() as stack:
            yield _open_folder(path, reading) if path.is_dir() else _open_file(path, reading, stack)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except UnicodeError as error:
        raise InputError(f"{path} needs another --encoding ({error}).") from error
    except pa.ArrowException as error:
        raise InputError(f"{path} is not a whole Parquet or text file ({error}).") from error
    except MemoryError as error:
        raise InputError(f"{path} needs more memory than there is ({error}).") from error


def _as_asked(found: Table | Data, reading: ReadSettings, *, turn: bool = True) -> Table | Data:
    """Any table without its `drop_rows` and `na_values` and, if it is to `turn`, upright."""
    if isinstance(found, Data):
        if reading.drop_rows not in (None, "none"):
            raise InputError("--drop-rows is for dense tables, not images or sparse matrices.")
        return found

    def kept_chunks(spelled: Collection[int]) -> Iterator[Chunk]:
        chunks = (chunk.only(reading.keeps(chunk.rows)) for chunk in found.chunks(spelled))
        return (chunk for chunk in chunks if len(chunk.rows))

    sheet = found
    if reading.drop_rows not in (None, "none"):
        numbers = np.arange(len(found.labels or ())) + 1
        labels = found.labels and list(compress(found.labels, reading.keeps(numbers)))
        sheet = replace(found, chunks=kept_chunks, array=None, labels=labels)
    if reading.na_values:
        sheet = with_na_values(sheet, reading.na_values)
    return transposed(sheet, reading.drop_columns) if reading.transpose and turn else sheet


def _open_file(path: Path, reading: ReadSettings, stack: ExitStack) -> Table | Data:
    with path.open("rb") as file:
        head, suffix = file.read(14), path.suffix.lower()  # some formats go by several suffixes
    if suffix == ".zip" or head.startswith(b"\x1f\x8b"):
        return _open_archive(path, reading, stack)
    if suffix == ".mtx" or head == b"%%MatrixMarket" or (suffix == ".npz" and is_sparse_npz(path)):
        return _as_asked(open_sparse(path, reading), reading, turn=False)
    if suffix in (".npy", ".npz"):
        return _as_asked(open_arrays(path, reading), reading, turn=False)
    if suffix in _PARQUET or head.startswith(b"PAR1"):
        return _as_asked(open_parquet(path, [path]), reading)
    if head.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError("This is an old or encrypted Excel file. Save it as xlsx or CSV.")
    if suffix in (".xlsx", ".xlsm") or head.startswith(b"PK\x03\x04"):
        return _as_asked(open_workbook(path, reading), reading)
    return _as_asked((open_arff if suffix == ".arff" else open_text)(path, reading), reading)


def _files_below(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Follows symbolic links, but not one that leads back to a folder `above`."""
    above |= {folder.resolve()}
    for path in folder.iterdir():
        if path.name.startswith("."):
            continue
        if path.is_symlink() and not path.exists():
            raise InputError(f"The link {path} leads nowhere.")
        if path.is_file():
            yield path
        elif path.is_dir() and not any(path.resolve() in (one, *one.parents) for one in above):
            yield from _files_below(path, above)


def _visible(folder: Path) -> list[str]:
    names = (path.relative_to(folder).as_posix() for path in _files_below(folder))
    return sorted(names, key=natural_order)


def _open_folder(folder: Path, reading: ReadSettings) -> Table | Data:
    data: Table | Data
    names = _visible(folder)
    if chosen := [name for name in names if name.lower().endswith(IMAGE_SUFFIXES)]:
        data, kind = _as_asked(read_images(folder, chosen, reading), reading), "images"
    elif chosen := [n for n in names if n.lower().endswith(_PARQUET) and "/_" not in f"/{n}"]:
        sheet = open_parquet(folder, [folder / name for name in chosen])
        data, kind = _as_asked(sheet, reading), "Parquet"
    elif any(name.endswith("dataset_info.json") for name in names):
        raise InputError(
            "This is a TFDS folder. Use --dataset=NAME, and --data-dir for its parent."
        )
    else:
        advice = "Name one file or, for idx files, use --dataset and --data-dir."
        raise InputError(f"It holds no images and no Parquet files ({listed(names)}). {advice}")
    if others := sorted(set(names) - set(chosen)):
        data.notes.append(f"Left out as not {kind}: {listed(others)}.")
    return data


def _open_archive(path: Path, reading: ReadSettings, stack: ExitStack) -> Table | Data:
    folder = Path(stack.enter_context(TemporaryDirectory(ignore_cleanup_errors=True)))
    try:
        if path.suffix.lower() == ".zip":
            with zipfile.ZipFile(path) as archive:
                archive.extractall(folder)
        else:
            with gzip.open(path) as packed, (folder / path.stem).open("wb") as file:
                shutil.copyfileobj(packed, file)
    except (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"The archive cannot be unpacked ({error}).") from error
    if len(names := _visible(folder)) == 1 and not names[0].lower().endswith(IMAGE_SUFFIXES):
        return _open_file(folder / names[0], reading, stack)
    parents = [(folder / name).parent for name in names] or [folder]
    return _open_folder(Path(commonpath(parents)), reading)  # a zipped folder's name is no label
