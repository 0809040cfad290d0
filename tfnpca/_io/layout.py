"""Finds the table among the cells of text or of a workbook: where it starts, and its names.

One rule does most of it. The lower half of the first rows gives each column a type, and the data
starts at the first row whose cells have those types. The full rows of text above it are headers.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate, islice

import numpy as np

from tfnpca._columns.roles import is_date
from tfnpca._core.errors import InputError
from tfnpca._core.names import listed, natural_order, unnamed
from tfnpca._io.body import block_of, data_chunks, extent, shown
from tfnpca._io.numbers import (
    Block,
    Form,
    Line,
    Spelling,
    detect_decimal,
    in_brackets,
    is_number,
    is_text,
    parse,
    without_marks,
)
from tfnpca._io.settings import ReadSettings
from tfnpca._io.table import Chunk, Table

Blocks = Callable[[Form], Iterator[Block]]

SAMPLE_ROWS = 200  # decide the layout
_TYPED_CELLS = 5_000  # of these decide the columns' types
_DECIMAL_SIZE = 2**21  # characters, among which the decimal mark is looked for
_DATED_COLUMNS = 50  # the first columns of text, among which dates are looked for
_UNIT = re.compile(r"[(\[].*[)\]]$|([kcmµn]?[mgls]|%|°[CF]?|h|min|[-–—])$")
_NAMES_OR_DATA = "so it could be names or data. Say which with --header=yes or --header=no."


def _filled(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _columns_mostly(lines: list[Line], has_type: Callable[[str], bool]) -> list[int]:
    """The columns in which more cells have this type than hold other text."""
    step = 1 + min(sum(len(cells) for _, cells in lines) // _TYPED_CELLS, len(lines) // 8)
    balance: Counter[int] = Counter()
    for _, cells in lines[::step]:
        balance.update({j: has_type(cell) or -is_text(cell) for j, cell in enumerate(cells)})
    return sorted(+balance)


@dataclass(frozen=True)
class _Types:
    """What a row of data looks like."""

    numeric: list[int]
    dates: list[int]
    labels: set[tuple[int, str]]  # cells of the other columns, each with its column
    filled: int  # the usual number of cells that are not empty

    @classmethod
    def of(cls, lines: list[Line]) -> "_Types":
        numeric = _columns_mostly(lines, is_number)
        others = set(range(len(lines[-1][1]))) - set(numeric)
        labels = {(j, row[j]) for _, row in lines[1:] for j in others if j < len(row) and row[j]}
        few = sorted(others)[:_DATED_COLUMNS]
        texts = [(number, [row[j] for j in few if j < len(row)]) for number, row in lines]
        dates = [few[k] for k in _columns_mostly(texts, is_date)]
        filled = Counter(_filled(cells) for _, cells in lines).most_common(1)[0][0]
        return cls(numeric, dates, labels, filled)

    def count(self, cells: list[str], test: Callable[[str], bool]) -> int:
        """Among the cells of the numeric columns."""
        return sum(test(cells[j]) for j in self.numeric if j < len(cells))

    def is_misnamed(self, cells: list[str]) -> bool:
        """Whether a word stands where a date should, or the first cell ends as a caption does."""
        texts = (cells[j] for j in self.dates if j < len(cells) and is_text(cells[j]))
        is_caption = cells[0].endswith(":") and is_text(cells[0])
        is_caption = is_caption and not any(label.endswith(":") for _, label in self.labels)
        return is_caption or not all(map(is_date, texts))

    def is_data(self, cells: list[str], *, below_names: bool) -> bool:
        filled = _filled(cells)
        is_short = 2 * filled <= self.filled or cells[0].endswith(":")
        if filled <= 2 and is_text(cells[0]) and is_short:  # a title, such as `Year:,2020`
            return below_names and is_date(cells[0])
        numbers, texts = self.count(cells, is_number), self.count(cells, is_text)
        if numbers > texts or (not texts and filled == self.filled > 1):
            return True
        # Its other cells can show that it is data, with a typo or an unknown mark among numbers.
        is_dated = any(is_date(cells[j]) for j in self.dates if j < len(cells))
        is_likely = numbers and (numbers == texts or self.labels.intersection(enumerate(cells)))
        return below_names and bool(is_dated or is_likely)

    def could_be_names(self, cells: list[str]) -> bool:
        filled = _filled(cells)
        is_wide = filled > min(max(1, self.filled // 2), self.filled - 1)
        is_comment = cells[0].startswith("#") and filled != self.filled
        return is_wide and not is_comment and self.count(cells, is_text) > 0


def _start_of_data(sample: list[Line], types: _Types) -> tuple[list[int], int]:
    """The positions of the rows that could be names, and of the first row below them all."""
    if not types.numeric:  # a table of labels starts at its first row that is more than half full
        for i, (_, cells) in enumerate(sample):
            is_wide = 2 * _filled(cells) > types.filled and not cells[0].startswith("#")
            if is_wide or _filled(cells) == types.filled:
                return [], i
    headers: list[int] = []
    misnamed = None  # such rows are data, unless names follow them
    for i, (_, cells) in enumerate(sample):
        if types.is_data(cells, below_names=bool(headers)):
            if not types.is_misnamed(cells):
                return headers, i if misnamed is None else misnamed
            misnamed = i if misnamed is None else misnamed
        elif types.could_be_names(cells):
            headers.append(i)
            misnamed = None
    return (headers, misnamed) if misnamed is not None else ([], 0)


def _one_header(headers: list[Line], reading: ReadSettings, notes: list[str]) -> tuple[Line, int]:
    """The names among several rows of text, and the number of the last row that is no data."""
    number, lower = headers[-1]
    known = set(reading.wanted or ())
    if known and known <= set(lower):  # a model's names settle any doubt
        return headers[-1], number
    above, upper = headers[-2]
    words = list(filter(None, lower))
    distinct_above = len(set(upper) - {""})
    upper_is_full = distinct_above >= len(words) and not any(map(is_number, upper))
    repeats = len(set(words)) < len(words) and not any(map(is_number, words))
    some_units = len(words) < distinct_above and all(map(_UNIT.match, words))
    upper_names = upper_is_full or bool(known & set(upper))
    if all(word[0] in "([" for word in words) or ((repeats or some_units) and upper_names):
        notes.append(f"Left out as units: row {number} ({listed(words, 5)}).")
        return headers[-2], number
    if repeats:
        notes.append(f"Joined rows {above} and {number} into the columns' names.")
        groups: Iterable[str] = accumulate(
            upper + [""] * len(lower), lambda last, group: group or last
        )
        pairs = zip(groups, lower, strict=False)
        return (above, [name and f"{group} {name}" for group, name in pairs]), number
    if not upper_is_full or above != number - 1 or re.match("#|.*:", upper[0]):
        return headers[-1], number  # what stands above is a title
    if reading.header:
        return headers[-2], above
    for line in headers if known else ():
        if known <= set(line[1]):
            notes.append(
                f"Left out as further names: what stands below row {line[0]}, to {number}."
            )
            return line, number
    if known & set(words):
        return headers[-1], number
    run = [line for k, line in enumerate(headers[::-1]) if line[0] == number - k][::-1]
    top = run[0][0]
    rows = f"{top} and {number}" if top == above else f"{top} to {number}"
    below = f"{number}" if top == above else f"{top + 1}-{number}"
    raise InputError(
        f"Rows {rows} could each be names. {shown(run)} "
        f"Use --drop-rows={below} for row {top}, or --skip-rows={above} for row {number}."
    )


def _is_units(cells: list[str], types: _Types, reading: ReadSettings) -> bool:
    """Of the row below the names. A dash is the unit of a pure number, or a missing cell."""
    units = {j: cell for j, cell in enumerate(cells) if cell}
    if not any(map(is_text, units.values())) and reading.drop_rows == "none":
        return False
    in_place = len(cells) > 1 and set(units) <= set(types.numeric)
    return in_place and all(map(_UNIT.match, units.values()))


def _below_titles(
    sample: list[Line], types: _Types, reading: ReadSettings, notes: list[str]
) -> list[Line]:
    """The table's rows, of which only the first may be a header."""
    headers, start = _start_of_data(sample, types)
    if reading.transpose:  # rows of text below the names become columns
        start = headers[0] if headers else start
        headers = []
    if len(headers) > 1:
        names, last = _one_header([sample[i] for i in headers], reading, notes)
        table = [names, *(line for line in sample if line[0] > last)]
    else:
        table = sample[headers[0] if headers else start :]
        if headers and len(table) > 2 and _is_units(table[1][1], types, reading):
            number, cells = table.pop(1)
            notes.append(f"Left out as units: row {number} ({listed([*filter(None, cells)], 5)}).")
    if table[0][0] > sample[0][0]:
        notes.append(f"Left out as a title: what stands above row {table[0][0]}.")
    return table


