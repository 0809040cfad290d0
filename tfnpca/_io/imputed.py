"""Writes a table again with its gaps filled, and every other cell as it was."""

import datetime
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tfnpca._columns.cells import arrow_with_cells
from tfnpca._core.errors import InputError
from tfnpca._core.files import atomic_file
from tfnpca._core.names import CategoryIndex, plain
from tfnpca._core.rows import spool
from tfnpca._io.dataset import Data
from tfnpca._io.files import opened
from tfnpca._io.numbers import is_number, is_text
from tfnpca._io.settings import ReadSettings
from tfnpca._io.table import Chunk, Table
from tfnpca._io.transposed import SAMPLE
from tfnpca._io.writers import (
    SEPARATORS,
    Result,
    defused,
    labels_at,
    save_parquet,
    save_workbook,
    write,
)

_CODE = re.compile(r"[+-]?(0[0-9]+|[0-9]{16,})")  # as a number, it would lose digits


class _Part(NamedTuple):
    chunk: Chunk
    fills: dict[int, dict[int, Any]]  # by column and then row, a number or a label


class _Table(NamedTuple):
    sheet: Table
    parts: Callable[[], Iterator[_Part]]
    height: int


def write_imputed(
    source: Path,
    reading: ReadSettings,
    data: Data,
    filled: Iterable[np.ndarray],
    categories: dict[str, list[str]],
    output: Path,
) -> list[str]:
    """Returns notes for the user.

    `data` is what `reading` found in `source`. `filled` has the same rows and columns with no
    NaN, and its labels are indices into `categories`.
    """
    if not data.positions:
        fault = f"{source} holds images or a sparse matrix, and only a dense table can be filled."
        raise InputError(f"{fault} In a sparse matrix, a cell that is not stored is zero.")
    if data.row_numbers is not None:
        raise InputError("Rows that were dropped cannot be filled. Use --missing=impute.")
    values, columns = spool(filled), data.columns or []

    def parts() -> Iterator[_Part]:
        stop = 0
        for chunk in sheet.chunks(range(len(sheet.names))):
            rows, fills = slice(stop, stop := stop + len(chunk.rows)), {}
            gaps, new = np.isnan(data.values[rows]), np.asarray(values[rows])
            for k in np.flatnonzero(gaps.any(axis=0)).tolist():
                found, labels = new[gaps[:, k], k], categories.get(columns[k])
                cells = found.tolist() if labels is None else labels_at(found, labels)
                places = np.flatnonzero(gaps[:, k]).tolist()
                fills[data.positions[k]] = dict(zip(places, cells, strict=True))
            yield _Part(chunk, fills)

    with opened(source, reading) as found:
        assert isinstance(found, Table)
        sheet = replace(found, header=found.names) if reading.transpose else found
        suffix = output.suffix.lower()
        table = _Table(sheet, parts, len(values))
        if suffix in (".npy", ".npz"):
            write(output, Result(_matrices(table), table.height, (len(sheet.names),), sheet.names))
        else:
            writer = {".parquet": _write_parquet, ".xlsx": _write_workbook}.get(suffix, _write_text)
            with atomic_file(output) as partial:
                writer(partial, table)
    turned = f"The output has one row for each {SAMPLE}: read it without --transpose."
    return [turned] if reading.transpose else []


def _texts(chunk: Chunk, j: int) -> list[str]:
    """A column of a text file, with any spaces around its cells. A missing one is empty."""
    pairs = zip(chunk.text(j), chunk.stored(j).to_pylist(), strict=True)
    return [text and stored for text, stored in pairs]


