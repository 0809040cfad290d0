"""What is saved. `legacy` opens older formats, and `saved_model.py` imports TensorFlow."""
