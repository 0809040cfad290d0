"""A file of delimited text: its encoding, its separator, and its rows a block at a time."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TextIO

import chardet

from tfnpca._core.errors import InputError
from tfnpca._io.body import block_of
from tfnpca._io.delimited import even_block, last_line, split
from tfnpca._io.layout import SAMPLE_ROWS, sheet_of
from tfnpca._io.numbers import CHOOSE, Block, Form, Line, is_number
from tfnpca._io.settings import ReadSettings
from tfnpca._io.table import Table

_BLOCK = 2**21  # characters
MAX_ROW = 2**25  # characters: over 130 for each cell of the widest table
_MAX_QUOTED = 2**22  # characters in a cell of several lines; beyond that, its quote is a stray one
_HEAD = 2**22  # characters in the lines that decide the separator, if they are more than a few
_TRIED = 2_000  # characters of each of these lines
_ENCODINGS = "ascii utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 cp1252 latin-1"
_ENDS = "\ufeff\x1a"  # a byte order mark, and the Ctrl-Z with which DOS ends a file


def encoding_of(path: Path) -> str:
    """What chardet makes of the first piece of the file that is not plain ASCII."""
    with path.open("rb") as file:
        pieces = iter(lambda: file.read(2**16) + file.readline(2**16), b"")
        telling = next((p for p in pieces if not p.isascii() or b"\0" in p), b"\n")
    if not (found := chardet.detect(telling, include_encodings=_ENCODINGS.split())["encoding"]):
        raise InputError("This is not text, or it needs --encoding. --help lists the formats.")
    return found


def read_lines(file: TextIO, size: int = 0) -> str:
    """`size` characters and the rest of their line, with its end. At the file's end, nothing."""
    start = file.read(size)
    rest = file.readline(MAX_ROW + 1)
    if len(rest) > MAX_ROW:
        raise InputError(f"A line is longer than the limit of {MAX_ROW:,} characters.")
    text = (start + rest).strip(_ENDS)
    return text + "\n" if text and text[-1] != "\n" else text


def skip_lines(file: TextIO, count: int) -> None:
    for _ in range(count):
        if not read_lines(file):
            break


