"""The posterior given the logged transitions alone."""

from dataclasses import dataclass
from typing import Self

from numpy.typing import ArrayLike

from itl_gym.agents.base import Agent
from itl_gym.core import Dataset, FiniteMDP, Policy, Rewards, Task
from itl_gym.core.arrays import Seed, generator
from itl_gym.inference.decisions import Decision, check_decision, decide
from itl_gym.inference.fitting import Fitting
from itl_gym.inference.prior import PriorSetting


@dataclass
class DirichletPosterior(Agent):
    """Draw models from a Dirichlet posterior and solve each. It ignores why the logged actions were chosen.

    Args:
        prior: "learned" from the log, or the α of a symmetric Dirichlet. Benac et al. use 1.
        draws: By default 1,000, and fewer on large models.
        decision: "mean" is greedy on the mean of Q. "vote", the paper's, is the mean of the draws' policies.
    """

    prior: PriorSetting = "learned"
    draws: int | None = None
    decision: Decision = "mean"
    seed: Seed = 0

    def fit(self, dataset: Dataset, task: Task) -> Self:
        check_decision(self.decision)
        self.posterior_ = Fitting(dataset, task, self.prior, self.draws).from_transitions(generator(self.seed))
        self.model_ = FiniteMDP(self.posterior_.task, self.posterior_.mean)
        self.policy_ = decide(self.posterior_, self.decision)
        return self

    def plan(self, rewards: ArrayLike | Rewards) -> Policy:
        """Return the policy for other rewards. `posterior_.for_rewards` gives its uncertainty."""
        return decide(self.posterior_.for_rewards(rewards), self.decision)