def _cells(part: _Part, j: int, sheet: Table) -> list[Any]:
    """A filled column as Python's numbers, text, dates and booleans. None is a gap."""
    stored = part.chunk.stored(j)
    if sheet.separator:
        pairs = zip(_texts(part.chunk, j), part.chunk.values[:, j].tolist(), strict=True)
        cells = [_parsed(text, value) for text, value in pairs]
    elif isinstance(stored, list):
        cells = list(stored)
    elif stored.type == pa.float32():  # through text, it gains no digits
        cells = stored.cast(pa.string()).cast(pa.float64()).to_pylist()
    else:
        fine = getattr(stored.type, "unit", "") == "ns"  # than Python's times can hold
        cells = (stored.cast(pa.string()) if fine else stored).to_pylist()
    fills = part.fills.get(j, {})
    if fills and isinstance(stored, pa.Array) and not sheet.separator:
        typed = arrow_with_cells(stored, list(fills), list(fills.values()))
        fills = dict(zip(fills, typed.take(list(fills)).to_pylist(), strict=True))
    return _with_fills(cells, fills)


def _with_fills(cells: list[Any], fills: dict[int, Any]) -> list[Any]:
    """A label takes the type and the spelling of its like among the `cells`."""
    known = list(dict.fromkeys(cells)) if str in map(type, fills.values()) else []
    index = CategoryIndex(known)
    for i, fill in fills.items():
        place = index.find(fill) if known else -1
        cells[i] = known[place] if place >= 0 else fill
    return cells


def _evened(part: _Part, j: int, sheet: Table) -> list[Any]:
    """As `_cells`, with the numbers that a workbook stores as text among its other numbers."""
    cells, values = _cells(part, j, sheet), part.chunk.values[:, j].tolist()
    numeric = {int, float} & set(map(type, cells)) and not part.chunk.is_text[:, j].any()
    if sheet.separator or not numeric:
        return cells
    pairs = zip(cells, part.chunk.text(j), values, strict=True)
    return [_parsed(text, value) if isinstance(cell, str) else cell for cell, text, value in pairs]


def _parsed(text: str, value: float) -> Any:
    digits = text.strip()
    if math.isnan(value) or _CODE.fullmatch(digits):
        return text or None
    return int(digits) if digits.removeprefix("-").isdecimal() else value


def _write_text(path: Path, table: _Table) -> None:
    sheet, mark = table.sheet, SEPARATORS[path.suffix.lower()]
    mark = ";" if (mark, sheet.separator) == (",", ";") else mark  # they go with decimal commas
    point = "," if sheet.decimal == "comma" else "."

    def field(text: str, number: bool) -> str:
        """Text is always quoted, so that no spreadsheet splits it and finds a formula inside."""
        if number and mark not in text:
            return text
        if not text and mark != " " and len(sheet.names) > 1:
            return ""
        return '"{}"'.format((defused(text) if is_text(text) else text).replace('"', '""'))

    def typed(cell: object) -> str:
        number = isinstance(cell, int | float | Decimal) and plain(cell) != ""
        return field(plain(cell).replace(".", point) if number else plain(cell), number)

    def column(part: _Part, j: int) -> list[str]:
        if not sheet.separator:
            return list(map(typed, _cells(part, j, sheet)))
        fills = {
            i: plain(fill).replace(".", point) if isinstance(fill, float) else fill or ""
            for i, fill in part.fills.get(j, {}).items()
        }
        cells = part.chunk.stored(j).to_pylist()
        if str in map(type, part.fills.get(j, {}).values()):
            cells = _with_fills(cells, fills)
        else:
            cells = [fills.get(i, cell) for i, cell in enumerate(cells)]
        return [field(cell, is_number(cell.strip(" "))) for cell in cells]

    with path.open("w", encoding="utf-8", newline="") as file:
        if sheet.header:
            file.write(mark.join(field(name, False) for name in sheet.header) + "\n")
        for part in table.parts():
            columns = [column(part, j) for j in range(len(sheet.names))]
            file.writelines(mark.join(row) + "\n" for row in zip(*columns, strict=True))


