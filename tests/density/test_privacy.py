"""Nothing that is saved is a row, identifies one, or is a path of the user's machine."""

import json
import pickle
import shutil

import numpy as np
import onnx
import pandas as pd
import pytest
import tensorflow as tf
from helpers import curved, density_only, sheet
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score

from tfnpca import NeuralPCA, load
from tfnpca.__main__ import main
from tfnpca._columns.layout import Layout
from tfnpca._core.rows import Rows
from tfnpca._core.splitting import Split
from tfnpca._density.clustering import MixtureEstimator, MixtureSettings
from tfnpca._density.training_table import TrainingTable

pytestmark = pytest.mark.filterwarnings("ignore:The model is linear", "ignore:These columns are")


def arrays_in(value):
    """Every array, and every list of numbers, within a manifest or a pickle's state."""
    if isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, dict):
        for item in value.values():
            yield from arrays_in(item)
    elif isinstance(value, list | tuple) and value:
        if all(isinstance(item, float) for item in value):
            yield np.array(value)
        for item in value:
            yield from arrays_in(item)


def holds(arrays, rows, scalings, tolerance):
    """Whether any vector along any axis is one of the rows, under one of the scalings."""
    width = rows.shape[1]
    for array in arrays:
        for axis in np.flatnonzero(np.array(array.shape) == width):
            vectors = np.moveaxis(array, axis, -1).reshape(-1, 1, width).astype(float)
            for centre, unit in scalings:
                if (np.abs(vectors * unit + centre - rows) < tolerance).all(axis=2).any():
                    return True
    return False


def test_no_unique_row_is_in_the_folder_the_pickle_or_the_onnx_file(tmp_path):
    common = np.repeat(sheet(200), 2, axis=0) * np.arange(1, 9) + 50
    top = common.max(axis=0)
    bottom = common.min(axis=0)
    # The first two are each column's extremes, and the last is there six times.
    unique = np.stack([top + 1.37, bottom - 2.11, np.where(np.arange(8) % 2, top, bottom)])
    x = np.vstack([common, unique, np.tile(unique[2], (5, 1))])
    model = NeuralPCA(2, max_steps=100, random_state=0).fit(x)
    model.save(tmp_path / "m")
    model.export_onnx(tmp_path / "m.onnx", "score_samples")

    variables = tf.train.load_checkpoint(str(tmp_path / "m/variables/variables"))
    names = [name for name in variables.get_variable_to_shape_map() if "GRAPH" not in name]
    nodes = onnx.load(tmp_path / "m.onnx").graph.node
    constants = [node.attribute[0].t for node in nodes if node.op_type == "Constant"]
    saved = {
        "weights": np.load(tmp_path / "m/weights.npz").values(),
        "manifest": arrays_in(json.loads((tmp_path / "m/manifest.json").read_text())),
        "variables": map(variables.get_tensor, names),
        "pickle": arrays_in(model.__getstate__()),
        "onnx": map(onnx.numpy_helper.to_array, constants),
    }
    mixture = model._model.mixture
    scalings = [
        (0, 1),
        (x.mean(axis=0), x.std(axis=0)),
        (x.mean(axis=0), 1),
        (mixture.centre, mixture.unit),
    ]
    tolerance = 0.02 * x.std(axis=0)
    standardised = (x - x.mean(axis=0)) / x.std(axis=0)
    assert holds([standardised.T], unique[:1], scalings, tolerance)  # the search does find a row
    for name, arrays in saved.items():
        arrays = list(arrays)
        assert arrays, name
        assert not holds(arrays, unique, scalings, tolerance), name


def test_each_component_sums_up_ten_distinct_rows():
    rng = np.random.default_rng(0)
    x = np.vstack([curved(700), rng.normal(9, 0.5, (4, 3)), np.tile([[-9.0, 9, 9]], (12, 1))])
    table = TrainingTable.of(x, Layout((None,) * 3), Split.of(Rows.of(x), 0))
    estimator = MixtureEstimator(table, MixtureSettings(), seed=0)
    for size in estimator.sizes()[1:]:
        clusters = estimator.clusters(size)
        assert clusters.counts.sum() == len(x)
        assert clusters.counts.min() >= 10
        means = clusters.means * table.spread + x.mean(axis=0)
        assert np.abs(means - x[-1]).max(axis=1).min() > 1


def test_a_category_of_one_row_is_not_named(tmp_path):
    frame = pd.DataFrame(curved(100), columns=list("abc"))
    frame["town"] = ["Lone Pine", *np.resize(["North", "South"], 99)]
    frame["job"] = frame.town.replace("Lone Pine", "Lighthouse keeper").astype("category")
    saved = pickle.dumps(NeuralPCA(categorical="auto", max_steps=0).fit(frame))
    assert b"North" in saved
    assert b"Lone Pine" not in saved
    assert b"Lighthouse" not in saved


@pytest.mark.slow
def test_the_digits_model_is_small_and_its_scores_hardly_tell_its_rows():
    x = np.random.default_rng(0).permutation(load_digits().data)
    assert len(pickle.dumps(density_only(x))) < 1.7e6
    scores = density_only(x[:898]).score_samples(x)
    assert roc_auc_score(np.arange(len(x)) < 898, scores) < 0.8


@pytest.mark.slow
def test_no_path_is_saved_and_evaluate_finds_the_data_from_the_runs_folder(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tfnpca._evaluation.metrics.mutual_information", lambda *_, **__: 0.0)
    (tmp_path / "payroll").mkdir()
    np.save("payroll/salaries.npy", curved(100))
    assert main(["train", "--data=payroll/salaries.npy", "--steps=0", "--output=m"]) == 0
    files = [path.read_bytes() for path in (tmp_path / "m").rglob("*") if path.is_file()]
    for content in (*files, pickle.dumps(load("m"))):
        assert not any(word in content for word in (b"payroll", b"salaries", bytes(tmp_path)))
    assert main(["evaluate", "m"]) == 0
    shutil.copytree("m", "shared")
    assert main(["evaluate", "shared"]) == 1
    assert "Name it with --data" in capsys.readouterr().err
    assert main(["evaluate", "shared", "--data=payroll/salaries.npy"]) == 0
    assert "Caution" not in capsys.readouterr().err
