"""Finds the table among rows of text cells: below any title, with or without a header."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice

import numpy as np

from tfnpca._data.numbers import detect_decimal, is_missing, is_number, parse, parse_column
from tfnpca._data.rows import chunk_rows
from tfnpca._data.table import Chunk, Reading, Sheet, plain, unnamed
from tfnpca._errors import InputError

Line = tuple[int, list[str]]  # a row's number in the file, and its cells
_SAMPLE_CELLS = 200_000
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?", re.IGNORECASE)


def _is_text(cell: str) -> bool:
    return not is_missing(cell) and not is_number(cell)


def _filled(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _extent(cells: list[str]) -> int:
    """The row's length without its empty tail."""
    return max((i + 1 for i, cell in enumerate(cells) if cell), default=0)


def _numeric_columns(lines: list[Line]) -> list[int]:
    balance: Counter[int] = Counter()
    for _, cells in lines[:200]:
        for i, cell in enumerate(cells):
            balance[i] += is_number(cell) - _is_text(cell)
    return sorted(i for i, count in balance.items() if count > 0)


def _first_row(sample: list[Line]) -> int:
    """Skips comments, titles and short "key: value" rows."""
    usual = Counter(_filled(cells) for _, cells in sample[-200:]).most_common(1)[0][0]
    numeric = _numeric_columns(sample[len(sample) // 2 :])
    for i, (_, cells) in enumerate(sample):
        texts = [j for j, cell in enumerate(cells) if _is_text(cell)]
        below = sample[i + 1][1] if i + 1 < len(sample) else []
        # A row of data has no text among its numbers, and nothing that looks like names below it.
        names_follow = _filled(below) >= _filled(cells) and not any(map(is_number, below))
        names_follow &= any(map(_is_text, below)) and bool(numeric)
        sparse = _filled(cells) < usual and (_filled(cells) == 1 or 2 * _filled(cells) <= usual)
        stray = bool(set(texts) & set(numeric)) or not any(map(is_number, cells))
        comment = cells[0].startswith("#") and _filled(cells) != usual
        if not (comment or (texts and sparse and stray) or (texts and names_follow)):
            return i
    return 0


def _has_header(first: Line, body: list[Line], notes: list[str]) -> bool:
    number, cells = first
    probes = [cells[i] for i in _numeric_columns(body) if i < len(cells)]
    texts, numbers = [c for c in probes if _is_text(c)], [c for c in probes if is_number(c)]
    if texts and len(numbers) > len(texts):
        raise InputError(
            f"Row {number} holds both text ({texts[0]!r}) and numbers, so it could be names or "
            "data. Say which with --header=yes or --header=no."
        )
    if not texts and len(probes) > 2 and probes == [str(i) for i in range(len(probes))]:
        notes.append(f"Row {number} counts from 0, so it is taken as names; see --header.")
        return True
    return bool(texts) or (not probes and not any(map(is_number, cells)))


def _chunks(lines: Iterable[Line], width: int, decimal: str, notes: list[str]) -> Iterator[Chunk]:
    def checked() -> Iterator[Line]:
        previous = None
        for line in lines:
            number, cells = line
            if len(cells) > width and _extent(cells) > width:
                raise InputError(
                    f"Row {number} has {_extent(cells)} cells, and the table has {width} columns. "
                    "Look for a stray separator, or for a name that the header lacks."
                )
            if previous:
                yield previous
            previous = number, (cells + [""] * width)[:width] if len(cells) != width else cells
        if previous and _TOTAL.fullmatch(next(filter(None, previous[1]))):
            notes.append(f"Left out row {previous[0]}, which holds totals.")
        elif previous:
            yield previous

    stream = checked()
    while part := list(islice(stream, min(chunk_rows(width), 4096))):
        yield _chunk(part, decimal)


def _chunk(lines: list[Line], decimal: str) -> Chunk:
    columns = list(zip(*(cells for _, cells in lines), strict=True))

    def numbers(wanted: list[int]) -> tuple[np.ndarray, np.ndarray]:
        values, is_text = zip(*(parse_column(columns[i], decimal) for i in wanted), strict=True)
        return np.stack(values, axis=1), np.stack(is_text, axis=1)

    def text(i: int) -> list[str]:
        return ["" if is_missing(cell) and cell.lower() != "none" else cell for cell in columns[i]]

    return Chunk(np.array([number for number, _ in lines]), numbers, text)


def _counts_rows(body: list[Line], decimal: str) -> bool:
    """Whether the first column is the index that pandas and R write."""
    values = [parse(cells[0], decimal) for _, cells in body]
    whole = all(value is not None and plain(value).isdecimal() for value in values)
    return whole and len(set(values)) == len(values)


def sheet_of(lines: Iterable[Line], reading: Reading, *, semicolons: bool = False) -> Sheet:
    """The table in `lines`. Its layout and decimal mark are judged from the first rows."""
    stream = ((n, cells) for n, raw in lines if any(cells := [cell.strip() for cell in raw]))
    sample = list(islice(stream, 50))
    if not sample:
        raise InputError("The file has no rows.")
    sample += islice(stream, _SAMPLE_CELLS // len(sample[-1][1]))
    notes, start = [], _first_row(sample)
    if start:
        notes.append(f"Skipped what stands above row {sample[start][0]}, as a title.")
    first, *body = sample[start:]
    header = reading.header == "yes" if reading.header else _has_header(first, body, notes)
    body = body if header else [first, *body]
    lengths = Counter(_extent(cells) for _, cells in body)
    width = _extent(first[1]) if header else max(max(lengths, key=lengths.__getitem__), 1)
    if not header:  # empty cells at the end still count, where every row has room for them
        width = max(width, min(max(lengths), min(len(cells) for _, cells in body)))
        notes.append("There is no header; the columns are called column_1, column_2 and so on.")
    names = unnamed(width)
    if header:
        given = [" ".join(cell.split()) for cell in first[1][:width]]
        names = [name or fallback for name, fallback in zip(given, names, strict=True)]
    chosen = reading.drop_columns
    skipped = {i for i, name in enumerate(names) if name in chosen or str(i + 1) in chosen}
    numeric = [i for i in _numeric_columns(body) if i not in skipped]
    cells = ((n, [row[i] for i in numeric if i < len(row)]) for n, row in body)
    decimal = reading.decimal or detect_decimal(cells, semicolons=semicolons)
    sheet = Sheet(names, _chunks(chain(body, stream), width, decimal, notes), header, notes=notes)
    if header and first[1][0] in ("", "Unnamed: 0") and body and _counts_rows(body, decimal):
        sheet.index_columns = [0]
    return sheet
