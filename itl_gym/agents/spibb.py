"""Safe policy improvement with baseline bootstrapping (Laroche et al. 2019)."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from itl_gym.core import Dataset, FiniteMDP, Policy, Rewards, Task
from itl_gym.inference.frequencies import smoothed_model
from itl_gym.inference.rewards import with_known_rewards
from itl_gym.planning import solve


@dataclass
class SPIBB:
    """Keep the logged frequency of rarely seen actions, and give the rest to the best other action.

    Args:
        threshold: Pairs seen at most this often keep their frequency.
        smoothing: Added to every count of next states.
    """

    threshold: int = 10
    smoothing: float = 0.0

    def fit(self, dataset: Dataset, task: Task) -> Self:
        if not self.threshold >= 0:
            raise ValueError(f"the threshold must be 0 or more, not {self.threshold}")
        task = with_known_rewards(dataset, task)
        self.model_ = smoothed_model(dataset.counts(task), task, self.smoothing)
        self._visits = dataset.visits(task)
        self.policy_ = self._improve(self.model_)
        return self

    def plan(self, rewards: ArrayLike | Rewards) -> Policy:
        """Return the same safe improvement for other rewards."""
        return self._improve(self.model_.with_rewards(rewards))

    def _improve(self, model: FiniteMDP) -> Policy:
        """Solve the MDP in which choosing an action means giving it all the probability that is free to move."""
        task, trusted = model.task, self._visits > self.threshold
        behaviour = task.policy(self._visits).probabilities
        kept, free = behaviour * ~trusted, (behaviour * trusted).sum(axis=1)
        choices = np.where(trusted.any(axis=1, keepdims=True), trusted, np.arange(task.n_actions) == 0)

        states, actions = np.nonzero(choices)
        tables = kept[states]
        tables[np.arange(len(states)), actions] += free[states]
        choice, action = np.nonzero(tables)
        entries = states[choice] * task.n_actions + actions[choice], states[choice] * task.n_actions + action
        mix = sparse.csr_array((tables[choice, action], entries), shape=(kept.size, kept.size))
        rewards = (mix @ model.expected_rewards.ravel()).reshape(task.shape)
        best = solve(FiniteMDP(task.replace(rewards=rewards, allowed=choices), model.transitions.mixed(mix))).policy
        return task.policy(kept + free[:, None] * best.probabilities)
