"""A continuous flow (Grathwohl et al., 2019) on `tfb.FFJORD`, with a fixed-step solver."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import tensorflow as tf
import tensorflow_probability as tfp


def _runge_kutta(
    ode_fn: Any, initial_time: float, initial_state: Any, solution_times: list[float], steps: int
) -> Any:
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
        slopes = first, second, third, fourth
        slope = tf.nest.map_structure(lambda a, b, c, d: a + 2 * (b + c) + d, *slopes)
        return index + 1, moved(state, slope, size / 6)

    _, final = tf.while_loop(
        lambda i, _: i < steps, step, (0, initial_state), maximum_iterations=steps
    )
    return SimpleNamespace(states=tf.nest.map_structure(lambda state: state[tf.newaxis], final))


def follow(velocity: Callable[..., Any], x: tf.Tensor, start: float, end: float, steps: int) -> Any:
    return _runge_kutta(velocity, start, x, [end], steps=steps).states[0]


def ffjord(field: Callable[..., Any], x: tf.Tensor, steps: int) -> tuple[tf.Tensor, tf.Tensor]:
    """From time 1 back to 0, with the log-det. `field` gives a velocity and terms of its trace."""

    def backwards(time: tf.Tensor, state: tuple[tf.Tensor, tf.Tensor]) -> Any:
        return tuple(-part for part in field(1 - time, state[0]))

    solver = partial(_runge_kutta, steps=steps)
    parts = (lambda time, x: field(time, x)[0]), solver, (lambda *_: backwards)
    flow = tfp.bijectors.FFJORD(*parts, dtype=x.dtype)
    # The bijector is new, so its cache is never stale, and lets the two calls share one solve.
    return flow.inverse(x), flow.inverse_log_det_jacobian(x, 1)
