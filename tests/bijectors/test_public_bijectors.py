"""`PCABijector` and `BatchNormBijector` inside a user's own TFP code."""

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_probability as tfp
from scipy.stats import multivariate_normal, ortho_group
from sklearn.decomposition import PCA

from tfnpca import BatchNormBijector, PCABijector

tfb = tfp.bijectors
tfd = tfp.distributions
X = np.random.default_rng(0).normal(size=(60, 3)) @ [[3, 1, 0], [0, 2, 1], [0, 0, 0.5]] + 5


def test_from_data_is_scikit_learns_pca_and_never_centres():
    pca = PCABijector.from_data(X)
    np.testing.assert_allclose(pca.rotation, PCA().fit(X).components_.T, atol=1e-10)
    np.testing.assert_allclose(pca.inverse(X), X @ pca.rotation.numpy())


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("xla", [False, True])
def test_density_of_the_block_is_the_gaussians(dtype, xla):
    @tf.function(jit_compile=xla)
    def log_prob(x):
        norm = BatchNormBijector.from_data(x, X.std(0).astype(dtype))
        chain = tfb.Chain([norm, PCABijector.from_data(norm.inverse(x))])
        spread = np.sqrt(np.linalg.eigvalsh(np.cov(X.T, bias=True))[::-1]).astype(dtype)
        return tfd.TransformedDistribution(
            tfd.MultivariateNormalDiag(None, spread), chain
        ).log_prob(x)

    log_probs = log_prob(X.astype(dtype))
    assert log_probs.dtype == dtype
    np.testing.assert_allclose(
        log_probs, multivariate_normal(X.mean(0), np.cov(X.T, bias=True)).logpdf(X), 1e-4
    )


def test_batch_shapes_broadcast_and_slice():
    rotations = ortho_group.rvs(3, size=4, random_state=0)
    chain = tfb.Chain([BatchNormBijector(X[:4], X[:4] ** 2, 2.0), PCABijector(rotations)])
    assert chain.experimental_batch_shape() == [4]
    x = X[:5, None]
    expected = np.einsum("nbi,bij->nbj", 2 * (x - X[:4]) / np.abs(X[:4]), rotations)
    np.testing.assert_allclose(chain.inverse(x), expected)
    np.testing.assert_allclose(tfb.Invert(chain).inverse(expected), np.broadcast_to(x, (5, 4, 3)))
    np.testing.assert_allclose(PCABijector(rotations)[2].rotation, rotations[2])
    log_det = np.broadcast_to(chain.inverse_log_det_jacobian(x, 1), (5, 4))
    np.testing.assert_allclose(log_det[0], np.log(2 / np.abs(X[:4])).sum(1))
    base = tfd.MultivariateNormalDiag(np.zeros(3))
    assert tfd.TransformedDistribution(base, chain).sample(7, seed=[0, 1]).shape == (7, 4, 3)
    assert set(BatchNormBijector.parameter_properties()) == {"mean", "variance", "scale"}
    assert PCABijector.parameter_properties()["rotation"].event_ndims == 2


def test_validate_args_checks_variables_on_every_call():
    with pytest.raises(tf.errors.InvalidArgumentError, match="orthogonal"):
        PCABijector(np.ones((2, 2)), validate_args=True).inverse(np.ones(2))
    with pytest.raises(ValueError, match="n, n"):
        PCABijector(np.ones((2, 3)))
    scale = tf.Variable([1.0])
    norm = BatchNormBijector([0.0], [1.0], scale, validate_args=True)
    scale.assign([-1.0])
    with pytest.raises(tf.errors.InvalidArgumentError, match="scale"):
        norm.forward([1.0])


def test_no_stale_value_after_a_weight_update():
    scale = tf.Variable([1.0])
    x = tf.constant([3.0])
    norm = BatchNormBijector([0.0], [1.0], scale)
    before = norm.inverse(x), norm.inverse_log_det_jacobian(x, 1)
    scale.assign([2.0])
    assert (before[0], norm.inverse(x)) == (3, 6)
    assert float(norm.inverse_log_det_jacobian(x, 1)) == pytest.approx(np.log(2))


def test_a_constant_column_stays_finite():
    x = np.column_stack([X, np.full(len(X), 0.1)])
    np.testing.assert_allclose(BatchNormBijector.from_data(x).inverse(x)[:, 3], 0, atol=1e-12)


def block_loss(x, weight):
    h = tf.tanh(x @ weight)
    norm = BatchNormBijector.from_data(h, np.array([1.0, 0.8, 0.5]))
    z = PCABijector.from_data(norm.inverse(h)).inverse(norm.inverse(h))
    rows = 0.5 * tf.reduce_sum((z / [1.0, 0.5, 0.2]) ** 2, 1) - norm.inverse_log_det_jacobian(h, 1)
    return tf.reduce_sum(rows) / len(X)


def block_gradient(x, weight):
    with tf.GradientTape() as tape:
        tape.watch(weight)
        loss = block_loss(x, weight)
    return tape.gradient(loss, weight)


def test_stopping_the_rotations_gradient_is_exact_for_the_likelihood():
    weight, direction = np.random.default_rng(1).normal(0, 0.1, (2, 3, 3))
    up, down = (block_loss(X, weight + step * direction) for step in (1e-6, -1e-6))
    slope = np.sum(block_gradient(X, tf.constant(weight)) * direction)
    assert slope == pytest.approx(float(up - down) / 2e-6, rel=1e-5)


def test_from_data_sees_the_global_batch_across_uneven_replicas(mirrored):
    weight = tf.constant(np.random.default_rng(1).normal(0, 0.1, (3, 3)))
    parts = mirrored.experimental_distribute_values_from_function(
        lambda context: tf.constant(np.split(X, [25])[context.replica_id_in_sync_group])
    )
    shares = tf.function(lambda: mirrored.run(block_gradient, (parts, weight)))()
    np.testing.assert_allclose(
        mirrored.reduce("sum", shares, None), block_gradient(X, weight), 1e-8
    )
