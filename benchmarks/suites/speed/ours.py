"""tfnpca's contenders: the public Keras model, with its own training step and its export."""

import tempfile
from functools import cache
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
from sklearn.preprocessing import scale

from benchmarks.suites.speed.shared import (
    BINS,
    COUPLINGS,
    FEATURES,
    FFJORD_BATCH,
    HIDDEN,
    IMAGE_BATCH,
    IMAGE_SHAPE,
    LEARNING_RATE,
    SERVING_BATCH,
    TABULAR_BATCH,
    Contender,
    Contenders,
)
from tfnpca import NeuralPCAFlow
from tfnpca._core.specs import Weights
from tfnpca._io.sources import two_spirals
from tfnpca._layers.external import ContinuousFlow
from tfnpca.bijectors import SplineCoupling
from tfnpca.flows import ffjord_flow, image_flow

_RNG = np.random.default_rng(0)


class TrainedFfjord(NamedTuple):
    """A model of two spirals and a batch for it. The peers copy its layer's weights."""

    model: NeuralPCAFlow
    layer: ContinuousFlow
    weights: Weights
    batch: np.ndarray


def tabular_step() -> Contenders:
    x = _RNG.normal(size=(TABULAR_BATCH, FEATURES))
    with tf.distribute.MirroredStrategy(["CPU:0"]).scope():
        mirrored = _tabular_model()
    return {
        "tfnpca": _training_step(_tabular_model(), x),
        "ours, MirroredStrategy": _training_step(mirrored, x),
    }


def image_step() -> Contenders:
    x = _RNG.normal(size=(IMAGE_BATCH, *IMAGE_SHAPE))
    model = _on_gaussian(image_flow(IMAGE_SHAPE, seed=0), IMAGE_SHAPE)
    return {"tfnpca": _training_step(model, x)}


def ffjord_step() -> Contenders:
    trained = trained_ffjord()
    return {"tfnpca": _training_step(trained.model, trained.batch)}


def encode(rows: int) -> Contenders:
    model, parameters = _saved_model()
    x = tf.random.stateless_normal([rows, FEATURES], [0, 0])
    signature = model.signatures["encode"]
    return {
        "tfnpca": Contender(lambda: model.encode(x).numpy(), parameters),
        "our signature": Contender(lambda: signature(x=x)["z"].numpy(), parameters),
    }


def sample() -> Contenders:
    model, parameters = _saved_model()
    count = tf.constant(SERVING_BATCH)
    seed = tf.constant([0, 1])
    return {"tfnpca": Contender(lambda: model.sample(count, seed).numpy(), parameters)}


@cache
def trained_ffjord() -> TrainedFfjord:
    """It is partly trained, so that the solvers meet a field as hard as a real one."""
    x = scale(two_spirals(4000).values).astype(np.float32)
    model = _on_gaussian(ffjord_flow(2, seed=0), (2,), learning_rate=2e-3)
    model.fit(x, batch_size=FFJORD_BATCH, epochs=15, verbose=0)
    model.optimizer.learning_rate = 0.0  # so that no timed call changes the field
    layer = model.objective.flow.layers[0]
    assert isinstance(layer, ContinuousFlow)
    weights = model.parameters.read_weights()["flow"]["0"]
    return TrainedFfjord(model, layer, weights, batch=x[:FFJORD_BATCH])


@cache
def _saved_model() -> tuple[tf.Module, int]:
    """The flow of a table, loaded from disk, and the number of its parameters."""
    model = _tabular_model()
    with tempfile.TemporaryDirectory() as folder:
        model.export(folder)
        return tf.saved_model.load(folder), _count_parameters(model)


def _tabular_model() -> NeuralPCAFlow:
    masks = [np.arange(FEATURES) % 2 == i % 2 for i in range(COUPLINGS)]
    couplings = [SplineCoupling(mask, HIDDEN, BINS, affine=False, seed=0) for mask in masks]
    flow = tfp.bijectors.Chain(couplings)
    for variable in flow.trainable_variables:  # away from the identity, as the peers start
        variable.assign_add(_RNG.normal(0, 0.02, variable.shape).astype(np.float32))
    return _on_gaussian(flow, (FEATURES,))


def _on_gaussian(
    flow: tfp.bijectors.Bijector, shape: tuple[int, ...], learning_rate: float = LEARNING_RATE
) -> NeuralPCAFlow:
    """A flow on a standard Gaussian, which is what the peers have."""
    model = NeuralPCAFlow(flow, shape, variant="baseline")
    model.compile(optimizer=keras.optimizers.Adam(learning_rate))
    return model


def _training_step(model: NeuralPCAFlow, x: np.ndarray) -> Contender:
    """The function that `fit` calls for each step. It also takes the batch from a dataset."""
    dataset = tf.data.Dataset.from_tensors(x.astype(np.float32)).repeat()
    batches = iter(model.distribute_strategy.experimental_distribute_dataset(dataset))
    model.make_train_function()
    return Contender(lambda: float(model.train_function(batches)["loss"]), _count_parameters(model))


def _count_parameters(model: NeuralPCAFlow) -> int:
    return sum(weight.numpy().size for weight in model.trainable_weights)
