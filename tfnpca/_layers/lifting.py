"""Lifting (Sweldens, 1996) with networks: a head of k coordinates and a tail inform each other."""

from itertools import pairwise
from typing import Any

import numpy as np

from tfnpca._layers.base import Layer, Start, split
from tfnpca._layers.networks import silu_of_twice
from tfnpca._specs import Array, Spec, Weights


class Lift(Spec, tag="affine_coupling_step"):
    """One step, between the first `cut` coordinates and the others up to `end`.

    An update is `head * exp(tanh s(tail)) + u(tail)`, and a prediction is `tail + p(head)`.

    Attributes:
        limit: The network's inputs saturate here, in standard deviations.
    """

    update: bool
    cut: int
    end: int
    hidden: tuple[int, ...]
    limit: float = 30.0

    def init(self, rng: np.random.Generator, spread: np.ndarray) -> Weights:
        """`into` and `out` scale the network's input and output. Its last kernel is zero."""
        head, tail = spread[: self.cut], spread[self.cut : self.end]
        # The head enters whitened, and the tail keeps its proportions: its end is mostly noise.
        seen, unit = (tail, tail.max() + 0 * tail) if self.update else (head, head)
        sizes = len(seen) + 1, *self.hidden, 2 * len(head) if self.update else len(tail)
        first, *middle, last = (rng.normal(size=shape) for shape in pairwise(sizes))
        first[:-1] *= (0.7 if middle else 1.4) / np.linalg.norm(seen / unit)
        first[-1] *= 0.5
        kernels = first, *(0.7 * kernel / np.sqrt(len(kernel)) for kernel in middle), 0 * last
        scales = {"into": 1 / unit, "out": head if self.update else np.sqrt(tail * tail.max())}
        return scales | {f"kernel{i}": kernel.astype("f4") for i, kernel in enumerate(kernels)}

    def _network(self, xp: Any, w: Weights, x: Array) -> Array:
        x = self.limit * xp.tanh(x * (w["into"] / self.limit))
        return self.dense(xp, w, xp.concat([x, xp.ones_like(x[:, :1])], axis=1))  # the only bias

    def dense(self, xp: Any, w: Weights, x: Array) -> Array:
        """The network from its first kernel on."""
        for i in range(len(self.hidden)):
            x = silu_of_twice(xp, x @ w[f"kernel{i}"])
        return x @ w[f"kernel{len(self.hidden)}"]

    def __call__(self, xp: Any, w: Weights, head: Array, tail: Array, back: bool) -> Any:
        """Both sides, and each coordinate's share of the log-det."""
        if not self.update:
            guess = self._network(xp, w, head) * w["out"]
            return head, tail - guess if back else tail + guess, None
        shift, raw = split(xp, self._network(xp, w, tail), [self.cut] * 2, 1)
        shift, log_scale = shift * w["out"], xp.tanh(raw)
        moved = (head - shift) * xp.exp(-log_scale) if back else head * xp.exp(log_scale) + shift
        return moved, tail, log_scale


class Lifting(Layer, tag="affine_couplings"):
    """The first steps split off the head. Any that end within it order the head itself."""

    steps: tuple[Lift, ...]

    def init(self, start: Start) -> Weights:
        assert start.spread is not None
        return {str(i): step.init(start.rng, start.spread) for i, step in enumerate(self.steps)}

    def normalize(self, xp: Any, w: Weights, x: Array, *, back: bool = False) -> Any:
        k, total = self.steps[0].cut, 0.0
        head, tail = split(xp, x, [k, self.steps[0].end - k], 1)
        for i, step in list(enumerate(self.steps))[:: -1 if back else 1]:
            if step.cut == k:
                head, tail, log_scale = step(xp, w[str(i)], head, tail, back)
            else:
                sides = split(xp, head, [step.cut, k - step.cut], 1)
                *sides, log_scale = step(xp, w[str(i)], sides[0], sides[1], back)
                head = xp.concat(sides, axis=1)
            total = total + xp.sum(log_scale, axis=1) if step.update else total
        return xp.concat([head, tail], axis=1), total

    def generate(self, xp: Any, w: Weights, z: Array) -> Array:
        return self.normalize(xp, w, z, back=True)[0]

    def linear_ends(self, w: Weights) -> tuple[np.ndarray, np.ndarray]:
        """The matrices that `normalize` multiplies by, before the steps and after them."""
        return np.eye(self.steps[0].end), np.eye(self.steps[0].end)


class Affine(Layer, tag="affine"):
    """`(x - mean) @ matrix`, for constants that come with their `inverse` and `log_det`."""

    def normalize(self, xp: Any, w: Weights, x: Array) -> tuple[Array, Array]:
        return (x - w["mean"]) @ w["matrix"], w["log_det"]

    def generate(self, xp: Any, w: Weights, z: Array) -> Array:
        return z @ w["inverse"] + w["mean"]
