"""The layers under TensorFlow. TFP's `forward` maps latent to data, so `inverse` encodes."""
