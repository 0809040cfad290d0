"""Applying a model takes few packages. Whatever takes more says which one is absent."""

from collections.abc import Iterator
from contextlib import contextmanager

_NAMES = {"tensorflow": "TensorFlow", "tensorflow_probability": "TensorFlow Probability"}
_NAMES |= {"keras": "Keras", "PIL": "Pillow"}


class MissingPackage(ModuleNotFoundError):
    """The commands print it as one line."""


@contextmanager
def needing_packages(task: str, install: str = "its dependencies") -> Iterator[None]:
    """Explains an import that fails within. It also serves as a decorator."""
    try:
        yield
    except MissingPackage:
        raise
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        if package in ("", "tfnpca"):
            raise
        raise MissingPackage(
            f"{task} needs {_NAMES.get(package, package)}, which is not installed. "
            f"Install tfnpca with {install}.",
            name=error.name,
        ) from error
