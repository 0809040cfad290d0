"""One loop that knows no recipe: batches, steps, checkpoints and replicas."""
