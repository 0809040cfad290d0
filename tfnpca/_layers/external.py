"""The layers that a TFP bijector runs: FFJORD, and a user's own. They need TensorFlow."""

from dataclasses import field
from functools import partial
from typing import Any, ClassVar

from tfnpca._core import deferred
from tfnpca._core.arrays import Array, ArrayNamespace, Operand, as_tensorflow
from tfnpca._core.specs import Weights, saved_as
from tfnpca._layers.base import Initializer, Layer
from tfnpca._layers.networks import first_weights

_MAX_EXACT_TRACE = 16  # features; wider flows train on Hutchinson's estimate


class ContinuousFlow(Layer, tag="ffjord"):
    """Moves rows along a tanh network's velocity, from the latent space at time 0 to data at 1.

    Attributes:
        features: The length of a row.
        hidden: The units in each of the network's two hidden layers.
        zero_init: Whether the velocity starts at zero, and so the flow as the identity.
        training_steps: Those of the solver, while training.
        steps: Those for every other use, where the trace is always exact.
        input_scale: The standard deviation at which the network sees its input.
    """

    portable: ClassVar[bool] = False

    features: int
    hidden: int = 64
    zero_init: bool = saved_as("still", default=True)
    training_steps: int = 12
    steps: int = 24
    input_scale: float = saved_as("zoom", default=1.5)

    def init(self, start: Initializer) -> Weights:
        inputs = self.features + 1  # the last is the time
        shapes = [(inputs, self.hidden), (self.hidden, self.hidden), (self.hidden, self.features)]
        # A small first layer starts the velocity smooth. It then learns to unwind curved data,
        # where a rough one learns to close the spaces between its arms.
        first_variance = min(1.0, 2 * inputs / self.hidden)
        last_variance = 0 if self.zero_init else 1
        return first_weights(start.rng, shapes, [first_variance, 1, last_variance])

    def velocity_and_trace(
        self, xp: ArrayNamespace, w: Weights, time: Operand, x: Array, probe: Array | None = None
    ) -> tuple[Array, Array]:
        """The velocity, and `[rows, features]` terms that sum to the trace of its Jacobian.

        With a `probe` of random signs the sum is Hutchinson's estimate. Without one it is exact.
        """
        w1 = w["kernel0"][:-1] * self.input_scale
        w2 = w["kernel1"]
        w3 = w["kernel2"] / self.input_scale
        h1 = xp.tanh(x @ w1 + ((1 - time) * w["kernel0"][-1] + w["bias0"]))
        h2 = xp.tanh(h1 @ w2 + w["bias1"])
        velocity = h2 @ w3 + w["bias2"] / self.input_scale

        # The Jacobian is W₁ D₁ W₂ D₂ W₃, where each D is the diagonal of tanh's derivatives d.
        d1 = 1 - xp.square(h1)
        d2 = 1 - xp.square(h2)
        if probe is not None:
            return velocity, probe * ((((probe @ w1) * d1) @ w2 * d2) @ w3)
        # Its trace is d₁ᵀ (W₂ ∘ (W₃W₁)ᵀ) d₂: one product, whatever the dimension.
        trace = xp.sum((d1 @ (w2 * xp.transpose(w3 @ w1))) * d2, axis=1, keepdims=True)
        return velocity, trace / self.features + xp.zeros_like(x)

    def _solver_steps(self, xp: ArrayNamespace) -> int:
        return self.training_steps if as_tensorflow(xp).training else self.steps

    def inverse_and_log_det(self, xp: ArrayNamespace, w: Weights, x: Array) -> tuple[Array, Array]:
        probe = as_tensorflow(xp).probe if self.features > _MAX_EXACT_TRACE else None
        dynamics = partial(self.velocity_and_trace, xp, w, probe=probe)
        return deferred.ode.ffjord_inverse_and_log_det(dynamics, x, self._solver_steps(xp))

    def forward(
        self, xp: ArrayNamespace, w: Weights, z: Array, span: tuple[float, float] = (0, 1)
    ) -> Array:
        """With another `span` of times, it moves the rows only part of the way, or backwards."""

        def velocity(time: Array, x: Array) -> Array:
            return self.velocity_and_trace(xp, w, time, x)[0]

        start, end = span
        return deferred.ode.integrate(velocity, z, start, end, self._solver_steps(xp))


class UserFlow(Layer, tag="user_bijector"):
    """A user's own bijector. It reads its own variables, and ignores the weights that it is given.

    Attributes:
        flow: The live bijector in a `BijectorAdapter`, or its graphs from a SavedModel. It has
            `weights`, `inverse_and_log_det` and `forward`, and a `dtype` unless that is float32.
            JSON cannot hold it, so it is None until the loader has attached it.
    """

    portable: ClassVar[bool] = False
    compiles: ClassVar[bool] = False

    flow: Any = field(default=None, repr=False)

    def init(self, start: Initializer) -> Weights:
        """The bijector's own variables, so that training them trains it."""
        return {str(i): variable for i, variable in enumerate(self.flow.weights)}

    def inverse_and_log_det(self, xp: ArrayNamespace, w: Weights, x: Array) -> tuple[Array, Array]:
        z, log_det = self.flow.inverse_and_log_det(self._in_flows_dtype(xp, x))
        return xp.asarray(z, x.dtype), xp.asarray(log_det, x.dtype)

    def forward(self, xp: ArrayNamespace, w: Weights, z: Array) -> Array:
        return xp.asarray(self.flow.forward(self._in_flows_dtype(xp, z)), z.dtype)

    def _in_flows_dtype(self, xp: ArrayNamespace, x: Array) -> Array:
        return xp.asarray(x, getattr(self.flow, "dtype", "float32"))
