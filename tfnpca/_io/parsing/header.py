"""Decides whether a table's first row holds the columns' names, or is data."""

from dataclasses import dataclass

import numpy as np

from tfnpca._core.errors import InputError
from tfnpca._io.parsing.blocks import Block
from tfnpca._io.parsing.numbers import NumberFormat, is_number, is_text
from tfnpca._io.parsing.row_types import columns_that_are
from tfnpca._io.parsing.rows import Row, preview
from tfnpca._io.settings import ReadSettings

_PREVIEWED_ROWS = 3  # in a question about the first


@dataclass(frozen=True)
class _AxisRule:
    """When a first row of numbers in order, such as wavelengths, is unlike the rows below it.

    Attributes:
        max_columns: Only this many are compared.
        min_rows: With fewer complete rows below it, it is taken for data.
        distance: A number is unlike its column if it is this many ranges from the mean.
        min_integers: So are this many integers or more, above columns that are mostly fractions.
        year: Numbers near this are taken for years, unless all those below are near it too.
        year_span: How near.
    """

    max_columns: int = 4096
    min_rows: int = 4
    distance: float = 1.5
    min_integers: int = 3
    year: int = 2000
    year_span: int = 100


_RULE = _AxisRule()


def has_header(rows: list[Row], settings: ReadSettings, notes: list[str]) -> bool:
    """Whether the first of `rows` is a header.

    Raises:
        InputError: If it could be either.
    """
    if settings.header:
        return settings.header == "yes"
    first = rows[0]
    if len(rows) == 1:
        return _is_lone_header(first, settings)

    numeric = columns_that_are(is_number, rows[1:])
    numeric = [column for column in numeric if column < len(first.cells)]
    words = [cell for cell in first.cells_in(numeric) if is_text(cell)]
    with_numbers = [column for column in numeric if is_number(first.cells[column])]
    if words and len(with_numbers) > len(words):
        raise _doubt(f"Row {first.number} holds both text ({words[0]!r}) and numbers", rows)
    if _counts_from_zero(first, numeric):
        notes.append(f"Row {first.number} counts from 0, so it is taken as names; see --header.")
        return True
    if words:
        return True

    if len(with_numbers) > 1 and _is_an_axis(rows, with_numbers[: _RULE.max_columns]):
        if settings.applies_a_model:  # unless it names the model's columns, it is an anomaly
            return not set(settings.wanted or ()).isdisjoint(first.cells_in(with_numbers))
        raise _doubt(f"Row {first.number} holds numbers in order, unlike the rest", rows)
    if numeric or any(map(is_number, first.cells)):
        return False
    return not _recurs_below(first, rows[1:])


def _doubt(reason: str, rows: list[Row]) -> InputError:
    return InputError(
        f"{reason}, so it could be names or data. Say which with --header=yes or --header=no. "
        f"{preview(rows[:_PREVIEWED_ROWS])}"
    )


def _is_lone_header(row: Row, settings: ReadSettings) -> bool:
    """For a table's only row, which has no others to be compared with."""
    if not any(map(is_number, row.cells)):
        return True
    if settings.applies_a_model:  # one row is enough to apply it to
        return bool(settings.wanted) and set(row.cells).issuperset(settings.wanted or ())
    if any(map(is_text, row.cells)):
        raise _doubt(f"The file has no rows below row {row.number}, which holds text", [row])
    return False


def _counts_from_zero(row: Row, numeric: list[int]) -> bool:
    """Whether the row is the `0,1,2` that pandas writes above columns with no names."""
    if len(numeric) < _RULE.min_integers:
        return False
    cells = row.cells_in(numeric)
    if numeric[0] == 0 and not cells[0]:  # pandas puts nothing above its index
        cells = cells[1:]
    return cells == [str(number) for number in range(len(cells))]


def _recurs_below(first: Row, rest: list[Row]) -> bool:
    """Whether most of its cells are found lower in their columns: categories are, names are not."""
    below = {(column, cell) for row in rest for column, cell in enumerate(row.cells) if cell}
    return 2 * len(below.intersection(enumerate(first.cells))) > len(first.cells)


def _is_an_axis(rows: list[Row], columns: list[int]) -> bool:
    """Whether the first row runs one way, as years or wavelengths do, and is unlike the rest."""
    values = _rough_values(rows, columns)
    first = values[0]
    rest = values[1:][np.isfinite(values[1:]).all(axis=1)]
    steps = np.diff(first)
    if len(rest) < _RULE.min_rows or not ((steps > 0).all() or (steps < 0).all()):
        return False

    is_unlike = abs(first - rest.mean(axis=0)) > _RULE.distance * np.ptp(rest, axis=0)
    if len(first) >= _RULE.min_integers:
        is_mostly_fractions = (rest % 1 != 0).mean(axis=0) > 0.5
        is_unlike |= (first % 1 == 0) & is_mostly_fractions
    first_are_years = abs(first - _RULE.year).max() < _RULE.year_span
    rest_are_not_years = abs(rest - _RULE.year).max() > _RULE.year_span
    return bool(is_unlike.all() or (first_are_years and rest_are_not_years))


def _rough_values(rows: list[Row], columns: list[int]) -> np.ndarray:
    """The decimal mark is not known yet, so both the point and the comma are taken for it."""
    with_points = [
        Row(row.number, [cell.replace(",", ".") for cell in row.cells_in(columns)]) for row in rows
    ]
    block = Block.from_rows(with_points, len(columns), ReadSettings())
    return block.parse(NumberFormat("point")).values
