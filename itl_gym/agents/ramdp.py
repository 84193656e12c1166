"""The reward-adjusted MDP (Petrik et al. 2016)."""

from dataclasses import dataclass

import numpy as np

from itl_gym.agents.base import CountingAgent, check_not_negative
from itl_gym.agents.mle import best_among
from itl_gym.core import FiniteMDP, Policy
from itl_gym.core.arrays import Array


@dataclass
class RaMDP(CountingAgent):
    """Plan on the logged frequencies, among the logged actions, with each reward lowered by κ / √count.

    Args:
        kappa: κ, in units of reward. By default, a tenth of the range of the expected rewards.
        smoothing: Added to every count of next states.
    """

    kappa: float | None = None
    smoothing: float = 0.0

    def _policy(self, model: FiniteMDP, visits: Array) -> Policy:
        check_not_negative(kappa=self.kappa)
        rewards = model.expected_rewards
        kappa = 0.1 * np.ptp(rewards[model.task.active]) if self.kappa is None else self.kappa
        # States that the log never visits still need a finite value: they pay twice a single visit's penalty.
        penalties = kappa / np.sqrt(np.maximum(visits, 0.25))
        return best_among(model.with_rewards(rewards - penalties), visits > 0, visits)
