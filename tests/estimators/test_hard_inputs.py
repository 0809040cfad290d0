"""The inputs that users of PCA and of flow libraries report."""

import numpy as np
import pytest
from helpers import curved
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import expon, norm

from tfnpca import NeuralPCA

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def exact_pca_error(x, k):
    singular = np.linalg.svd(x - x.mean(0), compute_uv=False)
    return np.sum(singular[k:] ** 2)


@st.composite
def awkward_tables(draw, rows=None):
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    rows = rows or draw(st.integers(2, 39))  # by default, too few to train on
    columns = []
    kinds = st.sampled_from(["plain", "constant", "copy", "integer", "offset"])
    for kind in draw(st.lists(kinds, min_size=1, max_size=12)):
        column = rng.normal(size=rows) * 10.0 ** draw(st.integers(-6, 9))
        if kind == "constant":
            column = np.full(rows, column[0])
        elif kind == "copy" and columns:
            column = columns[-1]
        elif kind == "integer":
            column = rng.integers(0, 5, rows).astype(float)
        elif kind == "offset":
            column = 1e9 + rng.normal(0, 1e-2, rows)
        columns.append(column)
    return np.stack(columns, 1)


def assert_sound(model, x):
    z = model.bijector_.inverse(x).numpy()
    allowed = 1e-4 * x.std(0) + 1e-12 * np.abs(x).max(0) + 1e-12
    assert (np.abs(model.inverse_transform(z) - x) <= allowed).all()
    for values in (z, model.score_samples(x), model.sample(5), model.explained_variance_ratio_):
        assert np.isfinite(values).all()


@given(awkward_tables(), st.booleans())
def test_awkward_tables_give_pcas_error_an_exact_inverse_and_a_density(x, whiten):
    model = NeuralPCA(1, whiten=whiten, random_state=0).fit(x)
    error = np.sum(np.square(model.inverse_transform(model.transform(x)) - x))
    rounding = x.size * (1e-14 * np.abs(x).max()) ** 2
    assert error == pytest.approx(
        exact_pca_error(x, 1), abs=1e-9 * exact_pca_error(x, 0) + rounding
    )
    assert_sound(model.set_params(whiten=False), x)


@pytest.mark.slow
@settings(max_examples=6)
@given(awkward_tables(rows=300))
def test_awkward_tables_stay_sound_through_a_trained_flow(x):
    x = np.column_stack([curved(300) * x.std(0).max(), x]) if x.std(0).max() > 1e-8 else curved(300)
    model = NeuralPCA(1, max_steps=60, random_state=0).fit(x)
    assert model.n_steps_ == 60
    assert_sound(model, x)


@pytest.mark.slow
def test_the_flow_still_gains_with_every_kind_in_one_table():
    def table(count, seed):
        a, b, c = curved(count, seed).T
        counts = np.random.default_rng(seed).integers(0, 3, count)
        return np.stack(
            [1e9 * a, 1e9 * b, 1e9 * b, 1e-6 * c, 0 * a + 0.1, 1e9 + 1e-2 * c**2, counts], 1
        )

    x = table(1000, 0)
    new = table(300, 1)
    model = NeuralPCA(1, max_steps=400, random_state=0).fit(x)
    error = np.sum(np.square(model.inverse_transform(model.transform(new)) - new))
    assert error < 0.5 * exact_pca_error(new, 1)
    assert_sound(model, new)


@pytest.mark.slow
def test_batches_of_one_row_train():
    assert NeuralPCA(1, max_steps=400, batch_size=1, random_state=0).fit(curved(300)).n_steps_ > 0


def test_one_column_learns_its_density():
    x = np.random.default_rng(0).exponential(size=(600, 1))
    model = NeuralPCA(random_state=0).fit(x)
    gaussian = norm.logpdf(x, 1, 1).mean()
    best = expon.logpdf(x).mean()
    assert gaussian + 0.15 < model.score(x) < best + 0.1
    assert_sound(model, x)


def test_more_columns_than_rows_scores_new_rows_sensibly():
    x = np.random.default_rng(0).normal(size=(60, 100))
    truth = -100 * norm.entropy()
    assert truth - 60 < NeuralPCA().fit(x[:30]).score(x[30:]) < truth


def test_bad_input_names_its_fault():
    x = curved(20)
    model = NeuralPCA().fit(x)
    for call, message in [
        (lambda: NeuralPCA().fit(np.where(x > 3, np.nan, x)), "NaN"),
        (lambda: model.transform(np.where(x > 3, np.inf, x)), "infinity"),
        (lambda: NeuralPCA().fit(x[:1]), "minimum of 2"),
        (lambda: NeuralPCA().fit(x * 1e200), "beyond"),
        (lambda: model.transform(x[:, :2]), "expecting 3 features"),
        (lambda: model.inverse_transform(np.ones((1, 4))), "only 3"),
        # A view of one byte: converting it would need 80 TB.
        (lambda: NeuralPCA().fit(np.broadcast_to(np.uint8(0), (10**7, 10**6))), "limit is 250,000"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
