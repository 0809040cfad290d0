"""`calibrate` resets the p-values, and `contributions` follows `set_output`."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from helpers import curved, finish, start
from scipy.stats import chi2, kstest
from sklearn.metrics import roc_auc_score

from tfnpca import DataWarning, NeuralPCA, load

pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")


def worn(count, seed):
    """The fitted process, after its sensors have become noisier."""
    return curved(count, seed) + np.random.default_rng([seed, 1]).normal(0, 0.15, (count, 3))


def test_a_changed_process_gets_its_rate_of_alarms_back_and_nothing_else_changes(trained, tmp_path):
    new = worn(5000, seed=2)
    assert np.mean(trained.p_values(new) < 0.01) > 0.1
    model = copy.copy(trained)
    assert model.calibrate(worn(3000, seed=1)) is model
    p = model.p_values(new)
    assert 0.005 < np.mean(p < 0.01) < 0.016 and kstest(p, "uniform").statistic < 0.04
    assert model.p_values([[0, 3, 0]])[0] < 0.001
    for method in ("transform", "score_samples", "contributions"):
        np.testing.assert_array_equal(getattr(model, method)(new), getattr(trained, method)(new))
    model.save(tmp_path / "m")
    for again in (load(tmp_path / "m"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(again.p_values(new), p)


def test_many_rows_give_the_chi_squared_tail_and_a_model_of_bounded_size():
    fitted, normal, new = np.random.default_rng(0).normal(size=(3, 200_000, 4))
    model = NeuralPCA(max_steps=0, random_state=0).fit(fitted[:20_000])
    size = len(pickle.dumps(model))
    p = model.calibrate(2 * normal).p_values(2 * new[:3000])
    np.testing.assert_allclose(p, chi2.sf(np.square(new[:3000]).sum(axis=1), 4), rtol=0.3)
    assert len(pickle.dumps(model)) <= size


def test_what_is_saved_does_not_tell_the_rows_from_others(trained):
    rows = worn(1000, seed=3)
    model = copy.copy(trained).calibrate(rows[:500])
    saved = model._model.weights["facts"]["scores"]
    distances = np.abs(model.score_samples(rows)[:, None] - saved).min(axis=1)
    assert roc_auc_score(np.arange(1000) >= 500, distances) < 0.65


def test_a_row_that_is_common_among_discrete_ones_is_no_alarm():
    rng = np.random.default_rng(0)
    fitted, normal = rng.binomial(1, [0.2, 0.3], (2, 2000, 2)).astype(float)
    model = NeuralPCA(max_steps=0, random_state=0).fit(fitted).calibrate(normal)
    rarest = normal.all(axis=1).mean()
    np.testing.assert_allclose(model.p_values([[1, 1], [0, 0]]), [rarest, 1], atol=0.003)


def test_missing_values_and_categories_are_calibrated_too():
    frame = pd.DataFrame(worn(900, 4), columns=list("abc")).assign(line=np.resize(list("xyz"), 900))
    frame.loc[::4, "b"] = np.nan
    model = NeuralPCA(missing="impute", categorical="auto", max_steps=0, random_state=0).fit(
        frame[:300]
    )
    later = frame[300:].assign(a=frame.a + 3)
    assert np.mean(model.calibrate(later).p_values(later) < 0.05) == pytest.approx(0.05, abs=0.005)


def test_few_rows_get_an_error_or_a_warning(trained):
    with pytest.raises(ValueError, match="at least 20 rows, got 5"):
        copy.copy(trained).calibrate(curved(5))
    with pytest.warns(DataWarning, match="With 49 rows, p-values below 0.02 are extrapolated"):
        copy.copy(trained).calibrate(curved(49))


def test_it_needs_no_tensorflow_and_gives_p_values_to_an_old_model(saved, old_example):
    script = """
import pickle, sys, numpy as np, tfnpca
for folder in sys.argv[1:]:
    model = tfnpca.load(folder)
    normal, new = np.split(np.asarray(model.sample(4000, random_state=0, temperature=2)), 2)
    model = pickle.loads(pickle.dumps(model.calibrate(normal)))
    print(np.mean(model.p_values(new) < 0.1))
assert "tensorflow" not in sys.modules
"""
    out, _ = finish(start("-c", script, saved, old_example))
    assert list(map(float, out.split())) == pytest.approx([0.1, 0.1], abs=0.03)


def test_contributions_have_the_names_and_the_index_under_set_output():
    hours = pd.date_range("2024-01-01", periods=60, freq="h")
    frame = pd.DataFrame(curved(60), hours, list("abc")).assign(id=[f"lot {i}" for i in range(60)])
    with pytest.warns(DataWarning, match="look like IDs"):
        model = NeuralPCA(1, categorical="auto", max_steps=0, random_state=0).fit(frame)
    plain = model.contributions(frame)
    assert type(plain) is np.ndarray
    expected = pd.DataFrame(plain, hours, list("abc"))
    with sklearn.config_context(transform_output="pandas"):
        pd.testing.assert_frame_equal(model.contributions(frame), expected)
    pd.testing.assert_frame_equal(
        model.set_output(transform="pandas").contributions(frame), expected
    )
    assert model.set_output(transform="polars").contributions(frame).columns == list("abc")

    years = pd.DataFrame(curved(60), columns=[2019, 2020, 2021])
    model = NeuralPCA(1, max_steps=0, random_state=0).set_output(transform="pandas").fit(years)
    assert list(model.contributions(years).columns) == [2019, 2020, 2021]
