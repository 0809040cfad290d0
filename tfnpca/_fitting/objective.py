"""The loss of one batch, and its gradient."""

from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from tfnpca._bijectors.face import from_leading, gaussian_behind
from tfnpca._bijectors.namespace import TensorFlow
from tfnpca._layers.base import Stack
from tfnpca._layers.external import Continuous
from tfnpca._losses.base import Coded, Setting, Term
from tfnpca._specs import Spec, Weights, mapped


class TrainingBlock(Spec):
    """What follows the flow while it trains. This one is nothing; others are the PCA block."""

    def __call__(self, w: Weights, state: Weights, h: tf.Tensor) -> Coded:
        return Coded(
            h, lambda cut: tf.pad(cut, [[0, 0], [0, h.shape[1] - cut.shape[1]]]), 0.0, h, h
        )

    def next_state(self, coded: Coded, own: Weights) -> Weights:
        return {}

    def compiles(self) -> bool:
        return True


def through(bijectors: list[Any], scale: tf.Tensor, h: tf.Tensor, normalized: tf.Tensor) -> Coded:
    """`h` under a Gaussian and `bijectors`. Its `log_prob` is taken in parts, to share the code."""
    block = gaussian_behind(bijectors, scale)
    z, log_det = block.bijector.inverse(h), block.bijector.inverse_log_det_jacobian(h, 1)
    log_prob = block.distribution.log_prob(z) + log_det
    return Coded(z, partial(from_leading, block), log_prob, z / scale, normalized)


class Objective(Spec):
    """The weighted terms, on the codes from `flow` and `block`. Weights go by those two names.

    Attributes:
        chunk_size: The rows whose activations are held at once.
    """

    flow: Stack
    block: TrainingBlock
    terms: tuple[Term, ...]
    batch_size: int
    chunk_size: int | None = None

    def start(self, setting: Setting) -> Weights:
        return {t.name: t.start(setting) | {"weight": np.float32(t.weight)} for t in self.terms}

    def draw(self, rng: np.random.Generator) -> Weights:
        return {k: v for term in self.terms for k, v in term.draw(rng, self.batch_size).items()}

    def _flow(self, direction: str, w: Weights, x: tf.Tensor, noise: tf.Tensor, xla: bool) -> Any:
        # The noise's signs are fair and independent, which is all that Hutchinson's probe needs.
        xp = TensorFlow(probe=tf.where(noise < 0, -1.0, 1.0))
        # A tape cannot reach into a compiled loop, so a solver stays a plain graph.
        xla = xla and not any(isinstance(layer, Continuous) for layer in self.flow.layers)
        cast = mapped(lambda weight: xp.asarray(weight, tf.float32), w.get("flow", {}))
        return xp.fused(self.flow, direction, xla)(cast, x)

    def _head(self, w: Weights, state: Weights, batch: Weights, outputs: Any, xla: bool) -> Any:
        """This replica's share of the mean terms, and the next state."""
        h, log_det = outputs
        out = self.block(w.get("block", {}), state.get("block", {}), h)

        def decode(cut: tf.Tensor) -> tf.Tensor:
            return self._flow("generate", w, out.decode(cut), batch["noise"], xla)

        coded = Coded(
            out.z, decode, out.log_prob + log_det, *out[3:5], self.batch_size, batch, state
        )
        rows = {t.name: t(coded, state[t.name]) + tf.zeros_like(h[:, 0]) for t in self.terms}
        terms = {name: tf.reduce_sum(values) / self.batch_size for name, values in rows.items()}
        terms["loss"] = tf.add_n([state[name]["weight"] * terms[name] for name in rows])
        following = {t.name: t.next_state(coded, state[t.name], rows[t.name]) for t in self.terms}
        return terms, following | {"block": self.block.next_state(coded, state.get("block", {}))}

    def gradients(
        self, w: Weights, trained: Weights, state: Weights, batch: Weights, xla: bool = False
    ) -> tuple[Weights, Weights, Weights]:
        """The gradient for the `trained` among the weights, the terms, and the next state.

        With `xla` the flow alone is compiled, since XLA cannot span replicas.
        """
        x, noise = batch["clean"] + batch["noise"], batch["noise"]
        if self.chunk_size and self.chunk_size < self.batch_size:
            return self._in_chunks(w, trained, state, batch, self.chunk_size)
        with tf.GradientTape() as tape:
            tape.watch(trained)
            outputs = self._flow("normalize", w, x, noise, xla)
            terms, following = self._head(w, state, batch, outputs, xla)
        return _gradient(tape, terms["loss"], trained), terms, following

    def _in_chunks(
        self, w: Weights, trained: Weights, state: Weights, batch: Weights, size: int
    ) -> tuple[Weights, Weights, Weights]:
        """The flow runs once without a tape, so that the moments and the rotation see the whole
        batch, and then again chunk by chunk to carry the head's gradient back.
        """
        count, features = batch["clean"].shape

        def stacked(x: tf.Tensor) -> tf.Tensor:
            # Padded rows are cut off again below, and their gradient of zero adds nothing.
            padding = [[0, -count % size]] + [[0, 0]] * (x.shape.rank - 1)
            return tf.reshape(tf.pad(x, padding), [-1, size, *x.shape[1:]])

        def flow(x: tf.Tensor) -> Any:
            return self._flow("normalize", w, x, x, xla=False)

        inputs = stacked(batch["clean"] + batch["noise"])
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
                again = list(flow(inputs[i]))
            parts = _gradient(inner, again, trained, [part[i] for part in upstream])
            return i + 1, tf.nest.map_structure(tf.add, totals, parts)

        more, start = (lambda i, _: i < inputs.shape[0]), (0, direct)
        return tf.while_loop(more, add_chunk, start, parallel_iterations=1)[1], terms, following


def _gradient(tape: tf.GradientTape, target: Any, sources: Any, seeds: Any = None) -> Any:
    found = tape.gradient(target, sources, seeds, tf.UnconnectedGradients.ZERO)
    return tf.nest.map_structure(tf.convert_to_tensor, found)
