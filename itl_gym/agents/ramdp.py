"""The reward-adjusted MDP (Petrik et al. 2016)."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from itl_gym.agents.mle import best_among
from itl_gym.core import Dataset, FiniteMDP, Policy, Rewards, Task
from itl_gym.inference.frequencies import smoothed_model
from itl_gym.inference.rewards import with_known_rewards


@dataclass
class RaMDP:
    """Plan on the logged frequencies, among the logged actions, with each reward lowered by κ / √count.

    Args:
        kappa: κ, in units of reward. By default, a tenth of the range of the expected rewards.
        smoothing: Added to every count of next states.
    """

    kappa: float | None = None
    smoothing: float = 0.0

    def fit(self, dataset: Dataset, task: Task) -> Self:
        if self.kappa is not None and not 0 <= self.kappa < np.inf:
            raise ValueError(f"kappa must be 0 or more, not {self.kappa}")
        task = with_known_rewards(dataset, task)
        self.model_ = smoothed_model(dataset.counts(task), task, self.smoothing)
        self._visits = dataset.visits(task)
        self.policy_ = self._cautious(self.model_)
        return self

    def plan(self, rewards: ArrayLike | Rewards) -> Policy:
        """Return the same cautious policy for other rewards."""
        return self._cautious(self.model_.with_rewards(rewards))

    def _cautious(self, model: FiniteMDP) -> Policy:
        rewards = model.expected_rewards
        kappa = 0.1 * np.ptp(rewards[model.task.active]) if self.kappa is None else self.kappa
        # States that the log never visits still need a finite value: they pay twice a single visit's penalty.
        penalties = kappa / np.sqrt(np.maximum(self._visits, 0.25))
        return best_among(model.with_rewards(rewards - penalties), self._visits > 0)
