"""The components and the density of images. `fitter.py` runs the two stages."""
