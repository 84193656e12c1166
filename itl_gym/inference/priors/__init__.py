"""Priors: where a row leads, and what it pays, before its own counts."""
