"""Finds the table among rows of text cells: below any title, with or without a header."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice

import numpy as np

from tfnpca._errors import InputError
from tfnpca._io.numbers import detect_decimal, is_missing, is_number, parse, parse_column
from tfnpca._io.table import Chunk, Reading, Sheet, plain, unnamed
from tfnpca._rows import chunk_rows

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


def _without_preamble(sample: list[Line], notes: list[str]) -> list[Line]:
    """Drops the titles and comments above the table, and any row of units below its header."""
    body = sample[len(sample) // 2 :]
    usual = Counter(_filled(cells) for _, cells in body).most_common(1)[0][0]
    numeric = _numeric_columns(body)

    def is_data(cells: list[str]) -> bool:
        probes = [cells[i] for i in numeric if i < len(cells)]
        numbers, texts = sum(map(is_number, probes)), sum(map(_is_text, probes))
        heading = _filled(cells) <= min(2, usual // 2) and _is_text(cells[0])  # "Year:, 2020"
        return not heading and (numbers > texts or (not texts and _filled(cells) == usual > 1))

    data = next((i for i, (_, cells) in enumerate(sample) if is_data(cells)), 0) if numeric else 0
    wide = [i for i in range(data) if _filled(sample[i][1]) > min(max(1, usual // 2), usual - 1)]
    wide = [i for i in wide if _filled(sample[i][1]) == usual or sample[i][1][0][:1] != "#"]
    start = wide[-1] if wide else data
    kept = sample[start:]
    if len(wide) > 1 and _looks_like_units([cell for cell in kept[0][1] if cell]):
        notes.append(f"Skipped row {kept[0][0]}, as units.")
        start = wide[-2]
        kept[0] = sample[start]
    if start:
        notes.append(f"Skipped what stands above row {kept[0][0]}, as a title.")
    return kept


def _looks_like_units(cells: list[str]) -> bool:
    return len(set(cells)) < len(cells) or all(cell[0] in "([" for cell in cells)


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
    notes: list[str] = []
    first, *body = _without_preamble(sample, notes)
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
    numbers = ((n, [row[i] for i in numeric if i < len(row)]) for n, row in body)
    decimal = reading.decimal or detect_decimal(numbers, semicolons=semicolons)
    sheet = Sheet(names, _chunks(chain(body, stream), width, decimal, notes), header, notes=notes)
    if header and first[1][0] in ("", "Unnamed: 0") and body and _counts_rows(body, decimal):
        sheet.index_columns = [0]
    return sheet
