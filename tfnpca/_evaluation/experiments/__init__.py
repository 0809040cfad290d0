"""The experiments that `tfnpca reproduce` runs. Each has a `run`, which returns a report."""
