"""The layout's rules, and the code in the docs."""

import ast
import doctest
import re
import shutil

import numpy as np
import pytest
from helpers import ROOT, finish, start

import tfnpca

PAGES = [
    p for p in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if "```python" in p.read_text()
]


def imports(folder):
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module


@pytest.mark.parametrize(
    ("folder", "forbidden"),
    [
        ("tfnpca", r"training|evaluation|torch"),
        ("training", r"evaluation|torch"),
        ("evaluation", r"training|torch"),
        ("tfnpca/_bijectors", r"tfnpca\.(?!_bijectors)"),
        ("tfnpca/_flows", r"tfnpca\._(data|fitting|model|export)"),
        ("tfnpca/_data", r"tfnpca\._(bijectors|flows|fitting|model|export)"),
        ("tfnpca/_fitting", r"tfnpca\._(export|estimator|console)"),
    ],
)
def test_imports_go_one_way(folder, forbidden):
    assert not [name for name in imports(folder) if re.match(forbidden, name)]


@pytest.mark.parametrize(
    "command", ["training.train", "evaluation.evaluate", "evaluation.reproduce", "tfnpca"]
)
def test_help_does_not_wait_for_tensorflow(command):
    out, imported = finish(start("-X", "importtime", "-m", command, "--help"))
    assert out.startswith("usage") and "tensorflow" not in imported and "sklearn" not in imported


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_in_a_page_runs(page, tmp_path, monkeypatch):
    """The guides assert their own claims."""
    shutil.copytree(ROOT / "saved_models" / "example", tmp_path / "saved_models" / "example")
    monkeypatch.chdir(tmp_path)
    script = tmp_path / "page.py"  # a real file, since tf.function reads its source
    script.write_text("\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)))
    assert "assert " in script.read_text()
    exec(compile(script.read_text(), script, "exec"), {"__name__": "page"})


@pytest.mark.parametrize(
    "name", ["NeuralPCA", "PCAAutoencoder", "PCABijector", "BatchNormBijector"]
)
def test_the_example_in_a_docstring_holds(name):
    public = getattr(tfnpca, name)
    example = doctest.DocTestParser().get_doctest(
        public.__doc__, {name: public, "np": np}, name, None, 0
    )
    result = doctest.DocTestRunner().run(example)
    assert result.attempted and not result.failed
