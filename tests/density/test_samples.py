"""A table's samples are rows that it could have held."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from helpers import blobs, curved, density_only
from scipy.stats import ks_2samp, multivariate_normal

from tfnpca import NeuralPCA, load
from tfnpca.__main__ import main

pytestmark = pytest.mark.filterwarnings("ignore:The model is linear", "ignore:These columns are")


def policies(count, seed=0):
    rng = np.random.default_rng(seed)
    age = rng.integers(18, 80, count)
    is_young = age < 30
    claim = np.where(rng.random(count) < 0.15, rng.lognormal(6, 0.5, count), 0).round(2)
    columns = {
        "age": age,
        "premium": (100 + 4 * age + rng.normal(0, 5, count)).round(1).astype("f4"),
        "claim": claim,
        "young": is_young,
        "kids": pd.array(rng.poisson(1, count), "Int64"),
        "fee": 0.3,
        "plan, type": pd.Categorical(np.where(is_young, "basic", "full"), ["full", "basic", "no"]),
    }
    return pd.DataFrame(columns)


DATA = policies(1000)


@pytest.fixture(scope="module")
def model():
    return density_only(DATA, categorical=["plan, type"])


@pytest.fixture(scope="module")
def folder(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("samples") / "model"
    model.save(path)
    return path


@pytest.mark.parametrize("options", [{}, {"max_steps": 0}, {"missing": "impute"}])
def test_samples_have_the_ranges_grids_zeros_and_types_of_the_rows(options):
    data = DATA.drop(columns="plan, type")
    if "missing" in options:
        data = data.assign(claim=data.claim.mask(data.index % 5 == 0))
    new = density_only(data, **options).sample(10_000)
    pd.testing.assert_series_equal(new.dtypes, data.dtypes)
    assert (new.min() >= data.min()).all()
    assert (new.max() <= data.max()).all()
    assert (new.claim == new.claim.round(2)).all()
    assert new.claim.nunique() > 500
    assert (new.premium == new.premium.astype(float).round(1).astype("f4")).all()
    assert np.mean(new.claim == 0) == pytest.approx(np.mean(data.claim.dropna() == 0), abs=0.012)
    assert not np.signbit(new.claim).any()
    for name in data:
        test = ks_2samp(new[name].astype(float), data[name].dropna().astype(float))
        assert test.statistic < 0.025


def test_two_valued_columns_keep_their_correlation():
    x = (multivariate_normal(np.zeros(4), 0.2 * np.eye(4) + 0.8).rvs(2000, 0) > [0, 0, 1, 1]) * 1.0
    new = density_only(x).sample(10_000)
    assert set(new.ravel()) == {0, 1}
    np.testing.assert_allclose(np.corrcoef(new.T), np.corrcoef(x.T), atol=0.06)


def test_without_snap_they_are_the_densitys_own_draws(model):
    raw = model.sample(2000, snap=False)
    assert raw.claim.min() < 0
    assert (raw.age % 1 > 0).all()
    assert isinstance(NeuralPCA(max_steps=0).fit(DATA.iloc[:, :3]).sample(snap=False), np.ndarray)


def test_the_saved_model_draws_from_the_same_distribution(model, folder):
    served = tf.saved_model.load(str(folder))
    signed = served.signatures["sample"](count=tf.constant(5000), seed=tf.constant([1, 2]))["x"]
    ours = model._rows(model.sample(5000)).astype("f4")
    for theirs in (served.sample(5000, [0, 1]).numpy(), signed.numpy()):
        assert ks_2samp(ours, theirs).pvalue.min() > 0.001
        assert (theirs[:, 0] % 1 == 0).all()
        assert theirs[:, 2].min() == 0
        assert np.corrcoef(theirs[:, :2].T)[0, 1] > 0.98
    assert served.sample(0, [0, 1]).shape == (0, 7)
    pd.testing.assert_frame_equal(load(folder).sample(50), model.sample(50))


@pytest.mark.parametrize("snap", [True, False])
def test_given_cells_are_kept_and_steer_the_others(model, snap):
    new = model.sample(2000, given={"age": 60, 5: 0.3}, snap=snap)
    assert (new.age == 60).all()
    assert new.premium.median() == pytest.approx(340, abs=4)
    assert np.mean(new["plan, type"] == "full") > 0.97
    young = model.sample(2000, given={"plan, type": "basic"}, snap=snap)
    assert (young["plan, type"] == "basic").all()
    assert np.mean(young.age < 31) > 0.9


def test_a_given_zero_says_nothing_of_independent_columns(model):
    new = model.sample(5000, given={"claim": 0})
    assert (new.claim == 0).all()
    assert ks_2samp(new.age, DATA.age).statistic < 0.06
    assert model.sample(3, given={"age": 40.5}).age.tolist() == [40.5] * 3


def test_given_cells_keep_both_branches_where_the_mean_has_neither():
    model = density_only(curved(800))
    drawn = model.sample(400, given={1: 2.25})[:, 0]  # the first column is 3 or -3
    assert np.median(np.abs(np.abs(drawn) - 3)) < 0.3
    assert 0.3 < np.mean(drawn > 0) < 0.7
    assert abs(model.impute([[np.nan, 2.25, np.nan]])[0, 0]) < 1.5


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"height": 1}, "'height', which is no column.*age, premium"),
        ({"age": "old"}, "'age' must be given a finite number, not 'old'"),
        ({"age": np.nan}, "finite number"),
        ({"plan, type": "gold"}, "no category 'gold'. It has basic, full"),
        ([("age", 3)], "must map columns to values"),
    ],
)
def test_a_wrong_given_cell_is_named(model, given, message):
    with pytest.raises(ValueError, match=message):
        model.sample(given=given)


def test_the_command_snaps_unless_told_not_to_and_takes_given_cells(
    model, folder, tmp_path, capsys
):
    def sampled(*flags):
        output = tmp_path / "new.csv"
        assert main(["sample", str(folder), f"--output={output}", "--overwrite", *flags]) == 0
        return pd.read_csv(output)

    np.testing.assert_array_equal(sampled().claim, model.sample(100, random_state=0).claim)
    pd.testing.assert_frame_equal(sampled(), sampled("--snap"))
    assert sampled("--no-snap").claim.min() < 0
    new = sampled("--given=age=20,plan, type=basic", "--given", "kids=2")
    given = new[["age", "plan, type", "kids"]].drop_duplicates()
    assert given.values.tolist() == [[20, "basic", 2]]
    assert main(["sample", str(folder), f"--output={tmp_path}/x.csv", "--given=size=3"]) == 1
    assert "COLUMN=VALUE, got 'size=3'" in capsys.readouterr().err


def test_a_chosen_flows_samples_are_valid_too_and_images_are_left_as_drawn():
    x = curved(200).round(1)
    flow = NeuralPCA(flow="ffjord", max_steps=0).fit(x)
    for new in (flow.sample(500), flow.sample(500, given={0: 1.0})):
        assert (new == new.round(1)).all()
        assert (new >= x.min(axis=0)).all()
    images = NeuralPCA(max_steps=0).fit(blobs(100))
    assert images.sample(20).min() < 0
    with pytest.raises(ValueError, match="only for a table"):
        images.sample(given={0: 1})
