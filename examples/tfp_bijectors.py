"""Use the bijectors in another TFP model.

The model is a density of two positive, related measurements. TFP's own `Exp` keeps them positive,
our linear bijectors whiten their logarithms, and two spline couplings learn the shape that is left.
"""

import keras
import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

from tfnpca.bijectors import BatchNormBijector, PCABijector, SplineCoupling

tfb = tfp.bijectors
tfd = tfp.distributions

rng = np.random.default_rng(0)
dose = rng.normal(size=3000)
response = dose + np.sin(2 * dose) + rng.normal(0, 0.15, 3000)
measurements = np.exp(np.stack([dose, response], axis=1)).astype("float32")
train, test = np.split(measurements, [2000])

# In TFP, `inverse` leads from the data to the latent space, and a chain starts at the data's side.
logs = np.log(train)
scaler = BatchNormBijector.from_data(logs)
rotation = PCABijector.from_data(scaler.inverse(logs))
whitener = BatchNormBijector.from_data(rotation.inverse(scaler.inverse(logs)))
fixed = [tfb.Exp(), scaler, rotation, whitener]
couplings = [
    SplineCoupling([True, False], hidden=32, seed=0),
    SplineCoupling([False, True], hidden=32, seed=1),
]

base = tfd.MultivariateNormalDiag(scale_diag=tf.ones(2))
log_normal = tfd.TransformedDistribution(base, tfb.Chain(fixed))
model = tfd.TransformedDistribution(base, tfb.Chain(fixed + couplings))

variables = model.trainable_variables
optimizer = keras.optimizers.Adam(1e-2)


@tf.function
def train_step(batch: tf.Tensor) -> None:
    with tf.GradientTape() as tape:
        loss = -tf.reduce_mean(model.log_prob(batch))
    optimizer.apply(tape.gradient(loss, variables), variables)


for _ in range(300):
    train_step(rng.choice(train, 256))

print(f"Log-likelihood of a log-normal: {np.mean(log_normal.log_prob(test)):.2f}")
print(f"Log-likelihood with couplings: {np.mean(model.log_prob(test)):.2f}")
print(f"Smallest of 1,000 samples: {np.min(model.sample(1000, seed=[0, 1])):.4f}")
