"""The parts that fit a table's or a map's components. `_recipes/tables.py` runs them in order.

`validation.py` and `neighbours.py` serve images and chosen flows too.
"""
