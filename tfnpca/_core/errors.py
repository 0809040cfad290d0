"""What we tell the user. The commands print these errors as one line, without a traceback."""

import sys
import warnings


class InputError(ValueError):
    """Data, a setting or a saved model cannot be used as given."""


class TrainingError(RuntimeError):
    """Training cannot go on, or its result cannot be trusted."""


class DataWarning(UserWarning):
    """The fit went on, but something in the data deserves a look."""


class LinearFallbackWarning(UserWarning):
    """The fitted components are linear PCA's, and the message says why."""


def warn_linear(reason: str) -> None:
    warnings.warn(f"The model is linear PCA: {reason}.", LinearFallbackWarning, stacklevel=2)


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
