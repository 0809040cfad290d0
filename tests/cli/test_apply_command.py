"""`python -m tfnpca`."""

import csv
import functools
import shutil
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
import tensorflow as tf
from helpers import curved, finish, start

from tfnpca import NeuralPCA
from tfnpca.__main__ import main
from tfnpca._io.files import read_data
from tfnpca._io.settings import ReadSettings

NAMES = ["a", "=b", "<i>$c$"]
FRAME = pd.DataFrame(curved(40, seed=3), columns=NAMES)
LOAD_ONCE = functools.cache(tf.saved_model.load)


@pytest.fixture
def run(saved, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tf.saved_model, "load", LOAD_ONCE)
    shuffled = FRAME.assign(id=[f"=cmd|{i}" for i in range(40)], extra=1)
    shuffled[["extra", *NAMES[::-1], "id"]].to_csv("in.csv", index=False)
    return lambda command, *flags: main([command, str(saved), *flags])


@pytest.mark.parametrize("suffix", ["csv", "tsv", "txt", "parquet", "xlsx", "npy", "npz"])
def test_every_format_round_trips_by_name_and_in_order(run, suffix):
    assert (
        run("encode", "in.csv", f"--output=z.{suffix}", "--components=3", "--keep-columns=id") == 0
    )
    assert run("decode", f"z.{suffix}", f"--output=x.{suffix}") == 0
    np.testing.assert_allclose(
        read_data(Path(f"x.{suffix}"), ReadSettings()).values, FRAME, atol=1e-4
    )


def test_results_are_the_estimators(run, trained):
    assert (
        run("encode", "in.csv", "--output=z.csv") == run("score", "in.csv", "--output=s.npy") == 0
    )
    np.testing.assert_allclose(pd.read_csv("z.csv")[["z1"]], trained.transform(FRAME), atol=1e-4)
    np.testing.assert_allclose(np.load("s.npy"), trained.score_samples(FRAME), atol=1e-3)
    assert run("sample", "--count=20000", "--seed=1", "--output=new.csv") == 0
    assert run("encode", "new.csv", "--output=new.npy") == 0  # our own guarded names match again
    codes = np.load("new.npy")
    assert len(np.unique(codes)) > 19_900
    assert codes.var() == pytest.approx(trained.explained_variance_[0], rel=0.05)


def test_no_text_becomes_a_formula(run):
    run("encode", "in.csv", "--output=z.csv", "--keep-columns=id,=b")
    with Path("z.csv").open(newline="") as file:
        rows = list(csv.reader(file))
    assert rows[0] == ["id", "'=b", "z1"] and rows[1][0] == "'=cmd|0"
    assert [float(row[1]) for row in rows[1:]] == FRAME["=b"].tolist()  # negative numbers stay
    run("encode", "in.csv", "--output=z.xlsx", "--keep-columns=id")
    cell = openpyxl.load_workbook("z.xlsx").active["A2"]
    assert (cell.value, cell.data_type) == ("=cmd|0", "s")


def test_missing_cells_use_the_training_means_or_leave_a_row_number(run, trained):
    FRAME.head(3).assign(a=[1, np.nan, 3]).to_csv("gap.csv", index=False)
    run("encode", "gap.csv", "--output=drop.csv", "--missing=drop")
    assert pd.read_csv("drop.csv")["row"].tolist() == [2, 4]
    run("encode", "gap.csv", "--output=mean.npy", "--missing=mean")
    filled = FRAME.head(3).assign(a=[1, trained.mean_[0], 3])
    np.testing.assert_allclose(np.load("mean.npy"), trained.transform(filled), atol=1e-4)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["encode", "short.csv", "--output=z.csv"], "lacks the model's columns <i>$c$"),
        (["encode", "short.npy", "--output=z.csv"], "takes 3 columns, and the file has 2"),
        (["encode", "in.csv", "--output=in.csv"], "--overwrite"),
        (["encode", "in.csv", "--output=z.doc"], "must be a file ending in"),
        (["encode", "in.csv", "--output=z.csv", "--components=4"], "only 3 components"),
        (["decode", "in.csv", "--output=z.csv"], "up to 3 components"),
        (["score", "absent.csv", "--output=z.csv"], "no file or folder"),
    ],
)
def test_a_fault_is_one_line_and_writes_nothing(run, tmp_path, capsys, flags, message):
    FRAME[NAMES[:2]].to_csv("short.csv", index=False)
    np.save("short.npy", np.ones((4, 2)))
    assert run(*flags) == 1
    assert message in capsys.readouterr().err.splitlines()[-1]
    assert not list(tmp_path.glob("*z.*"))


@pytest.mark.parametrize(
    ("names", "count"), [("Mean p q r Std", 5), ("min mean max", 3), ("p q r Total", 3)]
)
def test_every_row_but_a_last_total_gets_a_result(run, trained, names, count):
    rows = FRAME.head(len(names := names.split()))
    rows.assign(id=names)[["id", *NAMES]].to_csv("named.csv", index=False)
    assert run("encode", "named.csv", "--output=z.csv", "--keep-columns=id") == 0
    np.testing.assert_allclose(pd.read_csv("z.csv")[["z1"]], trained.transform(rows[:count]))
    assert run("decode", "z.csv", "--output=x.csv", "--keep-columns=id") == 0
    assert pd.read_csv("x.csv")["id"].tolist() == names[:count]


def test_an_odd_first_row_is_scored(run, trained):
    rows = pd.DataFrame([[100, 200, 300], *FRAME.values], columns=NAMES)
    rows.to_csv("odd.csv", header=False, index=False)
    assert run("score", "odd.csv", "--output=s.npy") == 0
    np.testing.assert_allclose(np.load("s.npy"), trained.score_samples(rows))


def test_an_output_beside_the_inputs_is_replaced_but_no_input_is(run, saved, capsys):
    shutil.copytree(saved, "m")
    Path("parts").mkdir()
    FRAME.to_parquet("parts/0.parquet")
    for output in ("m/z.csv", "parts/z.csv") * 2:
        assert main(["encode", "m", "parts", f"--output={output}", "--overwrite"]) == 0
    for data, output in [("parts", "m/weights.npz"), ("parts", "parts/0.parquet"), ["in.csv"] * 2]:
        assert main(["encode", "m", data, f"--output={output}", "--overwrite"]) == 1
        assert "is an input" in capsys.readouterr().err


def test_the_commands_follow_whiten_and_a_share_and_need_no_tensorflow(tmp_path):
    x = curved(200)
    model = NeuralPCA(0.95, whiten=True, max_steps=0).fit(x)
    model.save(tmp_path / "m")
    np.save(tmp_path / "x.npy", x)
    for flags in ("encode m x.npy --output=z.npy", "decode m z.npy --output=back.npy"):
        process = start("-X", "importtime", "-m", "tfnpca", *flags.split(), cwd=tmp_path)
        assert "tensorflow" not in finish(process)[1]
    z = model.transform(x)
    np.testing.assert_allclose(np.load(tmp_path / "z.npy"), z)
    np.testing.assert_allclose(np.load(tmp_path / "back.npy"), model.inverse_transform(z))
