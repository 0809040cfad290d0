"""A pickle names each class by its module, and some modules of formats 1 to 3 have moved."""

import sys
from collections.abc import Callable
from types import ModuleType, SimpleNamespace

_MOVED = (
    "tfnpca._estimator",
    "tfnpca._autoencoder",
    "tfnpca._autoencoder.estimator",
    "tfnpca._bijectors",
    "tfnpca._bijectors.batch_norm",
    "tfnpca._bijectors.pca",
)
_SUMMARY = "tfnpca._fitting.record"


def keep_old_names(find: Callable[[str], object]) -> None:
    """Makes each old module answer with today's public classes, which `find` gives by name."""
    for name in _MOVED:
        module = ModuleType(name)
        vars(module).update(__getattr__=find, __path__=[])
        sys.modules[name] = module
    module = ModuleType(_SUMMARY)
    vars(module)["Record"] = SimpleNamespace  # the migration reads only its fields
    sys.modules[_SUMMARY] = module
