"""Reads and writes delimited text: CSV, and its relatives with tabs, semicolons, bars or spaces."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TextIO

from tfnpca._core.errors import InputError
from tfnpca._io.output import Output
from tfnpca._io.parsing.blocks import Block, BlockRequest
from tfnpca._io.parsing.layout import SAMPLE_SIZES, find_table
from tfnpca._io.parsing.lines import block_size, detect_encoding, last_line, read_lines, skip_lines
from tfnpca._io.parsing.rows import Row
from tfnpca._io.parsing.separator import declared_separator, first_lines, guess_separator
from tfnpca._io.parsing.splitting import split_rows, split_uniform
from tfnpca._io.settings import ReadSettings
from tfnpca._io.table import Table


@dataclass(frozen=True)
class _TextLimits:
    quoted_cell: int = 2**22  # characters; beyond them, the cell's opening quote is a stray one
    min_sample: int = 2**14  # characters that are split at a time, for the rows of the sample


_LIMITS = _TextLimits()


def open_delimited(path: Path, settings: ReadSettings) -> Table:
    notes = []
    encoding = settings.encoding or detect_encoding(path)
    if not settings.encoding and not re.match("(?i)utf", encoding):
        notes.append(f"The text is not UTF-8, and was read as {encoding} (see --encoding).")
    with path.open(encoding=encoding) as file:
        skip_lines(file, settings.skip_rows)
        lines = first_lines(file)

    declared = declared_separator(lines)
    separator = settings.separator or declared or guess_separator(lines, settings.decimal, notes)
    first_row = settings.skip_rows + (2 if declared else 1)
    # A wide table's first rows are split in one go, since each call has a cost for each column.
    sample_size = sum(len(line) for line in lines[: SAMPLE_SIZES.min_rows]) - 1

    text_file = _TextFile(path, encoding, separator, settings)
    rows = text_file.rows(first_row, max(sample_size, _LIMITS.min_sample))
    return find_table(rows, text_file.blocks, replace(settings, separator=separator), notes)


@dataclass(frozen=True)
class _TextFile:
    """A file whose encoding and separator are known. Its rows are numbered by their lines."""

    path: Path
    encoding: str
    separator: str
    settings: ReadSettings

    def rows(self, first_row: int, size: int) -> Iterator[Row]:
        """The rows from the line `first_row`, split `size` characters at a time."""
        all_may_be_features = not self.settings.transpose and not self.settings.wanted
        check_width = self.settings.check_file_width if all_may_be_features else None
        with self.path.open(encoding=self.encoding) as file:
            skip_lines(file, first_row - 1)
            while text := read_lines(file, size):
                rows, line_count = self._split_whole_rows(text, file, first_row, check_width)
                yield from rows
                first_row += line_count

    def blocks(self, request: BlockRequest) -> Iterator[Block]:
        next_row = request.first_row
        with self.path.open(encoding=self.encoding) as file:
            skip_lines(file, next_row - 1)
            while text := read_lines(file, request.size or block_size(request.width)):
                block = split_uniform(text, self.separator, next_row, request)
                # Unless the last line is blank, its row gives the number of the next.
                if block is not None and last_line(text).strip():
                    next_row = int(block.row_numbers[-1]) + 1
                    yield block.only(self.settings.keeps(block.row_numbers))
                else:
                    rows, line_count = self._split_whole_rows(text, file, next_row)
                    next_row += line_count
                    for row in rows:
                        self._refuse_stray_quote(row, request.width)
                    yield Block.from_rows(rows, request.width, self.settings)

    def _split_whole_rows(
        self,
        text: str,
        file: TextIO,
        first_row: int,
        check_width: Callable[[int], None] | None = None,
    ) -> tuple[list[Row], int]:
        """The rows of `text`, and its number of lines. It reads on while a quoted cell is open."""
        while True:
            rows, ends_in_quotes = split_rows(text, self.separator, first_row, check_width)
            if not ends_in_quotes:
                return rows, text.count("\n")
            open_cell = rows[-1].cells[-1]
            more = read_lines(file, min(len(open_cell), block_size()))
            if not more or len(open_cell) > _LIMITS.quoted_cell:
                raise InputError(f"Row {rows[-1].number} opens a quote that is never closed.")
            text += more

    def _refuse_stray_quote(self, row: Row, width: int) -> None:
        """A stray quote swallows the rows down to the next one. They show by their separators."""
        telling_count = 1 if len(row.cells) < width else max(width - 1, 2)
        for cell in row.cells:
            if "\n" not in cell:
                continue
            further_lines = cell.split("\n")[1:]
            if any(line.count(self.separator) >= telling_count for line in further_lines):
                raise InputError(f"Row {row.number} opens a quote that runs into the rows below.")


def write_csv(path: Path, output: Output) -> None:
    _write_lines(path, output, ",")


def write_tsv(path: Path, output: Output) -> None:
    _write_lines(path, output, "\t")


def write_spaced(path: Path, output: Output) -> None:
    _write_lines(path, output, " ")


def _write_lines(path: Path, output: Output, separator: str) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(f"{line}\n" for line in output.lines(separator))
