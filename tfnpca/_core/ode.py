"""Solves a continuous flow (Grathwohl et al., 2019) with `tfb.FFJORD` and a fixed-step solver."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

import tensorflow as tf
import tensorflow_probability as tfp

# The rows alone, or the rows and the terms of their log-det.
State: TypeAlias = tf.Tensor | tuple[tf.Tensor, tf.Tensor]
Derivative: TypeAlias = Callable[[tf.Tensor, State], State]
VelocityAndTrace: TypeAlias = Callable[[tf.Tensor, tf.Tensor], tuple[tf.Tensor, tf.Tensor]]


class Solution(NamedTuple):
    """What `tfb.FFJORD` reads of a solver's results: the states, with the times as a first axis."""

    states: State


def integrate(
    velocity: Derivative, x: tf.Tensor, start: float, end: float, steps: int
) -> tf.Tensor:
    """Where the rows `x` at time `start` have moved to at time `end`."""
    return _runge_kutta(velocity, start, x, [end], steps=steps).states[0]


def ffjord_inverse_and_log_det(
    velocity_and_trace: VelocityAndTrace, x: tf.Tensor, steps: int
) -> tuple[tf.Tensor, tf.Tensor]:
    """Moves rows from time 1 back to time 0.

    Args:
        velocity_and_trace: Takes a time and rows. Gives their velocity, and terms that sum over
            each row to the trace of its Jacobian. Both have the shape of the rows.
        x: `[rows, features]`.
        steps: Those of the solver.

    Returns:
        The `[rows, features]` latent values and the `[rows]` log-det.
    """

    def velocity(time: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
        return velocity_and_trace(time, rows)[0]

    def reversed_with_trace(time: tf.Tensor, state: State) -> State:
        rows_velocity, trace = velocity_and_trace(1 - time, state[0])
        return -rows_velocity, -trace

    flow = tfp.bijectors.FFJORD(
        state_time_derivative_fn=velocity,
        ode_solve_fn=partial(_runge_kutta, steps=steps),
        # TFP would build this from `velocity` by autodiff. Only the inverse is called below.
        trace_augmentation_fn=lambda *_: reversed_with_trace,
        dtype=x.dtype,
    )
    # The bijector is new, so its cache is never stale, and lets the two calls share one solve.
    return flow.inverse(x), flow.inverse_log_det_jacobian(x, 1)


def _runge_kutta(
    ode_fn: Derivative,
    initial_time: float,
    initial_state: State,
    solution_times: list[float],
    steps: int,
) -> Solution:
    """The classic fourth-order method, with the arguments that `tfb.FFJORD` gives its solver."""
    dtype = tf.nest.flatten(initial_state)[0].dtype
    size = (solution_times[-1] - initial_time) / steps

    def moved(state: State, slope: State, duration: float) -> State:
        return tf.nest.map_structure(lambda part, rate: part + duration * rate, state, slope)

    def step(index: tf.Tensor, state: State) -> tuple[tf.Tensor, State]:
        time = initial_time + size * tf.cast(index, dtype)
        k1 = ode_fn(time, state)
        k2 = ode_fn(time + size / 2, moved(state, k1, size / 2))
        k3 = ode_fn(time + size / 2, moved(state, k2, size / 2))
        k4 = ode_fn(time + size, moved(state, k3, size))
        slope = tf.nest.map_structure(lambda a, b, c, d: a + 2 * (b + c) + d, k1, k2, k3, k4)
        return index + 1, moved(state, slope, size / 6)

    _, final = tf.while_loop(
        lambda index, _: index < steps, step, (0, initial_state), maximum_iterations=steps
    )
    return Solution(tf.nest.map_structure(lambda part: part[tf.newaxis], final))
