"""A fit that has too few rows to train on says that it is linear PCA."""

import warnings

import numpy as np
import pytest
from helpers import blobs, curved

from tfnpca import LinearFallbackWarning, NeuralPCA
from tfnpca._cli.main import main


@pytest.mark.parametrize(
    ("x", "flow", "reason"),
    [
        (blobs(50), "auto", "50 images are too few to train on, which takes 100"),
        (blobs(110, side=11), "auto", "110 images are too few to train on, which takes 121"),
        (curved(50), "spline", "50 rows are too few"),
    ],
    ids=["few images", "fewer than pixels", "chosen flow"],
)
def test_it_warns_unless_no_steps_were_asked_for(x, flow, reason):
    with pytest.warns(LinearFallbackWarning, match=reason) as caught:
        assert NeuralPCA(2, flow=flow, random_state=0).fit(x).n_steps_ == 0
    assert not any("unaffected" in str(warning.message) for warning in caught)
    with warnings.catch_warnings(action="error", category=LinearFallbackWarning):
        NeuralPCA(2, flow=flow, max_steps=0, random_state=0).fit(x)


def test_the_command_gives_the_reason_once(tmp_path, capsys):
    np.save(tmp_path / "x.npy", blobs(50))
    main(["train", str(tmp_path / "x.npy"), f"--output={tmp_path / 'model'}"])
    (line,) = [line for line in capsys.readouterr().err.splitlines() if "too few" in line]
    assert line.startswith("warning: The model is linear PCA: ")
