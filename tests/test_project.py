"""The layout's rules, and the code in the docs."""

import doctest
import importlib
import pkgutil

import numpy as np
import pytest
from helpers import ROOT, finish, start

import tfnpca
from tfnpca._core.specs import Spec, saved_fields


def test_the_commands_work_beside_a_users_own_training_folder(tmp_path):
    for name in ("training", "evaluation"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "__init__.py").write_text("raise SystemExit('shadowed')")
    out, _ = finish(start("-m", "tfnpca", "train", "--dataset=digits", "--steps=0", cwd=tmp_path))
    assert "Saved" in out


@pytest.mark.parametrize(
    "command", ["training.train", "evaluation.evaluate", "evaluation.reproduce", "tfnpca"]
)
def test_help_does_not_wait_for_tensorflow(command):
    out, imported = finish(start("-X", "importtime", "-m", command, "--help"))
    assert out.startswith("usage") and "tensorflow" not in imported and "sklearn" not in imported


@pytest.mark.parametrize(
    "name", ["NeuralPCA", "NeuralPCAFlow", "PCAAutoencoder", "PCABijector", "BatchNormBijector"]
)
def test_the_example_in_a_docstring_holds(name):
    public = getattr(tfnpca, name)
    example = doctest.DocTestParser().get_doctest(
        public.__doc__, {name: public, "np": np}, name, None, 0
    )
    result = doctest.DocTestRunner().run(example)
    assert result.attempted and not result.failed


def test_a_new_process_knows_every_kind_that_a_model_or_a_checkpoint_can_name():
    """A class is known by name once its file has been imported."""
    script = """
import importlib, pkgutil, tfnpca._estimators.loading, tfnpca._layers as layers
from tfnpca._core.specs import _KINDS
known = set(_KINDS)
for module in pkgutil.iter_modules(layers.__path__):
    importlib.import_module(f"tfnpca._layers.{module.name}")
assert set(_KINDS) == known, set(_KINDS) - known
import tfnpca._cli.jobs.fit
known = set(_KINDS)
for name in ("images.fitter", "flows.paper", "flows.chosen", "tables.fitter"):
    importlib.import_module(f"tfnpca._components.{name}")
assert set(_KINDS) == known, set(_KINDS) - known
"""
    finish(start("-c", script))


def test_saved_tags_and_keys_are_those_of_the_format():
    """A class or a field may be renamed, but what files call it may not."""
    for module in pkgutil.walk_packages(tfnpca.__path__, "tfnpca."):
        importlib.import_module(module.name)
    kinds = [Spec]
    for kind in kinds:
        kinds += [one for one in kind.__subclasses__() if one not in kinds]
    found = sorted(" ".join([kind.tag, *saved_fields(kind)]) for kind in kinds if kind.tag)
    assert found == (ROOT / "tests/released/format_4_tags.txt").read_text().splitlines()
