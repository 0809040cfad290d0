"""Works out whether a file's decimal mark is the point or the comma."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from tfnpca._core.errors import InputError
from tfnpca._io.parsing.blocks import Block
from tfnpca._io.parsing.numbers import NUMBER_PATTERNS
from tfnpca._io.settings import ReadSettings

DECIMAL_ADVICE = "Name the decimal mark with --decimal=point or --decimal=comma."


@dataclass(frozen=True)
class _SampleSizes:
    first_cells: int = 50_000  # usually show the mark
    more_cells: int = 200_000  # are looked at if they do not
    more_rows: int = 50  # are added to those, so that a wide table gives some rows too


_SIZES = _SampleSizes()


class _Sample:
    """The first rows of the numeric columns. Its masks have the shape `[columns, rows]`."""

    def __init__(self, block: Block, columns: list[int], marks: Sequence[str]) -> None:
        self._row_numbers = block.row_numbers
        self._cells = block.cells_to_parse(columns, marks)
        self._width = len(columns)
        self.reads_with_point = self.matches(NUMBER_PATTERNS["point"])
        reads_with_comma = self.matches(NUMBER_PATTERNS["comma"])
        self.needs_point = self.reads_with_point & ~reads_with_comma
        self.needs_comma = reads_with_comma & ~self.reads_with_point

    def matches(self, pattern: str) -> np.ndarray:
        return np.array(pc.match_substring_regex(self._cells, pattern)).reshape(self._width, -1)

    def first(self, mask: np.ndarray) -> str:
        """Quotes the first cell in the file that `mask` marks."""
        row, column = divmod(int(mask.T.argmax()), self._width)
        cell = self._cells[column * mask.shape[1] + row].as_py()
        return f"Row {self._row_numbers[row]}: {cell!r}"


def detect_decimal_mark(
    block: Block, columns: list[int], settings: ReadSettings, notes: list[str]
) -> str | None:
    """The mark that these columns prove, "point" or "comma". `1,234` and `1.234` prove neither.

    Raises:
        InputError: If they prove both, or prove neither and yet their values depend on it.
    """
    few_rows = math.ceil(_SIZES.first_cells / len(columns))
    more_rows = _SIZES.more_rows + _SIZES.more_cells // len(columns)
    for row_count in (few_rows, more_rows):
        sample = _Sample(block.head(row_count), columns, settings.strip_marks)
        if sample.needs_point.any() and sample.needs_comma.any():
            examples = f"{sample.first(sample.needs_point)}; {sample.first(sample.needs_comma)}"
            raise InputError(f"The file mixes decimal marks ({examples}). {DECIMAL_ADVICE}")
        if sample.needs_point.any():
            return "point"
        if sample.needs_comma.any():
            return "comma"
    _check_ambiguous_numbers(sample, settings.separator, notes)
    return None


def _check_ambiguous_numbers(sample: _Sample, separator: str | None, notes: list[str]) -> None:
    """Asks about `1,234`. Takes `1.234` for a fraction, unless the rest suggests thousands."""
    has_comma = sample.reads_with_point & sample.matches(",")
    has_point = sample.reads_with_point & sample.matches("[.]")
    if separator == ";":  # which goes with decimal commas
        is_doubtful = has_comma | has_point
    elif separator in (",", " "):  # which go with decimal points
        is_doubtful = has_comma
    else:  # 722 beside 1.030 looks like grouped thousands
        has_hundreds = sample.matches("^-?[1-9][0-9][0-9]$").any(axis=1, keepdims=True)
        is_doubtful = has_comma | (has_point & has_hundreds)

    if is_doubtful.any():
        raise InputError(
            f"{sample.first(is_doubtful)} could hold a decimal mark, or group thousands. "
            f"{DECIMAL_ADVICE}"
        )
    if has_point.any():
        notes.append(
            f"{sample.first(has_point)} is read as a fraction. For thousands, use --decimal=comma."
        )
