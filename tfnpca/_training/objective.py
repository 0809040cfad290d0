"""The loss of one batch, and its gradient."""

from typing import Any

import numpy as np
import tensorflow as tf

from tfnpca._core.replicas import replica_sum
from tfnpca._core.specs import Spec, Weights, mapped
from tfnpca._core.tensorflow_arrays import TensorFlow
from tfnpca._layers.base import Stack
from tfnpca._layers.external import ContinuousFlow
from tfnpca._training.losses.base import DataStatistics, Encoded, LossTerm


class TrainingBlock(Spec):
    """What follows the flow while it trains. This one is nothing; others are the PCA block."""

    def __call__(self, w: Weights, state: Weights, h: tf.Tensor) -> Encoded:
        return Encoded(h, lambda cut: tf.pad(cut, [[0, 0], [0, h.shape[1] - cut.shape[1]]]), 0.0, h)

    def compiles(self) -> bool:
        return True


class Objective(Spec):
    """The weighted terms, on the codes from `flow` and `block`. Weights go by those two names.

    Attributes:
        batch_size: The rows over all the replicas, or None if it may differ from batch to batch.
        chunk_size: The rows whose activations are held at once.
    """

    flow: Stack
    block: TrainingBlock
    terms: tuple[LossTerm, ...]
    batch_size: int | None
    chunk_size: int | None = None

    @property
    def needs_probe(self) -> bool:
        return any(isinstance(layer, ContinuousFlow) for layer in self.flow.layers)

    @property
    def flow_compiles(self) -> bool:
        return all(layer.compiles for layer in self.flow.layers)

    def initial_state(self, statistics: DataStatistics) -> Weights:
        return {
            t.name: t.initial_state(statistics) | {"weight": np.float32(t.weight)}
            for t in self.terms
        }

    def draw(self, rng: np.random.Generator) -> Weights:
        assert self.batch_size
        return {k: v for term in self.terms for k, v in term.draw(rng, self.batch_size).items()}

    def _flow(self, direction: str, w: Weights, x: tf.Tensor, probe: tf.Tensor, xla: bool) -> Any:
        xp = TensorFlow(training=True, probe=tf.where(probe < 0, -1.0, 1.0))
        # A tape cannot reach into a compiled loop, so a solver stays a plain graph.
        xla = xla and not self.needs_probe
        cast = mapped(lambda weight: xp.asarray(weight, tf.float32), w.get("flow", {}))
        return xp.compiled(getattr(self.flow, direction), when=xla)(cast, x)

    def _head(self, w: Weights, state: Weights, batch: Weights, outputs: Any, xla: bool) -> Any:
        """This replica's share of the mean terms, and the next state."""
        h, log_det = outputs
        out = self.block(w.get("block", {}), state.get("block", {}), h)

        def decode(cut: tf.Tensor) -> tf.Tensor:
            return self._flow("forward", w, out.decode(cut), _probe(batch), xla)

        size = self.batch_size or replica_sum(tf.cast(tf.shape(h)[0], tf.float32))
        encoded = Encoded(out.z, decode, out.log_prob + log_det, out.whitened, size, batch)
        rows = {t.name: t(encoded, state[t.name]) + tf.zeros_like(h[:, 0]) for t in self.terms}
        terms = {name: tf.reduce_sum(values) / size for name, values in rows.items()}
        terms["loss"] = tf.add_n([state[name]["weight"] * terms[name] for name in rows])
        following = {t.name: t.next_state(encoded, state[t.name], rows[t.name]) for t in self.terms}
        return terms, following

    def gradients(
        self, w: Weights, trained: Any, state: Weights, batch: Weights, xla: bool = False
    ) -> tuple[Any, Weights, Weights]:
        """The gradient for the `trained` among the weights, the terms, and the next state.

        With `xla` the flow alone is compiled, since XLA cannot span replicas.
        """
        x = batch["clean"] + batch["noise"]
        if self.chunk_size and self.chunk_size < (self.batch_size or np.inf):
            return self._in_chunks(w, trained, state, batch, self.chunk_size)
        with tf.GradientTape() as tape:
            tape.watch(trained)
            outputs = self._flow("inverse_and_log_det", w, x, _probe(batch), xla)
            terms, following = self._head(w, state, batch, outputs, xla)
        return _gradient(tape, terms["loss"], trained), terms, following

    def _in_chunks(
        self, w: Weights, trained: Weights, state: Weights, batch: Weights, size: int
    ) -> tuple[Weights, Weights, Weights]:
        """The flow runs once without a tape, so that the moments and the rotation see the whole
        batch, and then again chunk by chunk to carry the head's gradient back.
        """
        count = batch["clean"].shape[0] or tf.shape(batch["clean"])[0]
        features = batch["clean"].shape[1]

        def stacked(x: tf.Tensor) -> tf.Tensor:
            # Padded rows are cut off again below, and their gradient of zero adds nothing.
            padding = [[0, -count % size]] + [[0, 0]] * (x.shape.rank - 1)
            return tf.reshape(tf.pad(x, padding), [-1, size, *x.shape[1:]])

        def flow(chunk: tuple[tf.Tensor, tf.Tensor]) -> Any:
            return self._flow("inverse_and_log_det", w, *chunk, xla=False)

        inputs = stacked(batch["clean"] + batch["noise"]), stacked(_probe(batch))
        options = {"parallel_iterations": 1, "fn_output_signature": (tf.float32, tf.float32)}
        h, log_det = tf.map_fn(flow, inputs, **options)
        outputs = tf.reshape(h, [-1, features])[:count], tf.reshape(log_det, [-1])[:count]
        with tf.GradientTape() as tape:
            tape.watch([outputs, trained])
            terms, following = self._head(w, state, batch, outputs, xla=False)
        upstream, direct = _gradient(tape, terms["loss"], [outputs, trained])
        upstream = [stacked(gradient) for gradient in upstream]

        def add_chunk(i: tf.Tensor, totals: Weights) -> tuple[tf.Tensor, Weights]:
            with tf.GradientTape() as inner:
                inner.watch(trained)
                again = list(flow((inputs[0][i], inputs[1][i])))
            parts = _gradient(inner, again, trained, [part[i] for part in upstream])
            return i + 1, tf.nest.map_structure(tf.add, totals, parts)

        more, start = (lambda i, _: i < tf.shape(inputs[0])[0]), (0, direct)
        return tf.while_loop(more, add_chunk, start, parallel_iterations=1)[1], terms, following


def _probe(batch: Weights) -> tf.Tensor:
    """Values with fair, independent signs, for Hutchinson's estimate. Any noise has those."""
    return batch.get("probe", batch["noise"])


def _gradient(tape: tf.GradientTape, target: Any, sources: Any, seeds: Any = None) -> Any:
    found = tape.gradient(target, sources, seeds, tf.UnconnectedGradients.ZERO)
    return tf.nest.map_structure(tf.convert_to_tensor, found)
