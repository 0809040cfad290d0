"""The loss of one batch, and its gradient.

    clean + noise → flow → block → components → loss terms → weighted sum

Three trees of arrays go in:

    weights   under "flow" and "block"
    state     under "block" and each term's name; it changes, but not by gradient
    batch     the "clean" rows, their "noise", and whatever the terms need besides
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfnpca._core.arrays import Array
from tfnpca._core.replicas import replica_sum
from tfnpca._core.specs import Batch, Losses, Spec, State, Weights, mapped
from tfnpca._core.tensorflow_arrays import TensorFlow, pad_components
from tfnpca._layers.base import Stack
from tfnpca._layers.external import ContinuousFlow
from tfnpca._training.gradients import ChunkedFlow, Tensors, dense_gradient
from tfnpca._training.losses.base import DataStatistics, Encoded, LossTerm

# The state, the logs and the trainer's outputs have these keys beside the terms' names.
_RESERVED_NAMES = ("block", "finite", "index", "loss", "stop")


def single_layer_weights(weights: Weights) -> Weights:
    """From the weights of an objective whose flow is one layer, those of that layer."""
    return weights["flow"]["0"]


def as_single_layer(layer_weights: Weights) -> Weights:
    """The weights of an objective whose flow is one layer. It undoes `single_layer_weights`."""
    return {"flow": {"0": layer_weights}}


class TrainingBlock(Spec):
    """What turns the flow's outputs into components while it trains.

    This base class leaves them as they are. `pca_block.PCABlock` is the paper's.
    """

    def __call__(self, weights: Weights, state: State, h: tf.Tensor) -> Encoded:
        """The components of the flow's outputs `h`. Their `decode` leads back to `h`."""
        decode = partial(pad_components, features=h.shape[1])
        return Encoded(z=h, decode=decode, log_prob=0.0, whitened=h)

    def compiles(self) -> bool:
        """Whether it should run under XLA."""
        return True


class Gradients(NamedTuple):
    """One replica's results. Summed over the replicas, the first two are those of the batch.

    Attributes:
        gradients: The loss's gradient, in the structure of the weights that were asked for.
        terms: The mean of each loss term by its name, and their weighted sum as "loss".
        next_state: The entries of the state that this batch changes.
    """

    gradients: Tensors
    terms: Losses
    next_state: State


