"""What is saved, and how older formats open. Only `saved_model.py` imports TensorFlow."""
