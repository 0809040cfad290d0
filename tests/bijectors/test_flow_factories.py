"""The flows of `tfnpca.flows` are ordinary TFP bijectors."""

import copy
import pickle
from functools import partial

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_probability as tfp

from tfnpca.bijectors import SplineCoupling
from tfnpca.flows import ffjord_flow, image_flow, spline_flow

tfb = tfp.bijectors
FLOWS = {
    "coupling": (partial(SplineCoupling, [True, False, False], hidden=4), (3,)),
    "spline": (partial(spline_flow, 3, couplings=2, hidden=4), (3,)),
    "one column": (partial(spline_flow, 1, couplings=2, hidden=4), (1,)),
    "ffjord": (partial(ffjord_flow, 3, hidden=4, steps=8), (3,)),
    "image": (partial(image_flow, (2, 2, 1), levels=1, couplings=1, hidden=4, blocks=1), (2, 2, 1)),
}
NAMES = [
    "coupling",
    "spline",
    "one column",
    pytest.param("ffjord", marks=pytest.mark.slow),
    "image",
]


def flow_and_rows(name):
    """A flow that is not the identity, and a batch of shape [2, 5]."""
    make, shape = FLOWS[name]
    flow = make(seed=0)
    rng = np.random.default_rng(0)
    for variable in flow.trainable_variables:
        variable.assign_add(rng.normal(0, 0.1, variable.shape).astype("f4"))
    return flow, tf.constant(rng.normal(size=(2, 5, *shape)), tf.float32)


@pytest.mark.parametrize("name", NAMES)
def test_a_flow_inverts_in_a_chain_and_has_the_log_det_of_autodiff(name):
    flow, x = flow_and_rows(name)
    chain = tfb.Chain([tfb.Shift(1.0), flow, tfb.Scale(2.0)])
    z = chain.inverse(x).numpy()
    assert np.abs(z - (x - 1) / 2).max() > 0.01
    np.testing.assert_allclose(chain.forward(z), x, atol=1e-4)

    row = x[0, 0]
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(row)
        latent = chain.inverse(row)
    jacobian = tape.jacobian(latent, row, experimental_use_pfor=False)
    expected = np.linalg.slogdet(np.reshape(jacobian, (row.shape.num_elements(), -1))).logabsdet
    log_det = chain.inverse_log_det_jacobian(x, row.shape.rank)
    assert log_det.shape == (2, 5)
    assert float(log_det[0, 0]) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("name", NAMES)
def test_a_flow_survives_a_copy_a_pickle_and_a_checkpoint(name, tmp_path):
    flow, x = flow_and_rows(name)
    make, _ = FLOWS[name]
    restored = make(seed=1)
    path = tf.train.Checkpoint(flow=flow).write(f"{tmp_path}/flow")
    tf.train.Checkpoint(flow=restored).read(path)
    deep_copy = copy.deepcopy(flow)
    for other in (flow.copy(), deep_copy, pickle.loads(pickle.dumps(flow)), restored):
        np.testing.assert_array_equal(other.inverse(x), flow.inverse(x))
    assert set(map(id, deep_copy.variables)).isdisjoint(map(id, flow.variables))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: image_flow((28, 28, 1)), "divide by 8"),
        (lambda: image_flow((0, 0, 1)), "height must be a whole number"),
        (lambda: image_flow((8, 8, 0)), "channels must be a whole number"),
        (lambda: SplineCoupling([True, True]), "not all true"),
        (lambda: spline_flow(2, bins=100), "bins must be from 2 to 64"),
        (lambda: ffjord_flow(0), "features must be a whole number"),
    ],
)
def test_a_mistake_is_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()
