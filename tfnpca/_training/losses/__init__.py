"""One small class for each term of a loss. A stage lists those that it wants."""
