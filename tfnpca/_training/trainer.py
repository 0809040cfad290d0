"""The variables of a stage, and the graph of one training step.

The variables form one tree, which checkpoints hold as it is:

    weights   of the flow and of the block; those in float32 are trained
    state     of the block and of each loss term, with the term's weight in the loss
    adam      the optimizer's

Each replica has its own copy. All apply the same summed gradient, so the copies stay equal.
"""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfnpca._core.arrays import Array
from tfnpca._core.errors import InputError
from tfnpca._core.replicas import replica_sum
from tfnpca._core.specs import Batch, State, Tree, Weights, flatten, mapped, nest
from tfnpca._core.tensorflow_arrays import graph, traced
from tfnpca._training.objective import Objective
from tfnpca._training.optimizers import make_optimizer
from tfnpca._training.repeatable import ordered_sums
from tfnpca._training.schedule import AdamSettings

# Workers compare their step numbers modulo this, so that a sum in float32 is exact.
_STEP_MODULUS = 4096
_MAX_CACHED_TRAINERS = 4


class StepResult(NamedTuple):
    """What one step reports.

    Attributes:
        terms: The mean of each loss term by its name, and their weighted sum as "loss".
        is_finite: If false, the step was skipped.
        stop_requested: Whether any worker asked to stop.
    """

    terms: dict[str, float]
    is_finite: bool
    stop_requested: bool


class Trainer:
    """Holds a stage's variables, and trains them on one batch at a time.

    Args:
        objective: The loss. It must have a batch size.
        optimizer: The optimizer's settings.
        initial_variables: The first "weights" and "state". A `tf.Variable` among them is used as
            it is, and not copied.
        strategy: Spreads each batch over its replicas.
        xla: Whether to compile as much of the step as XLA can take.
    """

    def __init__(
        self,
        objective: Objective,
        optimizer: AdamSettings,
        initial_variables: Tree,
        strategy: tf.distribute.Strategy,
        xla: bool,
    ) -> None:
        assert objective.batch_size
        self._objective = objective
        self._optimizer = make_optimizer(optimizer)
        self._strategy = strategy
        self._replicas = strategy.num_replicas_in_sync
        self._batch_size = objective.batch_size
        if self._batch_size < self._replicas:
            raise InputError(f"The batch is too small to feed {self._replicas} replicas.")

        weights = flatten(initial_variables["weights"])
        self._trained_names = [name for name, weight in weights.items() if _is_trained(weight)]
        with strategy.scope():
            self._variables = mapped(_as_variable, self._with_optimizer_state(initial_variables))
        self._flat_variables = flatten(self._variables)

        # XLA cannot span replicas. Where it cannot take the whole step, it takes the flow and
        # the optimizer's update one by one.
        flow_compiles = xla and objective.flow_compiles
        step_compiles = flow_compiles and self._replicas == 1 and objective.block.compiles()
        self._compiles_flow_alone = flow_compiles and not step_compiles
        self._run_update = self._updated_values
        self._run_replica_step = self._replica_step
        if step_compiles:
            self._run_replica_step = graph(self._replica_step, xla=True)
        elif xla:
            self._run_update = graph(self._updated_values, xla=True)

        # Both are set when the first batch is traced.
        self._traced_step: tf.types.experimental.ConcreteFunction | None = None
        self._output_names: list[str] = []

    # The variables

    def read(self, *path: str) -> Tree:
        """The values under a path such as `"state", "block"`, or all of them."""
        branch = self._variables
        for key in path:
            branch = branch.get(key, {})
        return mapped(lambda variable: np.asarray(variable.numpy()), branch)

    def write(self, values: Tree) -> None:
        """Assigns any part of the tree."""
        for name, value in flatten(values).items():
            variable = self._flat_variables[name]
            variable.assign(tf.cast(value, variable.dtype))

    def reset(self, initial_variables: Tree) -> None:
        """Starts again from these weights and this state, with a fresh optimizer."""
        self.write(self._with_optimizer_state(initial_variables))

    def averaged_weights(self) -> Weights:
        """The weights, with the optimizer's running averages in place of the trained ones."""
        return nest(flatten(self.read("weights")) | self.read("adam", "average"))

    def _trained(self, weights: Weights) -> Weights:
        """The weights that are trained, by their dotted names."""
        flat = flatten(weights)
        return {name: flat[name] for name in self._trained_names}

    def _with_optimizer_state(self, variables: Tree) -> Tree:
        trained = self._trained(variables["weights"])
        return variables | {"adam": self._optimizer.initial_state(trained)}

    # One step

    def step(self, index: int, batch: Batch, rate: float, stop: bool = False) -> StepResult:
        """Trains on one batch.

        Args:
            index: How many steps came before.
            batch: The rows of all the replicas.
            rate: The learning rate.
            stop: Whether this worker asks to stop. All hear of it, so they stop at the same step.
        """
        if self._optimizer.needs_refresh(index):
            self.write({"adam": self._optimizer.refresh(self.read("adam"))})

        # The scalars go in as one tensor and come out as one, since each tensor has an overhead.
        wrapped_index = index % _STEP_MODULUS
        scalars = np.array([rate, stop, wrapped_index], np.float32)
        inputs = [tf.constant(array) for array in (scalars, *batch.values())]
        with ordered_sums():
            if self._traced_step is None:
                self._traced_step = traced(partial(self._distributed_step, list(batch)), *inputs)
            values = self._traced_step(*inputs).numpy().tolist()

        outputs = dict(zip(self._output_names, values, strict=True))
        sum_of_indices = outputs.pop("index")  # each replica has added its own
        if sum_of_indices != wrapped_index * self._replicas:
            raise InputError("The workers are at different steps: all must see the chief's folder.")
        is_finite = bool(outputs.pop("finite"))
        stop_requested = outputs.pop("stop") > 0
        return StepResult(outputs, is_finite, stop_requested)

    def _distributed_step(
        self, names: list[str], scalars: tf.Tensor, *arrays: tf.Tensor
    ) -> tf.Tensor:
        """Gives each replica its shard of the batch, whose `arrays` have these `names`."""

        def shard(context: tf.distribute.experimental.ValueContext) -> Batch:
            replica = context.replica_id_in_sync_group
            start = replica * self._batch_size // self._replicas
            stop = (replica + 1) * self._batch_size // self._replicas
            return {name: x[start:stop] for name, x in zip(names, arrays, strict=True)}

        shards = self._strategy.experimental_distribute_values_from_function(shard)
        replica_step = tf.autograph.experimental.do_not_convert(partial(self._run_replica_step))
        results = self._strategy.run(replica_step, (shards, scalars))
        return self._strategy.experimental_local_results(results)[0]

    def _replica_step(self, batch: Batch, scalars: tf.Tensor) -> tf.Tensor:
        """Finds the gradient on one shard, sums it over the replicas, and updates the variables."""
        rate, stop, index = tf.unstack(scalars)
        current = mapped(_value_to_watch, self._variables)
        gradients, terms, state = self._objective.gradients(
            current["weights"],
            self._trained(current["weights"]),
            current["state"],
            batch,
            xla=self._compiles_flow_alone,
        )
        outputs = terms | {"stop": stop, "index": index}
        gradients, outputs = replica_sum([gradients, outputs])

        values, is_finite = self._run_update(current, gradients, state, outputs["loss"], rate)
        for name, value in values.items():
            self._flat_variables[name].assign(value)
        outputs["finite"] = tf.cast(is_finite, tf.float32)
        self._output_names = list(outputs)
        return tf.stack(list(outputs.values()))

    def _updated_values(
        self, current: Tree, gradients: Weights, state: State, loss: tf.Tensor, rate: tf.Tensor
    ) -> tuple[Weights, tf.Tensor]:
        """The variables' next values, and whether all was finite. If not, none changes."""
        trained = self._trained(current["weights"])
        update = self._optimizer.update(trained, current["adam"], gradients, rate)
        for name, weight in trained.items():
            constraint = getattr(weight, "constraint", None)
            if constraint:  # such as the masks of an autoregressive network
                update.weights[name] = constraint(update.weights[name])

        state_sums = [tf.cast(tf.reduce_sum(x), tf.float32) for x in flatten(state).values()]
        is_finite = tf.reduce_all(tf.math.is_finite([loss, update.gradient_norm, *state_sums]))
        old = flatten(current)
        new = flatten({"weights": update.weights, "adam": update.state, "state": state})
        values = {name: tf.where(is_finite, value, old[name]) for name, value in new.items()}
        return values, is_finite


