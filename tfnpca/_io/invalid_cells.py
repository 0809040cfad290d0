"""Refuses text or infinity in a numeric feature, and works out the flags that would read it."""

import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass

from tfnpca._columns.roles import NO_VALUE
from tfnpca._core.errors import InputError
from tfnpca._io.scan import Scan
from tfnpca._io.settings import ReadSettings

# A number, or the colon that stands for a missing one, with a sign before it or a flag after it.
_MARKED_NUMBER = re.compile(
    r"(?P<before>[<>~$€£¥]?) *(?:[-+−]?[0-9][0-9.,]*|:) *(?P<after>[^\d\s.,:][^\d\s,]{0,3})?"
)


@dataclass(frozen=True)
class _MessageLimits:
    quoted_length: int = 60  # characters of the invalid cell
    na_length: int = 30  # a cell this long is not suggested for --na-values
    na_count: int = 12  # at most this many are


_LIMITS = _MessageLimits()


def refuse_invalid_cells(scan: Scan, features: list[int], settings: ReadSettings) -> None:
    """Raises an `InputError` for the first such cell in the file, if there is any."""
    columns = [column for column in features if column in scan.invalid]
    if not columns:
        return
    first_column = min(columns, key=lambda column: scan.invalid[column].first_row)
    first = scan.invalid[first_column]
    cell = first.examples[0]
    expected = "a number" if first.first_is_text else "finite"

    sentences = [
        f"Row {first.first_row}, column {scan.names[first_column]}: "
        f"{cell[: _LIMITS.quoted_length]!r} is not {expected}."
    ]
    if re.search(r"\d,\d", cell):
        sentences.append("If it is a number, use --decimal.")
    examples = [example for column in columns for example in scan.invalid[column].examples]
    sentences += _flags_that_read(examples, settings)
    sentences.append(f"Mend it, or leave the row out with --drop-rows={first.first_row}.")
    if not settings.wanted:
        sentences.append("Or name the column in --categorical or --drop-columns.")
    raise InputError(" ".join(sentences))


def _flags_that_read(cells: Iterable[str], settings: ReadSettings) -> list[str]:
    """Advice to strip the marks beside numbers, and to take the other cells as missing."""
    marks: set[str] = set()
    words = []
    for cell in dict.fromkeys(cells):
        if marked := _MARKED_NUMBER.fullmatch(cell):
            marks.update(mark for mark in marked.groups() if mark)
        elif "," not in cell and len(cell) < _LIMITS.na_length and cell != NO_VALUE:
            words.append(cell)

    advice = []
    if marks:
        flag = shlex.quote(",".join([*settings.strip_marks, *sorted(marks)]))
        advice.append(f"Use --strip-marks={flag} to ignore such marks beside numbers.")
    if words:
        flag = shlex.quote(",".join([*(settings.na_values or ()), *words[: _LIMITS.na_count]]))
        advice.append(f"Use --na-values={flag} if such cells are missing.")
    return advice
