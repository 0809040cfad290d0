"""Probes, figures and reports for saved models."""
