"""`NeuralPCA` with a flow that the user chose, and a fitted model's TFP and Keras objects."""

import pickle

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_probability as tfp
from helpers import curved, make_stage, shaken
from sklearn.decomposition import PCA

from tfnpca import NeuralPCA, NeuralPCAFlow, load
from tfnpca._components.flows.outputs import refine_solver
from tfnpca._layers.architectures import spline_couplings
from tfnpca._layers.base import Initializer, Stack
from tfnpca._layers.external import ContinuousFlow
from tfnpca.flows import ffjord_flow, spline_flow
from training.train import main

pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid")
tfb = tfp.bijectors
X = curved(1000)[:, :2] * [10, 1] + 50
NEW = curved(300, seed=1)[:, :2] * [10, 1] + 50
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


@pytest.mark.slow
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


@pytest.mark.slow
def test_the_command_trains_a_spline_and_gives_its_keras_model(tmp_path):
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
    assert model.flow == "spline"
    assert model.held_out_errors_[1] < 0.6 * model.held_out_linear_errors_[1]
    assert_flow_is_the_models(model, NEW)


def test_a_users_flow_takes_any_batch_size_and_falls_back_on_pca_for_noise():
    noise = np.random.default_rng(0).normal(size=(300, 20))
    flow = tfb.SinhArcsinh(tf.Variable(tf.zeros(20)))
    with pytest.warns(match="linear PCA"):
        NeuralPCA(flow=flow, batch_size=4, max_steps=30, random_state=0).fit(noise)


@pytest.mark.slow
def test_a_chain_of_ffjord_and_splines_gives_centred_and_uncorrelated_components():
    continuous = ffjord_flow(3, hidden=4, training_steps=1, steps=2, seed=0)
    flow = tfb.Chain([continuous, spline_flow(3, couplings=2, hidden=16, seed=0)])
    model = NeuralPCA(flow=flow, max_steps=90, learning_rate=0.02, random_state=0)
    z = model.fit_transform(curved(400))
    assert model.n_steps_
    np.testing.assert_allclose(z.mean(axis=0), 0, atol=1e-2)
    np.testing.assert_allclose(np.corrcoef(z.T), np.eye(3), atol=1e-2)


@pytest.mark.parametrize("place", [0, 1])
def test_a_coarse_solver_is_refined_anywhere_in_a_chain_and_the_other_layers_stay(place):
    rng = np.random.default_rng(0)
    splines = spline_couplings(2)
    layers = [splines]
    layers.insert(place, ContinuousFlow(2, hidden=8, steps=1))
    weights = Stack(tuple(layers)).init(Initializer(rng))
    weights[str(place)] = shaken(weights[str(place)], 0.4)
    refined = refine_solver(tuple(layers), weights, rng.normal(size=(20, 2)))
    assert refined[place].steps > 1
    assert refined[1 - place] == splines


def test_a_checkpoint_and_the_gaussian_get_their_covariance_from_the_same_rows():
    """From all the rows, the Gaussian would be 0.2 nats ahead of an untrained flow here."""
    x = np.random.default_rng(0).normal(size=(40_000, 100))
    flow = (ContinuousFlow(100, hidden=2, training_steps=1, steps=1),)
    stage = make_stage(x, flow="ffjord", components=1, changes={"flow": flow})
    untrained = stage.scores(stage.initial_variables["weights"])
    assert np.mean(stage.baseline.log_prob - untrained.log_prob) == pytest.approx(0, abs=0.01)


def test_a_default_table_model_has_no_flow(trained):
    assert trained.flow == "auto" and not hasattr(trained, "flow_")


@pytest.mark.slow
def test_changing_the_tfp_objects_of_a_custom_flow_leaves_the_estimator_alone():
    x = np.random.default_rng(0).gamma(2, size=(1000, 2)).astype("f4")
    flow = tfb.SinhArcsinh(skewness=tf.Variable(tf.zeros(2)))
    model = NeuralPCA(flow=flow, max_steps=200, learning_rate=0.02, random_state=0).fit(x)
    z = model.transform(x)
    log_prob = model.score_samples(x)

    encode = tf.function(lambda x: model.bijector_.inverse(x))  # its first use is in a graph
    np.testing.assert_allclose(encode(x), z, atol=1e-3)
    model.bijector_.bijectors[-3].bijector.skewness.assign_add([1, 1])
    assert np.abs(encode(x) - z).max() > 1

    assert_flow_is_the_models(model, x)
    for weight in model.flow_.trainable_weights:
        weight.assign_add(tf.ones_like(weight))
    assert np.abs(model.flow_.encode(x) - z).max() > 1

    np.testing.assert_array_equal(model.transform(x), z)
    np.testing.assert_array_equal(model.score_samples(x), log_prob)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_models_distribution_takes_either_float_and_pickles(trained, dtype):
    x = curved(20, 3)
    narrow = NeuralPCA(max_steps=0).fit(curved(100).astype("f4"))
    for model in (trained, narrow):
        rows = tf.constant(x, dtype)
        for distribution in (model.distribution_, pickle.loads(pickle.dumps(model.distribution_))):
            log_prob = distribution.log_prob(rows)
            assert log_prob.dtype == dtype == distribution.prob(rows).dtype
            np.testing.assert_allclose(log_prob, model.score_samples(x), atol=1e-3)
        bijector = model.bijector_
        assert bijector.inverse_log_det_jacobian(rows, 1).dtype == dtype
        np.testing.assert_allclose(bijector.forward(bijector.inverse(rows)), x, atol=1e-4)


def test_the_keras_model_of_a_float64_flow_scores_as_the_estimator_does():
    x = np.exp(np.random.default_rng(0).normal(size=(600, 2)) / 2)
    flow = tfb.SinhArcsinh(tf.Variable(np.zeros(2)))
    model = NeuralPCA(flow=flow, max_steps=60, learning_rate=0.02, random_state=0).fit(x)
    assert model.n_steps_
    assert_flow_is_the_models(model, x)
    np.testing.assert_allclose(model.flow_.decode(model.flow_.encode(x)), x, atol=1e-3)
    assert model.flow_.sample(3).shape == (3, 2)
