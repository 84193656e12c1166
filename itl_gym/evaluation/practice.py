"""Current practice, as far as a log shows it."""

import numpy as np

from itl_gym.core import Policy
from itl_gym.core.arrays import Array
from itl_gym.inference.expert import expert_table
from itl_gym.inference.habit import fit_habit
from itl_gym.inference.posterior import Posterior


class Practice:
    """The behaviour behind a log.

    In each state it is Dirichlet around a guess: the posterior's model of the expert if there is one, and else
    how often each action is taken overall.

    Attributes:
        policy: The logged frequencies or, in states that the log never visits, the mean guess.
    """

    def __init__(self, posterior: Posterior) -> None:
        self._posterior, task, visits = posterior, posterior.task, posterior.visits
        self._overall, self._strength, _ = fit_habit(visits, task)
        guess = np.mean([self._guess(draw) for draw in posterior.kept[:: 1 + len(posterior.kept) // 50]], axis=0)
        self.policy = task.policy(np.where(visits.any(axis=1, keepdims=True), visits, guess))

    def draw(self, draw: int, rng: np.random.Generator) -> Policy:
        """Return a behaviour that could have made the log, if the model were that of one of the posterior's draws."""
        strength = self._strength if self._posterior.draws.experts is None else max(self._strength, 2)
        return self._posterior.task.policy(rng.standard_gamma(self._posterior.visits + strength * self._guess(draw)))

    def _guess(self, draw: int) -> Array:
        experts = self._posterior.draws.experts
        return self._overall if experts is None else expert_table(self._posterior.q[draw], *experts[draw])
