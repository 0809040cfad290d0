"""One sheet of an xlsx workbook. A cell that is stored as a number is taken as it is."""

import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from tfnpca._errors import InputError
from tfnpca._io.categories import NO_VALUE
from tfnpca._io.layout import block_of, sheet_of
from tfnpca._io.numbers import Block, Form
from tfnpca._io.table import Chunk, Reading, Sheet
from tfnpca._names import listed, plain


def _choose(book: Any, reading: Reading) -> Any:
    pages, wanted = {page.title: page for page in book.worksheets}, reading.sheet
    advice = f"Choose with --sheet from: {listed(list(pages))}."
    if wanted is not None and wanted not in pages:
        raise InputError(f"There is no sheet {wanted!r}. {advice}")
    shown = [name for name in pages if pages[name].sheet_state == "visible"] or list(pages)
    found = {  # how many numbers each row holds
        name: [n for row in pages[name].values if (n := sum(type(c) in (int, float) for c in row))]
        for name in ([wanted] if wanted else shown)
    }
    name = next((name for name, counts in found.items() if sum(counts) > 1), next(iter(found)))
    larger = [other for other, counts in found.items() if sum(counts) > 2 * sum(found[name])]
    if larger and len(found[name]) < 20 and sum(count > 1 for count in found[name]) < 2:
        cells = {plain(cell).strip() for row in pages[name].values for cell in row}
        if not (reading.wanted and cells.issuperset(reading.wanted)):  # a model's names settle it
            raise InputError(f"The sheet {name!r} could be a cover for {larger[0]!r}. {advice}")
    return pages[name]


def _load(path: Path, *, values: bool) -> Any:
    import openpyxl  # slow to import

    try:  # what openpyxl raises for a damaged file depends on where the damage is
        return openpyxl.load_workbook(BytesIO(path.read_bytes()), data_only=values)
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, SyntaxError, OSError) as error:
        raise InputError(f"This is not a whole xlsx workbook ({error}).") from error


def open_workbook(path: Path, reading: Reading) -> Sheet:
    book = _load(path, values=False)
    formulas = [c for page in book.worksheets for row in page for c in row if c.data_type == "f"]
    book = _load(path, values=True) if formulas else book
    for cell in (book[formula.parent.title][formula.coordinate] for formula in formulas):
        if cell.value is None and cell.data_type == "n":  # an empty result is stored as text
            cell.value = NO_VALUE
    rows = list((page := _choose(book, reading)).values)
    lines = [(i, [plain(cell).strip() for cell in row]) for i, row in enumerate(rows, 1)]

    def blocks(form: Form) -> Iterator[Block]:
        start, width = form.start, form.width
        typed = [[c if type(c) in (int, float) else np.nan for c in r] for r in rows[start - 1 :]]
        yield block_of(lines[start - 1 :], width)._replace(typed=np.array(typed, float).T[:width])

    def typed(chunk: Chunk) -> Chunk:
        return chunk._replace(stored=lambda j: [rows[i - 1][j] for i in chunk.rows])

    others = [name for name in book.sheetnames if name != page.title]
    notes = [f"Read the sheet {page.title!r}, and not {listed(others)} (see --sheet)."]
    sheet = sheet_of(lines, blocks, reading, notes if others else [])
    return replace(sheet, chunks=lambda spelled: map(typed, sheet.chunks(spelled)), separator=None)
