"""The posterior before the behaviour is taken into account."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from itl_gym.core import Dataset, FiniteMDP, Task
from itl_gym.core.arrays import Array
from itl_gym.inference.draws import known, solve_draw
from itl_gym.inference.pool import Pool
from itl_gym.inference.priors.rewards import RewardPosterior
from itl_gym.inference.protocols import Dynamics, Prior

MAX_PAIRS = 1_000_000
POOL_ENTRIES, SMALLEST_POOL = 12_000_000, 32
"""The numbers that one pool may hold, unless that would leave it with fewer draws than the smallest."""


@dataclass(frozen=True, eq=False)
class Unweighted:
    """The posterior given the logged transitions and rewards alone.

    Attributes:
        task: With the posterior mean of the rewards.
        counts, visits: Those of `Dataset.counts` and `Dataset.visits`.
    """

    task: Task
    counts: Any
    visits: Array
    dynamics: Dynamics
    rewards: RewardPosterior

    @classmethod
    def fit(cls, dataset: Dataset, task: Task, prior: Prior) -> "Unweighted":
        if (n_pairs := task.n_states * task.n_actions) > MAX_PAIRS:
            raise ValueError(
                f"a posterior is limited to {MAX_PAIRS:,} state-action pairs, and this task has {n_pairs:,}"
            )
        rewards = RewardPosterior(dataset, task)
        task = task.replace(rewards=rewards.mean)
        counts = dataset.counts(task)
        return cls(task, counts, counts.sum(axis=1).reshape(task.shape), prior.fit(counts, task), rewards)

    def mean_model(self) -> FiniteMDP:
        return FiniteMDP(self.task, self.dynamics.mean)

    @property
    def largest_pool(self) -> int:
        return max(POOL_ENTRIES // self.dynamics.entries, SMALLEST_POOL)

    def draw(self, size: int, rng: np.random.Generator) -> Pool:
        """Return independent draws of the transitions and the rewards."""
        return replace(self.dynamics.draw(size, rng), pair_rewards=self.rewards.draw(size, rng))

    def values_of(self, weights: Array) -> Array:
        """Return `[S]`: the values, in the mean model, of the policy with these `[S, A]` weights."""
        following = self.task.policy(weights).probabilities
        plan = solve_draw(self.task, self.dynamics.mean, known(self.task).pair, following=following)
        return plan.values[: self.task.n_states]
