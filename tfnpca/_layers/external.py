"""Layers that a TFP bijector runs: FFJORD, and a user's own."""

from dataclasses import field
from typing import Any, ClassVar

from tfnpca._core.arrays import Array, ArrayNamespace
from tfnpca._core.specs import Weights, saved_as
from tfnpca._layers.base import Initializer, Layer
from tfnpca._layers.networks import first_weights

_MAX_EXACT_TRACE = 16  # wider flows train on Hutchinson's estimate


class ContinuousFlow(Layer, tag="ffjord"):
    """Moves rows along a tanh network's velocity, from the latent space at time 0 to data at 1.

    Attributes:
        still: Whether the field starts at zero.
        training_steps: Of the solver, while training.
        steps: For every other use, where the trace is always exact.
        zoom: The standard deviation at which the network sees its input.
    """

    portable: ClassVar[bool] = False
    features: int
    hidden: int = 64
    zero_init: bool = saved_as("still", True)
    training_steps: int = 12
    steps: int = 24
    input_scale: float = saved_as("zoom", 1.5)

    def init(self, start: Initializer) -> Weights:
        n, hidden = self.features, self.hidden
        # A small first layer starts the field smooth. It then learns to unwind curved data, where
        # a rough one learns to close the gaps between its arms.
        variances = [min(1.0, 2 * (n + 1) / hidden), 1, 0 if self.zero_init else 1]
        return first_weights(start.rng, [(n + 1, hidden), (hidden, hidden), (hidden, n)], variances)

    def velocity_and_trace(
        self, xp: ArrayNamespace, w: Weights, time: Array, x: Array, probe: Array = None
    ) -> Any:
        """The velocity, and `[rows, n]` terms that sum to the trace of its Jacobian.

        With a `probe` of random signs the sum is Hutchinson's estimate; without one it is exact.
        """
        w1, w2, w3 = (
            w["kernel0"][:-1] * self.input_scale,
            w["kernel1"],
            w["kernel2"] / self.input_scale,
        )
        first = xp.tanh(x @ w1 + ((1 - time) * w["kernel0"][-1] + w["bias0"]))
        second = xp.tanh(first @ w2 + w["bias1"])
        velocity = second @ w3 + w["bias2"] / self.input_scale
        first, second = 1 - xp.square(first), 1 - xp.square(second)
        if probe is not None:
            return velocity, probe * ((((probe @ w1) * first) @ w2 * second) @ w3)
        # tr(W₁ D₁ W₂ D₂ W₃) = d₁ᵀ (W₂ ∘ (W₃W₁)ᵀ) d₂: one product, whatever the dimension.
        trace = xp.sum((first @ (w2 * xp.transpose(w3 @ w1))) * second, axis=1, keepdims=True)
        return velocity, trace / self.features + xp.zeros_like(x)

    def _steps(self, xp: ArrayNamespace) -> int:
        return self.steps if not xp.training else self.training_steps

    def inverse_and_log_det(self, xp: ArrayNamespace, w: Weights, x: Array) -> Any:
        probe = xp.probe if self.features > _MAX_EXACT_TRACE else None
        return xp.ffjord(
            lambda time, x: self.velocity_and_trace(xp, w, time, x, probe), x, self._steps(xp)
        )

    def forward(
        self, xp: ArrayNamespace, w: Weights, z: Array, span: tuple[float, float] = (0, 1)
    ) -> Array:
        return xp.follow(
            lambda time, x: self.velocity_and_trace(xp, w, time, x)[0], z, *span, self._steps(xp)
        )


class UserFlow(Layer, tag="user_bijector"):
    """`flow` has `weights`, `dtype`, `inverse_and_log_det` and `forward`."""

    portable: ClassVar[bool] = False
    compiles: ClassVar[bool] = False
    flow: Any = field(default=None, repr=False)

    def init(self, start: Initializer) -> Weights:
        return {str(i): variable for i, variable in enumerate(self.flow.weights)}

    def inverse_and_log_det(self, xp: ArrayNamespace, w: Weights, x: Array) -> Any:
        return tuple(
            xp.asarray(y, x.dtype) for y in self.flow.inverse_and_log_det(self._input(xp, x))
        )

    def forward(self, xp: ArrayNamespace, w: Weights, z: Array) -> Array:
        return xp.asarray(self.flow.forward(self._input(xp, z)), z.dtype)

    def _input(self, xp: ArrayNamespace, x: Array) -> Array:
        return xp.asarray(x, getattr(self.flow, "dtype", "float32"))
