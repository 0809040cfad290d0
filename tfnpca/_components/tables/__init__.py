"""The components of a table or a map. `fitter.py` runs the other files in order."""
