"""Guesses the separator of delimited text, by trying each on the first lines."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import TextIO

from tfnpca._core.errors import InputError
from tfnpca._io.parsing.decimal_mark import DECIMAL_ADVICE
from tfnpca._io.parsing.lines import read_lines
from tfnpca._io.parsing.numbers import is_number
from tfnpca._io.parsing.splitting import split_rows

# The first wins a tie. Commas, and then spaces, come last since they also occur within numbers.
_CANDIDATES = ("\t", ";", "|", ",")
_ONE_COLUMN = "\t"  # for a file that nothing splits


@dataclass(frozen=True)
class _SeparatorRule:
    """What is looked at, and how a candidate is scored.

    Attributes:
        max_lines: The lines that decide.
        max_characters: No more lines are read once they have this many characters,
        min_lines: provided that there are this many.
        long_line: Where lines are longer, only the cells in about this many characters are tried.
        long_header: Those cells are looked for in this many, since names are longer than numbers.
        scored_rows: The last rows, which are scored. Titles stand above them.
        scored_cells: The first cells of each, whose digits are counted.
        text_score: The score of even rows that hold no number. Numbers add up to 1.
        uniform_bonus: Added if every row, even the header, has one width. That is strong evidence,
            which only a title spoils.
    """

    max_lines: int = 200
    max_characters: int = 2**22
    min_lines: int = 4
    long_line: int = 2_000
    long_header: int = 100_000
    scored_rows: int = 50
    scored_cells: int = 100
    text_score: float = 0.01
    uniform_bonus: float = 0.9


_RULE = _SeparatorRule()


def first_lines(file: TextIO) -> list[str]:
    """The lines that decide the separator, with their ends."""
    lines: list[str] = []
    size = 0
    while len(lines) < _RULE.max_lines and (line := read_lines(file)):
        lines.append(line)
        size += len(line)
        if size > _RULE.max_characters and len(lines) >= _RULE.min_lines:
            break
    return lines


def declared_separator(lines: list[str]) -> str | None:
    """That of a first line such as `sep=;`, which Excel understands."""
    declaration = re.match(r'"?sep=(.)"?\s*$', lines[0], re.ASCII) if lines else None
    if declaration and declaration[1].isascii() and declaration[1] not in '"\0':
        return declaration[1]
    return None


def guess_separator(lines: list[str], decimal: str | None, notes: list[str]) -> str:
    """The candidate with the best score. `decimal` is the decimal mark, if the user gave it."""
    nonblank = [line.strip() for line in lines if line.strip()]
    with_digits = [line for line in nonblank if re.search(r"\d", line)]
    candidates = [mark for mark in _CANDIDATES if any(mark in line for line in lines)]
    has_spaces = any(" " in line or "\t\t" in line for line in _lower_half(with_digits))
    if has_spaces and not (candidates and _is_one_line_of_words(nonblank)):
        candidates.append(" ")

    scores = {candidate: _score(lines, candidate) for candidate in candidates}
    if not any(scores.values()):
        return _ONE_COLUMN
    best = max(scores, key=lambda candidate: scores[candidate])
    if best == "," and _commas_are_decimal(nonblank, with_digits, decimal, notes):
        return _ONE_COLUMN
    return best


def _is_one_line_of_words(nonblank: list[str]) -> bool:
    """Then it is a header, and a number between spaces, as in `Delta 15 N`, is part of a name."""
    if len(nonblank) != 1:
        return False
    words = nonblank[0].split()
    return 2 * sum(map(is_number, words)) < len(words)


def _lower_half(lines: list[str]) -> list[str]:
    return lines[len(lines) // 2 :]


def _score(lines: list[str], separator: str) -> float:
    """How well this separator gives all the rows one width, and isolates their numbers."""
    text = "".join(line[: _RULE.max_characters] for line in _shortened(lines, separator))
    rows = [row.cells for row in split_rows(text, separator).rows if any(row.cells)]
    if not rows:
        return 0
    scored = rows[-_RULE.scored_rows :]
    width, even_rows = Counter(len(row) for row in scored).most_common(1)[0]
    if width == 1:
        return 0

    even = [row[: _RULE.scored_cells] for row in scored if len(row) == width]
    cells = [cell.strip() for row in even for cell in row]
    numbers = [cell for cell in cells if is_number(cell)]
    share_in_numbers = _count_digits(numbers) / max(_count_digits(cells), 1)
    score = even_rows / len(scored) * (_RULE.text_score + share_in_numbers)
    if share_in_numbers > 0 and all(len(row) == width for row in rows):
        score += _RULE.uniform_bonus
    return score


def _count_digits(cells: list[str]) -> int:
    return sum(map(str.isdigit, "".join(cells)))


def _shortened(lines: list[str], separator: str) -> list[str]:
    """Cuts the lines of a wide table, all to the same number of cells."""
    body = _lower_half(lines)
    if min(len(line) for line in body) <= _RULE.long_line:
        return lines
    count = max(2, min(line[: _RULE.long_line].count(separator) for line in body))
    split_at = None if separator == " " else separator  # None splits at any run of spaces
    shortened = []
    for line in lines:
        cells = line[: _RULE.long_header].split(split_at, count)[:count]
        shortened.append(separator.join(cells).rstrip("\n") + "\n")
    return shortened


def _commas_are_decimal(
    nonblank: list[str], with_digits: list[str], decimal: str | None, notes: list[str]
) -> bool:
    """Whether lines such as `1,5` are one column of fractions, and not two of integers."""
    ambiguous = [line for line in with_digits if re.fullmatch(r"-?\d+(,\d+)?", line)]
    if 2 * len(ambiguous) <= len(with_digits):
        return False
    if decimal:
        return decimal != "point"
    first = nonblank.index(ambiguous[0])
    doubt = f"{ambiguous[0]!r} could be two columns, or one with a fraction. {DECIMAL_ADVICE}"
    line_above = nonblank[max(first - 1, 0)]
    if "," not in line_above:  # a header of one name
        raise InputError(doubt)
    if first == 0:  # there is no header to tell
        notes.append(doubt)
    return False
