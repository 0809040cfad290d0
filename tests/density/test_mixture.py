"""The mixture's mathematics, against SciPy's Student-t and numerical integrals."""

from itertools import product
from typing import NamedTuple

import numpy as np
import pytest
import tensorflow as tf
from scipy.special import logsumexp
from scipy.stats import chi2, kstest, multivariate_t

from tfnpca._columns.layout import Layout
from tfnpca._core.tensorflow_arrays import TF, StatelessGenerator
from tfnpca._density.batching import in_batches
from tfnpca._density.contributions import contributions
from tfnpca._density.mixture import Mixture
from tfnpca._density.sampling import draw_missing, draw_noise, draw_rows

LAYOUT = Layout((None, None, 2, None, None, None))
NUMERIC = [0, 1, 3, 4, 5]
WEIGHTS = np.array([0.3, 0.7])
TABLES = np.array([[0.9, 0.2], [0.09, 0.79], [0.01, 0.01]])


class Case(NamedTuple):
    """A mixture, and by_component component's mean and scale matrix in the data's units."""

    mixture: Mixture
    means: np.ndarray
    scales: np.ndarray


@pytest.fixture(params=[5, 2], ids=["full", "along two axes"])
def case(request):
    rng = np.random.default_rng(0)
    rank = request.param
    axes = np.eye(5) if rank == 5 else np.linalg.qr(rng.normal(size=(5, rank)))[0]
    centre = rng.normal(size=5)
    unit = rng.uniform(0.5, 3, 5)
    means = rng.normal(size=(2, rank))
    roots = np.tril(rng.normal(0, 0.5, (2, rank, rank)), -1)
    roots += rng.uniform(0.5, 2, (2, 1, rank)) * np.eye(rank)
    whiten = np.linalg.inv(roots).mT
    mixture = Mixture(
        layout=LAYOUT,
        dof=8.0,
        centre=centre,
        unit=unit,
        noise=np.zeros(rank),
        log_weights=np.log(WEIGHTS),
        means=means,
        whiten=whiten,
        log_det=np.linalg.slogdet(whiten).logabsdet,
        log_tables=np.log(TABLES),
        axes=None if rank == 5 else axes,
    )
    scales = axes @ roots @ roots.mT @ axes.T + np.eye(5) - axes @ axes.T
    return Case(mixture, centre + means @ axes.T * unit, scales * unit * unit[:, None])


def scipys_log_joint(case, row):
    _, means, scales = case
    numbers = row[NUMERIC]
    code = row[2]
    known = ~np.isnan(numbers)
    logs = np.log(WEIGHTS) + (0 if np.isnan(code) else np.log(TABLES[int(code)]))
    if not known.any():
        return logs
    for k in range(2):
        student = multivariate_t(means[k, known], scales[k][np.ix_(known, known)], df=8)
        logs[k] += student.logpdf(numbers[known])
    return logs


def every_pattern():
    masks = np.array(list(product([False, True], repeat=6)))
    rows = np.random.default_rng(1).normal(0, 2, masks.shape)
    rows[:, 2] = np.resize([0, 1, -1], len(rows))
    return np.where(masks, np.nan, rows)


def test_every_marginal_is_scipys(case):
    mixture = case.mixture
    x = every_pattern()
    expected = [logsumexp(scipys_log_joint(case, row)) for row in x]
    for log_probs in (
        mixture.log_prob(np, x, missing=True),
        in_batches(lambda rows: mixture.log_prob(np, rows, missing=True), mixture, x),
        [mixture.log_prob(np, np.stack([row, row]), missing=True)[0] for row in x],
        mixture.log_prob(TF, tf.constant(x), missing=True),
    ):
        np.testing.assert_allclose(log_probs, expected, atol=1e-9)
    assert mixture.log_prob(np, x[:1])[0] == pytest.approx(expected[0])


def test_small_batches_give_every_row_its_own_result(case, monkeypatch):
    monkeypatch.setattr("tfnpca._density.batching.BATCH_VALUES", 100)
    x = np.random.default_rng(0).permutation(np.tile(every_pattern(), (3, 1)))
    batches = []

    def copy(rows):
        batches.append(rows)
        return rows

    np.testing.assert_array_equal(in_batches(copy, case.mixture, x), x)
    assert len(batches) > 10
    assert in_batches(copy, case.mixture, x[:0]).shape == (0, 6)


