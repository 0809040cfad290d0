"""Writes results a chunk at a time. The output appears whole or not at all."""

import csv
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from tfnpca._errors import InputError
from tfnpca._files import atomic_file, atomic_folder, check_replaceable
from tfnpca._io.numbers import is_number
from tfnpca._rows import spool

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": " "}
_EXCEL_ROWS = 1_048_575


@dataclass(frozen=True)
class Result:
    """`count` rows of `shape`, in chunks."""

    chunks: Iterable[np.ndarray]
    count: int
    shape: tuple[int, ...]
    columns: Sequence[str]
    carried: dict[str, list[str]] = field(default_factory=dict)  # text to put before each row
    levels: Sequence[float] | None = None  # the training data's range, which image files need

    def parts(self) -> Iterator[tuple[list[list[str]], np.ndarray]]:
        """Each chunk's carried columns, and its rows as vectors."""
        stop = 0
        for chunk in self.chunks:
            rows = slice(stop, stop := stop + len(chunk))
            yield [cells[rows] for cells in self.carried.values()], chunk.reshape(len(chunk), -1)


def check_output(path: Path, *, images: bool, overwrite: bool, inputs: Sequence[Path] = ()) -> None:
    places = (path, *path.resolve().parents) if path.exists() else ()
    if any(place.samefile(source) for place in places for source in inputs if source.exists()):
        raise InputError(f"{path} is an input, which not even --overwrite replaces.")
    check_replaceable(path)
    if images and not path.suffix:
        if path.exists() and (not path.is_dir() or any(path.iterdir())):
            raise InputError(f"{path} is not empty. Images are written only to a new folder.")
    elif path.suffix.lower() not in _WRITERS or path.is_dir():
        raise InputError(f"The output must be a file ending in one of {', '.join(_WRITERS)}.")
    elif path.exists() and not overwrite:
        raise InputError(f"{path} exists. Use --overwrite to replace it.")


def defused(text: str) -> str:
    """Puts a quote before text that a spreadsheet would run as a formula."""
    risky = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    return f"'{text}" if risky and not is_number(text) else text


def _write_text(path: Path, result: Result) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        # Text is always quoted, so that no spreadsheet splits it and finds a formula inside.
        mark = _SEPARATORS[path.suffix.lower()]
        writer = csv.writer(file, delimiter=mark, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
        writer.writerow(map(defused, [*result.carried, *result.columns]))
        for carried, values in result.parts():
            # Through text, a float32 keeps its shortest form and gains no digits.
            rows = values if values.dtype == np.float64 else values.astype(str).astype(np.float64)
            for *texts, row in zip(*carried, rows.tolist(), strict=True):
                writer.writerow([*map(defused, texts), *row])


def _write_workbook(path: Path, result: Result) -> None:
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    if result.count > _EXCEL_ROWS:
        raise InputError(f"A sheet holds {_EXCEL_ROWS:,} rows. Write CSV or Parquet instead.")
    page = openpyxl.Workbook(write_only=True).create_sheet()

    def as_text(text: str) -> Any:
        cell = WriteOnlyCell(page, ILLEGAL_CHARACTERS_RE.sub("\ufffd", text))
        cell.data_type = "s"  # never a formula
        return cell

    page.append([as_text(name) for name in (*result.carried, *result.columns)])
    for carried, values in result.parts():
        for *texts, row in zip(*carried, values.tolist(), strict=True):
            page.append([*map(as_text, texts), *row])
    page.parent.save(path)


def _write_parquet(path: Path, result: Result) -> None:
    names = [*result.carried, *result.columns]
    tables = (pa.table([*carried, *values.T], names=names) for carried, values in result.parts())
    with pq.ParquetWriter(path, (first := next(tables)).schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def _write_arrays(path: Path, result: Result) -> None:
    values = spool(result.chunks)
    values = values[:, 0] if list(result.columns) == ["log_prob"] else values
    with path.open("wb") as file:
        if path.suffix.lower() == ".npy":
            return np.save(file, values)
        with zipfile.ZipFile(file, "w") as archive:  # np.savez takes no array named `file`
            for name, array in [("x", values), *result.carried.items()]:
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, np.asarray(array))


def _write_images(folder: Path, result: Result) -> list[str]:
    low, high = result.levels or (0, 255)
    top = 65_535 if high > 255 and result.shape[-1] == 1 else 255  # Pillow has no deep colour
    kept = low >= 0 and 1 < high <= top  # levels stay as they are, if the file can hold them
    start, scale = (0, 1) if kept else (low, top / (high - low or 1))
    for number, image in enumerate(chain.from_iterable(result.chunks), 1):
        pixels = np.rint(np.clip((image - start) * scale, 0, top)).astype(np.min_scalar_type(top))
        name = f"{number:0{len(str(result.count))}}.png"
        Image.fromarray(pixels[..., 0] if image.shape[-1] == 1 else pixels).save(folder / name)
    cut = f"Values from {low:g} to {high:g} were cut to {top.bit_length()} bits; .npy keeps them."
    return [] if kept else [cut]


_WRITERS = dict.fromkeys(_SEPARATORS, _write_text) | dict.fromkeys((".npy", ".npz"), _write_arrays)
_WRITERS |= {".parquet": _write_parquet, ".xlsx": _write_workbook}


def write(path: Path, result: Result) -> list[str]:
    """Writes in the format that the suffix names, and returns any notes for the user."""
    suffix = path.suffix.lower()
    if clash := set(result.carried) & set(["x"] if suffix == ".npz" else result.columns):
        raise InputError(f"The output would have two columns named {clash.pop()!r}.")
    with (atomic_file if suffix else atomic_folder)(path) as partial:
        notes = (_WRITERS[suffix] if suffix else _write_images)(partial, result) or []
    if result.carried and suffix in ("", ".npy"):
        notes.append(f"This format has no room for the columns {', '.join(result.carried)}.")
    return notes
