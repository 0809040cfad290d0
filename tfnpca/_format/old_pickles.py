"""Pickles of formats 1 and 2 name modules that have moved."""

import sys
from types import ModuleType, SimpleNamespace


def keep_old_names(package: ModuleType) -> None:
    for name in ("_estimator", "_autoencoder", "_autoencoder.estimator"):
        sys.modules[f"tfnpca.{name}"] = package
    record = sys.modules["tfnpca._fitting.record"] = ModuleType("tfnpca._fitting.record")
    vars(record)["Record"] = SimpleNamespace  # the migration reads only its fields
