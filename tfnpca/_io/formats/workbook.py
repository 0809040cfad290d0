"""Reads one sheet of an xlsx workbook, and writes a workbook of one sheet.

A cell that is stored as a number is taken as it is. The others are parsed as a text file's are.
"""

import datetime
import math
import re
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from decimal import Decimal
from io import BytesIO
from pathlib import Path
from typing import NoReturn

import numpy as np
import openpyxl
from openpyxl.cell.cell import WriteOnlyCell
from openpyxl.cell.read_only import EMPTY_CELL, ReadOnlyCell
from openpyxl.utils.escape import unescape
from openpyxl.worksheet._read_only import ReadOnlyWorksheet
from openpyxl.worksheet._write_only import WriteOnlyWorksheet

from tfnpca._columns.roles import NO_VALUE
from tfnpca._core.errors import InputError
from tfnpca._core.names import listed, plain
from tfnpca._io.output import Output
from tfnpca._io.parsing.blocks import Block, BlockRequest
from tfnpca._io.parsing.layout import find_table
from tfnpca._io.parsing.rows import Row
from tfnpca._io.settings import ReadSettings
from tfnpca._io.table import Chunk, Table

# "Strict" workbooks differ from ordinary ones in these namespaces, which openpyxl does not know.
_STRICT = b"http://purl.oclc.org/ooxml/"
_ORDINARY = b"http://schemas.openxmlformats.org/"
_NAMESPACES = {
    _STRICT + b"spreadsheetml/main": _ORDINARY + b"spreadsheetml/2006/main",
    _STRICT + b"officeDocument/relationships": _ORDINARY + b"officeDocument/2006/relationships",
}
# What openpyxl raises for a damaged file depends on where the damage is.
_DAMAGE = (zipfile.BadZipFile, zlib.error, LookupError, ValueError, TypeError, SyntaxError, OSError)
# What XML cannot hold is written as _x001B_, and so is an underscore that would read as such.
_NOT_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


@dataclass(frozen=True)
class _ExcelLimits:
    rows: int = 1_048_575  # below a header
    columns: int = 16_384
    characters: int = 32_767  # in a cell
    digits: int = 15  # of a number


@dataclass(frozen=True)
class _CoverRule:
    """When the first sheet with numbers may only be a cover, with a year or a version on it."""

    rows: int = 20  # it has fewer rows with numbers
    table_rows: int = 2  # and fewer with several numbers
    ratio: int = 2  # and another sheet has over this many times its numbers


_EXCEL = _ExcelLimits()
_COVER = _CoverRule()


@dataclass(frozen=True)
class _Sheet:
    """The rows that hold anything, by their numbers, without the empty cells at their ends."""

    rows: dict[int, list[object]]

    def cells(self, number: int, width: int) -> list[object]:
        """The row's cells, with None added up to `width`."""
        row = self.rows.get(number, [])
        return row + [None] * (width - len(row))

    def text_rows(self, numbers: Iterable[int], width: int) -> Iterator[Row]:
        for number in numbers:
            yield Row(number, [plain(cell).strip() for cell in self.cells(number, width)])

    def stored_numbers(self, numbers: Iterable[int], width: int) -> np.ndarray:
        """`[width, rows]`, NaN where the cell is not stored as a number."""
        rows = (self.cells(number, width)[:width] for number in numbers)
        values = [[cell if _is_number(cell) else np.nan for cell in row] for row in rows]
        return np.array(values, float).T

    def number_counts(self) -> list[int]:
        """How many numbers each row holds, of the rows that hold any."""
        counts = (sum(map(_is_number, row)) for row in self.rows.values())
        return [count for count in counts if count]


def refuse_xls(path: Path, settings: ReadSettings) -> NoReturn:
    raise InputError("This is an old or encrypted Excel file. Save it as xlsx or CSV.")


def open_workbook(path: Path, settings: ReadSettings) -> Table:
    sheets, all_titles = _read_sheets(path, settings.sheet)
    title = _choose_sheet(sheets, all_titles, settings)
    sheet = sheets[title]
    notes = []
    if others := [other for other in all_titles if other != title]:
        notes.append(f"Read the sheet {title!r}, and not {listed(others)} (see --sheet).")

    last_row = max(sheet.rows, default=0)
    row_numbers = range(1, last_row + 1) if settings.empty_rows else list(sheet.rows)
    widest = max(map(len, sheet.rows.values()), default=0)

    def blocks(request: BlockRequest) -> Iterator[Block]:
        numbers = [number for number in row_numbers if number >= request.first_row]
        rows = list(sheet.text_rows(numbers, request.width))
        block = Block.from_rows(rows, request.width, settings)
        stored_numbers = sheet.stored_numbers(block.row_numbers.tolist(), request.width)
        yield block._replace(stored_numbers=stored_numbers)

    table = find_table(sheet.text_rows(row_numbers, widest), blocks, settings, notes)

    def chunks(verbatim: Collection[int]) -> Iterator[Chunk]:
        return (_with_typed_cells(chunk, sheet) for chunk in table.chunks(verbatim))

    return replace(table, chunks=chunks, separator=None)


def _is_number(cell: object) -> bool:
    return type(cell) in (int, float)  # and not bool


def _with_typed_cells(chunk: Chunk, sheet: _Sheet) -> Chunk:
    def stored(column: int) -> list[object]:
        return [sheet.cells(number, column + 1)[column] for number in chunk.row_numbers.tolist()]

    return chunk._replace(stored=stored)


