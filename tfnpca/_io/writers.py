"""Writes results a chunk at a time. The output appears whole or not at all."""

import csv
import math
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from tfnpca._core.errors import InputError
from tfnpca._core.files import atomic_file, atomic_folder, check_replaceable
from tfnpca._core.names import listed
from tfnpca._core.rows import spool
from tfnpca._io.numbers import is_number
from tfnpca._io.output import Result, labels_at

SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": " "}
_EXCEL_ROWS, _EXCEL_COLUMNS = 1_048_575, 16_384
_EXCEL_CHARACTERS = 32_767  # in a cell
# What XML cannot hold is written as _x001B_, and so is an underscore that would read as such.
_NOT_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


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
    only_signs = not text.strip("+-/ ")  # such as the grades + and -, which compute nothing
    return f"'{text}" if risky and not only_signs and not is_number(text.strip(" ")) else text


def _write_text(path: Path, result: Result) -> None:
    def shortest(values: np.ndarray) -> np.ndarray:
        """Through text, a float32 keeps its shortest form and gains no digits."""
        return values if values.dtype == np.float64 else values.astype(str).astype(np.float64)

    def safe(texts: dict[str, list[str]]) -> dict[str, list[str]]:
        return {name: list(map(defused, cells)) for name, cells in texts.items()}

    result = replace(result, carried=safe(result.carried), categories=safe(result.categories))
    with path.open("w", encoding="utf-8", newline="") as file:
        # Text is always quoted, so that no spreadsheet splits it and finds a formula inside.
        mark, rows = SEPARATORS[path.suffix.lower()], result.rows(shortest)
        writer = csv.writer(file, delimiter=mark, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
        writer.writerow(map(defused, next(rows)))
        writer.writerows(rows)


def save_workbook(path: Path, rows: Iterable[Sequence[Any]], count: int, width: int) -> None:
    import openpyxl
    from openpyxl.cell.cell import WriteOnlyCell

    if count > _EXCEL_ROWS or width > _EXCEL_COLUMNS:
        limit = f"A sheet holds {_EXCEL_ROWS:,} rows and {_EXCEL_COLUMNS:,} columns"
        raise InputError(f"{limit}, not {count:,} and {width:,}. Write CSV or Parquet instead.")
    page = openpyxl.Workbook(write_only=True).create_sheet()

    def exact(value: Any) -> Any:
        """Left to itself, openpyxl keeps 16 of a float's 17 digits, and cuts long text."""
        if isinstance(value, float) and math.isfinite(value):
            text, kind = repr(value), "n"
        elif isinstance(value, str):
            text = _NOT_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", value)
            kind = "s"  # never a formula
        else:
            return value
        if len(text) > _EXCEL_CHARACTERS:
            limit = f"A cell of a sheet holds {_EXCEL_CHARACTERS:,} characters"
            found = f"{text[:20]!r} runs to {len(text):,}"
            raise InputError(f"{limit}, and {found}. Write CSV or Parquet instead.")
        cell = WriteOnlyCell(page, text)
        cell.data_type = kind
        return cell

    try:
        for row in rows:
            page.append(list(map(exact, row)))
    finally:
        page.close()
    page.parent.save(path)


def _write_workbook(path: Path, result: Result) -> None:
    width = len(result.carried) + len(result.columns)
    save_workbook(path, result.rows(np.asarray), result.count, width)


def save_parquet(path: Path, tables: Iterator[pa.Table]) -> None:
    with pq.ParquetWriter(path, (first := next(tables)).schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def _write_parquet(path: Path, result: Result) -> None:
    def tables() -> Iterator[pa.Table]:
        for carried, values, texts in result.parts():
            columns = list(values.T)
            for j, cells in texts.items():
                columns[j] = pa.array(cells, pa.string())
            yield pa.table([*carried, *columns], names=[*result.carried, *result.columns])

    save_parquet(path, tables())


def _write_arrays(path: Path, result: Result) -> None:
    """In `.npz`, `x` has the columns of numbers, and each column of text is an array of its own."""
    labelled = {name: j for j, name in enumerate(result.columns) if name in result.categories}
    if labelled and path.suffix.lower() == ".npy":
        fault = f"An .npy file has no room for the labels in {listed(list(labelled))}."
        raise InputError(f"{fault} Write .npz, CSV, Parquet or xlsx instead.")
    values, texts = spool(result.chunks), dict(result.carried)
    for name, j in labelled.items():
        texts[name] = [label or "" for label in labels_at(values[:, j], result.categories[name])]
    values = np.delete(values, list(labelled.values()), 1) if labelled else values
    numeric = [name for name in result.columns if name not in labelled]
    values = values[:, 0] if numeric == ["log_prob"] else values
    with path.open("wb") as file:
        if path.suffix.lower() == ".npy":
            return np.save(file, values)
        with zipfile.ZipFile(file, "w") as archive:  # np.savez takes no array named `file`
            for name, array in [("x", values), *texts.items()]:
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


_WRITERS = dict.fromkeys(SEPARATORS, _write_text) | dict.fromkeys((".npy", ".npz"), _write_arrays)
_WRITERS |= {".parquet": _write_parquet, ".xlsx": _write_workbook}


def write(path: Path, result: Result) -> list[str]:
    """Writes in the format that the suffix names, and returns any notes for the user."""
    suffix = path.suffix.lower()
    own = ["x", *result.categories] if suffix == ".npz" else result.columns
    names = Counter([*result.carried, *own])
    if clash := [name for name, count in names.items() if count > 1]:
        raise InputError(f"The output would have two columns named {clash[0]!r}.")
    with (atomic_file if suffix else atomic_folder)(path) as partial:
        notes = (_WRITERS[suffix] if suffix else _write_images)(partial, result) or []
    if result.carried and suffix in ("", ".npy"):
        notes.append(f"This format has no room for the columns {', '.join(result.carried)}.")
    return notes
