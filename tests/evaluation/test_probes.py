"""The probes, on data for which the right answer is known in closed form."""

import numpy as np
import pytest
from helpers import blobs
from scipy.linalg import sqrtm
from scipy.stats import norm

from tfnpca._evaluation.information import mutual_information
from tfnpca._evaluation.metrics import batch_alignment
from tfnpca._evaluation.probes import Splits, frechet, frechet_distances, mlp_accuracy, svm_accuracy


def split(x):
    return Splits(x[:6000], x[6000:8000], x[8000:])


def correlated_gaussians(correlation):
    x, noise = np.random.default_rng(0).normal(size=(2, 12_000, 1))
    return split(x), split(correlation * x + np.sqrt(1 - correlation**2) * noise)


@pytest.mark.parametrize("correlation", [0.5, 0.8])
def test_the_information_of_correlated_gaussians(correlation):
    x, z = correlated_gaussians(correlation)
    truth = -0.5 * np.log(1 - correlation**2)
    assert mutual_information(x, z, published=False) == pytest.approx(truth, abs=0.06)


def test_shuffled_pairs_have_no_information_and_the_published_score_is_never_negative():
    x, z = correlated_gaussians(0.8)
    assert mutual_information(x, z, published=False, shuffled=True) == pytest.approx(0, abs=0.02)
    assert 0 <= mutual_information(x, z, published=True, shuffled=True) < 0.15


def test_the_critic_does_not_collapse_on_a_wide_code():
    x = split(np.random.default_rng(0).normal(size=(9000, 300)))
    assert mutual_information(x, x, published=False) > 1


@pytest.mark.parametrize("probe", [mlp_accuracy, svm_accuracy])
@pytest.mark.parametrize("width", [2, 130])
def test_a_classifier_reaches_the_bayes_accuracy_at_any_scale(probe, width):
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=12_000)
    x = rng.normal(size=(12_000, width))
    x[:, 0] = 1e-6 * (x[:, 0] + 2 * labels)
    assert probe(split(x), split(labels)) == pytest.approx(norm.cdf(1), abs=0.04)


def test_only_the_mlp_solves_xor_and_test_labels_choose_nothing():
    x = np.random.default_rng(0).normal(size=(9000, 2))
    labels = split((x[:, 0] * x[:, 1] > 0).astype(int))
    accuracy = mlp_accuracy(split(x), labels)
    assert accuracy > 0.97
    assert svm_accuracy(split(x), labels) < 0.7
    flipped = labels._replace(test=1 - labels.test)
    assert mlp_accuracy(split(x), flipped) == pytest.approx(1 - accuracy)


def test_the_frechet_distance_is_that_of_scipys_matrix_root():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(500, 3)) @ rng.normal(size=(3, 3))
    y = rng.normal(size=(500, 3)) @ rng.normal(size=(3, 3)) + [1, 2, 0]
    root = sqrtm(np.cov(x.T))
    bures = np.trace(np.cov(x.T) + np.cov(y.T) - 2 * sqrtm(root @ np.cov(y.T) @ root))
    between_means = np.linalg.norm(x.mean(axis=0) - y.mean(axis=0)) ** 2
    assert frechet(x, y) == pytest.approx(between_means + bures)


def test_the_frechet_distance_tells_noise_from_images():
    images = blobs(9000)
    is_upper = images[:, :4].sum(axis=(1, 2, 3)) > images[:, 4:].sum(axis=(1, 2, 3))
    noise = np.random.default_rng(1).permuted(images[:1000], axis=0)
    sets = {"real": blobs(1000, seed=1), "noise": noise}
    distances = frechet_distances(split(images), split(is_upper.astype(int)), sets)
    assert distances["real"] < 0.1 * distances["noise"]


def test_batches_agree_on_an_axis_only_if_its_variance_stands_apart():
    codes = np.random.default_rng(0).normal(size=(5000, 5)) * [10, 1, 1, 1, 1]
    first, *tied = np.median(batch_alignment(codes, batch_size=100), axis=0)
    assert first > 0.99
    assert max(tied) < 0.8
