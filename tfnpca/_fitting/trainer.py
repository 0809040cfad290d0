"""The state of a run, and the step that changes it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

from tfnpca._bijectors.moments import replica_sum
from tfnpca._compiled import FlowGraphs, graph, suits_xla
from tfnpca._config import Config
from tfnpca._errors import InputError
from tfnpca._fitting.batches import Batch, Batches, one_pass
from tfnpca._fitting.block import PaperBlock, RunningBlock
from tfnpca._fitting.calibration import paper_block, pooled_block
from tfnpca._fitting.descriptor import describe
from tfnpca._fitting.objective import Objective
from tfnpca._fitting.optimizer import Adam, learning_rate
from tfnpca._fitting.shape_terms import EdgeTerm
from tfnpca._fitting.start import initial_flow, noisy_covariance, scaled
from tfnpca._frame import Frame, Summary
from tfnpca._model import Model
from tfnpca._rows import Rows
from tfnpca._statistics import principal_axes, tail_sums

_MIN_XLA_STEPS = 1000  # a shorter run on a table ends before compiling would have paid off
_MAX_XLA_EIGH = 128  # XLA's own eigh is far slower than LAPACK's on wider data
_DISTRIBUTED = (tf.distribute.MirroredStrategy, tf.distribute.MultiWorkerMirroredStrategy)


class _Compiled(NamedTuple):
    """What runs under XLA: the whole step, or else its parts; and the passes over the data."""

    step: bool
    flow: bool
    update: bool
    passes: bool

    @classmethod
    def choose(cls, config: Config, features: int, *, alone: bool) -> "_Compiled":
        if config.architecture == "table" and config.steps < _MIN_XLA_STEPS:
            return cls(step=False, flow=False, update=False, passes=False)
        suits = suits_xla(config)
        step = suits and alone and not (config.rotation == "batch" and features > _MAX_XLA_EIGH)
        # A tape cannot reach into a compiled loop, so the solver stays a plain graph.
        flow = suits and not step and config.architecture != "continuous"
        return cls(step, flow, update=not step, passes=suits)


class Trainer:
    """Holds the flow, the PCA block and the optimizer. `variables` is all that a step changes."""

    def __init__(
        self,
        rows: Rows,
        summary: Summary,
        frame: Frame,
        config: Config,
        strategy: tf.distribute.Strategy,
        custom: tfp.bijectors.Bijector | None = None,
    ) -> None:
        self.config, self._rows, self._frame, self._strategy = config, rows, frame, strategy
        replicas = strategy.num_replicas_in_sync
        if config.batch_size < replicas:
            raise InputError(f"A batch of {config.batch_size} cannot feed {replicas} replicas.")
        shaped = config.edge_weight or config.neighbour_weight
        described = describe(rows, summary, config.descriptor) if shaped else None
        self._batches = Batches(rows, frame, config, described)
        covariance = noisy_covariance(summary, frame)
        self._alone = not isinstance(strategy, _DISTRIBUTED)
        self._xla = _Compiled.choose(config, frame.features, alone=self._alone)
        with strategy.scope():
            self.flow = initial_flow(summary, frame, config, custom)
            self.block: PaperBlock | RunningBlock = (
                RunningBlock(config, covariance, frame.gain)
                if config.starts_as_pca
                else PaperBlock(config, frame.features)
            )
            self.objective = Objective(
                self.flow,
                self.block,
                frame,
                config,
                tail_sums(principal_axes(scaled(covariance, frame.gain))[0]),
                None if described is None else EdgeTerm(frame.features, described.shape[1], config),
                compile_flow=self._xla.flow,
            )
            self._adam = Adam(self.objective.weights, config)
        if config.architecture == "multiscale":
            first = self._batches.at(0)
            self.flow.initialize(tf.constant((first.clean + first.noise)[: config.chunk_size]))
        self._updated = [*self._adam.weights, *self._adam.state, *self.objective.state]
        self.variables = [*self._updated, *self.block.refreshed]
        self.model_weights = [w for w in self.flow.weights if w.trainable] + self.block.weights
        self._propose = graph(self._proposal, xla=True) if self._xla.update else self._proposal
        self._step = graph(self._run_step, xla=self._xla.step)
        self.retrace()

    def retrace(self) -> None:
        """Builds the graphs that calibration and validation run."""
        graphs = FlowGraphs(self.flow, self._frame.features)
        self._run = graphs.blockwise(self._frame.features, xla=self._xla.passes)

    def batches(self, start: int) -> Iterator[Any]:
        if self._alone:
            return iter(self._batches.dataset(start, tf.distribute.InputContext()))
        make = self._strategy.distribute_datasets_from_function
        return iter(make(lambda context: self._batches.dataset(start, context)))

    def _on_replica(self, batch: Batch, signals: dict[str, tf.Tensor]) -> Any:
        gradients, outcome = self.objective.gradients(batch)
        return replica_sum([gradients, outcome.terms | signals]), outcome.state

    def _proposal(
        self, gradients: list[tf.Tensor], state: list[tf.Tensor], loss: tf.Tensor, rate: tf.Tensor
    ) -> tuple[list[tf.Tensor], tf.Tensor]:
        """The next value of every variable, which is its present one if anything is not finite."""
        squares = [tf.cast(tf.reduce_sum(tf.square(g)), tf.float32) for g in gradients]
        norm = tf.sqrt(sum(squares, tf.zeros([])))
        sums = [tf.cast(tf.reduce_sum(value), tf.float32) for value in state]
        finite = tf.reduce_all(tf.math.is_finite([loss, norm, *sums]))
        values = [*self._adam.proposal(gradients, norm, rate), *state]
        pairs = zip(values, self._updated, strict=True)
        return [tf.where(finite, new, old) for new, old in pairs], finite

    def _run_step(self, batch: Batch, rate: tf.Tensor, signals: Any) -> dict[str, tf.Tensor]:
        if self._alone:
            (gradients, terms), state = self._on_replica(batch, signals)
        else:  # every replica ends with the same sums, so any one's will do
            results = self._strategy.run(self._on_replica, (batch, signals))
            (gradients, terms), state = self._strategy.experimental_local_results(results)[0]
        values, finite = self._propose(gradients, state, terms["loss"], rate)
        for variable, value in zip(self._updated, values, strict=True):
            variable.assign(value)
        return {**terms, "finite": tf.cast(finite, tf.float32)}

    def step(self, index: int, batch: Any, stop: bool = False) -> dict[str, float]:
        """Trains on one batch.

        Returns:
            The loss and its terms; `finite`, which is 0 if the step was skipped; and `stop`, which
            is positive if any worker passed `stop`.
        """
        rate = tf.constant(learning_rate(self.config, index), tf.float32)
        signals = {"stop": tf.constant(float(stop)), "index": tf.constant(float(index % 4096))}
        terms = self._step(batch, rate, signals)
        if float(terms.pop("index")) != index % 4096 * self._strategy.num_replicas_in_sync:
            raise InputError("The workers are at different steps: all must see the chief's folder.")
        # The flow moves fastest at the start, and the statistics have to keep up.
        every = self.config.refresh_every
        if (index + 1) % (every if index >= 3 * every else max(every // 4, 1)) == 0:
            self.block.refresh()
        return {name: float(value) for name, value in terms.items()}

    def calibrate(self, rows: Rows, **changes: Any) -> Model:
        """Freezes the statistics of the present weights. `changes` go into the model's config."""
        config, frame = self.config, self._frame
        normalize = self._run[0]
        if isinstance(self.block, RunningBlock):
            outputs = (normalize(x)[0] for x in one_pass(rows, frame, config.seed))
            block = pooled_block(outputs, frame.features, self.block.gain)
        else:
            # The batches of the last epoch, as in the paper.
            count = max(1, min(config.steps, len(rows) // config.batch_size))
            first = max(config.steps - count, 0)
            last = (self._batches.at(step) for step in range(first, first + count))
            outputs = (normalize(tf.constant(batch.clean + batch.noise))[0] for batch in last)
            block = paper_block(outputs, self.block, config)
        return Model(replace(config, **changes), frame, self.flow, block, self._run)


def values_of(variables: list[tf.Variable]) -> list[np.ndarray]:
    return [np.asarray(variable.numpy()) for variable in variables]


def assign(variables: list[tf.Variable], values: list[np.ndarray]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)