_idle_trainers: dict[Hashable, Trainer] = {}  # from earlier fits, the oldest first


@contextmanager
def cached_trainer(
    objective: Objective,
    optimizer: AdamSettings,
    initial_variables: Tree,
    strategy: tf.distribute.Strategy,
    xla: bool,
) -> Iterator[Trainer]:
    """Lends a `Trainer`. An earlier fit's is reset and used again if its graph suits this one."""
    shapes = tuple((name, value.shape) for name, value in flatten(initial_variables).items())
    key = (objective, optimizer, strategy, xla, shapes)
    trainer = _idle_trainers.pop(key, None)
    if trainer is None:
        trainer = Trainer(objective, optimizer, initial_variables, strategy, xla)
    trainer.reset(initial_variables)
    yield trainer
    _idle_trainers[key] = trainer
    for old_key in list(_idle_trainers)[:-_MAX_CACHED_TRAINERS]:
        _idle_trainers.pop(old_key, None)


def _is_trained(weight: Array) -> bool:
    if isinstance(weight, tf.Variable):
        return bool(weight.trainable)
    return bool(weight.dtype == "f4")


def _as_variable(value: Array) -> tf.Variable:
    """A variable that each replica assigns by itself."""
    if isinstance(value, tf.Variable):
        return value
    return tf.Variable(
        value,
        trainable=False,
        synchronization=tf.VariableSynchronization.ON_READ,
        aggregation=tf.VariableAggregation.ONLY_FIRST_REPLICA,
    )


def _value_to_watch(variable: tf.Variable) -> tf.Variable | tf.Tensor:
    """A user's bijector reads its own variables, so the tape must watch those and not a copy."""
    return variable if variable.trainable else tf.convert_to_tensor(variable)
