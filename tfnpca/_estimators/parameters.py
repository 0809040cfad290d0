"""The estimators' parameters: the values that they may take, their seeds, and their JSON."""

import numbers
from collections.abc import Mapping
from typing import TypeAlias

import numpy as np
from sklearn.utils._param_validation import Interval, Options
from sklearn.utils.validation import check_random_state

RandomState: TypeAlias = int | np.random.RandomState | np.random.Generator | None

# For scikit-learn's `_parameter_constraints`
POSITIVE_INTEGER = Interval(numbers.Integral, 1, None, closed="left")
NON_NEGATIVE_INTEGER = Interval(numbers.Integral, 0, None, closed="left")
POSITIVE_REAL = Interval(numbers.Real, 0, None, closed="neither")
SHARE = Interval(numbers.Real, 0, 1, closed="neither")
BOOLEAN = ["boolean", Options(numbers.Integral, {0, 1})]
RANDOM_STATE = [NON_NEGATIVE_INTEGER, np.random.RandomState, np.random.Generator, None]

_SEED_LIMIT = 2**31  # a seed fits a signed 32-bit integer


def draw_seed(random_state: RandomState) -> int:
    """An integer is its own seed. As in scikit-learn, None draws from NumPy's global generator."""
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(_SEED_LIMIT))
    if isinstance(random_state, numbers.Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(_SEED_LIMIT))


def json_parameters(parameters: Mapping[str, object]) -> dict[str, object]:
    """The parameters that JSON can hold. A generator or a bijector is left out."""
    result: dict[str, object] = {}
    for name, value in parameters.items():
        builtin = _as_builtin(value)
        if isinstance(builtin, int | float | str | list | None):
            result[name] = builtin
    return result


def _as_builtin(value: object) -> object:
    """Python's numbers and lists, in place of NumPy's scalars, arrays and tuples."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_as_builtin(item) for item in value]
    return value
