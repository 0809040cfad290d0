"""tfnpca's side of `speed.py`: the public Keras model, its own training step and its export."""

import tempfile
from functools import cache
from typing import Any

import keras
import numpy as np
import speed_cases as sizes
import tensorflow as tf
import tensorflow_probability as tfp
from sklearn.preprocessing import scale
from speed_cases import Contender

from tfnpca import NeuralPCAFlow
from tfnpca._io.sources import two_spirals
from tfnpca.bijectors import SplineCoupling
from tfnpca.flows import ffjord_flow, image_flow

_RNG = np.random.default_rng(0)


def _baseline(flow: Any, shape: tuple[int, ...], rate: float = 1e-4) -> NeuralPCAFlow:
    """A flow on a standard Gaussian, which is what the peers have."""
    model = NeuralPCAFlow(flow, shape, variant="baseline")
    model.compile(optimizer=keras.optimizers.Adam(rate))
    return model


def _count(model: NeuralPCAFlow) -> int:
    return sum(weight.numpy().size for weight in model.trainable_weights)


def _stepper(model: NeuralPCAFlow, x: np.ndarray) -> Contender:
    """The function that `fit` calls for each step. It also takes the batch from a dataset."""
    dataset = tf.data.Dataset.from_tensors(x.astype("f4")).repeat()
    batches = iter(model.distribute_strategy.experimental_distribute_dataset(dataset))
    model.make_train_function()
    return Contender(lambda: float(model.train_function(batches)["loss"]), _count(model))


def _tabular() -> NeuralPCAFlow:
    masks = (np.arange(sizes.FEATURES) % 2 == i % 2 for i in range(sizes.COUPLINGS))
    parts = [SplineCoupling(mask, sizes.HIDDEN, sizes.BINS, affine=False, seed=0) for mask in masks]
    flow = tfp.bijectors.Chain(parts)
    for variable in flow.trainable_variables:  # away from the identity, as the peers start
        variable.assign_add(_RNG.normal(0, 0.02, variable.shape).astype("f4"))
    return _baseline(flow, (sizes.FEATURES,))


def tabular_step() -> dict[str, Contender]:
    x = _RNG.normal(size=(sizes.TABULAR_BATCH, sizes.FEATURES))
    with tf.distribute.MirroredStrategy(["CPU:0"]).scope():
        mirrored = _tabular()
    return {"tfnpca": _stepper(_tabular(), x), "ours, MirroredStrategy": _stepper(mirrored, x)}


def image_step() -> dict[str, Contender]:
    x = _RNG.normal(size=(sizes.IMAGE_BATCH, 32, 32, 1))
    return {"tfnpca": _stepper(_baseline(image_flow((32, 32, 1), seed=0), (32, 32, 1)), x)}


@cache
def trained_ffjord() -> tuple[NeuralPCAFlow, np.ndarray]:
    """And a batch. It is partly trained, so that the solvers meet a field as hard as a real one."""
    x = scale(two_spirals(4000).values).astype("f4")
    model = _baseline(ffjord_flow(2, seed=0), (2,), rate=2e-3)
    model.fit(x, batch_size=sizes.FFJORD_BATCH, epochs=15, verbose=0)
    model.optimizer.learning_rate = 0.0  # so that no timed call changes the field
    return model, x[: sizes.FFJORD_BATCH]


def ffjord_step() -> dict[str, Contender]:
    return {"tfnpca": _stepper(*trained_ffjord())}


@cache
def _exported() -> tuple[Any, int]:
    with tempfile.TemporaryDirectory() as folder:
        (model := _tabular()).export(folder)
        return tf.saved_model.load(folder), _count(model)


def encode(rows: int) -> dict[str, Contender]:
    model, count = _exported()
    x = tf.random.stateless_normal([rows, sizes.FEATURES], [0, 0])
    signature = model.signatures["encode"]
    return {
        "tfnpca": Contender(lambda: model.encode(x).numpy(), count),
        "our signature": Contender(lambda: signature(x=x)["z"].numpy(), count),
    }


def sample() -> dict[str, Contender]:
    model, count = _exported()
    size, seed = tf.constant(sizes.SERVING_BATCH), tf.constant([0, 1])
    return {"tfnpca": Contender(lambda: model.sample(size, seed).numpy(), count)}