def _is_an_axis(rows: list[list[str]]) -> bool:
    """Whether the first row runs one way, as years or wavelengths do, and is unlike the rest."""
    plain = [[cell.replace(",", ".") for cell in row] for row in rows]
    block = block_of(list(enumerate(plain)), len(rows[0]), ReadSettings())
    values = parse(block, Spelling("point")).values
    first = values[0]
    rest = values[1:][np.isfinite(values[1:]).all(axis=1)]
    if len(rest) < 4 or abs(np.sign(np.diff(first)).sum()) != len(first) - 1:
        return False
    is_far = abs(first - rest.mean(0)) > 1.5 * np.ptp(rest, 0)
    only_whole_row = (first % 1 == 0) & ((rest % 1 != 0).mean(0) > 0.5) & (len(first) > 2)
    only_years = abs(first - 2000).max() < 100 < abs(rest - 2000).max()
    return bool((is_far | only_whole_row).all() or only_years)


def _has_header(lines: list[Line], reading: ReadSettings, notes: list[str]) -> bool:
    number, cells = lines[0]
    columns = [j for j in _columns_mostly(lines[1:], is_number) if j < len(cells)]
    texts = [cells[j] for j in columns if is_text(cells[j])]
    numbers = [j for j in columns if is_number(cells[j])]
    if texts and len(numbers) > len(texts):
        doubt = f"Row {number} holds both text ({texts[0]!r}) and numbers"
        raise InputError(f"{doubt}, {_NAMES_OR_DATA} {shown(lines[:3])}")
    counted = [cells[j] for j in columns if j or cells[0]]  # pandas puts nothing above its index
    if len(columns) > 2 and counted == [str(i) for i in range(len(counted))]:
        notes.append(f"Row {number} counts from 0, so it is taken as names; see --header.")
        return True
    rows = [[row[j] for j in numbers[:4096] if j < len(row)] for _, row in lines]
    if not texts and len(numbers) > 1 and _is_an_axis(rows):
        if reading.applies_a_model:  # unless it names the model's columns, it is an odd row
            return bool(set(reading.wanted or ()) & {cells[j] for j in numbers})
        doubt = f"Row {number} holds numbers in order, unlike the rest"
        raise InputError(f"{doubt}, {_NAMES_OR_DATA} {shown(lines[:3])}")
    if columns or any(map(is_number, cells)):
        return bool(texts)
    below = {pair for _, row in lines[1:] for pair in enumerate(row) if pair[1]}
    return 2 * len(below & set(enumerate(cells))) <= len(cells)  # labels recur, and names do not


