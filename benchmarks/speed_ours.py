"""tfnpca's side of `speed.py`, through the real trainer and the real export."""

import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import speed_cases as sizes
import tensorflow as tf
from speed_cases import Contender

from tfnpca._fitting.loop import Stage
from tfnpca._fitting.trainer import Trainer
from tfnpca._io.sources import two_spirals
from tfnpca._layers.coupling import Coupling, Couplings
from tfnpca._layers.networks import Dense
from tfnpca._layers.spline import Monotone, Spline
from tfnpca._recipes.base import Problem
from tfnpca._recipes.paper import PaperStage, paper_plan
from tfnpca._recipes.request import Request
from tfnpca._rows import Rows
from tfnpca._saving.saved_model import export
from tfnpca._specs import flatten, mapped
from tfnpca._splitting import Split

_RNG = np.random.default_rng(0)


def _trainer(stage: Stage, strategy: Any = None) -> Trainer:
    strategy = strategy or tf.distribute.MirroredStrategy(["CPU:0"])  # as the commands do
    return Trainer(stage.objective, stage.schedule.adam, stage.start, strategy, xla=True)


def _count(stage: Stage) -> int:
    return sum(w.size for w in flatten(stage.start["weights"]["flow"]).values() if w.dtype == "f4")


def _stepper(stage: Stage, rate: float = 1e-4, strategy: Any = None) -> Contender:
    trainer = _trainer(stage, strategy)
    batch = stage.batch(0, trainer)
    return Contender(lambda: trainer.step(0, batch, rate), _count(stage))


def _baseline(x: np.ndarray, layers: Any = None, **asked: Any) -> PaperStage:
    """A flow on a standard Gaussian, which is what the peers have."""
    plan = paper_plan(Request("paper", "baseline", **asked), x.shape[1:], len(x))
    plan = replace(plan, flow=layers or plan.flow)
    return PaperStage(plan, Problem(plan, Rows.of(x), Split.of(Rows.of(x), 0), plan.padded))


@cache
def _tabular() -> PaperStage:
    index, parts = np.arange(sizes.FEATURES), (Dense(sizes.HIDDEN), Monotone(Spline(sizes.BINS)))
    flow = Couplings(tuple(Coupling.of(index % 2 == i % 2, *parts) for i in range(sizes.COUPLINGS)))
    x = _RNG.normal(size=(4096, sizes.FEATURES))
    stage = _baseline(x, (flow,), batch_size=sizes.TABULAR_BATCH, steps=1)
    # Away from the identity, as the peers start.
    moved = mapped(lambda w: w + _RNG.normal(0, 0.02, w.shape).astype("f4"), stage.start["weights"])
    stage.start["weights"] = moved
    return stage


def tabular_step() -> dict[str, Contender]:
    alone = _stepper(_tabular(), strategy=tf.distribute.get_strategy())
    return {"tfnpca": _stepper(_tabular()), "no MirroredStrategy": alone}


def image_step() -> dict[str, Contender]:
    x = _RNG.integers(256, size=(256, 32, 32, 1), dtype=np.uint8)
    return {"tfnpca": _stepper(_baseline(x, batch_size=sizes.IMAGE_BATCH))}


@cache
def trained_ffjord() -> PaperStage:
    """Partly trained, so that the solvers meet a field as hard as a real one."""
    x = two_spirals(4000).values
    stage = _baseline(x, flow="ffjord", spirals=True, batch_size=sizes.FFJORD_BATCH)
    trainer = _trainer(stage)
    for step, rate in enumerate(stage.schedule.rates()[:600]):
        trainer.step(step, stage.batch(step), rate)
    stage.start["weights"] = trainer.read("weights")
    return stage


def ffjord_step() -> dict[str, Contender]:
    return {"tfnpca": _stepper(trained_ffjord(), rate=0.0)}  # no call changes the field


@cache
def _exported() -> Any:
    with tempfile.TemporaryDirectory() as folder:
        export(_tabular().calibrate(_tabular().start["weights"]), Path(folder, "m"), {})
        return tf.saved_model.load(f"{folder}/m")


def encode(rows: int) -> dict[str, Contender]:
    model, x = _exported(), tf.random.stateless_normal([rows, sizes.FEATURES], [0, 0])
    signature, count = model.signatures["encode"], _count(_tabular())
    return {
        "tfnpca": Contender(lambda: model.encode(x).numpy(), count),
        "our signature": Contender(lambda: signature(x=x)["z"].numpy(), count),
    }


def sample() -> dict[str, Contender]:
    model, size, seed = _exported(), tf.constant(sizes.SERVING_BATCH), tf.constant([0, 1])
    return {"tfnpca": Contender(lambda: model.sample(size, seed).numpy(), _count(_tabular()))}
