"""Pickles of formats 1 and 2 name modules that have moved."""

import sys
from collections.abc import Callable
from types import ModuleType, SimpleNamespace


def keep_old_names(find: Callable[[str], object]) -> None:
    """`find` gives a public class by its name."""
    for name in ("_estimator", "_autoencoder", "_autoencoder.estimator"):
        module = sys.modules[f"tfnpca.{name}"] = ModuleType(f"tfnpca.{name}")
        vars(module).update(__getattr__=find, __path__=[])
    record = sys.modules["tfnpca._fitting.record"] = ModuleType("tfnpca._fitting.record")
    vars(record)["Record"] = SimpleNamespace  # the migration reads only its fields
