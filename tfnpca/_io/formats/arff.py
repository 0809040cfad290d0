"""Reads Weka's ARFF: attributes, and then rows. Only an attribute declared numeric has numbers."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np

from tfnpca._core.errors import InputError
from tfnpca._io.parsing.blocks import Block, BlockRequest
from tfnpca._io.parsing.lines import block_size, detect_encoding, read_lines, skip_lines
from tfnpca._io.parsing.numbers import NumberFormat
from tfnpca._io.parsing.rows import Row
from tfnpca._io.parsing.splitting import split_uniform
from tfnpca._io.settings import ReadSettings
from tfnpca._io.table import Chunk, Table

_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_ATTRIBUTE = re.compile(
    rf"(?i)\s*@attribute\s+(?P<name>{_QUOTED}|[^\s{{]+)\s*"
    r"(?:(?P<numeric>numeric|real|int)|(?P<nominal>\{))?"
)
_BEFORE_COMMENT = re.compile(rf"(?:{_QUOTED}|[^%]|(?<=\S)%)*")
_CELL_AFTER_COMMA = re.compile(rf"(?:^|,)\s*({_QUOTED}(?=\s*(?:,|$))|[^,]*)")
_CELL_AMONG_SPACES = re.compile(rf"{_QUOTED}|\S+")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_NOT_IN_CSV = "'\"%{"  # without these, the rows are plain CSV, which Arrow splits faster
_NOT_ARFF = "This is not ARFF with @attribute lines and dense rows below @data."


class _Attribute(NamedTuple):
    name: str
    is_numeric: bool
    is_nominal: bool


def open_arff(path: Path, settings: ReadSettings) -> Table:
    encoding = settings.encoding or detect_encoding(path)
    with path.open(encoding=encoding) as file:
        attributes, header_lines = _read_attributes(file)
    is_numeric = np.array([attribute.is_numeric for attribute in attributes])
    numeric_columns = set(np.flatnonzero(is_numeric).tolist())
    number_format = NumberFormat("point", numeric_columns, settings.strip_marks)
    request = BlockRequest(header_lines + 1, len(attributes), number_format=number_format)

    def chunks(verbatim: Collection[int]) -> Iterator[Chunk]:
        for block in _read_blocks(path, encoding, request, settings):
            chunk = block.parse(number_format)
            is_numeral = ~is_numeric & ~np.isnan(chunk.values)  # such as the 0 and 1 of {0,1}
            values = np.where(is_numeric, chunk.values, np.nan)
            yield chunk._replace(values=values, is_text=chunk.is_text | is_numeral)

    names = [attribute.name for attribute in attributes]
    nominal = {column: True for column, attribute in enumerate(attributes) if attribute.is_nominal}
    return Table(names, chunks, header=names, declared_categorical=nominal, separator=",")


def _read_attributes(file: TextIO) -> tuple[list[_Attribute], int]:
    """The attributes, and the number of lines down to `@data`."""
    attributes = []
    line_count = 0
    while line := read_lines(file):
        line_count += 1
        if match := _ATTRIBUTE.match(line):
            name = _unquoted(match["name"])
            attributes.append(_Attribute(name, bool(match["numeric"]), bool(match["nominal"])))
        elif re.match(r"(?i)\s*@data\b", line):
            if attributes:
                return attributes, line_count
            break
    raise InputError(_NOT_ARFF)


def _read_blocks(
    path: Path, encoding: str, request: BlockRequest, settings: ReadSettings
) -> Iterator[Block]:
    next_row = request.first_row
    with path.open(encoding=encoding) as file:
        skip_lines(file, next_row - 1)
        while text := read_lines(file, block_size(request.width)):
            block = None
            if not any(character in text for character in _NOT_IN_CSV):
                block = split_uniform(text, settings.separator or ",", next_row, request)
            if block is None:
                rows = list(_split_rows(text, next_row, request.width))
                block = Block.from_rows(rows, request.width, settings)
            next_row += text.count("\n")
            if block.height:
                yield block


def _split_rows(text: str, first_row: int, width: int) -> Iterator[Row]:
    for number, line in enumerate(text.split("\n"), first_row):
        content = _BEFORE_COMMENT.findall(line)[0].strip()
        if content.startswith("{"):  # a sparse row
            raise InputError(_NOT_ARFF)
        if not content:
            continue
        cells = _split_cells(content, width)
        if len(cells) != width:
            raise InputError(f"Row {number} has {len(cells)} cells, and {width} are declared.")
        yield Row(number, [_unquoted(cell) for cell in cells])


def _split_cells(line: str, width: int) -> list[str]:
    """At commas or, if that does not give `width` cells and they do, at tabs and spaces."""
    cells = [cell.strip() for cell in _CELL_AFTER_COMMA.findall(line)]
    if len(cells) == width + 1 and not cells[-1]:
        cells.pop()
    if len(cells) == width:
        return cells
    words = _CELL_AMONG_SPACES.findall(line)
    return words if len(words) == width else cells


def _unquoted(cell: str) -> str:
    if not re.fullmatch(_QUOTED, cell):
        return cell
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), cell[1:-1])
