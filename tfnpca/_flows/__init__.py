"""Builds the flow in front of the PCA block from a config."""
