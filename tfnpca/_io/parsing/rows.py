"""A single row of untyped cells, and how messages quote it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple


class Row(NamedTuple):
    """A row's number, as the user's editor or spreadsheet shows it, and any number of cells."""

    number: int
    cells: list[str]

    @property
    def length(self) -> int:
        """The number of cells, without the blank ones at the end."""
        length = len(self.cells)
        while length and not self.cells[length - 1].strip():
            length -= 1
        return length

    @property
    def nonempty(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    def cells_in(self, columns: Sequence[int]) -> list[str]:
        """The cells in those of `columns` that this row reaches."""
        return [self.cells[column] for column in columns if column < len(self.cells)]


@dataclass(frozen=True)
class _PreviewLimits:
    rows: int = 6
    cells: int = 5  # of each row
    characters: int = 20  # of each cell


_LIMITS = _PreviewLimits()


def preview(rows: Sequence[Row]) -> str:
    """The start of each row, for a question about them: `[1: day | a | b] [2: ...]`."""
    previews = []
    for row in rows[: _LIMITS.rows]:
        cells = [cell[: _LIMITS.characters] for cell in row.cells[: _LIMITS.cells]]
        previews.append(f"[{row.number}: {' | '.join(cells)}]")
    return " ".join(previews)
