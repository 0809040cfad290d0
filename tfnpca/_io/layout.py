"""Turns the cells of text or of a workbook into a table, without the rows that are not data."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice, pairwise, takewhile
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfnpca._errors import InputError
from tfnpca._io.header import Line, extent, find_header, numeric_columns
from tfnpca._io.numbers import MISSING, detect_decimal, parse
from tfnpca._io.table import Chunk, Reading, Sheet

_REMARK = re.compile(r"(?i)#(?!n/a$)|[%*]|[^\W\d][\w ]*:( |$)")  # or "Source: own survey"
_SURE = (
    r"totale?s?|sum|summe|somme|gesamt|mean|average|avg|median|mittelwert|moyenne|std|st\.? ?dev"
)
_UNSURE = r"min|max|minimum|maximum|count|n|sd|variance|all|overall|\d\d%"  # alone, may be data
_SUMMARY = re.compile(rf"(?i)(grand |sub)?((?P<sure>{_SURE})|{_UNSURE})[.:]?( \(.*\))?")


class Block(NamedTuple):
    """Consecutive rows, as text. Where `typed` is not NaN, it holds the cell's true value."""

    rows: np.ndarray
    columns: list[pa.Array]
    typed: np.ndarray | None = None

    def unparsed(self) -> list[pa.Array]:
        if self.typed is None:
            return self.columns
        pairs = zip(np.isnan(self.typed).T, self.columns, strict=True)
        return [pc.if_else(untyped, column, None) for untyped, column in pairs]


def block_of(lines: Iterable[Line], width: int) -> Block:
    """Evens out rows of any length."""
    numbers, rows = [], []
    for number, cells in lines:
        if cells and (len(cells) < width or extent(cells) > width) and _REMARK.match(cells[0]):
            cells = [" ".join(cells)]
        if extent(cells) > width:
            raise InputError(
                f"Row {number} has {extent(cells)} cells, and the table has {width} columns. Look "
                "for a stray separator or a missing name, or use --separator or --skip-rows."
            )
        numbers.append(number)
        rows.append([cell or None for cell in cells[:width]] + [None] * (width - len(cells)))
    return Block(np.array(numbers), [pa.array(c, pa.string()) for c in zip(*rows, strict=True)])


def _sums_up(values: np.ndarray, i: int, named: bool) -> bool:
    """Whether row `i` is the sum of the others or, if it has a name, their mean."""
    row, rest = values[i], np.ma.masked_invalid(np.delete(values, i, 0))
    used = np.isfinite(row) & (rest.count(0) > 3) & (rest.std(0).filled(0) > 0)
    row, rest = row[used], rest[:, used]
    total, mean = ((abs(row - x) < 0.01 * rest.std(0)).all() for x in (rest.sum(0), rest.mean(0)))
    if len(row) > 1 and total and (abs(row) > abs(rest).max(0)).any():
        return True
    return bool(len(row) > 2 and mean and named)


def _summaries(chunk: Chunk, names: list[str], ends: list[int]) -> set[int]:
    """The rows that sum up the others. `ends` has 1 for the table's top, and -1 for its bottom."""
    numeric = ~np.isnan(chunk.values).all(axis=1)
    rows = [i for i, name in enumerate(names) if numeric[i] or _SUMMARY.fullmatch(name)]
    found = set()
    for step in ends:
        matches = ((i, _SUMMARY.fullmatch(names[i])) for i in rows[::step])
        run = dict(takewhile(lambda pair: pair[1], matches))
        sure = [names[i] for i, match in run.items() if match and match["sure"]]
        if any(names.count(name) == 1 or "total" in name.lower() for name in sure):  # or a class
            found |= set(run)
    rows = [i for i in rows if i not in found]
    if len(ends) == 2 and len(rows) > 4:  # the table is all here, so arithmetic can tell too
        named = chunk.is_text[rows].any(axis=1)
        found |= {rows[i] for i in (0, -1) if _sums_up(chunk.values[rows], i, named[i])}
    return found


def _chunk(block: Block, decimal: str | None) -> Chunk:
    values, is_text = parse(block.unparsed(), decimal)
    if block.typed is not None:
        values = np.where(np.isnan(block.typed), values, block.typed)

    def text(j: int) -> list[str]:
        cells = pc.utf8_trim_whitespace(block.columns[j].fill_null(""))
        absent = pa.array([word for word in MISSING if word != "none"])  # "none" is often a label
        return list(pc.if_else(pc.is_in(pc.ascii_lower(cells), absent), "", cells).to_pylist())

    return Chunk(block.rows, values, is_text, text)


def data_chunks(
    blocks: Iterable[Block], decimal: str | None, numeric: list[int], sheet: Sheet
) -> Iterator[Chunk]:
    left: dict[int, tuple[str, str]] = {}  # for a row's number, the reason and its first cell
    for count, (block, following) in enumerate(pairwise(chain(blocks, [None]))):
        assert block is not None
        chunk, rows = _chunk(block, decimal), block.rows.tolist()
        ends = [1] * (not count) + [-1] * (following is None)
        bare = np.flatnonzero(np.isnan(chunk.values).all(axis=1)).tolist()
        if ends or bare:
            names = [(name or "").strip() for name in pc.coalesce(*block.columns).to_pylist()]
            left |= {rows[i]: ("a summary", names[i]) for i in _summaries(chunk, names, ends)}
            filled = sum(np.asarray(column.is_valid()) for column in block.columns)
            for i in bare:
                lone = filled[i] == 1 < len(block.columns) and chunk.is_text[i].any()
                lone &= rows[i] - 1 in left or chunk.is_text[i, numeric].any()
                if lone or _REMARK.match(names[i]) or not (names[i] or chunk.is_text[i].any()):
                    left.setdefault(rows[i], ("a remark" if names[i] else "blank", names[i]))
            if not (keep := np.array([row not in left for row in rows])).any():
                continue
            if not keep.all():
                typed = None if block.typed is None else block.typed[keep]
                block = Block(block.rows[keep], [c.filter(keep) for c in block.columns], typed)
                chunk = _chunk(block, decimal)
        yield chunk
    for reason in ("a summary", "a remark", "blank"):
        found = sorted((row, name) for row, (why, name) in left.items() if why == reason)
        sheet.left_out(reason, [f"row {row}" + f" ({n[:30]!r})" * bool(n) for row, n in found])


def sheet_of(
    lines: Iterable[Line],
    blocks_from: Callable[[int, int], Iterator[Block]],
    reading: Reading,
    separator: str = "",
) -> Sheet:
    """The table that starts in `lines`. `blocks_from(row, width)` gives all from that row on."""
    filled = (line for line in lines if line[0] > reading.skip_rows and any(line[1]))
    sample = list(islice(filled, 50))
    sample += islice(filled, min(150, 20_000 // len(sample[-1][1])) if sample else 0)
    sheet, body = find_header(sample, reading)
    blocks = blocks_from(body[0][0], len(sheet.names))
    first, decimal = next(blocks), reading.decimal
    numeric = [j for j in numeric_columns(body) if j < len(sheet.names)]
    dropped = set(map(Sheet(sheet.names, ()).locate, reading.drop_columns))
    if not decimal and (judged := [j for j in numeric if j not in dropped]):
        columns, count = first.unparsed(), 200_000 // len(judged) + 1
        cells = [columns[j][:count] for j in judged]
        decimal = detect_decimal(cells, first.rows[:count], separator, sheet.notes)
    sheet.chunks = data_chunks(chain([first], blocks), decimal, numeric, sheet)
    return sheet
