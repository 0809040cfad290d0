"""A process that can import only NumPy, SciPy, scikit-learn and what they need."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf
from helpers import curved, finish, start

from tfnpca import NeuralPCA, PCAAutoencoder
from tfnpca._layers.external import ContinuousFlow

pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")
X = curved(200, seed=5)
BARE = """
import multiprocessing, pickle, sys
absent = "tensorflow tensorflow_probability keras tf_keras pyarrow PIL tqdm filelock chardet"
sys.modules.update(dict.fromkeys([*absent.split(), "pandas", "matplotlib", "spox", "onnx"]))
import numpy as np, tfnpca
from tfnpca.__main__ import main

x = np.load("x.npy")
pickled, ffjord = (pickle.load(open(f"{name}.pickle", "rb")) for name in ("table", "ffjord"))
model, autoencoder = tfnpca.load(sys.argv[1]), tfnpca.load("autoencoder")

def results(model):
    z, new = model.transform(x), model.sample(5, random_state=0)
    return np.r_[z.ravel(), model.inverse_transform(z).ravel(), model.score_samples(x), new.ravel()]

with multiprocessing.get_context("fork").Pool(1) as pool:
    np.save("table.npy", [results(model), results(pickled), *pool.map(results, [model])])
copy = pickle.loads(pickle.dumps(autoencoder))
np.save("autoencoder.npy", copy.inverse_transform(autoencoder.transform(x)))

for task in (
    lambda: model.save("again"),
    lambda: model.bijector_,
    lambda: ffjord.transform(x),
    lambda: tfnpca.PCABijector,
    lambda: autoencoder.model_,
    lambda: tfnpca.PCAAutoencoder().fit(x),
    lambda: model.export_onnx("model.onnx"),
):
    try:
        task()
    except ImportError as error:
        print(error)
assert main(["encode", sys.argv[1], "x.npy", "--output=z.npy"]) == 1
assert main(["train", "--dataset=digits"]) == 1
"""


def test_models_apply_as_under_tensorflow_and_the_rest_says_what_it_needs(trained, saved, tmp_path):
    autoencoder = PCAAutoencoder(2, tol=1e-1, random_state=0).fit(X)
    autoencoder.save(tmp_path / "autoencoder")
    ffjord = NeuralPCA(max_steps=0).fit(X)
    ffjord._model = replace(ffjord._model, layers=(ContinuousFlow(3), *ffjord._model.layers))
    for name, model in {"table": trained, "ffjord": ffjord}.items():
        (tmp_path / f"{name}.pickle").write_bytes(pickle.dumps(model))
    np.save(tmp_path / "x.npy", X)
    out, err = finish(start("-c", BARE, saved, cwd=tmp_path))

    served = tf.saved_model.load(str(saved))
    z = served.encode_float64(X)[:, :1]
    parts = (
        z,
        served.decode_float64(z),
        served.log_prob_float64(X),
        trained.sample(5, random_state=0),
    )
    for found in np.load(tmp_path / "table.npy"):
        np.testing.assert_allclose(found, np.concatenate([np.ravel(p) for p in parts]), atol=1e-8)
    np.testing.assert_allclose(np.load(tmp_path / "autoencoder.npy"), autoencoder.model_(X))

    needed = [line.split(" needs ")[1].split(",")[0] for line in out.splitlines()]
    assert needed == [*["TensorFlow"] * 4, "Keras", "Keras", "spox"] and "onnx extra" in out
    assert "error: The encode command needs " in err and "error: The train command needs " in err
    assert "Traceback" not in err and not (tmp_path / "again").exists()


@pytest.mark.parametrize(("dtype", "allowed"), [("f8", 1e-11), ("f4", 1e-4)])
def test_precision_follows_the_type_and_not_the_number_of_rows(trained, dtype, allowed):
    x = curved(200_000 if dtype == "f8" else 1000).astype(dtype)
    z = trained._encode(x, 3)
    back = trained.inverse_transform(z)
    assert z.dtype == back.dtype == dtype and np.abs(back - x).max() < allowed
    np.testing.assert_allclose(trained.transform(x[-3:]), z[-3:, :1], atol=allowed)
