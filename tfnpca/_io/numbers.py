"""Numbers as people write them: either decimal mark, grouped thousands, and missing cells."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfnpca._core.errors import InputError
from tfnpca._core.names import plain
from tfnpca._io.table import Chunk

Mark = str | None
Line = tuple[int, list[str]]  # a row's number in the file, and its cells
CHOOSE = "Name the decimal mark with --decimal=point or --decimal=comma."
_MISSING_LABEL = ("", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "?")
SIGNS = ("--", *"-–—.:")  # a missing cell among numbers, and a category among text
_MISSING = ("none", *_MISSING_LABEL, *SIGNS)
_IN_BRACKETS = r"^\(([0-9.,][0-9.,' ]*)\)$"  # an accountant's negative number
_SPACES = " '\u2019\u00a0\u202f\u2009"
_WHOLE = "([0-9]+|[1-9][0-9]?[0-9]?([{1}" + _SPACES + "][0-9][0-9][0-9])+)"
_NUMBER = "(?i)^[+−-]?((" + _WHOLE + "([{0}][0-9]*)?|[{0}][0-9]+)(e[+−-]?[0-9]+)?|inf|infinity)$"
_POINT, _COMMA = _NUMBER.format(".", ","), _NUMBER.format(",", ".")
_EITHER = re.compile(f"{_POINT}|{_COMMA.removeprefix('(?i)')}")
_PATTERNS = {"point": _POINT, "comma": _COMMA, None: _NUMBER.format(".", "")}  # None: not proved


class Spelling(NamedTuple):
    """How a file writes its numbers."""

    decimal: Mark = None
    numeric: Collection[int] = ()  # the columns that hold mostly numbers
    marks: Sequence[str] = ()  # flags or units beside a number, to be ignored


class Form(NamedTuple):
    """Which cells of a file to give as blocks."""

    start: int
    width: int
    floats: Sequence[int] = ()  # these columns may come already parsed
    spelling: Spelling = Spelling()
    size: int = 0  # characters in a block of text, or 0 for what reads fastest


class Block(NamedTuple):
    """Consecutive rows, in columns of text or floats. `typed` has a workbook's stored numbers."""

    rows: np.ndarray
    columns: list[pa.Array]
    typed: np.ndarray | None = None  # [columns, rows], NaN elsewhere

    def only(self, keep: np.ndarray) -> "Block":
        if keep.all():
            return self
        typed = None if self.typed is None else self.typed[:, keep]
        return Block(self.rows[keep], [column.filter(keep) for column in self.columns], typed)

    def head(self, count: int) -> "Block":
        typed = None if self.typed is None else self.typed[:, :count]
        return Block(self.rows[:count], [column[:count] for column in self.columns], typed)

    def line(self, i: int) -> Line:
        return int(self.rows[i]), [plain(column[i].as_py()).strip() for column in self.columns]

    def joined(self, wanted: list[int], marks: Sequence[str]) -> pa.Array:
        """The cells to parse, as one array, since Arrow compiles a pattern anew for each call."""
        cells = pc.utf8_trim_whitespace(pa.concat_arrays([self.columns[j] for j in wanted]))
        if self.typed is not None:
            cells = pc.if_else(np.isnan(self.typed[wanted]).ravel(), cells, "")
        if not pc.all(pc.string_is_ascii(cells)).as_py():
            wide = pc.match_substring_regex(cells, "[\uff10-\uff19]")  # full-width digits
            cells = pc.if_else(wide, pc.utf8_normalize(cells, "NFKC"), cells)
        if marks:
            cells = pc.replace_substring_regex(cells, _beside(marks), r"\1")
        if pc.any(pc.starts_with(cells, "(")).as_py():
            cells = pc.replace_substring_regex(cells, _IN_BRACKETS, r"-\1")
        return cells

    def text(self, j: int, absent: Sequence[str]) -> list[str]:
        """A column's cells, with an empty one for each that is `absent`, in any case."""
        cells = pc.utf8_trim_whitespace(self.columns[j].cast(pa.string()).fill_null(""))
        missing = pc.is_in(pc.ascii_lower(cells), pa.array(absent))
        return pc.if_else(missing, "", cells).to_pylist()


def _beside(marks: Sequence[str]) -> str:
    """A pattern for a number, or the sign for a missing one, with `marks` before or after it."""
    any_mark = "|".join(re.escape(mark).replace("\\ ", " ") for mark in marks)
    return rf"^(?:{any_mark})? *([-+−(]?[0-9.,' ]*[0-9]\)?|[-:]) *(?:{any_mark})?$"


