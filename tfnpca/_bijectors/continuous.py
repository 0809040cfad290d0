"""A continuous flow (Grathwohl et al., 2019) on `tfb.FFJORD`, with a fixed-step solver."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import tensorflow as tf
import tensorflow_probability as tfp

from tfnpca._bijectors.base import Layer

MAX_EXACT_TRACE = 16  # wider flows train on Hutchinson's estimate


class _Solution(NamedTuple):
    states: Any


def runge_kutta(
    ode_fn: Callable[..., Any],
    initial_time: float,
    initial_state: Any,
    solution_times: list[float],
    *,
    steps: int,
) -> _Solution:
    """The classic fourth-order method, in the shape that `tfb.FFJORD` takes as `ode_solve_fn`."""
    dtype = tf.nest.flatten(initial_state)[0].dtype
    size = (solution_times[-1] - initial_time) / steps

    def moved(state: Any, slope: Any, by: float) -> Any:
        return tf.nest.map_structure(lambda s, d: s + by * d, state, slope)

    def step(index: tf.Tensor, state: Any) -> tuple[tf.Tensor, Any]:
        time = initial_time + size * tf.cast(index, dtype)
        first = ode_fn(time, state)
        second = ode_fn(time + size / 2, moved(state, first, size / 2))
        third = ode_fn(time + size / 2, moved(state, second, size / 2))
        fourth = ode_fn(time + size, moved(state, third, size))
        slope = tf.nest.map_structure(
            lambda a, b, c, d: a + 2 * (b + c) + d, first, second, third, fourth
        )
        return index + 1, moved(state, slope, size / 6)

    _, final = tf.while_loop(
        lambda index, _: index < steps, step, (0, initial_state), maximum_iterations=steps
    )
    return _Solution(tf.nest.map_structure(lambda state: state[tf.newaxis], final))


class _FusedFFJORD(tfp.bijectors.FFJORD):
    def inverse_and_log_det(self, y: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Both from one solve; the public methods would each run their own."""
        x, log_dets = self._augmented_inverse(y)
        return x, tf.reduce_sum(log_dets["ildj"], axis=1)


class Continuous(Layer):
    """Moves rows along a learned velocity field for one unit of time.

    Args:
        field: Has `weights`, `__call__(time, x)` for the velocity, and
            `with_trace(time, x, probe)` for the velocity and the diagonal of its Jacobian.
        training_steps: Solver steps while training.
        steps: Solver steps for every other use, where the trace is always exact.
    """

    def __init__(self, field: Any, *, training_steps: int, steps: int) -> None:
        super().__init__(field.weights)
        self._field = field
        self._training_steps = training_steps
        self.steps = steps

    def _solve_back(
        self, x: tf.Tensor, steps: int, probe: tf.Tensor | None
    ) -> tuple[tf.Tensor, tf.Tensor]:
        def augment(*_: Any) -> Callable[..., Any]:
            # Only ever used for the inverse, which runs the field backwards from time 1.
            def dynamics(time: tf.Tensor, state: tuple[tf.Tensor, tf.Tensor]) -> Any:
                velocity, diagonal = self._field.with_trace(1 - time, state[0], probe)
                return -velocity, -diagonal

            return dynamics

        ffjord = _FusedFFJORD(self._field, partial(runge_kutta, steps=steps), augment)
        return ffjord.inverse_and_log_det(x)

    def normalize(self, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return self._solve_back(x, self.steps, None)

    def normalize_in_training(self, x: tf.Tensor, probe: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        exact = x.shape[-1] <= MAX_EXACT_TRACE
        return self._solve_back(x, self._training_steps, None if exact else probe)

    def move(self, x: tf.Tensor, start: float, end: float, steps: int) -> tf.Tensor:
        """Follows the field between two times: the data is at 1, the latent space at 0."""
        return runge_kutta(self._field, start, x, [end], steps=steps).states[0]

    def generate(self, z: tf.Tensor) -> tf.Tensor:
        return self.move(z, 0.0, 1.0, self.steps)

    def generate_in_training(self, z: tf.Tensor) -> tf.Tensor:
        return self.move(z, 0.0, 1.0, self._training_steps)
