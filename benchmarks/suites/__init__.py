"""A module for each suite. Its `run` takes the flags that `benchmarks.flags` has parsed."""
