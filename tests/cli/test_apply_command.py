"""The commands that apply a saved model to files."""

import csv
import shutil
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from helpers import curved, finish, start

from tfnpca import NeuralPCA
from tfnpca.__main__ import main
from tfnpca._io.files import read_data
from tfnpca._io.settings import ReadSettings

NAMES = ["a", "=b", "<i>$c$"]
TABLE = pd.DataFrame(curved(40, seed=3), columns=NAMES)


@pytest.fixture
def run(saved, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shuffled = TABLE.assign(id=[f"=cmd|{i}" for i in range(40)], extra=1)
    shuffled[["extra", *NAMES[::-1], "id"]].to_csv("in.csv", index=False)
    return lambda command, *flags: main([command, str(saved), *flags])


@pytest.mark.parametrize("suffix", ["csv", "tsv", "txt", "parquet", "xlsx", "npy", "npz"])
def test_every_format_round_trips_by_name_and_in_order(run, suffix):
    flags = ["--components=3", "--keep-columns=id"]
    assert run("encode", "in.csv", f"--output=z.{suffix}", *flags) == 0
    assert run("decode", f"z.{suffix}", f"--output=x.{suffix}") == 0
    np.testing.assert_allclose(
        read_data(Path(f"x.{suffix}"), ReadSettings()).values, TABLE, atol=1e-4
    )


def test_results_are_the_estimators(run, trained):
    assert run("encode", "in.csv", "--output=z.csv") == 0
    assert run("score", "in.csv", "--output=s.npy") == 0
    np.testing.assert_allclose(pd.read_csv("z.csv")[["z1"]], trained.transform(TABLE), atol=1e-4)
    np.testing.assert_allclose(np.load("s.npy"), trained.score_samples(TABLE), atol=1e-3)
    assert run("sample", "--count=20000", "--seed=1", "--output=new.csv") == 0
    assert run("encode", "new.csv", "--output=new.npy") == 0  # our own guarded names match again
    codes = np.load("new.npy")
    assert len(np.unique(codes)) > 19_900
    assert codes.var() == pytest.approx(trained.explained_variance_[0], rel=0.05)


def test_explain_names_the_wrong_column_and_impute_changes_only_missing_values(run, trained):
    table = TABLE.head(2).copy()
    table.iloc[0, 2] += 5
    table.iloc[1, 0] = np.nan
    table.to_csv("t.csv", index=False)
    assert run("score", "t.csv", "--explain", "--output=s.csv") == 0
    scores = pd.read_csv("s.csv")
    assert scores["blamed_1"][0] == NAMES[2] and scores["p_value"][0] < 0.01
    assert pd.isna(scores["blamed_3"][1])

    assert run("impute", "t.csv", "--output=imputed.csv") == 0
    np.testing.assert_allclose(pd.read_csv("imputed.csv"), trained.impute(table))


def test_no_text_becomes_a_formula(run):
    run("encode", "in.csv", "--output=z.csv", "--keep-columns=id,=b")
    with Path("z.csv").open(newline="") as file:
        rows = list(csv.reader(file))
    assert rows[0] == ["id", "'=b", "z1"] and rows[1][0] == "'=cmd|0"
    assert [float(row[1]) for row in rows[1:]] == TABLE["=b"].tolist()  # negative numbers stay
    run("encode", "in.csv", "--output=z.xlsx", "--keep-columns=id")
    cell = openpyxl.load_workbook("z.xlsx").active["A2"]
    assert (cell.value, cell.data_type) == ("=cmd|0", "s")


def test_missing_values_take_the_training_means_or_leave_a_row_number(run, trained):
    TABLE.head(3).assign(a=[1, np.nan, 3]).to_csv("incomplete.csv", index=False)
    run("encode", "incomplete.csv", "--output=drop.csv", "--missing=drop")
    assert pd.read_csv("drop.csv")["row"].tolist() == [2, 4]
    run("encode", "incomplete.csv", "--output=mean.npy", "--missing=mean")
    with_mean = TABLE.head(3).assign(a=[1, trained.mean_[0], 3])
    np.testing.assert_allclose(np.load("mean.npy"), trained.transform(with_mean), atol=1e-4)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["encode", "short.csv", "--output=z.csv"], "lacks the model's columns <i>$c$"),
        (["encode", "short.npy", "--output=z.csv"], "takes 3 columns, and the file has 2"),
        (["encode", "in.csv", "--output=in.csv"], "--overwrite"),
        (["encode", "in.csv", "--output=z.doc"], "must be a file ending in"),
        (["encode", "in.csv", "--output=z.csv", "--components=4"], "only 3 components"),
        (["decode", "in.csv", "--output=z.csv"], "up to 3 components"),
        (["impute", "in.csv", "--output=z.csv", "--missing=drop"], "takes no --missing"),
        (["decode", "in.csv", "--output=z.csv", "--missing=mean"], "cannot be imputed"),
        (["sample", "--output=z.csv", "--given=d=1"], "takes COLUMN=VALUE"),
        (["score", "absent.csv", "--output=z.csv"], "no file or folder"),
    ],
)
def test_a_fault_is_one_line_and_writes_nothing(run, tmp_path, capsys, flags, message):
    TABLE[NAMES[:2]].to_csv("short.csv", index=False)
    np.save("short.npy", np.ones((4, 2)))
    assert run(*flags) == 1
    assert message in capsys.readouterr().err.splitlines()[-1]
    assert not list(tmp_path.glob("*z.*"))


@pytest.mark.parametrize(
    ("names", "count"), [("Mean p q r Std", 5), ("min mean max", 3), ("p q r Total", 3)]
)
def test_every_row_but_a_last_total_gets_a_result(run, trained, names, count):
    names = names.split()
    rows = TABLE.head(len(names))
    rows.assign(id=names)[["id", *NAMES]].to_csv("named.csv", index=False)
    assert run("encode", "named.csv", "--output=z.csv", "--keep-columns=id") == 0
    np.testing.assert_allclose(pd.read_csv("z.csv")[["z1"]], trained.transform(rows[:count]))
    assert run("decode", "z.csv", "--output=x.csv", "--keep-columns=id") == 0
    assert pd.read_csv("x.csv")["id"].tolist() == names[:count]


def test_an_anomalous_first_row_is_scored(run, trained):
    rows = pd.DataFrame([[100, 200, 300], *TABLE.values], columns=NAMES)
    rows.to_csv("anomaly.csv", header=False, index=False)
    assert run("score", "anomaly.csv", "--output=s.npy") == 0
    np.testing.assert_allclose(np.load("s.npy"), trained.score_samples(rows))


def test_an_output_beside_the_inputs_is_replaced_but_no_input_is(run, saved, capsys):
    shutil.copytree(saved, "m")
    Path("parts").mkdir()
    TABLE.to_parquet("parts/0.parquet")
    for output in ("m/z.csv", "parts/z.csv"):
        Path(output).touch()
        assert main(["encode", "m", "parts", f"--output={output}", "--overwrite"]) == 0
    refused = [("parts", "m/weights.npz"), ("parts", "parts/0.parquet"), ("in.csv", "in.csv")]
    for data, output in refused:
        assert main(["encode", "m", data, f"--output={output}", "--overwrite"]) == 1
        assert "is an input" in capsys.readouterr().err


@pytest.mark.slow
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
