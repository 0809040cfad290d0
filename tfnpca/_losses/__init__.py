"""One small class for each term of a loss. A recipe lists those that it wants."""
