"""The posterior that also learns from which actions were chosen: the default agent."""

from dataclasses import KW_ONLY, dataclass
from typing import Literal, Self

from numpy.typing import ArrayLike

from itl_gym.agents.base import Agent
from itl_gym.core import Dataset, FiniteMDP, Policy, Rewards, Task
from itl_gym.core.arrays import Seed, generator
from itl_gym.inference.decisions import Decision, check_decision, decide
from itl_gym.inference.expert import check_expert
from itl_gym.inference.fitting import Fitting
from itl_gym.inference.prior import PriorSetting


@dataclass
class ConstrainedPosterior(Agent):
    """Draw models under which the behaviour is near optimal, and solve each.

    Args:
        expert: If given, every draw has the actions that it takes as its ε-balls. If not, the logged actions
            are weighed by how likely an expert would be to choose them.
        epsilon, temperature, lapse: The expert model's parameters. Each is learned unless given.
        sampler: "rowwise" is Algorithm 1 of Benac et al., and needs `expert` and `epsilon`.
        prior: "learned" from the log, or the α of a symmetric Dirichlet. The paper uses 1.
        draws: By default 1,000, and fewer on large models.
        decision: "mean" is greedy on the mean of Q. "vote", the paper's, is the mean of the draws' policies.
    """

    expert: Policy | None = None
    epsilon: float | None = None
    sampler: Literal["joint", "rowwise"] = "joint"
    prior: PriorSetting = "learned"
    draws: int | None = None
    decision: Decision = "mean"
    seed: Seed = 0
    _: KW_ONLY
    temperature: float | None = None
    lapse: float | None = None

    def fit(self, dataset: Dataset, task: Task) -> Self:
        self._check()
        rng, rowwise = generator(self.seed), self.sampler == "rowwise"
        fitting = Fitting(dataset, task, self.prior, self.draws, hard=self.expert is not None, rowwise=rowwise)
        if self.expert is None:
            self.posterior_ = fitting.from_actions((self.epsilon, self.temperature, self.lapse), rng)
        else:
            self.posterior_ = fitting.from_expert(task.table(self.expert), self.epsilon, rng, rowwise=rowwise)
        self.model_ = FiniteMDP(self.posterior_.task, self.posterior_.mean)
        self.policy_ = decide(self.posterior_, self.decision)
        return self

    def plan(self, rewards: ArrayLike | Rewards) -> Policy:
        """Return the policy for other rewards. `posterior_.for_rewards` gives its uncertainty."""
        return decide(self.posterior_.for_rewards(rewards), self.decision)

    def _check(self) -> None:
        check_decision(self.decision)
        check_expert(self.epsilon, self.temperature, self.lapse)
        if self.sampler not in ("joint", "rowwise"):
            raise ValueError(f"the sampler must be 'joint' or 'rowwise', not {self.sampler!r}")
        if self.sampler == "rowwise" and (self.expert is None or self.epsilon is None):
            raise ValueError("the rowwise sampler needs both `expert` and `epsilon`")
        if self.expert is not None and (self.temperature or self.lapse):
            raise ValueError(
                "an `expert` sets hard constraints, which have no temperature or lapse; give one or the other"
            )
