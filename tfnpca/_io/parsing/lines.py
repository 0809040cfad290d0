"""Decodes a text file, and reads it in pieces that end where a line does."""

from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import chardet

from tfnpca._core.errors import InputError

_ENCODINGS = "ascii utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 cp1252 latin-1"
_FILE_MARKS = "\ufeff\x1a"  # a byte order mark, and the Ctrl-Z with which DOS ends a file


@dataclass(frozen=True)
class TextSizes:
    """How much of a text file is read at a time.

    Attributes:
        encoding_sample: The bytes that decide the encoding.
        block: The characters in a block of a narrow table.
        columns_per_step: Each column of a block has a fixed cost, so a block grows by its first
            size for each this many columns.
        max_steps: It grows to at most this many times that size.
        max_line: Characters in a line: over 130 for each cell of the widest table.
    """

    encoding_sample: int = 2**16
    block: int = 2**21
    columns_per_step: int = 256
    max_steps: int = 8
    max_line: int = 2**25


SIZES = TextSizes()


def detect_encoding(path: Path) -> str:
    """What chardet makes of the first piece of the file that is not plain ASCII."""
    detected = chardet.detect(_telling_piece(path), include_encodings=_ENCODINGS.split())
    encoding = detected["encoding"]
    if not encoding:
        raise InputError("This is not text, or it needs --encoding. --help lists the formats.")
    return "utf-8" if encoding == "ascii" else encoding


def _telling_piece(path: Path) -> bytes:
    """A large file's first accent may come anywhere. Zero bytes tell of UTF-16 or UTF-32."""
    size = SIZES.encoding_sample
    with path.open("rb") as file:
        while piece := file.read(size) + file.readline(size):
            if not piece.isascii() or b"\0" in piece:
                return piece
    return b"\n"


def block_size(width: int = 0) -> int:
    """How many characters to read at a time from a table of `width` columns."""
    return SIZES.block * min(1 + width // SIZES.columns_per_step, SIZES.max_steps)


def read_lines(file: TextIO, size: int = 0) -> str:
    """`size` characters and the rest of their line, with its end. At the file's end, nothing."""
    start = file.read(size)
    rest = file.readline(SIZES.max_line + 1)
    if len(rest) > SIZES.max_line:
        raise InputError(f"A line is longer than the limit of {SIZES.max_line:,} characters.")
    text = (start + rest).strip(_FILE_MARKS)
    if text and not text.endswith("\n"):
        text += "\n"
    return text


def skip_lines(file: TextIO, count: int) -> None:
    for _ in range(count):
        if not read_lines(file):
            break


def last_line(text: str) -> str:
    """Of text that ends with a line end, which is included."""
    return text[text.rfind("\n", 0, -1) + 1 :]
