"""The package as a whole: its entry points, its docstrings and its saved names."""

import ast
import doctest
import importlib
import inspect
import pkgutil
import re
import tomllib
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, finish, start

import tfnpca
from tfnpca._core import deferred
from tfnpca._core.specs import FORMAT_VERSION, Spec, saved_fields
from tfnpca._io.sources import two_spirals
from tfnpca._saving.manifest import read_manifest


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


def public_objects():
    for module in (tfnpca, tfnpca.bijectors, tfnpca.flows, tfnpca.plot):
        for name in module.__all__:
            public = getattr(module, name)
            if callable(public) and not name.endswith("Warning"):
                yield public


@pytest.mark.slow
@pytest.mark.parametrize("public", dict.fromkeys(public_objects()), ids=lambda x: x.__name__)
def test_the_examples_in_the_public_docstrings_hold(public, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    documented = [public]
    if inspect.isclass(public):
        ours = [base for base in public.__mro__ if base.__module__.startswith("tfnpca")]
        documented += [getattr(public, name, None) for base in ours for name in vars(base)]
    runner = doctest.DocTestRunner()
    for text in dict.fromkeys(getattr(item, "__doc__", None) or "" for item in documented):
        if "Example" in text:
            names = {public.__name__: public, "np": np, "tfnpca": tfnpca}
            runner.run(doctest.DocTestParser().get_doctest(text, names, public.__name__, None, 0))
    assert runner.tries and not runner.failures


def test_deferred_imports_follow_the_order_of_the_folders():
    """import-linter cannot see them."""
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    order = settings["tool"]["importlinter"]["contracts"][0]["layers"]
    targets = dict(
        re.findall(r'(\w+) = Deferred\(\s*"tfnpca\.(\w+)', Path(deferred.__file__).read_text())
    )
    upward = set()
    for place, folder in enumerate(order):
        for path in [*ROOT.glob(f"tfnpca/{folder}/**/*.py"), *ROOT.glob(f"tfnpca/{folder}.py")]:
            for node in ast.walk(ast.parse(path.read_text())):
                is_use = isinstance(node, ast.Attribute) and ast.unparse(node.value) == "deferred"
                if is_use and node.attr in targets and order.index(targets[node.attr]) < place:
                    upward.add(node.attr)
    assert targets and upward <= {"tfp_spline"}  # TensorFlow's spline is a TFP bijector


def test_a_new_process_knows_every_kind_that_a_model_or_a_checkpoint_can_name():
    """A class is known by name once its file has been imported."""
    script = """
import importlib, pkgutil, tfnpca._estimators.loading, tfnpca._layers as layers
from tfnpca._io.sources import two_spirals
from tfnpca._saving.manifest import read_manifest
from tfnpca._core.specs import FORMAT_VERSION, _KINDS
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
    today = {" ".join([kind.tag, *saved_fields(kind)]) for kind in kinds if kind.tag}
    released = (ROOT / "tests/released/format_4_tags.txt").read_text().splitlines()
    assert set(released) <= today


def test_the_example_model_is_of_todays_format_and_has_p_values():
    folder = ROOT / "saved_models" / "example"
    assert read_manifest(folder)["format_version"] == FORMAT_VERSION
    spirals = two_spirals(4000, seed=1).values
    assert np.mean(tfnpca.load(folder).p_values(spirals) < 0.05) == pytest.approx(0.05, abs=0.02)
