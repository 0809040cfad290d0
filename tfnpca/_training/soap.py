"""SOAP (Vyas et al., 2024): Adam in the eigenvectors of each matrix's gradient covariances.

The eigenvectors are found now and then between steps, with NumPy.
"""

from typing import Any

import numpy as np

from tfnpca._core.specs import Weights
from tfnpca._training.optimizer import Adam

_SIDES = ("left", "right")
_MEASURE_EVERY = 4  # steps
_DECAY = 0.95


class Soap(Adam, tag="soap"):
    """Adam's moments are held in the turned coordinates. Sides above `widest` are not turned."""

    widest: int = 512
    refresh_every: int = 100

    def start(self, weights: Weights) -> Weights:
        sizes = {
            f"{name}.{side}": size
            for name, weight in weights.items()
            if len(weight.shape) == 2
            for side, size in zip(_SIDES, weight.shape, strict=True)
            if size <= self.widest
        }
        axes = {name: np.eye(size, dtype="f4") for name, size in sizes.items()}
        return super().start(weights) | {"axes": axes, "spread": {k: 0 * axes[k] for k in axes}}

    def turned(self, state: Weights, name: str, x: Any, *, back: bool = False) -> Any:
        import tensorflow as tf

        left, right = (state["axes"].get(f"{name}.{side}") for side in _SIDES)
        x = x if left is None else tf.matmul(left, x, transpose_a=not back)
        return x if right is None else tf.matmul(x, right, transpose_b=back)

    def update(self, weights: Weights, state: Weights, gradients: Weights, rate: Any) -> Any:
        import tensorflow as tf

        def measured() -> Weights:
            found = {}
            for key, old in state["spread"].items():
                name, side = key.rsplit(".", 1)
                square = tf.matmul(
                    gradients[name], gradients[name], side == "right", side == "left"
                )
                found[key] = _DECAY * old + (1 - _DECAY) * square
            return found

        moved, following, norm = super().update(weights, state, gradients, rate)
        due = tf.cast(state["count"], tf.int32) % _MEASURE_EVERY == 0
        spread = tf.cond(due, measured, lambda: dict(state["spread"]))
        return moved, following | {"spread": spread}, norm

    def due(self, step: int) -> bool:
        early = step < self.refresh_every and step in (5, 10, 20, 40, 70)
        return early or (step > 0 and step % self.refresh_every == 0)

    def refreshed(self, state: Weights) -> Weights:
        """New axes, and the moments carried over to them."""
        first, second, axes = dict(state["first"]), dict(state["second"]), {}
        for key, spread in state["spread"].items():
            name, side = key.rsplit(".", 1)
            axes[key] = np.linalg.eigh(spread / (np.trace(spread) + 1e-30))[1]
            turn = state["axes"][key].T @ axes[key]
            for moment, by in ((first, turn), (second, turn**2)):
                moment[name] = by.T @ moment[name] if side == "left" else moment[name] @ by
        return {"first": first, "second": second, "axes": axes}
