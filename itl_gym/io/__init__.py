"""Logs, Minari datasets and saved files."""