def block_size(width: int) -> int:
    """In characters. Each column of a block has a fixed cost, so wide tables take larger ones."""
    return _BLOCK * min(1 + width // 256, 8)


@dataclass(frozen=True)
class _TextFile:
    path: Path
    encoding: str
    mark: str
    reading: ReadSettings

    def lines(self, start: int, size: int) -> Iterator[Line]:
        """The rows from the line `start`, split `size` characters at a time."""
        is_limited = not (self.reading.transpose or self.reading.wanted)  # or few are features
        check_width = self.reading.check_file_width if is_limited else None
        with self.path.open(encoding=self.encoding) as file:
            skip_lines(file, start - 1)
            while text := read_lines(file, size):
                lines, count = self._whole_rows(text, file, start, check_width)
                yield from lines
                start += count

    def blocks(self, form: Form) -> Iterator[Block]:
        start = form.start
        with self.path.open(encoding=self.encoding) as file:
            skip_lines(file, start - 1)
            while text := read_lines(file, form.size or block_size(form.width)):
                block = even_block(text, self.mark, start, form)
                if (
                    block and last_line(text).strip()
                ):  # so that its last row tells the next's number
                    start = int(block.rows[-1]) + 1
                    yield block.only(self.reading.keeps(block.rows))
                    continue
                lines, count = self._whole_rows(text, file, start)
                start += count
                for line in lines:
                    self._refuse_runaway_quote(line, form.width)
                yield block_of(lines, form.width, self.reading)

    def _whole_rows(
        self, text: str, file: TextIO, start: int, check_width: Callable[[int], None] | None = None
    ) -> tuple[list[Line], int]:
        """The rows of `text` and its number of lines. It reads on while a quoted cell is open."""
        while (found := split(text, self.mark, start, check_width)).is_open:
            number, cells = found.lines[-1]
            more = read_lines(file, min(len(cells[-1]), _BLOCK))
            if not more or len(cells[-1]) > _MAX_QUOTED:
                raise InputError(f"Row {number} opens a quote that is never closed.")
            text += more
        return found.lines, text.count("\n")

    def _refuse_runaway_quote(self, line: Line, width: int) -> None:
        """A stray quote swallows the rows down to the next one. They show by their separators."""
        number, cells = line
        least = 1 if len(cells) < width else max(width - 1, 2)
        inner = (part for cell in cells if "\n" in cell for part in cell.split("\n")[1:])
        if any(part.count(self.mark) >= least for part in inner):
            raise InputError(f"Row {number} opens a quote that runs into the rows below.")


def _fit(head: list[str], mark: str) -> float:
    """How well this separator gives all rows one width, and isolates their numbers."""
    if min(map(len, head[len(head) // 2 :])) > _TRIED:  # the same number of cells of each will do
        count = max(2, min(line[:_TRIED].count(mark) for line in head[len(head) // 2 :]))
        starts = (line[: 50 * _TRIED].split(mark.strip(" ") or None, count) for line in head)
        head = [mark.join(cells[:count]).rstrip("\n") + "\n" for cells in starts]
    lines = split("".join(line[:_HEAD] for line in head), mark).lines
    rows = [list(map(str.strip, cells)) for _, cells in lines if any(cells)]
    last = rows[-50:]
    width, even = Counter(map(len, last)).most_common(1)[0] if rows else (1, 0)
    if width == 1:
        return 0
    cells = [cell for row in last if len(row) == width for cell in row[:100]]
    in_numbers = sum(map(str.isdigit, "".join(filter(is_number, cells))))
    share = in_numbers / max(sum(map(str.isdigit, "".join(cells))), 1)
    # One width throughout, header included, is strong evidence; only a title spoils it.
    throughout = share > 0 and all(len(row) == width for row in rows)
    return even / len(last) * (0.01 + share) + 0.9 * throughout


def _separator(head: list[str], decimal: str | None, notes: list[str]) -> str:
    filled = [line.strip() for line in head if line.strip()]
    numeric = [line for line in filled if re.search(r"\d", line)]
    spaced = any(" " in line or "\t\t" in line for line in numeric[len(numeric) // 2 :])
    # Commas and spaces come last, and so lose a tie, since they also occur within numbers.
    marks = [mark for mark in "\t;|," if any(mark in line for line in head)] + [" "] * spaced
    fits = {mark: _fit(head, mark) for mark in marks}
    mark = max(fits, key=fits.__getitem__) if any(fits.values()) else "\t"
    pairs = [line for line in numeric if re.fullmatch(r"-?\d+(,\d+)?", line)]
    if mark != "," or 2 * len(pairs) <= len(numeric) or decimal == "point":
        return mark
    doubt = f"{pairs[0]!r} could be two columns, or one with a fraction. {CHOOSE}"
    if not decimal and "," not in filled[max(filled.index(pairs[0]) - 1, 0)]:
        raise InputError(doubt)
    if not decimal and filled[0] == pairs[0]:  # no header tells
        notes.append(doubt)
    return "\t" if decimal else mark


def _head(file: TextIO) -> list[str]:
    head: list[str] = []
    size = 0
    for line in iter(partial(read_lines, file), ""):
        head.append(line)
        size += len(line)
        if len(head) == SAMPLE_ROWS or (size > _HEAD and len(head) >= 4):
            break
    return head


def open_text(path: Path, reading: ReadSettings) -> Table:
    encoding = reading.encoding or encoding_of(path)
    notes = []
    if not reading.encoding and not re.match("(?i)utf|ascii", encoding):
        notes.append(f"The text is not UTF-8, and was read as {encoding} (see --encoding).")
    with path.open(encoding=encoding) as file:
        skip_lines(file, reading.skip_rows)
        head = _head(file)
    declared = re.findall(r'^"?sep=(.)"?\s*$', "".join(head[:1]), re.ASCII)
    declared = [mark for mark in declared if mark.isascii() and mark not in '"\0']
    mark = reading.separator or "".join(declared) or _separator(head, reading.decimal, notes)
    text = _TextFile(path, encoding, mark, reading)
    size = sum(map(len, head[:16]))  # so that a wide table's first rows are split in one go
    lines = text.lines(1 + reading.skip_rows + len(declared), max(size - 1, 2**14))
    return sheet_of(lines, text.blocks, replace(reading, separator=mark), notes)
