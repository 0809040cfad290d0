"""The settings that say how to read a file."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tfnpca._core.rows import MAX_COLUMNS, check_width


@dataclass(frozen=True)
class ReadSettings:
    """The reading flags, and what a model asks of a table. None means to detect it from the file.

    A column is given by its name, or by its number from 1, where -1 is the last. A manifest stores
    these fields under their names.

    Attributes:
        label_column: The column of class labels, which is not a feature.
        drop_columns: Columns to leave out.
        missing: What to do about a missing value: "error", "drop", "mean" or "impute".
        header: "yes" or "no": whether the table's first row has the columns' names.
        decimal: The decimal mark, "point" or "comma".
        keep_columns: Columns to return as text too, in `Data.carried`.
        wanted: A model's columns. Exactly these are read, in this order.
        prefix: If columns are named this and 1, 2 and so on, exactly those are read.
        means: For each of `wanted`, the value that `missing="mean"` imputes.
        separator: The character between the cells of a text file.
        encoding: That of a text file.
        skip_rows: How many of the first rows to ignore, whatever they hold.
        sheet: The name of a workbook's sheet.
        categorical: The categorical columns, or "auto".
        transpose: Whether the file has a row for each feature.
        summaries: Whether to keep a complete row such as "Mean", so that it gets a result too.
        empty_rows: Whether to keep a row of nothing but empty cells, for the same reason.
        na_values: What marks a missing value. If given, even empty, sentinels get only a note.
        drop_rows: Rows to leave out, such as "2,7-9,40-", or "none". If given, rows that may not
            be data get only a note.
        strip_marks: Flags or units to ignore beside a number.
        row_names: "yes" or "no": whether a header that is one name short stands above row names.
        use_columns: Columns that are features even if they look like identifiers, or "all".
        shown_columns: As `keep_columns`, but only if the file has them. Its index is kept too.
        blank_is_none: The categorical columns in which a blank cell is a category, and not missing.
    """

    label_column: str | None = None
    drop_columns: Sequence[str] = ()
    missing: str = "error"
    header: str | None = None
    decimal: str | None = None
    keep_columns: Sequence[str] = ()
    wanted: Sequence[str] | None = None
    prefix: str | None = None
    means: Sequence[float] | None = None
    separator: str | None = None
    encoding: str | None = None
    skip_rows: int = 0
    sheet: str | None = None
    categorical: str | Sequence[str | int] | None = None
    transpose: bool = False
    summaries: bool = False
    empty_rows: bool = False
    na_values: Sequence[str] | None = None
    drop_rows: str | None = None
    strip_marks: Sequence[str] = ()
    row_names: str | None = None
    use_columns: Sequence[str] = ()
    shown_columns: Sequence[str] | None = None
    blank_is_none: Sequence[str] | None = None

    @property
    def applies_a_model(self) -> bool:
        """If so, anomalies are what the user is looking for, and get a note instead of an error."""
        return bool(self.wanted or self.prefix)

    @property
    def drops_rows(self) -> bool:
        return self.drop_rows not in (None, "none")

    @property
    def doubtful_rows_are_data(self) -> bool:
        return self.drop_rows == "none"

    def keeps(self, row_numbers: np.ndarray) -> np.ndarray:
        """A mask of the row numbers that `drop_rows` does not name."""
        keep = np.ones(len(row_numbers), bool)
        for first, dash, last in re.findall(r"(\d+)(-?)(\d*)", self.drop_rows or ""):
            end = float(last or "inf") if dash else float(first)
            keep &= (row_numbers < float(first)) | (row_numbers > end)
        return keep

    def check_file_width(self, width: int) -> None:
        """Refuses a file of `width` columns before it is read, if too many would be features."""
        not_features = len(self.drop_columns) + bool(self.label_column) + 1  # 1 for an index
        if width > MAX_COLUMNS + not_features:
            check_width((width,))
