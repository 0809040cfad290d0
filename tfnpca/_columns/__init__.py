"""A table's columns: their roles, scaling and categories, and DataFrames in and out."""
