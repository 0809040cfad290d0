"""What earlier releases saved still opens. The files in `released/` were written by them."""

import json
import re
import shutil
from functools import partial

import numpy as np
import pytest
import tensorflow as tf
from helpers import ROOT, TINY, blobs

from tfnpca import load
from tfnpca._config import make_config
from training.train import main

RELEASED = ROOT / "tests" / "released"


def test_the_committed_example_keeps_giving_the_same_codes():
    folder = ROOT / "saved_models" / "example"
    expected = json.loads((RELEASED / "example_codes.json").read_text())
    x, model = np.array(expected["x"]), load(folder)
    served = tf.saved_model.load(str(folder))
    assert model.n_steps_ > 0
    for z, log_prob in [
        (model.bijector_.inverse(x), model.score_samples(x)),
        (served.encode(x), served.log_prob(x)),
    ]:
        np.testing.assert_allclose(z, expected["z"], atol=1e-3)
        np.testing.assert_allclose(log_prob, expected["log_prob"], rtol=1e-4, atol=1e-3)
    assert sum(path.stat().st_size for path in folder.rglob("*")) < 2e6


def test_a_first_release_checkpoint_finishes_as_that_release_did(tmp_path, monkeypatch, capsys):
    """It holds step 140 of 150, under an image recipe that has since changed."""
    monkeypatch.chdir(tmp_path)
    small = TINY | {"hidden": 16, "spline_couplings": 0}
    monkeypatch.setattr("tfnpca._cli.job.make_config", partial(make_config, **small))
    x = blobs(400, side=6)
    np.save("spots.npy", x)
    (tmp_path / "m.run").mkdir()
    shutil.copy(RELEASED / "checkpoint.npz", "m.run")
    command = ["--data=spots.npy", "--steps=150", "--output=m", "--resume"]
    assert main([*command, "--seed=1"]) == 1
    assert "same run: seed was 0 and is now 1. " in capsys.readouterr().err
    assert main(command) == 0
    expected = json.loads((RELEASED / "checkpoint_result.json").read_text())
    loss = re.search(r"step 150/150  loss (\S+)", capsys.readouterr().err)[1]
    assert float(loss) == pytest.approx(expected["last_loss"], abs=0.02)
    np.testing.assert_allclose(load("m").transform(x[:3])[:, :4], expected["z"], atol=0.05)
    assert main(command) == 0
    assert "already finished" in capsys.readouterr().out
