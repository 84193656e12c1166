"""Current practice, as far as a log shows it."""

import numpy as np

from itl_gym.core import Policy, Task
from itl_gym.core.arrays import Array


class Practice:
    """The behaviour policy behind a log.

    Attributes:
        policy: The logged frequencies or, in states that the log never visits, the overall ones.
    """

    def __init__(self, visits: Array, task: Task) -> None:
        overall = task.policy(np.broadcast_to(visits.sum(axis=0) + 0.01, task.shape)).probabilities
        self._counts, self._task = np.where(visits.any(axis=1, keepdims=True), visits, overall), task
        self.policy = task.policy(self._counts)

    def draw(self, rng: np.random.Generator) -> Policy:
        """Return a draw by the Bayesian bootstrap. Smoothing would add blunders, and so flatter every other policy."""
        return self._task.policy(rng.standard_gamma(self._counts))


def departs(table: Array, practice: Array, task: Task) -> Array:
    """Return the `[S]` mask of states where a policy's table is not that of current practice."""
    return (np.abs(table - practice) > 1e-9).any(axis=1) & ~task.terminal
