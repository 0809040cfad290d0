"""The layout's rules, and the code in the docs."""

import ast
import doctest
import importlib
import pkgutil
import re
import shutil

import numpy as np
import pytest
from helpers import ROOT, finish, start

import tfnpca
from tfnpca._specs import Spec, saved_fields

PAGES = [
    p for p in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if "```python" in p.read_text()
]


def imports(folder):
    for path in [*(ROOT / folder).rglob("*.py"), *ROOT.glob(f"{folder}.py")]:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module


# Each may import only those before it.
ORDER = re.findall(
    r"\w+",
    "_errors _names _files _specs _rows _duplicates _splitting _statistics _density _layers "
    "_bijectors _model _losses _fitting bijectors flows keras_model _components _recipes _io "
    "_saving _estimators _figures plot _evaluation _cli",
)


def test_imports_go_one_way():
    parts = {path.stem for path in ROOT.glob("tfnpca/*") if not path.stem.endswith("__")}
    assert parts - {"py"} == set(ORDER)
    for place, part in enumerate(ORDER):
        for name in imports(f"tfnpca/{part}"):
            assert not re.match("training|evaluation|torch", name)
            assert not name.startswith("tfnpca.") or name.split(".")[1] in ORDER[: place + 1], part
    assert not [name for name in imports("tfnpca/_layers") if re.match("tensorflow|keras", name)]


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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_in_a_page_runs(page, tmp_path, monkeypatch, mirrored):
    """The guides assert their own claims."""
    # Two strategies over the same CPUs in one process would share their collectives' keys.
    monkeypatch.setattr("tensorflow.distribute.MirroredStrategy", lambda: mirrored)
    shutil.copytree(ROOT / "saved_models" / "example", tmp_path / "saved_models" / "example")
    monkeypatch.chdir(tmp_path)
    script = tmp_path / "page.py"  # a real file, since tf.function reads its source
    script.write_text("\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)))
    assert "assert " in script.read_text()
    exec(compile(script.read_text(), script, "exec"), {"__name__": "page"})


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
from tfnpca._specs import _KINDS
known = set(_KINDS)
for module in pkgutil.iter_modules(layers.__path__):
    importlib.import_module(f"tfnpca._layers.{module.name}")
assert set(_KINDS) == known, set(_KINDS) - known
import tfnpca._cli.job
known = set(_KINDS)
for name in ("images", "paper", "chosen_flow", "tables"):
    importlib.import_module(f"tfnpca._recipes.{name}")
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
