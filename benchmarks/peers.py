"""Checks for the packages that we compare with, which tfnpca does not depend on."""

from collections.abc import Sequence
from importlib.util import find_spec

_PACKAGE_NAMES = {"umap": "umap-learn"}  # where pip's name is not the module's


def require(task: str, modules: Sequence[str]) -> None:
    """Exits, with the names of their packages, if any of the modules is not installed."""
    absent = [_PACKAGE_NAMES.get(name, name) for name in modules if find_spec(name) is None]
    if absent:
        raise SystemExit(
            f"error: {task} needs {', '.join(absent)}. Install the benchmarks extra: "
            "pip install '.[benchmarks]'"
        )
