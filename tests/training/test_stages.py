"""Where the stages start, and what they change while they train."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import blobs, curved, make_stage, tiny_fitter
from sklearn.decomposition import PCA

from tfnpca._core.rows import Rows
from tfnpca._model.pipeline import fit_model
from tfnpca._saving.legacy.checkpoints import resumed
from tfnpca._training.checkpoint import Checkpoints
from tfnpca._training.losses.descriptor import Descriptor
from tfnpca._training.monitor import Monitor, Stopped
from tfnpca._training.run import Run


def assert_same_codes(codes, expected, tolerance):
    spread = expected.std(axis=0)
    np.testing.assert_allclose(codes / spread, expected / spread, atol=tolerance)


def test_an_untrained_chosen_flow_gives_scikit_learns_codes():
    x = curved(300) * [1, 10, 100] + 1000
    stage = make_stage(x, flow="ffjord")
    model = stage.build_model(stage.initial_variables["weights"], Rows.of(x))
    assert_same_codes(model.encode(x), PCA().fit_transform(x), 2e-3)


def test_the_untrained_image_autoencoder_gives_scikit_learns_codes():
    stage = make_stage(blobs(200, channels=3))
    x = stage._data.training.take().astype(float)
    model = stage.build_model(stage.initial_variables["weights"])
    assert_same_codes(model.encode(x)[:, :4], PCA(4).fit_transform(x.reshape(len(x), -1)), 0.01)


@pytest.mark.slow
def test_a_term_backs_off_while_the_error_is_above_pcas_and_resumes_so(tmp_path, monkeypatch):
    class Watcher(Monitor):
        def on_step(self, step, terms):
            term_weights[step] = (terms["loss"] - terms["error_over_pca"]) / terms["edges"]
            self.stop_requested = step == 7

        def on_validation(self, step, values):
            is_above_pca[step] = max(values.values()) > 1

    def fit(checkpoints):
        fit_model(fitter, Rows.of(x), None, Run(monitor=Watcher(), checkpoints=checkpoints))

    term_weights = {}
    is_above_pca = {}
    path = tmp_path / "checkpoint.npz"
    x = np.random.default_rng(0).normal(size=(300, 3, 3, 1))  # no flow can beat PCA on noise
    fitter = tiny_fitter(x, steps=32, learning_rate=0.03)
    fitter = replace(fitter, terms=(fitter.terms[0], Descriptor(100.0, backoff=0.1)))
    monkeypatch.setattr(
        "tfnpca._components.images.fitter.with_density", lambda outcome, *_: outcome
    )
    with pytest.raises(Stopped):
        fit(Checkpoints(path, {}))
    fit(resumed(path, (), writes=True))
    assert is_above_pca[4] and is_above_pca[8]
    assert [term_weights[step] for step in (4, 5, 9)] == pytest.approx([100, 10, 1], rel=1e-3)