def without_marks(cell: str, marks: Sequence[str]) -> str:
    return re.sub(_beside(marks), r"\1", cell) if marks else cell


def in_brackets(cell: str) -> bool:
    return cell.startswith("(") and bool(re.match(_IN_BRACKETS, cell))


def is_number(cell: str) -> bool:
    """With either decimal mark."""
    return bool(_EITHER.match(cell))


def is_text(cell: str) -> bool:
    return cell.lower() not in _MISSING and not is_number(cell)


def _as_numbers(cells: pa.Array, decimal: Mark) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's value or NaN, and whether it is text: neither a number nor missing."""
    group = "." if decimal == "comma" else ","
    number = pc.match_substring_regex(cells, _PATTERNS[decimal])
    known = pc.or_(number, pc.is_in(pc.ascii_lower(cells), pa.array(_MISSING)))
    bare = pc.replace_substring(pc.if_else(number, cells, None), "−", "-")
    bare = pc.replace_substring_regex(bare, f"[{group}{_SPACES}]", "")
    values = pc.replace_substring(bare, ",", ".").cast(pa.float64())
    return values.to_numpy(False), ~np.array(known, bool)


def parse(block: Block, spelling: Spelling) -> Chunk:
    def text(j: int) -> list[str]:
        return block.text(j, _MISSING_LABEL + SIGNS if j in spelling.numeric else _MISSING_LABEL)

    values = np.empty((len(block.columns), len(block.rows)))
    texts = np.zeros(values.shape, bool)
    rest = [j for j, column in enumerate(block.columns) if column.type == pa.string()]
    for j in set(range(len(values))) - set(rest):
        values[j] = block.columns[j].to_numpy(False)
    if rest:
        if block.typed is None and set(rest).isdisjoint(spelling.numeric):
            # Words repeat, so each is tried only once.
            coded = pa.concat_arrays([block.columns[j] for j in rest]).dictionary_encode()
            words = Block(block.rows, [coded.dictionary]).joined([0], spelling.marks)
            places = coded.indices.to_numpy()
            found, is_word = (x[places] for x in _as_numbers(words, spelling.decimal))
        else:
            found, is_word = _as_numbers(block.joined(rest, spelling.marks), spelling.decimal)
        values[rest] = found.reshape(len(rest), -1)
        texts[rest] = is_word.reshape(len(rest), -1)
    values = values if block.typed is None else np.fmax(values, block.typed)
    return Chunk(block.rows, values.T, texts.T, text, block.columns.__getitem__)


def detect_decimal(
    block: Block, columns: list[int], spelling: Spelling, mark: Mark, notes: list[str]
) -> Mark:
    """The decimal mark that the cells prove, if any. `1,234` and `1.234` prove nothing."""

    def where(pattern: str) -> np.ndarray:
        return np.array(pc.match_substring_regex(cells, pattern)).reshape(len(columns), -1)

    def first(mask: np.ndarray) -> str:
        i, j = divmod(int(mask.T.argmax()), len(columns))
        return f"Row {block.rows[i]}: {cells[j * mask.shape[1] + i].as_py()!r}"

    for count in (-(-50_000 // len(columns)), 50 + 200_000 // len(columns)):  # few usually do
        cells = block.head(count).joined(columns, spelling.marks)
        point, comma = where(_POINT), where(_COMMA)
        if (point != comma).any():
            break
    if (point > comma).any() and (comma > point).any():
        found = f"{first(point > comma)}; {first(comma > point)}"
        raise InputError(f"The file mixes decimal marks ({found}). {CHOOSE}")
    if (point != comma).any():
        return "point" if (point > comma).any() else "comma"
    # Semicolons go with decimal commas, and commas and spaces with points. With any other
    # separator, 722 beside 1.030 looks like grouped thousands.
    hundreds = where("^-?[1-9][0-9][0-9]$").any(axis=1, keepdims=True)
    grouped = hundreds & (mark not in (",", " ")) | (mark == ";")
    if (doubt := point & (where(",") | where("[.]") & grouped)).any():
        raise InputError(f"{first(doubt)} could hold a decimal mark, or group thousands. {CHOOSE}")
    if (dotted := point & where("[.]")).any():
        notes.append(f"{first(dotted)} is read as a fraction. For thousands, use --decimal=comma.")
    return None
