"""One training loop that knows no model: batches, steps, optimizers, checkpoints and replicas."""
