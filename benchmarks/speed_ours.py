"""tfnpca's side of `speed.py`, through the real trainer and the real export, and plain TFP."""

import itertools
import tempfile
from functools import cache
from pathlib import Path
from typing import Any
from unittest import mock

import keras
import numpy as np
import speed_cases as sizes
import tensorflow as tf
import tensorflow_probability as tfp
from speed_cases import Contender

from tfnpca._bijectors.base import Layer
from tfnpca._bijectors.coupling import DenseCouplings
from tfnpca._bijectors.spline import Monotone
from tfnpca._compiled import graph
from tfnpca._config import Config, make_config
from tfnpca._export import export
from tfnpca._fitting.block import Coded, RunningBlock
from tfnpca._fitting.trainer import Trainer, assign, values_of
from tfnpca._flows.build import dense_coupling
from tfnpca._frame import Frame, Summary
from tfnpca._io.sources import two_spirals
from tfnpca._rows import Rows

_RNG = np.random.default_rng(0)


def _trainer(x: np.ndarray, config: Config, flow: Layer | None = None) -> Trainer:
    rows = Rows.of(x)
    summary = Summary(rows.shape).add(rows)
    frame = Frame.measure(summary, rows.shape, standardize=False, per_pixel=config.starts_as_pca)
    return Trainer(rows, summary, frame, config, tf.distribute.get_strategy(), flow)


def _count(weights: list[tf.Variable]) -> int:
    return sum(int(np.prod(weight.shape)) for weight in weights if weight.trainable)


def _stepper(trainer: Trainer) -> Contender:
    batch = next(trainer.batches(0))
    return Contender(lambda: trainer.step(0, batch), _count(trainer.flow.weights))


def _baseline(x: np.ndarray, **settings: Any) -> Config:
    """A flow on a standard Gaussian, which is what the peers have."""
    return make_config(x.shape[1:], len(x), recipe="paper", variant="baseline", **settings)


def _tabular_flow() -> Layer:
    index, transform = np.arange(sizes.FEATURES), Monotone(sizes.BINS, affine=False)
    masks = (index % 2 == i % 2 for i in range(sizes.COUPLINGS))
    flow = DenseCouplings([dense_coupling(keep, sizes.HIDDEN, transform, _RNG) for keep in masks])
    for weight in flow.weights:  # away from the identity, as the peers start
        weight.assign_add(_RNG.normal(0, 0.02, weight.shape).astype("f4"))
    return flow


@cache
def _tabular_trainer() -> Trainer:
    x = _RNG.normal(size=(4096, sizes.FEATURES))
    return _trainer(x, _baseline(x, batch_size=sizes.TABULAR_BATCH), _tabular_flow())


def _plain_tfp(flow: Any, features: int = sizes.FEATURES) -> tfp.distributions.Distribution:
    """The flow through its bijector methods, which run TFP's own spline."""
    base = tfp.distributions.MultivariateNormalDiag(tf.zeros(features))
    return tfp.distributions.TransformedDistribution(base, flow)


