"""The variables of a stage, and the step that changes them."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from tfnpca._core.errors import InputError
from tfnpca._core.replicas import replica_sum
from tfnpca._core.specs import Weights, flatten, mapped, nest
from tfnpca._core.tensorflow_arrays import graph, traced
from tfnpca._training.objective import Objective
from tfnpca._training.optimizer import Adam
from tfnpca._training.repeatable import ordered_sums

_idle: dict[Any, "Trainer"] = {}  # compiled for earlier fits, the oldest first
_KEPT = 4


class Trainer:
    """Holds `weights`, `state` and `adam`. Each replica updates its own copy by the same sums.

    Weights in float32 are trained. A weight that is already a variable is used as it is.
    """

    def __init__(
        self, objective: Objective, adam: Adam, start: Weights, strategy: Any, xla: bool
    ) -> None:
        self._objective, self._adam, self._strategy = objective, adam, strategy
        self._replicas = strategy.num_replicas_in_sync
        assert objective.batch_size
        self._batch_size = objective.batch_size
        if self._batch_size < self._replicas:
            raise InputError(f"The batch is too small to feed {self._replicas} replicas.")
        weights = flatten(start["weights"])
        trained = {k: w for k, w in weights.items() if _is_trained(w)}
        with strategy.scope():
            self._variables = mapped(_variable, start | {"adam": adam.start(trained)})
        self._flat, self._trained = flatten(self._variables), list(trained)
        self._xla_flow = xla and all(layer.compiles for layer in objective.flow.layers)
        whole = self._xla_flow and self._replicas == 1 and objective.block.compiles()
        self._xla_flow &= not whole
        self._propose = graph(self._proposal, xla=True) if xla and not whole else self._proposal
        self._on_replica = graph(self._advance, xla=True) if whole else self._advance
        self._step: Any = None
        self._names: list[str] = []

    @classmethod
    @contextmanager
    def lent(
        cls, objective: Objective, adam: Adam, start: Weights, strategy: Any, xla: bool
    ) -> Iterator["Trainer"]:
        """A trainer at `start`. One that is compiled for the same shapes is used again."""
        key = objective, adam, strategy, xla, *((k, v.shape) for k, v in flatten(start).items())
        trainer = _idle.pop(key, None) or cls(objective, adam, start, strategy, xla)
        weights = flatten(start["weights"])
        trainer.write(start | {"adam": adam.start({k: weights[k] for k in trainer._trained})})
        yield trainer
        _idle[key] = trainer
        for old in list(_idle)[:-_KEPT]:
            _idle.pop(old, None)

    def read(self, *path: str) -> Weights:
        """The values under a path such as `"state", "block"`."""
        branch = self._variables
        for key in path:
            branch = branch.get(key, {})
        return mapped(lambda variable: np.asarray(variable.numpy()), branch)

    def averaged(self) -> Weights:
        """The weights, with Adam's running averages in place of the trained ones."""
        return nest(flatten(self.read("weights")) | self.read("adam", "average"))

    def write(self, values: Weights) -> None:
        for name, value in flatten(values).items():
            self._flat[name].assign(tf.cast(value, self._flat[name].dtype))

    def _proposal(
        self, now: Weights, gradients: Weights, state: Weights, loss: Any, rate: Any
    ) -> Any:
        """The next values, which are the present ones if anything is not finite."""
        weights = flatten(now["weights"])
        trained = {name: weights[name] for name in self._trained}
        moved, moments, norm = self._adam.update(trained, now["adam"], gradients, rate)
        for name, weight in trained.items():  # such as the masks of an autoregressive network
            if constraint := getattr(weight, "constraint", None):
                moved[name] = constraint(moved[name])
        sums = [tf.cast(tf.reduce_sum(value), tf.float32) for value in flatten(state).values()]
        finite = tf.reduce_all(tf.math.is_finite([loss, norm, *sums]))
        old, new = flatten(now), flatten({"weights": moved, "adam": moments, "state": state})
        return {name: tf.where(finite, value, old[name]) for name, value in new.items()}, finite

    def _advance(self, batch: Weights, signals: tf.Tensor) -> tf.Tensor:
        now = mapped(lambda v: v if v.trainable else tf.convert_to_tensor(v), self._variables)
        flat, find = flatten(now["weights"]), partial(self._objective.gradients, xla=self._xla_flow)
        trained = {name: flat[name] for name in self._trained}
        gradients, terms, state = find(now["weights"], trained, now["state"], batch)
        terms |= {"stop": signals[1], "index": signals[2]}
        gradients, terms = replica_sum([gradients, terms])
        values, finite = self._propose(now, gradients, state, terms["loss"], signals[0])
        for name, value in values.items():
            self._flat[name].assign(value)
        self._names = [*terms, "finite"]
        return tf.stack([*terms.values(), tf.cast(finite, tf.float32)])

    def _everywhere(self, names: list[str], signals: tf.Tensor, *arrays: tf.Tensor) -> tf.Tensor:
        def shard(context: Any) -> Weights:
            size, place = self._batch_size, context.replica_id_in_sync_group
            start, stop = (i * size // self._replicas for i in (place, place + 1))
            return {name: x[start:stop] for name, x in zip(names, arrays, strict=True)}

        shards = self._strategy.experimental_distribute_values_from_function(shard)
        call = tf.autograph.experimental.do_not_convert(partial(self._on_replica))
        results = self._strategy.run(call, (shards, signals))
        return self._strategy.experimental_local_results(results)[0]

    def step(self, index: int, batch: Weights, rate: float, stop: bool = False) -> dict[str, float]:
        """Trains on one global batch.

        Returns:
            The loss and its terms; `finite`, which is 0 if the step was skipped; and `stop`, which
            is positive if any worker passed `stop`.
        """
        if self._adam.due(index):
            self.write({"adam": self._adam.refreshed(self.read("adam"))})
        inputs = [*map(tf.constant, (np.array([rate, stop, index % 4096], "f4"), *batch.values()))]
        with ordered_sums():
            if self._step is None:
                self._step = traced(partial(self._everywhere, list(batch)), *inputs)
            values = self._step(*inputs).numpy().tolist()
        terms = dict(zip(self._names, values, strict=True))
        if terms.pop("index") != index % 4096 * self._replicas:
            raise InputError("The workers are at different steps: all must see the chief's folder.")
        return terms


def _is_trained(weight: Any) -> bool:
    return bool(weight.trainable if isinstance(weight, tf.Variable) else weight.dtype == "f4")


def _variable(value: Any) -> tf.Variable:
    if isinstance(value, tf.Variable):
        return value
    local = {"synchronization": tf.VariableSynchronization.ON_READ, "trainable": False}
    return tf.Variable(value, aggregation=tf.VariableAggregation.ONLY_FIRST_REPLICA, **local)
