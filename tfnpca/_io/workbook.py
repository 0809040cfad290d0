"""One sheet of an xlsx workbook. A cell that is stored as a number is taken as it is."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from tfnpca._columns.roles import NO_VALUE
from tfnpca._core.errors import InputError
from tfnpca._core.names import listed, plain
from tfnpca._io.body import block_of
from tfnpca._io.layout import sheet_of
from tfnpca._io.numbers import Block, Form
from tfnpca._io.settings import ReadSettings
from tfnpca._io.table import Chunk, Table

Page = dict[int, list[Any]]  # the rows that hold anything, by number, without their empty tails

# "Strict" workbooks differ from ordinary ones in these namespaces, which openpyxl does not know.
_STRICT = b"http://purl.oclc.org/ooxml/"
_ORDINARY = b"http://schemas.openxmlformats.org/"
_NAMESPACES = {
    _STRICT + b"spreadsheetml/main": _ORDINARY + b"spreadsheetml/2006/main",
    _STRICT + b"officeDocument/relationships": _ORDINARY + b"officeDocument/2006/relationships",
}
# What openpyxl raises for a damaged file depends on where the damage is.
_DAMAGE = (zipfile.BadZipFile, zlib.error, LookupError, ValueError, TypeError, SyntaxError, OSError)
_COVER_ROWS = 20  # a sheet with as many rows of numbers is no cover


def _ordinary(path: Path) -> bytes:
    with zipfile.ZipFile(path) as archive:
        if _STRICT not in archive.read("_rels/.rels"):
            return path.read_bytes()
        with zipfile.ZipFile(copy := BytesIO(), "w") as ordinary:
            for name in archive.namelist():
                part = archive.read(name)
                for strict, usual in _NAMESPACES.items():
                    part = part.replace(strict, usual)
                ordinary.writestr(name, part)
    return copy.getvalue()


def _stored_cells(worksheet: Any) -> Iterator[Any]:
    from openpyxl.cell.read_only import EMPTY_CELL

    worksheet.reset_dimensions()  # or one formatted cell far away would pad every row out to it
    return (cell for row in worksheet.rows for cell in row if cell is not EMPTY_CELL)


def _read_page(content: bytes, worksheet: Any) -> Page:
    import openpyxl
    from openpyxl.utils.escape import unescape

    cells = {}
    formulas = set()
    for cell in _stored_cells(worksheet):
        if cell.data_type == "f":
            formulas.add((cell.row, cell.column))
        elif cell.value is not None:
            cells[cell.row, cell.column] = cell.value
    if formulas:
        results = openpyxl.load_workbook(BytesIO(content), read_only=True, data_only=True)
        for cell in _stored_cells(results[worksheet.title]):
            if (cell.row, cell.column) in formulas:
                is_unknown = cell.value is None and cell.data_type == "n"  # empty text is not
                cells[cell.row, cell.column] = NO_VALUE if is_unknown else cell.value
    page: Page = {}
    for (number, column), value in sorted(cells.items()):
        row = page.setdefault(number, [])
        row += [None] * (column - 1 - len(row))
        row.append(unescape(value) if isinstance(value, str) else value)
    return page


def _is_number(cell: object) -> bool:
    return type(cell) in (int, float)


def _read_pages(path: Path, wanted: str | None) -> tuple[dict[str, Page], list[str]]:
    """The `wanted` sheet or else the visible ones, and the names of all."""
    import openpyxl  # slow to import

    try:
        content = _ordinary(path)
        with closing(openpyxl.load_workbook(BytesIO(content), read_only=True)) as book:
            sheets = book.worksheets
            chosen = [one for one in sheets if one.sheet_state == "visible"] or sheets
            if wanted is not None:
                chosen = [one for one in sheets if one.title == wanted]
            return {one.title: _read_page(content, one) for one in chosen}, book.sheetnames
    except _DAMAGE as error:
        raise InputError(f"This is not a whole xlsx workbook ({error}).") from error


def _choose(pages: dict[str, Page], names: list[str], reading: ReadSettings) -> str:
    advice = f"Choose with --sheet from: {listed(names)}."
    if not pages:
        raise InputError(f"There is no sheet {reading.sheet!r}. {advice}")
    found = {  # how many numbers each row holds
        name: [count for row in page.values() if (count := sum(map(_is_number, row)))]
        for name, page in pages.items()
    }
    name = next((name for name, counts in found.items() if sum(counts) > 1), next(iter(found)))
    larger = [other for other, counts in found.items() if sum(counts) > 2 * sum(found[name])]
    if larger and len(found[name]) < _COVER_ROWS and sum(count > 1 for count in found[name]) < 2:
        cells = {plain(cell).strip() for row in pages[name].values() for cell in row}
        if not (reading.wanted and cells.issuperset(reading.wanted)):  # a model's names settle it
            raise InputError(f"The sheet {name!r} could be a cover for {larger[0]!r}. {advice}")
    return name


def open_workbook(path: Path, reading: ReadSettings) -> Table:
    pages, names = _read_pages(path, reading.sheet)
    title = _choose(pages, names, reading)
    page = pages[title]
    widest = max(map(len, page.values()), default=0)
    numbers = range(1, max(page, default=0) + 1) if reading.empty_rows else page

    def cells(number: int, width: int) -> list[Any]:
        row = page.get(number, [])
        return row + [None] * (width - len(row))

    def texts(number: int, width: int) -> list[str]:
        return [plain(cell).strip() for cell in cells(number, width)]

    def blocks(form: Form) -> Iterator[Block]:
        lines = [(i, texts(i, form.width)) for i in numbers if i >= form.start]
        block = block_of(lines, form.width, reading)
        rows = (cells(i, form.width)[: form.width] for i in block.rows.tolist())
        typed = [[cell if _is_number(cell) else np.nan for cell in row] for row in rows]
        yield block._replace(typed=np.array(typed, float).T)

    def with_stored_cells(chunk: Chunk) -> Chunk:
        return chunk._replace(stored=lambda j: [cells(i, j + 1)[j] for i in chunk.rows.tolist()])

    others = [name for name in names if name != title]
    notes = [f"Read the sheet {title!r}, and not {listed(others)} (see --sheet)."] if others else []
    sheet = sheet_of(((i, texts(i, widest)) for i in numbers), blocks, reading, notes)
    return replace(
        sheet, chunks=lambda spelled: map(with_stored_cells, sheet.chunks(spelled)), separator=None
    )
