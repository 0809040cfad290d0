"""A table's density: one mixture of Student-t components, which holds no row.

`mixture.py` is the fitted density. `fitting.py` chooses it by cross-validation, from the candidates
that `clustering.py` estimates. `missing.py`, `contributions.py`, `p_values.py` and `sampling.py`
put it to use, and `margins.py` turns its draws into valid rows.
"""
