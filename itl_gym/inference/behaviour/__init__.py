"""Models of whoever chose the logged actions, and their weighing by evidence."""