class Objective(Spec):
    """A weighted sum of loss terms, on the components that `flow` and `block` give.

    Attributes:
        flow: Its `inverse` takes the rows.
        block: Takes the flow's outputs.
        terms: What is minimised.
        batch_size: The rows over all the replicas, or None if it may differ from batch to batch.
        chunk_size: The most rows whose activations are held at once, or None for all.
    """

    flow: Stack
    block: TrainingBlock
    terms: tuple[LossTerm, ...]
    batch_size: int | None
    chunk_size: int | None = None

    def __post_init__(self) -> None:
        names = [term.name for term in self.terms]
        for name in names:
            if name in _RESERVED_NAMES:
                raise ValueError(
                    f"A loss term cannot be named {name!r}. The training loop uses these names "
                    f"itself: {', '.join(_RESERVED_NAMES)}."
                )
            if names.count(name) > 1:
                raise ValueError(f"Two loss terms are named {name!r}. Give each its own `name`.")

    @property
    def needs_probe(self) -> bool:
        """Whether the flow is continuous, and so may estimate its log-determinant at random."""
        return any(isinstance(layer, ContinuousFlow) for layer in self.flow.layers)

    @property
    def flow_compiles(self) -> bool:
        """Whether the flow can run under XLA."""
        return all(layer.compiles for layer in self.flow.layers)

    def initial_state(self, statistics: DataStatistics) -> State:
        """Each term's state. Its "weight" is there too, so that a stage can change it."""
        return {
            term.name: term.initial_state(statistics) | {"weight": np.float32(term.weight)}
            for term in self.terms
        }

    def draw(self, rng: np.random.Generator) -> Batch:
        """The random values that the terms add to a batch."""
        assert self.batch_size
        draws: Batch = {}
        for term in self.terms:
            draws |= term.draw(rng, self.batch_size)
        return draws

    def gradients(
        self, weights: Weights, trained: Tensors, state: State, batch: Batch, xla: bool = False
    ) -> Gradients:
        """Differentiates the loss on this replica's share of a batch.

        Args:
            weights: The weights of the flow and the block.
            trained: The weights to differentiate by.
            state: The state of the block and the terms.
            batch: This replica's rows.
            xla: Compiles the flow by itself, for when the whole step cannot be compiled.
        """
        x = batch["clean"] + batch["noise"]
        if self.chunk_size and self.chunk_size < (self.batch_size or np.inf):
            return self._gradients_in_chunks(weights, trained, state, batch, x, self.chunk_size)
        with tf.GradientTape() as tape:
            tape.watch(trained)
            h, log_det = self._run_flow("inverse_and_log_det", weights, x, _probe(batch), xla)
            terms, next_state = self._loss(weights, state, batch, h, log_det, xla)
        return Gradients(dense_gradient(tape, terms["loss"], trained), terms, next_state)

    def _gradients_in_chunks(
        self,
        weights: Weights,
        trained: Tensors,
        state: State,
        batch: Batch,
        x: tf.Tensor,
        chunk_size: int,
    ) -> Gradients:
        """The same result in less memory. The block and the terms still see the whole batch."""
        inverse = partial(self._run_flow, "inverse_and_log_det", weights, xla=False)
        flow = ChunkedFlow(inverse, x, _probe(batch), chunk_size)
        h, log_det = flow.outputs()
        with tf.GradientTape() as tape:
            tape.watch([h, log_det, trained])
            terms, next_state = self._loss(weights, state, batch, h, log_det, xla=False)
        by_outputs, by_weights = dense_gradient(tape, terms["loss"], [[h, log_det], trained])
        return Gradients(flow.backpropagate(by_outputs, trained, by_weights), terms, next_state)

    def _run_flow(
        self, method: str, weights: Weights, x: tf.Tensor, probe: tf.Tensor, xla: bool
    ) -> Array:
        """Calls the flow's "inverse_and_log_det" or its "forward"."""
        xp = TensorFlow(training=True, probe=tf.where(probe < 0, -1.0, 1.0))
        # A tape cannot reach into a compiled loop, so an ODE solver stays a plain graph.
        xla = xla and not self.needs_probe
        flow_weights = mapped(partial(xp.asarray, dtype=tf.float32), weights.get("flow", {}))
        return xp.compiled(getattr(self.flow, method), when=xla)(flow_weights, x)

    def _loss(
        self,
        weights: Weights,
        state: State,
        batch: Batch,
        h: tf.Tensor,
        log_det: tf.Tensor,
        xla: bool,
    ) -> tuple[Losses, State]:
        """From the flow's outputs, this replica's share of the terms, and their next state."""
        by_block = self.block(weights.get("block", {}), state.get("block", {}), h)

        def decode(leading: tf.Tensor) -> tf.Tensor:
            return self._run_flow("forward", weights, by_block.decode(leading), _probe(batch), xla)

        batch_size = self.batch_size or replica_sum(tf.cast(tf.shape(h)[0], tf.float32))
        encoded = by_block._replace(
            decode=decode, log_prob=by_block.log_prob + log_det, batch_size=batch_size, batch=batch
        )

        row_losses = {}
        for term in self.terms:
            # Adding zeros gives every row the value of a term that has one for the whole batch.
            row_losses[term.name] = term(encoded, state[term.name]) + tf.zeros_like(h[:, 0])
        means = {name: tf.reduce_sum(losses) / batch_size for name, losses in row_losses.items()}
        loss = tf.add_n([state[name]["weight"] * mean for name, mean in means.items()])
        next_state = {term.name: term.next_state(encoded, state[term.name]) for term in self.terms}
        return means | {"loss": loss}, next_state


def _probe(batch: Batch) -> tf.Tensor:
    """Values with fair, independent signs, for Hutchinson's trace estimate. Any noise has those."""
    return batch.get("probe", batch["noise"])
