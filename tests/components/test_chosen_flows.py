"""`NeuralPCA` with a flow that the user chose, and a fitted model's TFP and Keras objects."""

import pickle

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_probability as tfp
from helpers import curved
from sklearn.decomposition import PCA

from tfnpca import NeuralPCA, NeuralPCAFlow, load
from tfnpca.flows import spline_flow
from training.train import main

pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid")
tfb = tfp.bijectors
X, NEW = (curved(count, seed)[:, :2] * [10, 1] + 50 for count, seed in ((1000, 0), (300, 1)))
OPTIONS = {"standardize": True, "max_steps": 250, "learning_rate": 0.01, "random_state": 0}


def assert_flow_is_the_models(model, x):
    flow = model.flow_
    assert isinstance(flow, NeuralPCAFlow) and flow is model.flow_
    np.testing.assert_allclose(flow.log_prob(x), model.score_samples(x), atol=5e-3)
    z = model.transform(x)
    np.testing.assert_allclose(flow.encode(x)[:, : z.shape[1]], z, atol=1e-3)


class SplineConditioner(tf.Module):
    def __init__(self):
        rng = np.random.default_rng(0)
        self.first = tf.Variable(rng.normal(size=(2, 16)).astype("f4"))
        self.last = tf.Variable(tf.zeros([16, 23]))

    def __call__(self, x, units):
        raw = (tf.tanh(x * self.first[0] + self.first[1]) @ self.last)[..., None, :]
        widths, heights, slopes = tf.split(raw, [8, 8, 7], axis=-1)
        sizes = (0.01 + 7.92 * tf.nn.softmax(part) for part in (widths, heights))
        return tfb.RationalQuadraticSpline(*sizes, tf.exp(slopes), range_min=-4.0)


def seeded(shape, dtype=None, partition_info=None):
    """Random for the hidden layer, and near zero for the output, so it starts near the identity."""
    return tf.random.stateless_normal(shape, [0, len(shape)], stddev=1 if shape[-1] == 16 else 0.01)


def masked_autoregressive():
    options = {"activation": "tanh", "kernel_initializer": seeded, "bias_initializer": seeded}
    network = tfb.AutoregressiveNetwork(2, [2], hidden_units=[16], **options)
    return tfb.MaskedAutoregressiveFlow(network)


FLOWS = {
    "RealNVP with splines": lambda: tfb.RealNVP(1, bijector_fn=SplineConditioner()),
    "masked autoregressive": masked_autoregressive,
    "ours among TFP's": lambda: tfb.Chain(
        [tfb.Permute([1, 0]), spline_flow(2, couplings=2, hidden=16, seed=0), tfb.Permute([1, 0])]
    ),
}


@pytest.mark.parametrize("name", FLOWS)
def test_tfps_common_flows_train_invert_and_save(name, tmp_path):
    # Standardised, the two columns would tie for the first axis, and luck would pick one.
    model = NeuralPCA(1, flow=FLOWS[name](), **OPTIONS | {"standardize": False}).fit(X)
    assert model.n_steps_ and model.score(NEW) > PCA().fit(X).score(NEW) + 0.5
    np.testing.assert_allclose(
        model.inverse_transform(model.bijector_.inverse(NEW)), NEW, atol=1e-2
    )
    assert_flow_is_the_models(model, NEW)
    model.save(tmp_path / "m")
    np.testing.assert_allclose(
        load(tmp_path / "m").score_samples(NEW), model.score_samples(NEW), atol=1e-3
    )


def test_our_own_flow_is_trained_as_a_copy_and_runs_without_tensorflow(tmp_path):
    flow = spline_flow(2, couplings=2, hidden=16, seed=0)
    model = NeuralPCA(1, flow=flow, **OPTIONS).fit(X)
    assert model.n_steps_ and not flow.trainable_variables[-1].numpy().any()
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(model)).transform(NEW), model.transform(NEW)
    )
    model.export_onnx(tmp_path / "m.onnx", "score_samples")
    assert_flow_is_the_models(model, NEW)


def test_the_command_trains_a_spline_with_any_batch_size_and_gives_its_keras_model(tmp_path):
    np.save(tmp_path / "x.npy", X)
    flags = [
        "--flow=spline",
        "--standardize",
        "--components=1",
        "--steps=250",
        "--learning-rate=0.01",
    ]
    assert main([f"--data={tmp_path}/x.npy", f"--output={tmp_path}/m", *flags]) == 0
    model = load(tmp_path / "m")
    assert (
        model.flow == "spline"
        and model.held_out_errors_[1] < 0.6 * model.held_out_linear_errors_[1]
    )
    assert_flow_is_the_models(model, NEW)
    wide = np.random.default_rng(0).normal(size=(300, 20))
    with pytest.warns(match="linear PCA"):
        NeuralPCA(
            flow=tfb.SinhArcsinh(tf.Variable(tf.zeros(20))),
            batch_size=4,
            max_steps=30,
            random_state=0,
        ).fit(wide)


def test_a_default_table_model_has_no_flow(trained):
    assert trained.flow == "auto" and not hasattr(trained, "flow_")


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_models_distribution_takes_either_float_and_pickles(trained, dtype):
    x = curved(20, 3)
    narrow = NeuralPCA(max_steps=0).fit(curved(100).astype("f4"))
    for model in (trained, narrow):
        rows = tf.constant(x, dtype)
        for distribution in (model.distribution_, pickle.loads(pickle.dumps(model.distribution_))):
            found = distribution.log_prob(rows)
            assert found.dtype == dtype == distribution.prob(rows).dtype
            np.testing.assert_allclose(found, model.score_samples(x), atol=1e-3)
        bijector = model.bijector_
        assert bijector.inverse_log_det_jacobian(rows, 1).dtype == dtype
        np.testing.assert_allclose(bijector.forward(bijector.inverse(rows)), x, atol=1e-4)
