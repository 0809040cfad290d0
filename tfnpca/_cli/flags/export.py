"""The flags of `export`."""

import argparse

from tfnpca._cli.flags.apply import add_model_and_output_flags


def add_flags(parser: argparse.ArgumentParser) -> None:
    add_model_and_output_flags(parser, "the .onnx file to write")
    parser.add_argument(
        "--method",
        choices=("transform", "inverse_transform", "score_samples", "p_values"),
        default="transform",
        help="the method of the estimator that the file computes (default: transform)",
    )
