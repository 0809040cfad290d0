"""Weka's ARFF: declarations, and then rows. Only what is declared a number is read as one."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np

from tfnpca._core.errors import InputError
from tfnpca._io.body import block_of
from tfnpca._io.delimited import even_block
from tfnpca._io.numbers import Block, Form, Spelling, parse
from tfnpca._io.settings import ReadSettings
from tfnpca._io.table import Chunk, Table
from tfnpca._io.text import block_size, encoding_of, read_lines, skip_lines

_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_ATTRIBUTE = re.compile(rf"(?i)\s*@attribute\s+({_QUOTED}|[^\s{{]+)\s*(numeric|real|int|{{)?")
_BEFORE_COMMENT = re.compile(rf"(?:{_QUOTED}|[^%]|(?<=\S)%)*")
_AFTER_COMMA = re.compile(rf"(?:^|,)\s*({_QUOTED}(?=\s*(?:,|$))|[^,]*)")
_WORD = re.compile(rf"{_QUOTED}|\S+")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_NOT_ARFF = "This is not ARFF with @attribute lines and dense rows below @data."


def _unquoted(cell: str) -> str:
    if not re.fullmatch(_QUOTED, cell):
        return cell
    return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), cell[1:-1])


def _cells(line: str, number: int, width: int) -> list[str]:
    """Commas separate the cells, or else tabs or spaces do. A comment has none."""
    line = _BEFORE_COMMENT.findall(line)[0].strip()
    if line.startswith("{"):
        raise InputError(_NOT_ARFF)
    if not line:
        return []
    cells = [cell.strip() for cell in _AFTER_COMMA.findall(line)]
    if len(cells) == width + 1 and not cells[-1]:
        cells.pop()
    if len(cells) != width and len(words := _WORD.findall(line)) == width:
        cells = words
    if len(cells) != width:
        raise InputError(f"Row {number} has {len(cells)} cells, and {width} are declared.")
    return list(map(_unquoted, cells))


def open_arff(path: Path, reading: ReadSettings) -> Table:
    encoding = reading.encoding or encoding_of(path)
    declared = []
    header_lines = 1
    with path.open(encoding=encoding) as file:
        while not re.match(r"(?i)\s*@data\b", line := read_lines(file)):
            if not line:
                raise InputError(_NOT_ARFF)
            if attribute := _ATTRIBUTE.match(line):
                declared.append((_unquoted(attribute[1]), attribute[2]))
            header_lines += 1
    if not declared:
        raise InputError(_NOT_ARFF)
    names = [name for name, _ in declared]
    is_label = np.array([kind in (None, "{") for _, kind in declared])
    spelling = Spelling("point", set(np.flatnonzero(~is_label).tolist()), reading.strip_marks)
    form = Form(header_lines + 1, len(names), spelling=spelling)

    def blocks() -> Iterator[Block]:
        start = form.start
        with path.open(encoding=encoding) as file:
            skip_lines(file, header_lines)
            while text := read_lines(file, block_size(form.width)):
                is_plain = not any(mark in text for mark in "'\"%{")
                block = (
                    even_block(text, reading.separator or ",", start, form) if is_plain else None
                )
                if block is None:
                    numbered = enumerate(text.split("\n"), start)
                    lines = [(i, _cells(line, i, form.width)) for i, line in numbered]
                    block = block_of([line for line in lines if line[1]], form.width, reading)
                start += text.count("\n")
                if len(block.rows):
                    yield block

    def chunks(spelled: Collection[int]) -> Iterator[Chunk]:
        for block in blocks():
            chunk = parse(block, spelling)
            is_text = chunk.is_text | is_label & ~np.isnan(chunk.values)
            yield chunk._replace(values=np.where(is_label, np.nan, chunk.values), is_text=is_text)

    nominal = {j: True for j, (_, kind) in enumerate(declared) if kind == "{"}
    return Table(names, chunks, header=names, declared=nominal, separator=",")
