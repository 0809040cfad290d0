"""The flags of the commands that apply a saved model: encode, decode, score, impute and sample."""

import argparse
from pathlib import Path

from tfnpca._cli.flags.reading import add_reading_flags, add_unnamed_columns_flag
from tfnpca._cli.flags.values import name_list, whole_number

_TABLE_OUTPUT = (
    "the file to write: .csv, .parquet, .xlsx, .npy or another that docs/applying.md lists"
)
_TABLE_OR_IMAGES_OUTPUT = f"{_TABLE_OUTPUT}; or a folder, for images"
_ROWS_INPUT = "the rows, in any file or folder that train reads"


def add_encode_flags(parser: argparse.ArgumentParser) -> None:
    add_model_and_output_flags(parser, _TABLE_OUTPUT)
    parser.add_argument(
        "--components",
        type=whole_number(1),
        metavar="K",
        help="how many leading components to write (default: as many as the model keeps)",
    )
    _add_keep_columns_flag(parser)
    _add_input_flags(parser, _ROWS_INPUT)


def add_decode_flags(parser: argparse.ArgumentParser) -> None:
    add_model_and_output_flags(parser, _TABLE_OR_IMAGES_OUTPUT)
    parser.add_argument(
        "--components",
        type=whole_number(1),
        metavar="K",
        help="how many leading components to use (default: all that INPUT has)",
    )
    _add_keep_columns_flag(parser)
    _add_input_flags(parser, "the components, in a file such as encode writes")


def add_score_flags(parser: argparse.ArgumentParser) -> None:
    add_model_and_output_flags(parser, _TABLE_OUTPUT)
    parser.add_argument(
        "--explain",
        action="store_true",
        help="add each row's p-value, and the three columns with the largest contributions",
    )
    _add_keep_columns_flag(parser)
    _add_input_flags(parser, _ROWS_INPUT)


def add_impute_flags(parser: argparse.ArgumentParser) -> None:
    add_model_and_output_flags(parser, _TABLE_OUTPUT)
    _add_input_flags(parser, "the table, all of whose columns go to the output")


def add_sample_flags(parser: argparse.ArgumentParser) -> None:
    add_model_and_output_flags(parser, _TABLE_OR_IMAGES_OUTPUT)
    parser.add_argument(
        "--count",
        type=whole_number(1),
        default=100,
        metavar="N",
        help="how many rows to draw (default: 100)",
    )
    parser.add_argument(
        "--seed", type=whole_number(0), default=0, metavar="N", help="seeds the draws (default: 0)"
    )
    parser.add_argument(
        "--temperature",
        type=float,
        default=1.0,
        metavar="T",
        help="scales the noise; below 1 gives more typical rows (default: 1)",
    )
    parser.add_argument(
        "--snap",
        action=argparse.BooleanOptionalAction,
        help="keep to each column's range, grid and share of zeros (default: yes for a table)",
    )
    parser.add_argument(
        "--given",
        action="append",
        default=[],
        metavar="COLUMN=VALUE",
        help="condition every row on this value; for several, repeat the flag or use commas",
    )


def add_model_and_output_flags(parser: argparse.ArgumentParser, output_help: str) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL_DIR", help="the saved model's folder")
    parser.add_argument("--output", type=Path, required=True, help=output_help)
    parser.add_argument("--overwrite", action="store_true", help="replace an existing output file")


def _add_keep_columns_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--keep-columns",
        type=name_list,
        default=(),
        metavar="COLUMNS",
        help="columns to copy to the output, such as an identifier, with commas between",
    )


def _add_input_flags(parser: argparse.ArgumentParser, input_help: str) -> None:
    parser.add_argument("input", type=Path, metavar="INPUT", help=input_help)
    add_unnamed_columns_flag(parser)
    add_reading_flags(parser)
