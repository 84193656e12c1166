"""Current practice, as far as a log shows it."""

import numpy as np
from scipy.special import gammaln

from itl_gym.core import Policy, Task
from itl_gym.core.arrays import Array

CONCENTRATIONS = 4.0 ** np.arange(-2, 6)


class Practice:
    """The behaviour policy behind a log. In each state it is Dirichlet around how often each action is taken overall.

    Attributes:
        policy: The logged frequencies or, in states that the log never visits, the overall ones.
    """

    def __init__(self, visits: Array, task: Task) -> None:
        self._visits, self._task = visits, task
        overall = task.policy(np.broadcast_to(visits.sum(axis=0) + 0.01, task.shape)).probabilities
        seen, totals = visits > 0, visits.sum(axis=1)

        def log_likelihood(concentration: float) -> float:
            alphas = concentration * overall[seen]
            rises = gammaln(alphas + visits[seen]) - gammaln(alphas)
            return float(rises.sum() + np.sum(gammaln(concentration) - gammaln(concentration + totals)))

        self._pseudo_counts = max(CONCENTRATIONS, key=log_likelihood) * overall
        self.policy = task.policy(np.where(seen.any(axis=1, keepdims=True), visits, overall))

    def draw(self, rng: np.random.Generator) -> Policy:
        """Return a behaviour that could have made the log."""
        return self._task.policy(rng.standard_gamma(self._visits + self._pseudo_counts))


def departs(table: Array, practice: Array, task: Task) -> Array:
    """Return the `[S]` mask of states where a policy's table is not that of current practice."""
    return (np.abs(table - practice) > 1e-9).any(axis=1) & ~task.terminal
