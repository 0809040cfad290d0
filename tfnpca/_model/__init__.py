"""A fitted model as data. `distribution`, `network` and `serving` import TensorFlow."""
