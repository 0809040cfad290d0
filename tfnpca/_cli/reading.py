"""The flags that say how to read a table."""

import argparse
from typing import Any

from tfnpca._cli.console import name_list, whole_number

FILE_FLAGS: tuple[str, ...] = ("header", "decimal", "separator", "encoding", "skip_rows", "sheet")
FILE_FLAGS += ("categorical", "transpose")
_FLAGS = ("label_column", "drop_columns", "keep_columns", "missing", *FILE_FLAGS)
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


def add_reading_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading a table").add_argument
    add(
        "--missing",
        choices=("error", "drop", "mean", "impute"),
        help="stop at a missing cell (the default), drop its row, fill in the column's mean, "
        "or let the model fill it in from the rest of its row",
    )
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
    add("--sheet", metavar="NAME", help="of a workbook (default: the first that holds numbers)")


def reading_options(args: argparse.Namespace) -> dict[str, Any]:
    """The fields of `Reading` that the user gave."""
    values = {name: getattr(args, name, None) for name in _FLAGS}
    return {name: value for name, value in values.items() if value not in (None, ())}
