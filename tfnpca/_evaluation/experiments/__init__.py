"""The experiments that `python -m evaluation.reproduce` runs."""
