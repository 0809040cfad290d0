"""The sections that explain one model to someone who knows the data, but not the method."""
