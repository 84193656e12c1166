"""What the two posterior agents have in common."""

from abc import ABC, abstractmethod
from typing import Self

from numpy.typing import ArrayLike

from itl_gym.agents.base import Agent
from itl_gym.core import Dataset, FiniteMDP, Policy, Rewards, Task
from itl_gym.inference.fitting import DecisionChoice, decision_rule
from itl_gym.inference.posterior import Posterior


class PosteriorAgent(Agent, ABC):
    """An agent that fits a posterior over models, and applies a decision rule to it."""

    decision: DecisionChoice

    def fit(self, dataset: Dataset, task: Task) -> Self:
        """Learn `posterior_`, its mean `model_` and `policy_` from a log, and return the agent."""
        rule = decision_rule(self.decision)
        self.posterior_ = self._posterior(dataset, task)
        self.model_ = FiniteMDP(self.posterior_.task, self.posterior_.mean)
        self.policy_ = rule.decide(self.posterior_)
        return self

    def plan(self, rewards: ArrayLike | Rewards) -> Policy:
        """Return the policy for other rewards. `posterior_.for_rewards` gives its uncertainty."""
        return decision_rule(self.decision).decide(self.posterior_.for_rewards(rewards))

    @abstractmethod
    def _posterior(self, dataset: Dataset, task: Task) -> Posterior: ...
