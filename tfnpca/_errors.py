"""Errors that the user can mend. The commands print them as one line, without a traceback."""


class InputError(ValueError):
    """Data, a setting or a saved model cannot be used as given."""


class TrainingError(RuntimeError):
    """Training cannot go on, or its result cannot be trusted."""