def _has_row_names(header: Line, body: list[Line], is_index: bool, reading: ReadSettings) -> bool:
    """Whether the header is one name short, as R writes it above row names that `is_index`."""
    width = len(header[1])
    usual = Counter(len(cells) for _, cells in body).most_common(1)[0][0]
    fills_last = any(extent(cells) == width + 1 for _, cells in body)
    if width != extent(header[1]) or usual <= width or (usual > width + 1 and not fills_last):
        return False
    if reading.row_names == "yes" or (is_index and fills_last):
        return True
    if is_index and not reading.row_names:
        raise InputError(
            "The rows have one more cell than the header, and their last is empty. "
            f"{shown([header, *body[:2]])} Use --row-names=yes if the first column has no name, "
            "or --row-names=no if each row only ends in a separator."
        )
    return False


def _named(header: Line | None, body: list[Line], reading: ReadSettings, notes: list[str]) -> Table:
    """A sheet that has its names, and no chunks yet."""
    rows = [cells for _, cells in body]
    lengths = Counter(map(extent, rows))
    usual = lengths.most_common(1)[0][0]
    if header is None:  # empty cells at the end still count, where every row has room for them
        notes.append("There is no header (see --header), so the columns are column_1 and so on.")
        return Table(unnamed(max(usual, min(max(lengths), *map(len, rows)))), notes=notes)
    given = [" ".join(cell.split()) for cell in header[1][: extent(header[1])]]
    leading = [cells[0] for cells in rows if extent(cells) >= usual]
    are_whole = all(re.fullmatch(r"\d+([.,]0)?", cell) for cell in leading)
    are_distinct = reading.transpose or len(set(leading)) == len(leading)
    are_names = are_distinct and all(map(is_text, leading))
    are_numbers = are_whole and leading == sorted(set(leading), key=natural_order)
    if _has_row_names(header, body, are_names or are_numbers, reading):
        notes.append("The header is one name short, so the first column is taken as row names.")
        given.insert(0, "")
    index = [j for j, n in enumerate(given) if re.match(r"Unnamed: 0\b", n) or not (j or n)]
    names = [name or fallback for name, fallback in zip(given, unnamed(len(given)), strict=True)]
    return Table(names, notes=notes, header=given, index_columns=index if are_whole else [])


