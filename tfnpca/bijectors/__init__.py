"""The TFP bijectors that Neural-PCA is made of, for use in your own models.

`BatchNormBijector` and `PCABijector` together are the paper's PCA block, and `SplineCoupling` is
one step of `tfnpca.flows.spline_flow`. TFP's `forward` maps latent values to data, so `inverse`
encodes. None of them uses TFP's cache, so their results always follow their variables.
"""

from tfnpca.bijectors._batch_norm import BatchNormBijector
from tfnpca.bijectors._coupling import SplineCoupling
from tfnpca.bijectors._pca import PCABijector

__all__ = ["BatchNormBijector", "PCABijector", "SplineCoupling"]
