"""The optimizers and their schedule, against Keras's and against closed forms."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tfnpca._core.specs import mapped
from tfnpca._training.optimizers import make_optimizer
from tfnpca._training.schedule import AdamSettings, Schedule, SoapSettings

GRADIENTS = np.random.default_rng(0).normal(size=(4, 3, 3)).astype(np.float32)


def run(settings, name="kernel"):
    """The weight after each step from ones, and the last state."""
    optimizer = make_optimizer(settings)
    weights = {name: tf.ones([3, 3])}
    state = optimizer.initial_state(weights)
    history = []
    for gradient in GRADIENTS:
        weights, state, _ = optimizer.update(weights, state, {name: tf.constant(gradient)}, 0.1)
        history.append(weights[name].numpy())
    return history, state


@pytest.mark.parametrize(
    ("name", "keras_decay"), [("kernel", 0.5), ("bias", None)], ids=["decayed", "not decayed"]
)
def test_adam_is_keras_with_clipping_and_with_decay_of_the_kernels(name, keras_decay):
    reference = keras.optimizers.Adam(
        0.1, beta_2=0.99, epsilon=1e-8, global_clipnorm=2.5, weight_decay=keras_decay
    )
    expected = keras.Variable(np.ones((3, 3), np.float32))
    for gradient in GRADIENTS:
        reference.apply([tf.constant(gradient)], [expected])
    history, _ = run(AdamSettings(clip_norm=2.5, weight_decay=0.5), name)
    np.testing.assert_allclose(history[-1], expected.numpy(), atol=1e-5)


def test_the_average_weighs_each_earlier_step_less():
    history, state = run(AdamSettings(average_decay=0.5))
    expected = np.average([np.ones((3, 3)), *history], axis=0, weights=[1, 1, 2, 4, 8])
    np.testing.assert_allclose(state["average"]["kernel"], expected, atol=1e-6)


def test_soap_is_adam_in_the_singular_vectors_of_the_gradient():
    gradient, later = GRADIENTS[:2]
    left, singular_values, right = np.linalg.svd(gradient)
    weights = {"w": tf.zeros([3, 3])}
    soap = make_optimizer(SoapSettings(clip_norm=None))
    state = soap.initial_state(weights)
    state |= mapped(np.asarray, soap.update(weights, state, {"w": gradient}, 0.1).state)
    state |= soap.refresh(state)
    momentum = np.abs(state["first"]["w"])
    np.testing.assert_allclose(momentum, np.diag(0.1 * singular_values[::-1]), atol=1e-5)

    # From moments of zero, Adam steps against the sign of each entry of the gradient.
    state |= make_optimizer(AdamSettings()).initial_state(weights)
    moved = soap.update(weights, state, {"w": later}, 0.1).weights["w"]
    signs = np.sign(left.T @ later @ right.T)
    np.testing.assert_allclose(moved, -0.1 * left @ signs @ right, rtol=1e-3)


def test_the_schedule_is_keras_cosine_decay_after_its_warm_up():
    rates = Schedule(100, 1, learning_rate=2.0, warmup_steps=10).rates()
    cosine = keras.optimizers.schedules.CosineDecay(2.0, 100)(np.arange(100)).numpy()
    np.testing.assert_allclose(rates[10:], cosine[10:], atol=1e-5)
    np.testing.assert_allclose(rates[:10] / cosine[:10], np.linspace(0.1, 1, 10), atol=1e-5)
