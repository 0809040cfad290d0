"""The PCA-like linear autoencoder."""
