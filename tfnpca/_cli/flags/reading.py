"""The flags that say how to read a table."""

import argparse
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tfnpca._cli.console import name_list, whole_number

FILE_HELP = (
    "a file (CSV, TSV, ARFF, Parquet, xlsx, npy or npz, also in gzip or zip), or a folder of "
    "images or Parquet"
)
FILE_FLAGS: tuple[str, ...] = ("header", "decimal", "separator", "encoding", "skip_rows", "sheet")
FILE_FLAGS += ("categorical", "transpose", "na_values", "drop_rows", "strip_marks", "row_names")
_FLAGS = ("label_column", "drop_columns", "keep_columns", "use_columns", "missing", *FILE_FLAGS)
_SEPARATORS = {"tab": "\t", r"\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


def _separator(text: str) -> str:
    mark = _SEPARATORS.get(text, text)
    if len(mark) != 1 or not mark.isascii() or mark in '"\r\n':
        raise argparse.ArgumentTypeError(f"expected one ASCII mark, tab or space, got {text!r}")
    return mark


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError as error:
        raise argparse.ArgumentTypeError(f"expected a name like cp1252, got {name!r}") from error
    return name


def _na_values(text: str) -> list[str]:
    return [] if text == "none" else list(name_list(text))


def _row_ranges(text: str) -> str:
    ranges = [re.fullmatch(r"([1-9][0-9]*)(?:-([0-9]*))?", part) for part in name_list(text)]
    are_valid = ranges and all(x and int(x[1]) <= int(x[2] or x[1]) for x in ranges)
    if text != "none" and not are_valid:
        raise argparse.ArgumentTypeError(f"expected rows such as 2,7-9,40- or none, got {text!r}")
    return text


def short_name(path: Path) -> str:
    """A file's name without its suffix, or that of its compression."""
    return Path(re.sub(r"\.(gz|zip)$", "", path.resolve().name)).stem


def add_column_flags(add: Callable[..., argparse.Action]) -> None:
    """Those that say which columns to fit, and how to weigh them."""
    add("--label-column", help="a name, or a number from 1 (-1 is last); the fit does not read it")
    add("--drop-columns", type=name_list, default=(), help="names or numbers, with commas between")
    add("--use-columns", type=name_list, default=(), help="even if they look like IDs; or all")
    weigh = "measure errors in standard deviations (default: if a file's units plainly differ)"
    add("--standardize", action=argparse.BooleanOptionalAction, help=weigh)


def add_reading_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading a table").add_argument
    add(
        "--missing",
        choices=("error", "drop", "mean", "impute"),
        help="stop at a missing cell, drop its row, fill in the column's mean, or let the model "
        "fill it in from the rest of its row (the default, but an autoencoder stops)",
    )
    marks = "further marks of a missing cell, such as ND,-200"
    add("--na-values", type=_na_values, metavar="MARKS|none", help=marks)
    flags = "flags or units to ignore beside a number, such as b,e or %%"
    add("--strip-marks", type=name_list, metavar="MARKS", help=flags)
    add(
        "--categorical",
        type=lambda text: text if text == "auto" else name_list(text),
        metavar="auto|NAMES",
        help="columns that hold labels: all text and booleans, or these names or numbers",
    )
    add("--transpose", action="store_true", default=None, help="the file has features as rows")
    add(
        "--header",
        choices=("yes", "no"),
        help="whether the first row holds names (default: detect)",
    )
    add("--decimal", choices=("point", "comma"), help="the decimal mark (default: detect)")
    add("--separator", type=_separator, help="a character, tab or space (default: detect)")
    add("--encoding", type=_encoding, help="default: detect UTF-8, UTF-16 or Windows-1252")
    add("--skip-rows", type=whole_number(0), metavar="N", help="ignore the file's first N rows")
    rows = "rows that are not data, by their numbers in the file, such as 2,7-9,40-"
    add("--drop-rows", type=_row_ranges, metavar="ROWS|none", help=rows)
    add("--row-names", choices=("yes", "no"), help="whether the header lacks the first name")
    add("--sheet", metavar="NAME", help="of a workbook (default: the first that holds numbers)")


def reading_options(args: argparse.Namespace) -> dict[str, Any]:
    """The fields of `ReadSettings` that the user gave."""
    values = {name: getattr(args, name, None) for name in _FLAGS}
    return {name: value for name, value in values.items() if value not in (None, ())}
