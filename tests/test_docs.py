"""Runs the code blocks of the README and the docs. The Python blocks assert their own claims.

A page's blocks run in order, in one folder that starts with the files which the pages name. Our
commands run with few steps. Other commands are only checked to name something real.
"""

import gzip
import json
import re
import shlex
import shutil
import tomllib
from operator import attrgetter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
import tensorflow as tf
from helpers import ROOT, finish, start, write_idx

import tfnpca

pytestmark = pytest.mark.slow

BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
ENTRY_POINTS = {
    "training.train": "train",
    "evaluation.evaluate": "evaluate",
    "evaluation.reproduce": "reproduce",
}
IMAGES = "mnist_idx_files"  # a folder of tiny images, which stands in for Fashion-MNIST too

# Each trains all seven variants, which takes minutes however few the steps. `mnist` trains two.
LONG_EXPERIMENTS = ("two_spirals", "fashion_mnist")


def blocks(page):
    return BLOCK.findall(page.read_text(encoding="utf-8"))


def write_inputs(folder):
    """Small files under the names that the pages use."""
    shutil.copytree(ROOT / "saved_models" / "example", folder / "saved_models" / "example")
    rng = np.random.default_rng(0)

    size = rng.uniform(1, 3, 200)
    table = pd.DataFrame({"length": size, "area": size**2, "mass": size**3})
    table += rng.normal(0, 0.1, table.shape)
    table.to_csv(folder / "table.csv", index=False)

    penguins = table.mask(rng.random(table.shape) < 0.02)
    penguins["id"] = [f"N{row}" for row in table.index]
    penguins["species"] = np.where(size > 2, "Gentoo", "Adelie")
    penguins.to_csv(folder / "penguins.csv", index=False)

    counts = scipy.sparse.coo_array(rng.poisson(0.5, (12, 60)))
    with gzip.open(folder / "counts.mtx.gz", "wb") as file:
        scipy.io.mmwrite(file, counts)

    (folder / IMAGES).mkdir()
    for split, count in (("train", 200), ("t10k", 40)):
        images = rng.integers(256, size=(count, 8, 8))
        write_idx(folder / IMAGES / f"{split}-images-idx3-ubyte.gz", images)
        write_idx(folder / IMAGES / f"{split}-labels-idx1-ubyte.gz", np.arange(count) % 2)


def shortened(command, arguments):
    """The arguments of one of our commands, with little training and no download."""
    if command == "reproduce" and arguments[0] in LONG_EXPERIMENTS:
        return [*arguments, "--help"]  # which still refuses an unknown experiment
    text = " ".join(arguments)
    extras = []
    if command in ("train", "report", "reproduce") and "autoencoder" not in text:
        extras.append("--steps=2")
    if command == "reproduce":
        extras.append("--seeds=1")
    if command == "train" and "fashion_mnist" in text:
        extras.append(f"--data-dir={IMAGES}")
    return [*arguments, *extras]


def check_requirement(requirement):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    if requirement.startswith("."):
        extras = re.findall(r"\w+", requirement)
        assert set(extras) <= project["optional-dependencies"].keys()
    else:
        assert requirement in [re.match(r"[\w-]+", one)[0] for one in project["dependencies"]]


def check_request(url, body):
    """Sends a request for TensorFlow Serving straight to the model's signature."""
    name = re.fullmatch(r".*/v1/models/(\w+):predict", url)[1]
    request = json.loads(body)
    model = tf.saved_model.load(f"models/{name}/1")
    model.signatures[request["signature_name"]](x=tf.constant(request["instances"]))


def run_line(line):
    """Runs or checks one line of a shell block, in the working directory."""
    here = Path.cwd()
    match shlex.split(line, comments=True):
        case ["tfnpca", command, *arguments]:
            finish(start("-m", "tfnpca", command, *shortened(command, arguments), cwd=here))
        case ["python", "-m", module, *arguments] if module in ENTRY_POINTS:
            finish(start("-m", module, *shortened(ENTRY_POINTS[module], arguments), cwd=here))
        case ["python", "-m", "benchmarks", suite, *_]:
            assert suite in {path.stem for path in ROOT.glob("benchmarks/**/*")}
        case ["make", target]:
            assert re.search(rf"^{target}:", (ROOT / "Makefile").read_text(), re.MULTILINE)
        case ["pip", "install", *requirements]:
            for requirement in set(requirements) - {"--no-deps"}:
                check_requirement(requirement)
        case ["tensorboard", "--logdir", logs]:
            assert any(Path(logs).rglob("events.*"))
        case ["tensorflow_model_server", _, base_path, _]:
            models = Path(base_path.removeprefix("--model_base_path=$PWD/"))
            assert (models / "1" / "saved_model.pb").exists()
        case ["curl", url, "-d", body]:
            check_request(url, body)
        case [] | ["python", "-m", "venv", ".venv"] | ["source", ".venv/bin/activate"]:
            pass
        case _:
            pytest.fail(f"No rule runs or checks this line: {line}")


def test_the_reference_has_every_public_name():
    modules = (tfnpca.bijectors, tfnpca.flows, tfnpca.plot)
    public = {getattr(module, name) for module in (tfnpca, *modules) for name in module.__all__}
    pages = "".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/reference/*.md"))
    listed = re.findall(r"^::: tfnpca\.(\S+)", pages, re.MULTILINE)
    assert {attrgetter(name)(tfnpca) for name in listed} == public - set(modules)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_block_is_in_a_known_language(page):
    """Any other block, or an indented one, would escape the next test."""
    languages = [language for language, _ in blocks(page)]
    assert set(languages) <= {"python", "sh", "text"}
    assert page.read_text(encoding="utf-8").count("```") == 2 * len(languages)


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_the_code_in_a_page_runs(page, tmp_path, monkeypatch, mirrored):
    # Two strategies over the same CPUs in one process would share their collectives' keys.
    monkeypatch.setattr("tensorflow.distribute.MirroredStrategy", lambda: mirrored)
    monkeypatch.chdir(tmp_path)
    write_inputs(tmp_path)

    python = "".join(code for language, code in blocks(page) if language == "python")
    assert not python or "assert " in python
    namespace = {"__name__": "page"}
    for number, (language, code) in enumerate(blocks(page), start=1):
        if language == "python":
            script = tmp_path / f"block_{number}.py"  # tf.function reads its source from a file
            script.write_text(code, encoding="utf-8")
            exec(compile(code, script, "exec"), namespace)
        elif language == "sh":
            for line in code.splitlines():
                run_line(line)
