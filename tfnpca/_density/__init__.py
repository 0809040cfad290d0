"""A table's density: one mixture of Student-t components, which holds no training row.

Each component is a Student-t over the numeric columns, times a table of probabilities for each
categorical column. Its marginals and conditionals have closed forms, so the same object scores,
imputes, explains and samples.

A fit starts at `table.fit_density`, and has these steps:

1. `stochastic_em` comes first if values are missing. It imputes them with random draws, and the
   later steps see complete rows.
2. `training_table` takes a sample of a large table, and measures each column's scale and rounding.
3. `clustering` estimates a candidate with 1, 2, 4, ... components, by k-means and hard EM. It
   shrinks each covariance towards the pooled one.
4. `selection` cross-validates the candidates, refits the useful ones on all the rows, and adds
   them up with the weights that suit the held-out rows (stacking). The sum is again a mixture.
5. `table` keeps the held-out rows' log-densities, which new rows are ranked among, and `margins`
   keeps each column's quantiles.

The result is a `mixture.Mixture`, and these modules apply it:

- `missing` imputes missing values.
- `p_values` says how anomalous a row is, and `contributions` which of its cells make it so.
- `sampling` draws rows, and `margins` turns them into values that the columns could hold.
- `batching` bounds the memory of all these.
"""