def _tfp_step(
    distribution: Any, weights: list[tf.Variable], x: np.ndarray, xla: bool, rate: float = 1e-4
) -> Contender:
    optimizer, batch = keras.optimizers.Adam(rate), tf.constant(x, tf.float32)
    optimizer.build(weights)

    def step(x: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = -tf.reduce_mean(distribution.log_prob(x))
        optimizer.apply(tape.gradient(loss, weights), weights)
        return loss

    traced = tf.function(step, jit_compile=xla)
    return Contender(lambda: float(traced(batch)), _count(weights))


def tabular_step() -> dict[str, Contender]:
    x = _RNG.normal(size=(sizes.TABULAR_BATCH, sizes.FEATURES))
    contenders = {"tfnpca": _stepper(_tabular_trainer())}
    for name, xla in (("plain TFP", False), ("plain TFP (XLA)", True)):
        flow = _tabular_flow()
        contenders[name] = _tfp_step(_plain_tfp(flow), flow.weights, x, xla)
    return contenders


def image_step() -> dict[str, Contender]:
    x = _RNG.integers(256, size=(256, 32, 32, 1), dtype=np.uint8)
    return {"tfnpca": _stepper(_trainer(x, _baseline(x, batch_size=sizes.IMAGE_BATCH)))}


def _ffjord(**settings: Any) -> Trainer:
    x = two_spirals(4000).values
    config = _baseline(x, dataset="two_spirals", batch_size=sizes.FFJORD_BATCH, **settings)
    return _trainer(x, config)


@cache
def trained_ffjord() -> Trainer:
    """Partly trained, so that the solvers meet a field as hard as a real one."""
    trainer = _ffjord()
    for index, batch in zip(range(600), trainer.batches(0), strict=False):
        trainer.step(index, batch)
    return trainer


def ffjord_step() -> dict[str, Contender]:
    """Plain TFP is `tfb.FFJORD` with its own adaptive solver and exact trace, at its defaults."""
    fresh = _ffjord(learning_rate=0.0)  # its first call compiles, and no call changes the field
    assign(fresh.flow.weights, values_of(trained_ffjord().flow.weights))
    flow = tfp.bijectors.FFJORD(
        fresh.flow._field, trace_augmentation_fn=tfp.bijectors.ffjord.trace_jacobian_exact
    )
    x = next(fresh.batches(0)).clean.numpy()
    plain = _tfp_step(_plain_tfp(flow, 2), fresh.flow.weights, x, xla=False, rate=0.0)
    return {"tfnpca": _stepper(fresh), "plain TFP": plain}


@cache
def _exported() -> Any:
    trainer = _tabular_trainer()
    with tempfile.TemporaryDirectory() as folder:
        export(trainer.calibrate(Rows.of(np.zeros((512, sizes.FEATURES)))), Path(folder, "m"), {})
        return tf.saved_model.load(f"{folder}/m")


def encode() -> dict[str, Contender]:
    flow, model = _tabular_trainer().flow, _exported()
    x = tf.random.stateless_normal([sizes.SERVING_BATCH, sizes.FEATURES], [0, 0])
    plain, count = graph(flow.inverse), _count(flow.weights)
    return {
        "tfnpca": Contender(lambda: model.encode(x).numpy(), count),
        "plain TFP": Contender(lambda: plain(x).numpy(), count),
    }


def sample() -> dict[str, Contender]:
    flow, model = _tabular_trainer().flow, _exported()
    size, seed = tf.constant(sizes.SERVING_BATCH), tf.constant([0, 1])
    plain = graph(lambda seed: _plain_tfp(flow).sample(sizes.SERVING_BATCH, seed))
    count = _count(flow.weights)
    return {
        "tfnpca": Contender(lambda: model.sample(size, seed).numpy(), count),
        "plain TFP": Contender(lambda: plain(seed).numpy(), count),
    }


def pca_block() -> dict[str, Contender]:
    """A default image step with its share of the refreshes, against one without the block.

    A speed-up of 0.95 therefore means that the block adds about 5%. Times do not depend on what
    the images show, so they are noise of Fashion-MNIST's size.
    """
    x = _RNG.integers(256, size=(4096, 28, 28, 1), dtype=np.uint8)
    config = make_config(x.shape[1:], 55_000, learning_rate=1e-5)
    trainers = {"tfnpca": _trainer(x, config)}
    with mock.patch("tfnpca._fitting.trainer.RunningBlock", _NoBlock):
        trainers["no PCA block"] = _trainer(x, config)

    def stepper(trainer: Trainer) -> Contender:
        batch, every = next(trainer.batches(0)), config.refresh_every
        steps = itertools.count(3 * every)
        count = _count(trainer.flow.weights)
        return Contender(lambda: trainer.step(next(steps), batch), count, period=every)

    return {name: stepper(trainer) for name, trainer in trainers.items()}


class _NoBlock(RunningBlock):
    """No BatchNorm, no rotation, no covariance and no refresh; every loss term stays."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state = []

    def __call__(self, h: tf.Tensor) -> Coded:
        return Coded(
            h, tf.zeros([]), h, lambda kept: h * tf.sequence_mask(kept, h.shape[1], h.dtype)
        )

    def next_state(self, coded: Coded) -> list[tf.Tensor]:
        return []

    def refresh(self) -> None:
        """There is nothing to refresh."""
