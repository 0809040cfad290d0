"""The sections that compare models with each other and with linear PCA."""
