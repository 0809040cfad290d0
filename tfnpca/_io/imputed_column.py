"""One column of an input table with its imputed values, as text, Python's objects or Arrow.

The cells that were not missing must come through unchanged. What that means depends on the input:

- A text file has strings, which keep their spelling, such as `007` and `1.50`.
- A workbook or a transposed table has Python's objects, of any mix of types.
- Parquet and NumPy's files have Arrow arrays, which keep their type.
"""

import math
import re
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any, TypeAlias

import pyarrow as pa

from tfnpca._columns.cells import arrow_with_cells
from tfnpca._core.names import CategoryIndex, plain
from tfnpca._io.output import escape_formula, quoted
from tfnpca._io.parsing.numbers import is_number, is_text
from tfnpca._io.table import Chunk, StoredColumn, Table

# For each row of a chunk whose value is missing, a number or a category. None leaves it blank.
# Cast to an Arrow column's type, it may be any object.
Imputations: TypeAlias = dict[int, Any]

_LOSES_DIGITS = re.compile(r"[+-]?(0[0-9]+|[0-9]{16,})")  # as a number: 007, or a long code


def text_field(text: str, separator: str, table_width: int) -> str:
    """A cell of delimited text that is not a number."""
    can_be_empty = separator != " " and table_width > 1  # or it would vanish on reading
    if not text and can_be_empty:
        return ""
    return quoted(escape_formula(text) if is_text(text) else text)


@dataclass(frozen=True)
class ImputedColumn:
    """The column `index` of a chunk of `table`, and the values to put in its missing cells."""

    table: Table
    chunk: Chunk
    index: int
    imputations: Imputations

    @cached_property
    def stored(self) -> StoredColumn:
        return self.chunk.stored(self.index)

    @property
    def is_from_text(self) -> bool:
        return bool(self.table.separator)

    @property
    def is_arrow(self) -> bool:
        """Whether the input gives this column a type."""
        return not self.is_from_text and not isinstance(self.stored, list)

    def cells(self) -> list[object]:
        """As Python's numbers, strings, dates and booleans. None is a missing value."""
        imputations = self.imputations
        if self.is_from_text:
            pairs = zip(self._texts(), self._values(), strict=True)
            cells = [_parsed(text, value) for text, value in pairs]
        elif isinstance(self.stored, list):
            cells = list(self.stored)
        else:
            cells = _to_python(self.stored)
            if imputations:
                rows = list(imputations)
                typed = self.imputed_arrow().take(rows).to_pylist()
                imputations = dict(zip(rows, typed, strict=True))
        return _with_imputations(cells, imputations)

    def uniform_cells(self) -> list[object]:
        """As `cells`, but numbers that a workbook stores as text among numbers are numbers too."""
        cells = self.cells()
        has_numbers = any(type(cell) in (int, float) for cell in cells)
        if self.is_from_text or not has_numbers or self.chunk.is_text[:, self.index].any():
            return cells
        forms = zip(cells, self.chunk.text(self.index), self._values(), strict=True)
        return [
            _parsed(text, value) if isinstance(cell, str) else cell for cell, text, value in forms
        ]

    def fields(self, separator: str) -> list[str]:
        """As cells of delimited text, with the input's decimal mark."""
        fields = []
        for text, is_numeric in self._spelled():
            if is_numeric and separator not in text:
                fields.append(text)
            else:
                fields.append(text_field(text, separator, self.table.width))
        return fields

    def imputed_arrow(self) -> pa.Array:
        """For a column that `is_arrow`: with the type that it has, if that can hold the values."""
        rows = list(self.imputations)
        return arrow_with_cells(self.stored, rows, list(self.imputations.values()))

    def to_arrow(self, dtype: pa.DataType) -> pa.Array:
        if self.is_arrow:
            return self.imputed_arrow().cast(dtype, safe=False)
        if dtype != pa.string():
            return pa.array(self.uniform_cells(), dtype)
        originals = self._texts() if self.is_from_text else self.uniform_cells()
        cells = [self.imputations.get(row, cell) for row, cell in enumerate(originals)]
        return pa.array([plain(cell) or None for cell in cells], dtype)

    def _values(self) -> list[float]:
        return self.chunk.values[:, self.index].tolist()

    def _stored_text(self) -> list[str]:
        assert not isinstance(self.stored, list)
        return self.stored.to_pylist()

    def _texts(self) -> list[str]:
        """The cells of a text file, with any spaces around them. A missing one is empty."""
        pairs = zip(self.chunk.text(self.index), self._stored_text(), strict=True)
        return [stored if trimmed else "" for trimmed, stored in pairs]

    def _spelled(self) -> list[tuple[str, bool]]:
        """Each cell's text, and whether it is a number."""
        if not self.is_from_text:
            return [self._spell(cell) for cell in self.cells()]
        cells: list[object] = list(self._stored_text())
        spelled: Imputations = {
            row: self._spell(value)[0] for row, value in self.imputations.items()
        }
        if _has_categories(self.imputations):
            cells = _with_imputations(cells, spelled)
        else:
            cells = [spelled.get(row, cell) for row, cell in enumerate(cells)]
        return [(text, is_number(text.strip(" "))) for text in map(str, cells)]

    def _spell(self, cell: object) -> tuple[str, bool]:
        text = plain(cell)
        if not text or not isinstance(cell, int | float | Decimal):
            return text, False
        return text.replace(".", ",") if self.table.decimal == "comma" else text, True


def _parsed(text: str, value: float) -> object:
    """A cell of text as an int or a float, unless it is no number, or would lose digits."""
    digits = text.strip()
    if math.isnan(value) or _LOSES_DIGITS.fullmatch(digits):
        return text or None
    return int(digits) if digits.removeprefix("-").isdecimal() else value


def _to_python(column: pa.Array) -> list[object]:
    if column.type == pa.float32():  # through text, it gains no digits
        return column.cast(pa.string()).cast(pa.float64()).to_pylist()
    if pa.types.is_timestamp(column.type) and column.type.unit == "ns":
        with suppress(pa.ArrowInvalid):  # pandas 2 saves every time so, even a whole second
            return column.cast(pa.timestamp("us", column.type.tz)).to_pylist()
    if getattr(column.type, "unit", None) == "ns":  # finer than Python's times
        return column.cast(pa.string()).to_pylist()
    return column.to_pylist()


def _has_categories(imputations: Imputations) -> bool:
    return any(isinstance(value, str) for value in imputations.values())


def _with_imputations(cells: list[object], imputations: Imputations) -> list[object]:
    """Changes `cells`. A category takes the type and the spelling that it has elsewhere in them."""
    distinct = list(dict.fromkeys(cells)) if _has_categories(imputations) else []
    index = CategoryIndex(distinct)
    for row, value in imputations.items():
        position = index.find(value) if distinct else -1
        cells[row] = distinct[position] if position >= 0 else value
    return cells
