"""The sections that explain one model, to someone who came with data and not with a method."""
