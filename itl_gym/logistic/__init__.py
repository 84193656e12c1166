"""Sparse conditional logit models (Xu et al. 2020): features, the likelihood, and its ℓ1 path and ball."""
