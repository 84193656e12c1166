"""Optimal policies and exact values: discounted, episodic, average reward, and many models at once."""

from itl_gym.planning.batch import solve_batch
from itl_gym.planning.chains import stationary_distribution
from itl_gym.planning.optimal import Solution, solve
from itl_gym.planning.values import Values, evaluate

__all__ = ["Solution", "Values", "evaluate", "solve", "solve_batch", "stationary_distribution"]