def _read_sheets(path: Path, title: str | None) -> tuple[dict[str, _Sheet], list[str]]:
    """The sheet of that title or else the visible ones, and the titles of all."""
    try:
        content = _with_ordinary_namespaces(path)
        with closing(openpyxl.load_workbook(BytesIO(content), read_only=True)) as book:
            if title is None:
                visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
                chosen = visible or book.worksheets
            else:
                chosen = [sheet for sheet in book.worksheets if sheet.title == title]
            return {sheet.title: _read_sheet(sheet, content) for sheet in chosen}, book.sheetnames
    except _DAMAGE as error:
        raise InputError(f"This is not a whole xlsx workbook ({error}).") from error


def _with_ordinary_namespaces(path: Path) -> bytes:
    """The file's content, converted if it is a strict workbook."""
    converted = BytesIO()
    with zipfile.ZipFile(path) as archive:
        if _STRICT not in archive.read("_rels/.rels"):
            return path.read_bytes()
        with zipfile.ZipFile(converted, "w") as copy:
            for name in archive.namelist():
                part = archive.read(name)
                for strict, ordinary in _NAMESPACES.items():
                    part = part.replace(strict, ordinary)
                copy.writestr(name, part)
    return converted.getvalue()


def _read_sheet(worksheet: ReadOnlyWorksheet, content: bytes) -> _Sheet:
    values = {}  # by row and column, from 1
    formulas = set()
    for cell in _stored_cells(worksheet):
        if cell.data_type == "f":
            formulas.add((cell.row, cell.column))
        elif cell.value is not None:
            values[cell.row, cell.column] = cell.value

    if formulas:  # openpyxl gives either formulas or their results, so it must read twice
        results = openpyxl.load_workbook(BytesIO(content), read_only=True, data_only=True)
        for cell in _stored_cells(results[worksheet.title]):
            if (cell.row, cell.column) in formulas:
                has_no_result = cell.value is None and cell.data_type == "n"  # empty text is one
                values[cell.row, cell.column] = NO_VALUE if has_no_result else cell.value

    rows: dict[int, list[object]] = {}
    for (number, column), value in sorted(values.items()):
        row = rows.setdefault(number, [])
        row += [None] * (column - 1 - len(row))
        row.append(unescape(value) if isinstance(value, str) else value)
    return _Sheet(rows)


def _stored_cells(worksheet: ReadOnlyWorksheet) -> Iterator[ReadOnlyCell]:
    worksheet.reset_dimensions()  # or one formatted cell far away would pad every row out to it
    return (cell for row in worksheet.rows for cell in row if cell is not EMPTY_CELL)


def _choose_sheet(sheets: dict[str, _Sheet], all_titles: list[str], settings: ReadSettings) -> str:
    """The title of the first sheet that has several numbers, or else of the first."""
    advice = f"Choose with --sheet from: {listed(all_titles)}."
    if not sheets:
        raise InputError(f"There is no sheet {settings.sheet!r}. {advice}")
    counts = {title: sheet.number_counts() for title, sheet in sheets.items()}
    totals = {title: sum(row_counts) for title, row_counts in counts.items()}
    with_numbers = [title for title, total in totals.items() if total > 1]
    title = (with_numbers or list(sheets))[0]

    larger = [other for other, total in totals.items() if total > _COVER.ratio * totals[title]]
    table_rows = sum(count > 1 for count in counts[title])
    is_small = len(counts[title]) < _COVER.rows and table_rows < _COVER.table_rows
    if larger and is_small and not _has_model_names(sheets[title], settings):
        raise InputError(f"The sheet {title!r} could be a cover for {larger[0]!r}. {advice}")
    return title


def _has_model_names(sheet: _Sheet, settings: ReadSettings) -> bool:
    if not settings.wanted:
        return False
    cells = {plain(cell).strip() for row in sheet.rows.values() for cell in row}
    return cells.issuperset(settings.wanted)


def write_workbook(path: Path, output: Output) -> None:
    if output.count > _EXCEL.rows or output.width > _EXCEL.columns:
        raise InputError(
            f"A sheet holds {_EXCEL.rows:,} rows and {_EXCEL.columns:,} columns, "
            f"not {output.count:,} and {output.width:,}. Write CSV or Parquet instead."
        )
    book = openpyxl.Workbook(write_only=True)
    with closing(book.create_sheet()) as worksheet:
        for row in output.rows():
            worksheet.append([_as_cell(_storable(value), worksheet) for value in row])
    book.save(path)


def _storable(value: object) -> object:
    """The value itself if a sheet can hold it exactly, and otherwise its text."""
    if isinstance(value, Decimal):
        is_exact = Decimal(f"{value:.{_EXCEL.digits}g}") == value
    elif isinstance(value, int):
        is_exact = abs(value) < 10**_EXCEL.digits
    elif isinstance(value, float):
        is_exact = math.isfinite(value)
    elif isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        is_exact = not getattr(value, "tzinfo", None)
    else:
        return None if value is None else str(value)
    return value if is_exact else plain(value) or None


def _as_cell(value: object, worksheet: WriteOnlyWorksheet) -> object:
    """Left to itself, openpyxl keeps 16 of a float's 17 digits, and cuts long text."""
    if isinstance(value, float):
        text = repr(value)
        data_type = "n"
    elif isinstance(value, str):
        text = _NOT_XML.sub(lambda match: f"_x{ord(match[0]):04X}_", value)
        data_type = "s"  # a string, even if it looks like a formula
    else:
        return value
    if len(text) > _EXCEL.characters:
        raise InputError(
            f"A cell of a sheet holds {_EXCEL.characters:,} characters, and {text[:20]!r} runs to "
            f"{len(text):,}. Write CSV or Parquet instead."
        )
    cell = WriteOnlyCell(worksheet, text)
    cell.data_type = data_type
    return cell
