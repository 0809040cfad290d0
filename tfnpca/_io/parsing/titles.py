"""Finds where a table starts, below any titles, and leaves it at most one header row.

The data starts at the first row whose cells have the columns' types. The full rows of text above
it could be headers. If there are several, they may be names and units, or groups and names.
"""

import re
from typing import NamedTuple

from tfnpca._core.errors import InputError
from tfnpca._core.names import listed
from tfnpca._io.parsing.numbers import is_number, is_text
from tfnpca._io.parsing.row_types import RowTypes
from tfnpca._io.parsing.rows import Row, preview
from tfnpca._io.settings import ReadSettings

_UNIT = re.compile(r"[(\[].*[)\]]$|([kcmµn]?[mgls]|%|°[CF]?|h|min|[-–—])$")
_LISTED_UNITS = 5  # in the note about them


class _Header(NamedTuple):
    names: Row
    last_row: int  # the number of the last row that is not data


def without_titles(
    sample: list[Row], types: RowTypes, settings: ReadSettings, notes: list[str]
) -> list[Row]:
    """The table's rows, of which only the first may be a header."""
    headers, data_start = _find_start(sample, types)
    start = headers[0] if headers else data_start
    if not headers or settings.transpose:  # transposed, further rows of text become columns
        rows = sample[start:]
    elif len(headers) == 1:
        rows = sample[start:]
        if len(rows) > 2 and _is_row_of_units(rows[1], types, settings):
            _note_units(rows.pop(1), notes)
    else:
        header = _choose_header([sample[i] for i in headers], settings, notes)
        rows = [header.names] + [row for row in sample if row.number > header.last_row]

    if rows[0].number > sample[0].number:
        notes.append(f"Left out as a title: what stands above row {rows[0].number}.")
    return rows


def _find_start(sample: list[Row], types: RowTypes) -> tuple[list[int], int]:
    """The positions of the rows that could be headers, and of the first row below them all."""
    if not types.numeric_columns:  # such a table starts at its first row that is over half full
        for position, row in enumerate(sample):
            count = len(row.nonempty)
            is_wide = 2 * count > types.usual_count and not row.cells[0].startswith("#")
            if is_wide or count == types.usual_count:
                return [], position

    headers: list[int] = []
    start = None
    for position, row in enumerate(sample):
        if types.is_data(row, is_below_header=bool(headers)):
            if start is None:
                start = position
            if not types.has_caption(row):
                break
        elif types.could_be_header(row):
            headers.append(position)
            start = None  # so the rows with captions above it were not data
    return ([], 0) if start is None else (headers, start)


def _is_row_of_units(row: Row, types: RowTypes, settings: ReadSettings) -> bool:
    """For the row below the header. A dash is the unit of a pure number, or a missing value."""
    if settings.doubtful_rows_are_data and not any(map(is_text, row.nonempty)):
        return False
    columns = {column for column, cell in enumerate(row.cells) if cell}
    is_above_numbers = len(row.cells) > 1 and columns.issubset(types.numeric_columns)
    return is_above_numbers and all(map(_UNIT.match, row.nonempty))


def _note_units(row: Row, notes: list[str]) -> None:
    notes.append(f"Left out as units: row {row.number} ({listed(row.nonempty, _LISTED_UNITS)}).")


def _choose_header(headers: list[Row], settings: ReadSettings, notes: list[str]) -> _Header:
    """The columns' names, from two or more rows that could each hold them."""
    upper, lower = headers[-2:]
    model_names = set(settings.wanted or ())
    if model_names and model_names.issubset(lower.cells):
        return _Header(lower, lower.number)
    if _are_names_and_units(upper, lower, model_names):
        _note_units(lower, notes)
        return _Header(upper, lower.number)
    if _has_repeated_words(lower):
        notes.append(f"Joined rows {upper.number} and {lower.number} into the columns' names.")
        return _Header(_joined(upper, lower), lower.number)
    if _is_title_above(upper, lower):
        return _Header(lower, lower.number)
    if settings.header:  # then the lower row is taken for data
        return _Header(upper, upper.number)

    for row in headers:
        if model_names and model_names.issubset(row.cells):
            notes.append(
                f"Left out as further names: what stands below row {row.number}, to {lower.number}."
            )
            return _Header(row, lower.number)
    if model_names.intersection(lower.nonempty):
        return _Header(lower, lower.number)
    raise _ambiguous_headers_error(headers)


def _has_repeated_words(row: Row) -> bool:
    words = row.nonempty
    return len(set(words)) < len(words) and not any(map(is_number, words))


def _names_every_column(upper: Row, lower: Row) -> bool:
    """Whether `upper` has a different word for each cell of `lower`."""
    has_enough = len(set(upper.nonempty)) >= len(lower.nonempty)
    return has_enough and not any(map(is_number, upper.cells))


def _are_names_and_units(upper: Row, lower: Row, model_names: set[str]) -> bool:
    units = lower.nonempty
    if all(unit.startswith(("(", "[")) for unit in units):
        return True
    some_have_units = len(units) < len(set(upper.nonempty)) and all(map(_UNIT.match, units))
    if not some_have_units and not _has_repeated_words(lower):
        return False
    return _names_every_column(upper, lower) or not model_names.isdisjoint(upper.cells)


def _is_title_above(upper: Row, lower: Row) -> bool:
    is_adjacent = upper.number == lower.number - 1
    is_remark = bool(re.match("#|.*:", upper.cells[0]))
    return is_remark or not is_adjacent or not _names_every_column(upper, lower)


def _joined(groups: Row, names: Row) -> Row:
    """Puts its group before each name. A group reaches to the next, as a merged cell does."""
    joined = []
    group = ""
    for column, name in enumerate(names.cells):
        if column < len(groups.cells) and groups.cells[column]:
            group = groups.cells[column]
        joined.append(f"{group} {name}" if name else "")
    return Row(groups.number, joined)


def _ambiguous_headers_error(headers: list[Row]) -> InputError:
    """Asks about those of the rows that stand together above the data."""
    adjacent = headers[-1:]
    for row in reversed(headers[:-1]):
        if row.number == adjacent[0].number - 1:
            adjacent.insert(0, row)
    first = adjacent[0].number
    last = adjacent[-1].number
    if len(adjacent) == 2:
        numbers = f"{first} and {last}"
        below_first = f"{last}"
    else:
        numbers = f"{first} to {last}"
        below_first = f"{first + 1}-{last}"
    return InputError(
        f"Rows {numbers} could each be names. {preview(adjacent)} "
        f"Use --drop-rows={below_first} for row {first}, or --skip-rows={last - 1} for row {last}."
    )
