"""Priors, the expert model, samplers, logit fits and diagnostics: functions on arrays."""
