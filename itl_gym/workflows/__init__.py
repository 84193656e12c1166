"""Whole jobs, callable from Python: benchmark, fit a log, reproduce a paper."""
