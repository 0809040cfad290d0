"""A fitted model as data. Only `distribution.py` and `network.py` import TensorFlow."""
