"""Invertible maps. Pure mathematics: nothing here knows about data sets or training."""
