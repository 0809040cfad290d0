"""Categorical columns, in Python and through the commands."""

import pickle

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import tensorflow as tf
from helpers import curved, density_only

from tfnpca import DataWarning, NeuralPCA, load
from tfnpca.__main__ import main


def table(count, seed=0):
    """`kind` and `big` follow the curve, and `shop` is noise with one common category of many."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(curved(count, seed), columns=list("xyz"))
    frame.insert(1, "kind", pd.cut(frame.x, [-9, -1, 2, 9], labels=["=low", "mid", "high"]))
    shops = np.where(rng.random(count) < 0.3, 0, rng.integers(1, 16, count))
    return frame.assign(big=frame.y > 1, shop=[f"s{i}" for i in shops], y=frame.y * 1000)


@pytest.fixture(scope="module")
def mixed():
    options = {"categorical": "auto", "missing": "impute", "max_steps": 100, "random_state": 0}
    frame = table(500).assign(id=[f"row {i}" for i in range(500)])
    frame.loc[::7, "kind"] = frame.loc[3::9, "x"] = np.nan
    with pytest.warns(DataWarning, match="look like IDs.*'id'"):
        return NeuralPCA(2, **options).fit(frame)


def test_a_linear_model_is_factor_analysis_of_mixed_data():
    frame = table(300)
    model = NeuralPCA(categorical="auto", max_steps=0).fit(frame)
    numbers = frame[list("xyz")]
    dummies = pd.get_dummies(frame[["kind", "big", "shop"]].astype(str)).astype(float)
    parts = (
        (numbers - numbers.mean()) / numbers.std(ddof=0),
        (dummies - dummies.mean()) / dummies.mean() ** 0.5,
    )
    left, singular, _ = np.linalg.svd(np.hstack(parts), full_matrices=False)
    z = model.transform(frame)
    np.testing.assert_allclose(np.abs(z[:, :3]), np.abs(left * singular)[:, :3], atol=1e-6)
    back = model.inverse_transform(z)
    pd.testing.assert_frame_equal(back, frame)
    assert model.loadings_.shape == (z.shape[1], 6)
    np.testing.assert_allclose(np.square(model.loadings_).sum(axis=1), 1)


def test_samples_have_valid_categories_at_their_shares_and_in_their_places(mixed):
    data = table(500)
    new = mixed.sample(4000)
    assert list(new.columns) == list(data.columns) and new.big.dtype == bool
    for name in ("kind", "big", "shop"):
        shares = [t[name].astype(str).value_counts(normalize=True) for t in (new, data)]
        assert set(shares[0].index) <= set(shares[1].index)
        assert shares[0].sub(shares[1], fill_value=0).abs().max() < 0.04
    assert np.mean((new.y > 1000) == new.big) > 0.85


def test_impute_gives_categories_and_leaves_all_else(mixed):
    truth = table(200, 1).assign(id="same", y=lambda t: t.y.round().astype("Int64"))
    frame = truth.copy()
    frame.loc[:49, "kind"] = np.nan
    frame.loc[50:59, "y"] = pd.NA
    frame.loc[60, "id"] = np.nan
    imputed = mixed.impute(frame)
    assert np.mean(imputed.kind[:50] == truth.kind[:50]) > 0.8 and frame.kind[:50].isna().all()
    assert (imputed.y[50:60] - truth.y[50:60]).abs().median() < 300
    pd.testing.assert_frame_equal(imputed[60:], frame[60:])


def test_a_wrong_category_contributes_most_and_an_unseen_one_is_named(mixed):
    frame = table(200, 2)
    wrong = frame[frame.x > 3].assign(kind="=low")
    assert np.mean(mixed.contributions(wrong).argmax(axis=1) == 1) > 0.8
    with pytest.warns(DataWarning, match="one row of these categories.*'new' in column 'shop'"):
        z = mixed.transform(frame.assign(shop="new"))
    assert np.corrcoef(mixed.inverse_transform(z)["x"], frame.x)[0, 1] > 0.9


def test_rare_categories_share_an_indicator_and_arrays_name_columns_by_position():
    rng = np.random.default_rng(0)
    codes = np.r_[rng.choice([10, 20], 96), 31, 32, 33, 34]
    x = np.column_stack([rng.normal(size=100), codes])
    model = NeuralPCA(categorical=[-1], max_steps=0).fit(x)
    back = model.inverse_transform(model.transform(x))
    assert model.n_components_ == 4 and pd.isna(back[96:, 1]).all()
    np.testing.assert_allclose(back[:96].astype(float), x[:96])


@pytest.mark.parametrize(
    ("options", "change", "message"),
    [
        ({}, {}, "Column 'kind' holds text.*categorical=\"auto\""),
        ({"categorical": ["kind"]}, {}, "Column 'shop' holds text"),
        ({"categorical": ["nope"]}, {}, "'nope', which is no column"),
        ({"categorical": "auto"}, {"shop": [None, *"ab" * 24, "a"]}, "row 1 of column 'shop'"),
        (
            {"categorical": ["kind", "shop"]},
            {"z": pd.Timestamp(2020, 1, 1)},
            "Column 'z' holds dates",
        ),
    ],
)
def test_a_refusal_names_the_column_and_the_option(options, change, message):
    with pytest.raises(ValueError, match=message):
        NeuralPCA(max_steps=0, **options).fit(table(50).assign(**change))


def test_a_mixed_model_is_the_same_when_pickled_loaded_or_served(mixed, tmp_path):
    mixed.save(tmp_path / "m")
    frame = table(20, 3).assign(id=0)
    assert len(mixed.get_feature_names_out(frame.columns)) == 2
    for copy in (pickle.loads(pickle.dumps(mixed)), load(tmp_path / "m")):
        np.testing.assert_array_equal(copy.p_values(frame), mixed.p_values(frame))
        pd.testing.assert_frame_equal(copy.sample(5), mixed.sample(5))
    served = tf.saved_model.load(str(tmp_path / "m"))
    x = mixed._rows(frame)
    np.testing.assert_allclose(served.transform(x), mixed.transform(frame), atol=1e-4)
    np.testing.assert_allclose(served.decode_float64(served.encode_float64(x)), x, atol=1e-6)
    z = mixed.transform(frame)
    for method, given, expected in [
        ("transform", x, z),
        ("inverse_transform", z, mixed._decode(z)),
        ("score_samples", x, mixed.score_samples(frame)),
        ("p_values", x, mixed.p_values(frame)),
    ]:
        mixed.export_onnx(tmp_path / "m.onnx", method)
        session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
        result = session.run(None, {session.get_inputs()[0].name: given.astype("f4")})[0]
        np.testing.assert_allclose(result, expected, rtol=1e-5, atol=1e-3)


@pytest.mark.slow
def test_a_file_goes_whole_through_every_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tfnpca._evaluation.metrics.mutual_information", lambda *_, **__: 0.0)
    frame = table(200).round(2).assign(id=[f"00{i}x" for i in range(200)])
    frame.loc[::7, "kind"] = frame.loc[3::9, "x"] = np.nan
    frame.loc[5, "z"] = 9
    frame.to_csv("t.csv", index=False)
    for command in (
        "train --data=t.csv --categorical=auto --missing=impute --steps=0 --output=m",
        "encode m t.csv --output=z.csv --keep-columns=id",
        "decode m z.csv --output=back.parquet",
        "impute m t.csv --output=imputed.parquet",
        "sample m --output=new.parquet",
        "score m t.csv --explain --output=scores.csv",
        "evaluate m --output=report",
    ):
        assert main(command.split()) == 0, command
    back, imputed, new = (pd.read_parquet(f"{name}.parquet") for name in ("back", "imputed", "new"))
    known = frame.notna().all(axis=1)
    for result in (back, imputed):
        assert list(result.kind[known]) == list(frame.kind[known])
        assert result.notna().all(axis=None)
        np.testing.assert_allclose(result.x[known], frame.x[known], atol=1e-9)
    assert list(imputed.id) == list(frame.id) and set(new.kind) == {"=low", "mid", "high"}
    scores = pd.read_csv("scores.csv")
    assert scores.p_value.argmin() == 5 and scores.blamed_1[5] == "z"
    np.testing.assert_allclose(scores.log_prob, load("m").score_samples(frame))
    assert "z is 9, where" in (tmp_path / "report" / "report.html").read_text()


def test_a_categorys_contribution_is_twice_what_the_likeliest_one_would_gain():
    model = density_only(table(1500).drop(columns="shop"), categorical="auto")
    frame = table(30, 4).drop(columns="shop").assign(kind="mid")
    scores = [model.score_samples(frame.assign(kind=kind)) for kind in ("mid", "=low", "high")]
    expected = 2 * (np.max(scores, axis=0) - scores[0])
    assert expected.max() > 10
    np.testing.assert_allclose(model.contributions(frame)[:, 1], expected, atol=1e-6)


@pytest.mark.filterwarnings("ignore:The model was fitted on")
@pytest.mark.parametrize("dtype", ["int64", "str", "category"])
def test_no_category_turns_into_another(dtype):
    shops = np.random.default_rng(0).integers(300, size=3000)
    frame = pd.DataFrame({"size": curved(3000)[:, 0], "shop": pd.Series(shops).astype(dtype)})
    model = density_only(frame, categorical=["shop"])
    new = pd.concat([frame, frame[:1].assign(shop=999)], ignore_index=True)
    back = model.inverse_transform(model.transform(new)).shop
    is_named = back.notna()
    assert (back[is_named].astype(int) == new.shop[is_named].astype(int)).all()
    assert is_named.mean() > 0.7 and not is_named.iloc[-1]
    drawn = model.sample(20_000).shop.astype(int).value_counts(normalize=True)
    assert len(drawn) > 290 and drawn.max() < 0.01


@pytest.mark.filterwarnings("ignore:The model was fitted on")
def test_an_unseen_category_comes_back_missing_where_none_was_rare():
    frame = table(100)
    model = NeuralPCA(categorical="auto", max_steps=0).fit(frame.drop(columns="shop"))
    back = model.inverse_transform(model.transform(frame.drop(columns="shop").assign(kind="new")))
    assert back.kind.isna().all() and (back.big == frame.big).all()


@pytest.mark.slow
def test_a_table_of_categories_alone_has_their_frequencies_on_every_route(tmp_path):
    frame = table(2000)[["kind", "big"]]
    model = density_only(frame, categorical="auto", missing="impute")
    shares = frame.value_counts(normalize=True)
    rows = shares.index.to_frame(index=False)
    np.testing.assert_allclose(np.exp(model.score_samples(rows)), shares, atol=0.02)
    drawn = model.sample(5000).value_counts(normalize=True)
    assert drawn.sub(shares, fill_value=0).abs().max() < 0.03
    assert model.impute(pd.DataFrame({"kind": ["high"], "big": [None]})).big.tolist() == [True]
    model.save(tmp_path / "m")
    served = tf.saved_model.load(str(tmp_path / "m"))
    x = model._rows(rows)
    np.testing.assert_allclose(served.log_prob_float64(x), model.score_samples(rows), atol=1e-6)
    assert set(served.sample(500, [0, 1]).numpy()[:, 0]) == {0, 1, 2}
    model.export_onnx(tmp_path / "m.onnx", "score_samples")
    (result,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"x": x.astype("f4")})
    np.testing.assert_allclose(result, model.score_samples(rows), atol=1e-5)
