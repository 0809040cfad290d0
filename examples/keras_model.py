"""Train the Keras model, and export it as a SavedModel.

The points lie along a parabola. A spline flow straightens it, so one component describes them.
"""

import keras
import numpy as np
import tensorflow as tf
from sklearn.decomposition import PCA

import tfnpca

keras.utils.set_random_seed(0)
rng = np.random.default_rng(0)
position = rng.uniform(-1.7, 1.7, 2560)
points = np.stack([position, position**2 - 1], axis=1) + rng.normal(0, 0.1, (2560, 2))
train, test = np.split(points.astype("float32"), [2048])

model = tfnpca.NeuralPCAFlow(
    tfnpca.flows.spline_flow(2, couplings=2, hidden=32),
    event_shape=(2,),
    base_scale=[1, 0.2],  # the standard deviations that the two components train towards
    reconstruction=5,  # a second loss term, which puts the important structure first
)
model.compile(optimizer=keras.optimizers.Adam(1e-2))
model.fit(train, batch_size=128, epochs=20, verbose=0)

pca = PCA(n_components=1).fit(train)
linear = pca.inverse_transform(pca.transform(test))
nonlinear = model.decode(model.encode(test)[:, :1])
print(f"PCA error: {np.mean((linear - test) ** 2):.3f}")
print(f"NeuralPCAFlow error: {np.mean((nonlinear - test) ** 2):.3f}")

model.export("saved_models/parabola")
served = tf.saved_model.load("saved_models/parabola")  # this needs only TensorFlow
round_trip = served.decode(served.encode(test))
print(f"Round-trip error: {np.abs(round_trip - test).max():.6f}")