def test_the_means_of_missing_cells_are_those_of_the_regressions(case):
    mixture, means, scales = case
    x = every_pattern()
    all_numbers, all_outcomes = mixture.expectations(np, x)
    for row, numbers, outcomes in zip(x, all_numbers, all_outcomes, strict=True):
        logs = scipys_log_joint(case, row)
        missing = np.isnan(row[NUMERIC])
        known = ~missing
        responsibilities = np.exp(logs - logsumexp(logs))
        slopes = np.linalg.solve(scales[:, known][:, :, known], scales[:, known][:, :, missing])
        by_component = means[:, missing] + np.einsum(
            "kj,kjm->km", (row[NUMERIC] - means)[:, known], slopes
        )
        np.testing.assert_allclose(numbers[missing], responsibilities @ by_component, atol=1e-9)
        np.testing.assert_allclose(outcomes, TABLES @ responsibilities, atol=1e-9)


def along_a_column(mixture, row, column):
    """A grid of the column's values, and the probability of each, given the rest of the row."""
    line = np.linspace(-150, 150, 30_001)
    rows = np.tile(row, (len(line), 1))
    rows[:, column] = line
    density = np.exp(mixture.log_prob(np, rows, missing=True))
    return line, density / density.sum()


def test_a_contribution_is_that_of_the_cells_conditional_density(case):
    mixture = case.mixture
    row = np.array([1.0, 9.0, 1, 0.5, -1, 2])
    expected, surprise = contributions(mixture, row[None])
    line, probabilities = along_a_column(mixture, row, 1)
    mean = line @ probabilities
    density = np.interp(9.0, line, probabilities) / 0.01
    contribution = -2 * np.log(density) - np.log(2 * np.pi * np.square(line - mean) @ probabilities)
    assert expected[0, 1] == pytest.approx(mean, abs=1e-6)
    assert contribution > 1
    assert surprise[0, 1] == pytest.approx(contribution, abs=1e-5)


def test_draws_of_missing_cells_follow_their_conditional(case):
    mixture = case.mixture
    row = np.array([6.0, np.nan, np.nan, np.nan, -1, np.nan])
    drawn = draw_missing(mixture, np.random.default_rng(0), 1.0, np.tile(row, (20_000, 1)))
    assert (drawn[:, [0, 4]] == [6, -1]).all()
    line, probabilities = along_a_column(mixture, row, 3)
    assert kstest(np.interp(drawn[:, 3], line, np.cumsum(probabilities)), "uniform").pvalue > 0.001
    odds = np.exp([logsumexp(scipys_log_joint(case, np.r_[row[:2], c, row[3:]])) for c in (0, 1)])
    assert drawn[:, 2].mean() == pytest.approx(odds[1] / odds.sum(), abs=0.015)


@pytest.mark.parametrize("graph", [False, True])
def test_draws_are_like_scipys(case, graph):
    mixture, means, scales = case
    xp = TF if graph else np
    random = StatelessGenerator([0, 1], tf.float64) if graph else np.random.default_rng(0)
    drawn = np.asarray(draw_rows(xp, mixture, draw_noise(xp, mixture, random, 20_000, 1.0)))
    sizes = (20_000 * WEIGHTS).astype(int)
    truth = np.vstack([multivariate_t(means[k], scales[k], 8).rvs(sizes[k], k) for k in range(2)])
    for direction in np.random.default_rng(2).normal(size=(5, 5)):
        assert kstest(drawn[:, NUMERIC] @ direction, truth @ direction).pvalue > 0.001
    assert set(drawn[:, 2]) == {0, 1}
    assert drawn[:, 2].mean() == pytest.approx(TABLES[1] @ WEIGHTS / 0.99, abs=0.01)


@pytest.mark.parametrize("xla", [False, True])
def test_a_graphs_chi_squares_are_scipys(xla):
    dofs = np.array([3.0, 8, 1000, 1e8])
    seed = tf.constant([0, 1])
    draw = tf.function(
        lambda: StatelessGenerator(seed, tf.float64).chisquare(dofs, (50_000, 4)), jit_compile=xla
    )
    assert kstest(chi2.cdf(draw(), dofs), "uniform").pvalue.min() > 0.001
