"""The package's errors and warnings. The commands print the errors without a traceback."""

import sys
import warnings


class InputError(ValueError):
    """Data, a setting or a saved model cannot be used as given."""


class TrainingError(RuntimeError):
    """Training cannot go on, or its result cannot be trusted."""


class DataWarning(UserWarning):
    """The fit went on, but something in the data deserves a look."""


class EmptyRowsWarning(DataWarning):
    """The fit left out rows with no known cell. The commands' reader has already named those."""


class LinearFallbackWarning(UserWarning):
    """The fitted components are linear PCA's, and the message says why."""


def warn_linear(reason: str, *, same_density: bool = False) -> None:
    """Warns that the fitted components are linear PCA's, for this reason.

    With `same_density`, it adds that nonlinear components would have given the same density.
    """
    message = f"The model is linear PCA: {reason}."
    if same_density:
        message += " Its density and p-values are unaffected: they do not use the components."
    warnings.warn(message, LinearFallbackWarning, stacklevel=2)


def note(message: str) -> None:
    """Prints a remark to standard error, so that a command's output can be piped."""
    print(message, file=sys.stderr, flush=True)
