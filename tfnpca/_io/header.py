"""Finds where a table starts among a file's first rows, and what its columns are called."""

import re
from collections import Counter
from itertools import accumulate

import numpy as np

from tfnpca._errors import InputError
from tfnpca._io.numbers import is_number, is_text
from tfnpca._io.table import Reading, Sheet, unnamed

Line = tuple[int, list[str]]  # a row's number in the file, and its cells
_WHICH = "so it could be names or data. Say which with --header=yes or --header=no."


def extent(cells: list[str]) -> int:
    """The row's length without its empty tail."""
    return next((i for i in range(len(cells), 0, -1) if cells[i - 1]), 0)


def numeric_columns(lines: list[Line]) -> list[int]:
    balance: Counter[int] = Counter()
    for _, cells in lines:
        for i, cell in enumerate(cells):
            balance[i] += 1 if is_number(cell) else -is_text(cell)
    return sorted(i for i, count in balance.items() if count > 0)


def _filled(cells: list[str]) -> list[str]:
    return list(filter(None, cells))


def _repeats(cells: list[str]) -> bool:
    return len(set(cells)) < len(cells)


def _table_lines(sample: list[Line], reading: Reading, notes: list[str]) -> list[Line]:
    """Drops the titles above the table, and makes one header of two rows that belong together."""
    body = sample[len(sample) // 2 :]
    usual = Counter(len(_filled(cells)) for _, cells in body).most_common(1)[0][0]
    numeric, named, start = numeric_columns(body), [], 0  # `named` rows could hold the names
    for i, (_, cells) in enumerate(sample if numeric else ()):
        probes, filled = [cells[j] for j in numeric if j < len(cells)], len(_filled(cells))
        numbers, texts = sum(map(is_number, probes)), sum(map(is_text, probes))
        heading = filled <= min(2, usual // 2) and is_text(cells[0])  # "Year:, 2020"
        if not heading and (numbers > texts or (not texts and filled == usual > 1)):
            start = named[-1] if named else i
            break
        wide = filled > min(max(1, usual // 2), usual - 1)
        if texts and wide and (filled == usual or cells[0][:1] != "#"):
            named.append(i)
    number, cells = sample[start]
    below = sample[start + 1 :]
    if start in named[1:]:
        above, upper = sample[named[-2]]
        lower = _filled(cells)
        proper = len(set(_filled(upper))) >= len(lower) and not any(map(is_number, upper))
        units = all(cell[0] in "([" for cell in lower) or (proper and _repeats(lower))
        if units and not any(map(is_number, lower)):
            notes.append(f"Left out as units: row {number} ({', '.join(lower[:5])}).")
            start, cells = named[-2], upper
        elif _repeats(lower) and not proper:
            notes.append(f"Joined rows {above} and {number} into the columns' names.")
            groups = accumulate(upper + [""] * len(cells), lambda last, cell: cell or last)
            start, cells = (
                named[-2],
                [c and f"{g} {c}" for g, c in zip(groups, cells, strict=False)],
            )
        elif proper and above == number - 1 and not re.match("#|.*:$", upper[0]):
            if not reading.header:
                raise InputError(
                    f"Rows {above} and {number} could each hold the names. For row {number}, use "
                    f"--skip-rows={above}. For row {above}, use --header=yes and mend row {number}."
                )
            start, cells, below = named[-2], upper, sample[start:]
    if start:
        notes.append(f"Left out as a title: what stands above row {sample[start][0]}.")
    return [(sample[start][0], cells), *below]


def _like_an_axis(cells: list[str], body: list[Line], columns: list[int]) -> bool:
    """Whether a row runs one way, as years or wavelengths do, and is unlike those below it."""
    rows = ([row[j] for j in columns if j < len(row)] for row in (cells, *(c for _, c in body)))
    known = [
        r for r in rows if sum(bool(re.fullmatch(r"-?\d+([.,]\d*)?", c)) for c in r) == len(columns)
    ]
    if len(known) < 5 or len(columns) < 2 or known[0] != [cells[j] for j in columns]:
        return False
    first, rest = np.split(np.char.replace(known, ",", ".").astype(float), [1])
    far = abs(first - rest.mean(0)) > 1.5 * np.ptp(rest, 0)
    whole = (first % 1 == 0) & ((rest % 1 != 0).mean(0) > 0.5) & (len(columns) > 2)
    years = (abs(first - 2000) < 100).all() and (abs(rest - 2000) > 100).any()
    return abs(np.sign(np.diff(first)).sum()) == len(columns) - 1 and (years or (far | whole).all())


def _has_header(first: Line, body: list[Line], notes: list[str]) -> bool:
    number, cells = first
    columns = [j for j in numeric_columns(body) if j < len(cells)]
    texts = [cells[j] for j in columns if is_text(cells[j])]
    numbers = [j for j in columns if is_number(cells[j])]
    if texts and len(numbers) > len(texts):
        raise InputError(f"Row {number} holds both text ({texts[0]!r}) and numbers, {_WHICH}")
    counted = [cells[j] for j in columns if j or cells[0]]  # pandas puts nothing above its index
    if len(columns) > 2 and counted == [str(i) for i in range(len(counted))]:
        notes.append(f"Row {number} counts from 0, so it is taken as names; see --header.")
        return True
    if not texts and _like_an_axis(cells, body, numbers):
        raise InputError(f"Row {number} holds numbers in order, unlike the rest, {_WHICH}")
    return bool(texts) or (not columns and not any(map(is_number, cells)))


def find_header(sample: list[Line], reading: Reading) -> tuple[Sheet, list[Line]]:
    """A sheet that has no chunks yet, and the lines of `sample` that are its data."""
    notes: list[str] = []
    first, *body = _table_lines(sample, reading, notes) if sample else [(0, [])]
    header = reading.header == "yes" if reading.header else _has_header(first, body, notes)
    if not (body := body if header else [first, *body]) or not sample:
        raise InputError("The file has no rows of data.")
    lengths = Counter(extent(cells) for _, cells in body)
    usual = lengths.most_common(1)[0][0]
    if not header:  # empty cells at the end still count, where every row has room for them
        width = max(usual, min(max(lengths), min(len(cells) for _, cells in body)))
        notes.append("There is no header (see --header), so the columns are column_1 and so on.")
        return Sheet(unnamed(width), (), has_header=False, notes=notes), body
    given = [" ".join(cell.split()) for cell in first[1][: extent(first[1])]]
    leading = [cells[0] for _, cells in body if extent(cells) >= usual]
    whole = all(re.fullmatch(r"\d+([.,]0)?", cell) for cell in leading)
    row_names = not _repeats(leading) and (whole or all(map(is_text, leading)))
    if row_names and len(first[1]) == len(given) == usual - 1:  # as R writes them
        notes.append(f"Row {first[0]} is one name short, so the first column is left unnamed.")
        given.insert(0, "")
    names = [name or fallback for name, fallback in zip(given, unnamed(len(given)), strict=True)]
    index = [j for j, name in enumerate(given) if re.fullmatch(r"Unnamed: 0(\.\d+)?", name)]
    index = sorted({*index, *[0] * (not given[0])}) if whole else []
    return Sheet(names, (), notes=notes, index_columns=index), body
