"""A model in which each step has a context that the state leaves out."""
