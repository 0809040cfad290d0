"""A table's columns: what each is for, its categories, and DataFrames in and out.

A model takes rows of floats. A category is a *code* in such a row, which is its position in the
column's list of categories. NaN is a missing value.

What a model knows of its columns:

- `schema` lists the categorical columns, and turns their codes into indicators and back.
- `layout` tells the density where the numbers and the codes stand in a row.

On the way in:

- `dataframes` and `column` take a DataFrame or an array apart into numbers and codes.
- `roles` tells measurements and categories from identifiers, dates and free text.
- `selection` picks the columns to fit by those roles.
- `categories` makes the schema, and renumbers a table's codes as the schema has them.
- `outliers` finds the values that would spoil a fit.

On the way out:

- `dataframes_out` makes a new DataFrame of decoded or sampled rows.
- `imputed` puts imputed values into a copy of the user's table, with the casts in `cells`.
"""
