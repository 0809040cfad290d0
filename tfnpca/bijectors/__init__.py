"""Our TFP bijectors. TFP's `forward` maps latent to data, so `inverse` encodes."""

from tfnpca.bijectors._batch_norm import BatchNormBijector
from tfnpca.bijectors._coupling import SplineCoupling
from tfnpca.bijectors._pca import PCABijector

__all__ = ["BatchNormBijector", "PCABijector", "SplineCoupling"]
