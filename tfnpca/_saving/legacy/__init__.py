"""Opens what formats 1 to 3 saved, and applies it. Nothing here fits a model.

`migration.py` and `checkpoints.py` bring a description or a checkpoint to today's format.
`model.py` applies an old model, whose density (`pool.py`, `sieved.py`), conditionals and p-values
are not today's. It imports each layer here, so that a manifest can name it.
"""
