"""Our TFP bijectors. TFP's `forward` maps latent to data, so `inverse` encodes."""

from tfnpca._bijectors.batch_norm import BatchNormBijector
from tfnpca._bijectors.coupling import SplineCoupling
from tfnpca._bijectors.pca import PCABijector

__all__ = ["BatchNormBijector", "PCABijector", "SplineCoupling"]
