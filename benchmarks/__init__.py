"""The measurements that the docs quote. Run one with `python -m benchmarks SUITE`.

`flags` lists the suites and their flags, and `suites` has a module for each. They share `data`,
which loads and splits tables, `timing`, which measures time and memory, `printing`, which writes
Markdown tables, and `baselines`, which has the other methods.
"""
