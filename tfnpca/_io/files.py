"""Opens a user's file or folder, whatever its format."""

import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tfnpca._errors import InputError
from tfnpca._io.dataset import Data, number_labels
from tfnpca._io.images import read_images
from tfnpca._io.layout import Line, sheet_of
from tfnpca._io.table import Chunk, Reading, Sheet, listed, plain, read_sheet, unnamed
from tfnpca._io.text import open_text
from tfnpca._rows import Rows, check_width, chunk_rows


def read_data(path: Path, reading: Reading) -> Data:
    if not path.exists():
        raise InputError(f"There is no file or folder at {path}.")
    try:
        if path.is_dir():
            _refuse_columns(reading)
            return read_images(path)
        with path.open("rb") as file:
            head = file.read(8)
        suffix = path.suffix.lower()
        if suffix in (".npy", ".npz"):
            return _read_arrays(path, reading)
        if suffix in (".parquet", ".pq") or head.startswith(b"PAR1"):
            return read_sheet(_open_parquet(path), reading)
        if head.startswith(b"\xd0\xcf\x11\xe0"):
            raise InputError("This is an old or encrypted Excel file. Save it as xlsx or CSV.")
        if suffix in (".xlsx", ".xlsm") or head.startswith(b"PK\x03\x04"):
            return read_sheet(_open_workbook(path, reading), reading)
        return read_sheet(open_text(path, reading), reading)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _refuse_columns(reading: Reading) -> None:
    if reading.label_column or reading.drop_columns or reading.keep_columns:
        raise InputError(
            "Images have no columns to choose. Their subfolders' names are the labels."
        )


def _open_workbook(path: Path, reading: Reading) -> Sheet:
    import openpyxl

    def cell_text(value: Any) -> str:
        return "" if value is None else str(value)

    # What openpyxl raises for a damaged file depends on where the damage is.
    try:
        with path.open("rb") as file:
            book = openpyxl.load_workbook(file, data_only=True)
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError, OSError) as error:
        raise InputError(f"This is not a whole xlsx workbook ({error}).") from error

    def numbers_in(page: Any) -> int:
        return sum(isinstance(value, int | float) for row in page.values for value in row)

    pages = [page for page in book.worksheets if page.sheet_state == "visible"]
    page = next((page for page in pages if numbers_in(page) > 1), pages[0])
    lines: Iterator[Line] = (
        (number, [cell_text(value) for value in row]) for number, row in enumerate(page.values, 1)
    )
    sheet = sheet_of(lines, reading)
    others = [other.title for other in book.worksheets if other is not page]
    if others:
        sheet.notes.append(f"Read the sheet {page.title!r}, and not {listed(others)}.")
    return sheet


def _open_parquet(path: Path) -> Sheet:
    import pyarrow as pa
    import pyarrow.parquet as pq

    def chunk(batch: Any, start: int) -> Chunk:
        def numbers(wanted: list[int]) -> tuple[np.ndarray, np.ndarray]:
            values = np.full((len(wanted), len(batch)), np.nan)
            is_text = np.zeros(values.shape, bool)
            types = batch.schema.types
            for j, i in enumerate(wanted):
                if _is_arrow_number(types[i]):
                    values[j] = batch[i].cast(pa.float64(), safe=False).to_numpy(False)
                else:
                    is_text[j] = batch[i].is_valid().to_numpy(False)
            return values.T, is_text.T

        def text(i: int) -> list[str]:
            cells = batch[i].to_pylist()
            return [
                plain(c) if isinstance(c, float) else "" if c is None else str(c) for c in cells
            ]

        return Chunk(np.arange(len(batch)) + start, numbers, text)

    def chunks() -> Iterator[Chunk]:
        start = 1
        try:
            for group in range(file.num_row_groups):  # or the reader would buffer them all
                size = chunk_rows(len(names))
                for batch in file.iter_batches(size, [group], use_threads=False):
                    yield chunk(batch, start)
                    start += len(batch)
        except pa.ArrowException as error:
            raise InputError(f"The Parquet file is damaged ({error}).") from error

    try:
        file = pq.ParquetFile(path, buffer_size=2**16, pre_buffer=False)
    except pa.ArrowException as error:
        raise InputError(f"This is not a whole Parquet file ({error}).") from error
    names = list(file.schema_arrow.names)
    index = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
    return Sheet(names, chunks(), index_columns=[names.index(n) for n in index if n in names])


def _is_arrow_number(kind: Any) -> bool:
    import pyarrow.types as types

    return bool(types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind))


def _load_arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return {"array": loaded}
        with loaded:
            return dict(loaded)
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(
            "This is not a whole NumPy file of numbers. Arrays of Python objects are never loaded."
        ) from error


def _read_arrays(path: Path, reading: Reading) -> Data:
    arrays = _load_arrays(path)
    labels = arrays.pop(reading.label_column, None) if reading.label_column else None
    if labels is not None:
        reading = replace(reading, label_column=None)
    candidates = [name for name, a in arrays.items() if a.ndim > 1 or len(arrays) == 1]
    if len(candidates) > 1:
        candidates = [name for name in candidates if name.lower() in ("x", "data", "images")]
    if len(candidates) != 1:
        raise InputError(f"Cannot tell which array is the data: {listed(list(arrays))}. Name it x.")
    array = arrays.pop(candidates[0])
    data = _read_array(array, reading)
    if arrays:
        data.notes.append(f"Read the array {candidates[0]}, and not {listed(list(arrays))}.")
    if labels is None:
        return data
    if labels.size != len(array):
        raise InputError(f"There are {labels.size} labels for {len(array)} rows.")
    labels = labels.ravel() if data.row_numbers is None else labels.ravel()[data.row_numbers - 1]
    names = [plain(v) if isinstance(v, float) else str(v) for v in labels.tolist()]
    numbered, classes = number_labels(names)
    return replace(data, labels=numbered, classes=classes)


def _read_array(array: np.ndarray, reading: Reading) -> Data:
    if array.dtype.kind not in "biuf" or not 1 <= array.ndim <= 4 or not array.size:
        raise InputError(
            f"Expected real numbers with 1 to 4 axes, got {array.dtype} of shape {array.shape}."
        )
    array = array.view(np.uint8) if array.dtype.kind == "b" else array
    array = array[..., np.newaxis] if array.ndim in (1, 3) else array
    if array.ndim == 2:
        sheet = Sheet(unnamed(array.shape[1]), _array_chunks(array), has_header=False, array=array)
        return read_sheet(sheet, reading)
    _refuse_columns(reading)
    check_width(array.shape[1:])
    if array.shape[-1] > 4 and array.shape[1] in (1, 3):
        raise InputError(f"Images must be [rows, height, width, channels], got {array.shape}.")
    start = 1
    for chunk in Rows.of(array).chunks():
        finite = np.isfinite(chunk).all(axis=(1, 2, 3))
        if not finite.all():
            raise InputError(f"Image {start + finite.argmin()} holds NaN or infinity.")
        start += len(chunk)
    return Data(array)


def _array_chunks(array: np.ndarray) -> Iterator[Chunk]:
    def chunk(part: np.ndarray, start: int) -> Chunk:
        return Chunk(
            np.arange(len(part)) + start + 1,
            lambda wanted: (part[:, wanted], np.zeros((len(part), len(wanted)), bool)),
            lambda i: [plain(value) for value in part[:, i].tolist()],
        )

    size = chunk_rows(array.shape[1])
    return (chunk(np.asarray(array[i : i + size]), i) for i in range(0, len(array), size))
