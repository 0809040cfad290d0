"""Tells the rows of data from the others below a header: remarks, summaries and second tables.

A row with no number is a remark if it does not have its columns' types. A row with numbers is
left out only if it is a summary at either end. Any other row that may not be data is asked about.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from tfnpca._core.errors import InputError
from tfnpca._core.names import listed
from tfnpca._io.parsing.blocks import REMARK_START, Block, as_strings
from tfnpca._io.parsing.numbers import NumberFormat, is_text
from tfnpca._io.parsing.rows import Row, preview
from tfnpca._io.parsing.summaries import Ends, named_subtotals, summaries_at_ends, unnamed_subtotals
from tfnpca._io.settings import ReadSettings
from tfnpca._io.table import Chunk, Table

_ROW_CODE = re.compile(r"#\S*\d\S*")  # such as #1003, which names a row
_TOTAL = re.compile(r"(?i)(grand |sub)?totals?:?|sum:?")


@dataclass(frozen=True)
class _BodyLimits:
    near_an_end: int = 50  # rows, among which summaries are looked for
    quoted_length: int = 30  # characters of the first cell of a row that is left out
    previewed_rows: int = 3  # in a question about subtotals


_LIMITS = _BodyLimits()


class _Reason(StrEnum):
    """Why a row is left out. The notes come in this order."""

    SUMMARY = "a summary"
    REMARK = "a remark"
    BLANK = "blank"


def data_chunks(
    blocks: Iterable[Block],
    number_format: NumberFormat,
    table: Table,
    settings: ReadSettings,
    captioned_rows: Sequence[int],
) -> Iterator[Chunk]:
    """The rows of data. The others are named in the table's notes, or asked about at the end.

    `captioned_rows` has the numbers of any first rows that may hold codes, and not data.
    """
    left_out: dict[_Reason, list[str]] = {reason: [] for reason in _Reason}
    doubtful: list[Row] = []
    for block, ends in _with_ends(blocks):
        chunk = block.parse(number_format)
        if not settings.doubtful_rows_are_data and not settings.transpose:
            _refuse_second_table(block, chunk, sorted(number_format.numeric_columns))

        keep = np.ones(block.height, bool)
        if ends.top or ends.bottom or chunk.lacks_numbers.any():
            classifier = _RowClassifier(block, chunk, settings)
            for row, reason in sorted(classifier.not_data(ends).items()):
                keep[row] = False
                left_out[reason].append(classifier.describe(row))

        suspects = named_subtotals(block, chunk)
        if ends.top:
            suspects += unnamed_subtotals(chunk)
            suspects += np.flatnonzero(np.isin(block.row_numbers, captioned_rows)).tolist()
        doubtful += [block.row(row) for row in sorted(set(suspects)) if keep[row]]
        if keep.any():
            yield chunk.only(keep)

    for reason, descriptions in left_out.items():
        table.note_left_out(reason, descriptions)
    if doubtful:
        _ask_about(doubtful, table, settings)


def _with_ends(blocks: Iterable[Block]) -> Iterator[tuple[Block, Ends]]:
    """Each block that has rows. It looks one ahead, to know which is the last."""
    remaining = (block for block in blocks if block.height)
    block = next(remaining, None)
    is_first = True
    while block is not None:
        following = next(remaining, None)
        yield block, Ends(top=is_first, bottom=following is None)
        block = following
        is_first = False


def _refuse_second_table(block: Block, chunk: Chunk, numeric: list[int]) -> None:
    """Its header has a different word in each numeric column, except perhaps the first."""
    if len(numeric) < 2 or not chunk.is_text.any():
        return
    is_all_text = np.array(chunk.is_text[:, numeric[1:]].all(axis=1))
    is_all_text[[0, -1]] = False  # it stands between rows of data
    for position in np.flatnonzero(is_all_text).tolist():
        row = block.row(position)
        words = {row.cells[column] for column in numeric if chunk.is_text[position, column]}
        if len(words) >= max(2, len(numeric) - 1) and not REMARK_START.match(row.cells[0]):
            raise InputError(
                f"A second table seems to start at row {row.number}. {preview([row])} "
                f"Use --drop-rows={row.number}- for only the first, "
                f"or --drop-rows={row.number} for both."
            )


def _ask_about(doubtful: list[Row], table: Table, settings: ReadSettings) -> None:
    numbers = [row.number for row in doubtful]
    table.ask(
        f"Row {listed(numbers)} could be a subtotal or a row of codes. "
        f"{preview(doubtful[: _LIMITS.previewed_rows])}",
        f"Use --drop-rows={','.join(map(str, numbers))}, or --drop-rows=none if it is data.",
        settled=settings.drop_rows is not None or settings.applies_a_model,
    )


class _RowClassifier:
    """Finds the rows of one block that are not data. A `row` here is a position in the block.

    Attributes:
        lacks_numbers: `[rows]`, a mask of those that hold no number.
        is_numeric: `[columns]`, a mask of those that hold more numbers than text.
        word_counts: `[rows]`, how many cells of each are text.
        names: The first cell that is not empty, of each row that lacks numbers or is near an end.
    """

    def __init__(self, block: Block, chunk: Chunk, settings: ReadSettings) -> None:
        self.block = block
        self.chunk = chunk
        self.settings = settings
        self.lacks_numbers = chunk.lacks_numbers
        self.is_numeric = np.isfinite(chunk.values).sum(axis=0) > chunk.is_text.sum(axis=0)
        self.word_counts = chunk.is_text.sum(axis=1)
        numbers = block.row_numbers
        distance_to_end = np.minimum(numbers - numbers[0], numbers[-1] - numbers)
        is_near_an_end = distance_to_end < _LIMITS.near_an_end
        self.names = _first_cells(block, self.lacks_numbers | is_near_an_end)
        # If rows with numbers are named like *p1, so may one be that has no measurement.
        pairs = zip(self.names, self.lacks_numbers, strict=True)
        self._name_initials = {name[:1] for name, lacks_numbers in pairs if not lacks_numbers}

    def not_data(self, ends: Ends) -> dict[int, _Reason]:
        """The reason to leave out each such row."""
        reasons = dict.fromkeys(self._summaries(ends), _Reason.SUMMARY)
        for row in self._possible_remarks():
            if row in reasons:
                continue
            if not self.names[row]:
                if not self.settings.empty_rows:
                    reasons[row] = _Reason.BLANK
            elif self._is_remark(row, follows_no_data=row - 1 in reasons):
                reasons[row] = _Reason.REMARK

        # Blank rows above a footnote or a total only set it off, so even `empty_rows` drops them.
        for row in list(reasons):
            above = row - 1
            while above >= 0 and self._is_blank(above) and above not in reasons:
                reasons[above] = _Reason.BLANK
                above -= 1
        return reasons

    def describe(self, row: int) -> str:
        description = f"row {self.block.row_numbers[row]}"
        if name := self.names[row]:
            description += f" ({name[: _LIMITS.quoted_length]!r})"
        return description

    def _is_blank(self, row: int) -> bool:
        return bool(self.lacks_numbers[row]) and not self.names[row]

    def _summaries(self, ends: Ends) -> Iterator[int]:
        """`settings.summaries` keeps those that a model can be applied to, but not a last total."""
        if not ends.top and not ends.bottom:
            return
        for row in summaries_at_ends(self.chunk, self.names, ends):
            is_last = self.lacks_numbers[row + 1 :].all()
            is_last_total = is_last and _TOTAL.fullmatch(self.names[row])
            lacks_a_value = np.isnan(self.chunk.values[row, self.is_numeric]).any()
            is_incomplete = self.lacks_numbers[row] or lacks_a_value
            if is_last_total or is_incomplete or not self.settings.summaries:
                yield row

    def _possible_remarks(self) -> list[int]:
        """The rows with no number. If that is all of them, those with fewer words than most."""
        is_possible = self.lacks_numbers
        if is_possible.all():
            is_possible = (self.word_counts <= 1) | (self.word_counts < np.median(self.word_counts))
        return np.flatnonzero(is_possible).tolist()

    def _is_remark(self, row: int, *, follows_no_data: bool) -> bool:
        name = self.names[row]
        has_text_among_numbers = bool(self.chunk.is_text[row, self.is_numeric].any())
        is_like_other_names = name[0] in self._name_initials or _ROW_CODE.fullmatch(name)
        is_identifier = is_like_other_names and " " not in name and not has_text_among_numbers
        if is_identifier and not self.settings.doubtful_rows_are_data:
            return False
        if REMARK_START.match(name):
            return True
        stands_alone = self.word_counts[row] == 1 and len(self.is_numeric) > 1 and is_text(name)
        if not stands_alone:
            return False
        return has_text_among_numbers or follows_no_data or self._follows_a_blank(row)

    def _follows_a_blank(self, row: int) -> bool:
        """Whether a blank row or an empty line stands above this one."""
        if row == 0:
            return False
        above = self.block.row(row - 1)
        lines_above = 1
        if self.block.stored_numbers is None:  # a text file's rows are numbered by their lines
            lines_above += "".join(above.cells).count("\n")
        return not above.nonempty or bool(self.block.row_numbers[row] > above.number + lines_above)


def _first_cells(block: Block, is_wanted: np.ndarray) -> list[str]:
    """For each row, its first cell that is not empty. It is "" for the rows that are not wanted."""
    names = np.full(block.height, "", object)
    pending = np.flatnonzero(is_wanted)
    for column in block.columns:
        if not len(pending):
            break
        names[pending] = as_strings(column.take(pending)).to_pylist()
        pending = pending[names[pending] == ""]
    return names.tolist()