def _sample(lines: Iterable[Line], reading: ReadSettings) -> tuple[list[Line], list[int]]:
    """The first rows that hold anything, and the numbers of the empty ones among them."""
    empty = []

    def rows_with_cells() -> Iterator[Line]:
        for number, cells in lines:
            if number <= reading.skip_rows or not reading.keeps(np.array([number]))[0]:
                continue
            if any(stripped := list(map(str.strip, cells))):
                yield number, stripped
            else:
                empty.append(number)

    filled = rows_with_cells()
    sample = list(islice(filled, 16))
    if not sample:
        raise InputError("The file has no rows.")
    # A wide table gives fewer, by the number of their cells.
    sample += islice(filled, min(34, 200_000 // len(sample[-1][1])))
    sample += islice(filled, min(SAMPLE_ROWS - 50, 20_000 // len(sample[-1][1])))
    return sample, empty


def _respelled(sample: list[Line], reading: ReadSettings) -> list[Line]:
    """With the user's marks and an accountant's brackets in the forms that the rules know."""
    absent = set(filter(is_text, reading.na_values or ()))
    # Right below the names, (1) and (2) only number the columns.
    has_brackets = any(any(map(in_brackets, cells)) for _, cells in sample[len(sample) // 2 :])
    if not (absent or has_brackets or reading.strip_marks):
        return sample

    def respell(cell: str) -> str:
        bare = without_marks(cell, reading.strip_marks)
        if has_brackets and in_brackets(bare):
            return f"-{bare[1:-1]}"
        return "NA" if cell in absent else bare

    return [(number, list(map(respell, cells))) for number, cells in sample]


def sheet_of(
    lines: Iterable[Line], blocks: Blocks, reading: ReadSettings, notes: list[str]
) -> Table:
    """The table that starts in `lines`. Its first rows decide its layout and its decimal mark."""
    sample, empty = _sample(lines, reading)
    sample = _respelled(sample, reading)
    types = _Types.of(sample[len(sample) // 2 :])
    table = _below_titles(sample, types, reading, notes)
    has_header = reading.header == "yes" if reading.header else _has_header(table, reading, notes)
    body = table[has_header:]
    if not body:
        raise InputError("The file has no rows below its header.")
    sheet = _named(table[0] if has_header else None, body, reading, notes)
    width = len(sheet.names)
    numeric = {j for j in _columns_mostly(body, is_number) if j < width}
    parsed = set(numeric)
    if not reading.transpose:
        parsed -= set(map(Table(sheet.names).locate, reading.drop_columns))
    start = body[0][0]
    above = max((number for number, _ in sample if number < start), default=start)
    start = min((number for number in empty if above < number < start), default=start)
    spelling = Spelling(reading.decimal, numeric, reading.strip_marks)
    if not reading.decimal and parsed:
        first = next(b for b in blocks(Form(start, width, size=_DECIMAL_SIZE)) if len(b.rows))
        decimal = detect_decimal(first, sorted(parsed), spelling, reading.separator, notes)
        spelling = spelling._replace(decimal=decimal)
    misnamed = []
    for number, cells in body[: len(body) // 2] if types.numeric else ():
        if not (types.is_misnamed(cells) and types.count(cells, is_number)):
            break
        misnamed.append(number)

    def chunks(spelled: Collection[int]) -> Iterator[Chunk]:
        form = Form(start, width, sorted(parsed.difference(spelled)), spelling)
        return data_chunks(blocks(form), spelling, sheet, reading, misnamed)

    sheet.chunks = chunks
    sheet.separator = reading.separator
    sheet.decimal = spelling.decimal
    return sheet
