"""The benchmarks' command: its help, a missing peer, and one small real run."""

import json

import numpy as np
import pytest
from helpers import ROOT, finish, start
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

from tfnpca import NeuralPCA

SUITES = sorted(path.stem for path in (ROOT / "benchmarks/suites").glob("[a-z]*"))
PEERS = ["arfpy", "nflows", "torch", "torchdiffeq", "umap", "zuko"]

# Runs the command once for each argument, as if the modules that `absent` lists were not installed.
SCRIPT = """
import sys
sys.modules.update(dict.fromkeys({absent}))
from benchmarks.__main__ import main
for line in sys.argv[1:]:
    sys.argv = ["benchmarks", *line.split()]
    try:
        main()
    except SystemExit as stop:
        if stop.code:
            raise
"""


def run_without(absent, *command_lines, status=0):
    return finish(start("-c", SCRIPT.format(absent=absent), *command_lines), status)


def test_help_lists_every_suite():
    out, _ = finish(start("-m", "benchmarks", "--help"))
    listed = {line.split()[0] for line in out.splitlines() if line.strip()}
    assert listed >= set(SUITES)


def test_every_suites_help_needs_neither_the_peers_nor_tensorflow():
    out, _ = run_without([*PEERS, "tensorflow"], *(f"{suite} --help" for suite in SUITES))
    for suite in SUITES:
        assert f"usage: python -m benchmarks {suite} " in out


@pytest.mark.parametrize(
    ("command_line", "packages"),
    [
        ("speed", "torch, nflows, zuko, torchdiffeq"),
        ("quality digits", "umap-learn"),
        ("components", "umap-learn"),
        ("samples digits", "arfpy"),
    ],
)
def test_a_suite_names_the_packages_that_it_lacks(command_line, packages):
    _, err = run_without(PEERS, command_line, status=1)
    assert f"needs {packages}." in err


@pytest.mark.slow
def test_the_tables_suite_gives_the_error_over_scikit_learns_pca(tmp_path):
    output = tmp_path / "tables.json"
    flags = ["--baselines=KernelPCA", f"--output={output}", f"--picture={tmp_path / 'tables.png'}"]
    out, _ = finish(start("-m", "benchmarks", "tables", "iris", *flags))
    at_two, at_larger = json.loads(output.read_text())
    assert at_larger[0]["k"] == 3
    assert (tmp_path / "tables.png").exists()

    test, train = np.split(np.random.default_rng(0).permutation(load_iris().data), [37])
    scaler = StandardScaler().fit(train)
    train = scaler.transform(train)
    test = scaler.transform(test)

    def error(model):
        return np.mean((model.fit(train).inverse_transform(model.transform(test)) - test) ** 2)

    ratio = at_two[0]["errors"]["tfnpca"]
    assert ratio == pytest.approx(error(NeuralPCA(2, random_state=0)) / error(PCA(2)), rel=0.1)
    assert f"| **Geometric mean** | {ratio:.3f} / " in out