def _write_workbook(path: Path, table: _Table) -> None:
    def storable(cell: Any) -> Any:
        if isinstance(cell, int | float | Decimal):
            exact = math.isfinite(cell) and not (isinstance(cell, int) and abs(cell) >= 10**15)
            if isinstance(cell, Decimal):
                exact = Decimal(f"{cell:.15g}") == cell
            return cell if exact else plain(cell) or None
        timely = isinstance(cell, datetime.date | datetime.time | datetime.timedelta)
        return cell if cell is None or (timely and not getattr(cell, "tzinfo", None)) else str(cell)

    def rows() -> Iterator[Any]:
        yield from [sheet.header] if sheet.header else []
        for part in table.parts():
            columns = [map(storable, _cells(part, j, sheet)) for j in range(len(sheet.names))]
            yield from zip(*columns, strict=True)

    sheet = table.sheet
    save_workbook(path, rows(), table.height, len(sheet.names))


def _column(part: _Part, j: int, sheet: Table, kind: pa.DataType) -> pa.Array:
    """A filled column of the type `kind`."""
    stored, fills = part.chunk.stored(j), part.fills.get(j, {})
    if sheet.separator or isinstance(stored, list):
        cells = _evened(part, j, sheet)
        if kind != pa.string():
            return pa.array(cells, kind)
        texts = _texts(part.chunk, j) if sheet.separator else list(map(plain, cells))
        return pa.array([plain(fills.get(i, text)) or None for i, text in enumerate(texts)], kind)
    return arrow_with_cells(stored, list(fills), list(fills.values())).cast(kind, safe=False)


def _kinds(table: _Table) -> list[pa.DataType]:
    """One pass, for each column's type: its own, or else the narrowest that holds its cells."""
    sheet, kinds = table.sheet, dict[int, pa.DataType]()
    seen: list[set[type]] = [set() for _ in sheet.names]
    for part in table.parts():
        for j in range(len(sheet.names)):
            if sheet.separator or isinstance(stored := part.chunk.stored(j), list):
                seen[j].update(map(type, _evened(part, j, sheet)))
                continue
            if pa.types.is_null(kinds.get(j, pa.null())):  # only such a column gains a type
                fills = part.fills.get(j, {})
                kinds[j] = arrow_with_cells(stored, list(fills), list(fills.values())).type
    plain_kinds = {int: pa.int64(), bool: pa.bool_(), datetime.datetime: pa.timestamp("us")}
    for j, found in enumerate(types - {type(None)} for types in seen):
        numeric = pa.float64() if found <= {int, float} else pa.string()
        kinds.setdefault(j, plain_kinds.get(found.pop(), numeric) if len(found) == 1 else numeric)
    return [kinds[j] for j in range(len(sheet.names))]


def _write_parquet(path: Path, table: _Table) -> None:
    sheet, kinds = table.sheet, _kinds(table)
    schema = pa.schema(zip(sheet.names, kinds, strict=True))
    if notes := sheet.schema and sheet.schema.pandas_metadata:  # it names the index, and types
        changed = {f.name for f in sheet.schema if f.type != schema.field(f.name).type}
        notes["columns"] = [c for c in notes["columns"] if c.get("field_name") not in changed]
        schema = schema.with_metadata({"pandas": json.dumps(notes)})
    columns = ([_column(part, j, sheet, k) for j, k in enumerate(kinds)] for part in table.parts())
    save_parquet(path, (pa.table(part, schema=schema) for part in columns))


def _matrices(table: _Table) -> Iterator[np.ndarray]:
    for chunk, fills in table.parts():
        values, words = np.array(chunk.values), np.array(chunk.is_text.any(axis=0))
        for j, cells in fills.items():
            words[j] |= not all(map(is_number, map(plain, cells.values())))
            values[list(cells), j] = np.nan if words[j] else list(map(float, cells.values()))
        if words.any():
            fault = f"An array has no room for the text in {table.sheet.names[words.argmax()]}."
            raise InputError(f"{fault} Write CSV, Parquet or xlsx instead.")
        yield values
