"""Learns the columns' types from some rows of data, to tell such rows from titles and headers."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from tfnpca._columns.roles import is_date
from tfnpca._io.parsing.numbers import is_number, is_text
from tfnpca._io.parsing.rows import Row


@dataclass(frozen=True)
class _TypingRule:
    cells: int = 5_000  # about this many decide the columns' types
    min_rows: int = 8  # but about this many rows do, however wide they are
    date_columns: int = 50  # dates are looked for in the first columns that are not numeric
    title_cells: int = 2  # a title has at most this many, as `Year:,2020` does


_RULE = _TypingRule()


def columns_that_are(has_type: Callable[[str], bool], rows: list[Row]) -> list[int]:
    """The columns in which more cells have this type than hold other text."""
    cell_count = sum(len(row.cells) for row in rows)
    step = 1 + min(cell_count // _RULE.cells, len(rows) // _RULE.min_rows)
    votes: Counter[int] = Counter()
    for row in rows[::step]:
        for column, cell in enumerate(row.cells):
            if has_type(cell):
                votes[column] += 1
            elif is_text(cell):
                votes[column] -= 1
    return sorted(column for column, vote in votes.items() if vote > 0)


@dataclass(frozen=True)
class RowTypes:
    """What a row of data looks like.

    Attributes:
        numeric_columns: Those that hold mostly numbers.
        date_columns: Those that hold mostly dates.
        known_text: The cells seen in the columns that are not numeric, each with its column.
        usual_count: The most common number of cells that are not empty.
    """

    numeric_columns: list[int]
    date_columns: list[int]
    known_text: set[tuple[int, str]]
    usual_count: int

    @classmethod
    def learn(cls, rows: list[Row]) -> "RowTypes":
        numeric_columns = columns_that_are(is_number, rows)
        others = sorted(set(range(len(rows[-1].cells))) - set(numeric_columns))

        known_text = set()
        for row in rows[1:]:  # in a short file, the first may be the header
            cells = zip(others, row.cells_in(others), strict=False)
            known_text |= {(column, cell) for column, cell in cells if cell}

        candidates = others[: _RULE.date_columns]
        narrowed = [Row(row.number, row.cells_in(candidates)) for row in rows]
        date_columns = [candidates[i] for i in columns_that_are(is_date, narrowed)]

        usual_count = Counter(len(row.nonempty) for row in rows).most_common(1)[0][0]
        return cls(numeric_columns, date_columns, known_text, usual_count)

    def count_numbers(self, row: Row) -> int:
        """In the numeric columns."""
        return sum(map(is_number, row.cells_in(self.numeric_columns)))

    def count_text(self, row: Row) -> int:
        """In the numeric columns."""
        return sum(map(is_text, row.cells_in(self.numeric_columns)))

    def is_data(self, row: Row, *, is_below_header: bool) -> bool:
        count = len(row.nonempty)
        first = row.cells[0]
        is_short = 2 * count <= self.usual_count or first.endswith(":")
        if count <= _RULE.title_cells and is_short and is_text(first):
            return is_below_header and is_date(first)

        numbers = self.count_numbers(row)
        texts = self.count_text(row)
        is_full = count == self.usual_count and count > 1
        if numbers > texts or (is_full and not texts):
            return True
        if not is_below_header:
            return False

        # Its other cells can show that it is data, with a typo or an unknown mark among numbers.
        if any(map(is_date, row.cells_in(self.date_columns))):
            return True
        has_known_text = not self.known_text.isdisjoint(enumerate(row.cells))
        return numbers > 0 and (numbers == texts or has_known_text)

    def has_caption(self, row: Row) -> bool:
        """Whether the row starts like `Scale:`, or has a word where a date should be.

        Its numbers may then be codes that describe the columns, and not data.
        """
        first = row.cells[0]
        ends_in_colon = first.endswith(":") and is_text(first)
        if ends_in_colon and not any(cell.endswith(":") for _, cell in self.known_text):
            return True
        return any(is_text(cell) and not is_date(cell) for cell in row.cells_in(self.date_columns))

    def could_be_header(self, row: Row) -> bool:
        count = len(row.nonempty)
        is_wide = count >= self.usual_count or count > max(1, self.usual_count // 2)
        is_comment = row.cells[0].startswith("#") and count != self.usual_count
        return is_wide and not is_comment and self.count_text(row) > 0
