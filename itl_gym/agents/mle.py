"""Planning on the maximum-likelihood model."""

from dataclasses import dataclass
from typing import Self

from numpy.typing import ArrayLike

from itl_gym.core import Dataset, FiniteMDP, Policy, Rewards, Task
from itl_gym.core.arrays import Array
from itl_gym.inference.frequencies import smoothed_model
from itl_gym.inference.rewards import with_known_rewards
from itl_gym.planning import solve


@dataclass
class MLE:
    """Plan on the logged frequencies of next states.

    Args:
        smoothing: Added to every count. 1 is the estimate of Benac et al.; 0 gives raw frequencies.
        seen_only: In states that the log visits, choose among the actions taken there. Always so when
            `smoothing` is 0.
    """

    smoothing: float = 1.0
    seen_only: bool = False

    def fit(self, dataset: Dataset, task: Task) -> Self:
        task = with_known_rewards(dataset, task)
        self.model_ = smoothed_model(dataset.counts(task), task, self.smoothing)
        self._choices = dataset.visits(task) > 0 if self.seen_only or self.smoothing == 0 else task.allowed
        self.policy_ = best_among(self.model_, self._choices)
        return self

    def plan(self, rewards: ArrayLike | Rewards) -> Policy:
        """Return the best policy for other rewards under the learned model."""
        return best_among(self.model_.with_rewards(rewards), self._choices)


def best_among(model: FiniteMDP, choices: Array) -> Policy:
    """Return the best policy that keeps to the `[S, A]` mask `choices`, in states where that has any."""
    allowed = model.task.policy(choices).probabilities > 0
    return solve(FiniteMDP(model.task.replace(allowed=allowed), model.transitions)).policy
