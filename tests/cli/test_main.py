"""What all the commands share: their help, and how they end on a mistake."""

import pytest
from helpers import finish, start

from tfnpca._cli.main import COMMANDS, build_parser, main


@pytest.mark.parametrize("command", COMMANDS)
def test_every_flag_has_help(command):
    parser = build_parser(only=command)
    assert [action.dest for action in parser._actions if not action.help] == []
    assert parser.format_help().startswith("usage")


def exit_status(argv):
    try:
        return main(argv)
    except SystemExit as stop:  # of argparse
        return stop.code


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train --dataset=digits --stepz=3", "unrecognized arguments"),
        ("train --dataset=digits --ste=3", "unrecognized arguments"),
        ("train --dataset=digits --steps=-1", "whole number"),
        ("train --dataset=digits --variant=baseline", "--recipe=paper"),
        ("train --dataset=digits --label-column=3", "only with --data"),
        ("train --dataset=digits --model=autoencoder", "--components"),
        ("train --dataset=digits --model=autoencoder --steps=0", "only with --model=neural-pca"),
        ("train --data=absent.csv", "no file or folder"),
        ("train", "--dataset --data is required"),
        ("report absent.csv --drop-rows=9-7", "rows such as"),
        ("evaluate absent", "no model folder"),
    ],
)
def test_a_wrong_flag_is_one_line_and_writes_nothing(
    command, message, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    assert exit_status(command.split())
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not list(tmp_path.iterdir())


def test_without_tensorflow_a_bad_file_is_named_and_then_the_package(tmp_path):
    script = """
import sys
sys.modules["tensorflow"] = None
from tfnpca._cli.main import main

assert main(["train", "empty.csv"]) == 1
assert main(["train", "--dataset=digits"]) == 1
assert main(["reproduce", "two_spirals"]) == 1
"""
    (tmp_path / "empty.csv").touch()
    _, err = finish(start("-c", script, cwd=tmp_path))
    bad_file, *absent = (line for line in err.splitlines() if line.startswith("error"))
    assert "TensorFlow" not in bad_file
    assert len(absent) == 2 and all("needs TensorFlow" in line for line in absent)
    assert "Traceback" not in err
