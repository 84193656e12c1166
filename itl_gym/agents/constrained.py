"""The posterior that also learns from which actions were chosen: the default agent."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial

from itl_gym.agents.posterior import PosteriorAgent
from itl_gym.core import Dataset, Policy, Task
from itl_gym.core.arrays import Seed, generator
from itl_gym.inference.behaviour.constraints import Constraints
from itl_gym.inference.behaviour.expert import Expert
from itl_gym.inference.behaviour.habit import Habit, ShortSighted, StateBlind
from itl_gym.inference.fitting import DecisionChoice, PriorChoice, SamplerChoice, fit_posterior
from itl_gym.inference.posterior import Posterior
from itl_gym.inference.protocols import BehaviourModel


@dataclass
class ConstrainedPosterior(PosteriorAgent):
    """Learn from the logged transitions and, as far as they look like an expert's, from the logged choices.

    Args:
        expert: If given, every draw has the actions that it takes as its ε-balls. If not, behaviour models compete
            to explain the logged actions.
        epsilon, temperature, lapse: The expert model's parameters. Each is learned unless given.
        sampler: "reweighted", "joint", "repair", "rowwise" or a `Sampler`. "auto" is the first or, given `expert`, the
            second where it converges and else the third. "rowwise" is Algorithm 1 of Benac et al.
        prior: "learned" from the log, the α of a symmetric Dirichlet, or a `Prior`. The paper uses 1.
        draws: By default 1,000, and fewer on large models.
        decision: "cautious", "mean", "vote" or a `DecisionRule`. "vote" is the paper's.
        behaviour_models: Those that compete. By default an expert, a short-sighted one, and two kinds of habit.

    Example:
        >>> from itl_gym import Dataset, Task
        >>> log = Dataset.from_arrays([0, 0, 1] * 9, [0, 1, 0] * 9, [0, 1, 0] * 9, rewards=[0, 0, 1] * 9)
        >>> ConstrainedPosterior().fit(log, Task(2, 2)).policy_(0)
        1
    """

    expert: Policy | None = None
    epsilon: float | None = None
    sampler: SamplerChoice = "auto"
    prior: PriorChoice = "learned"
    draws: int | None = None
    decision: DecisionChoice = "cautious"
    seed: Seed = 0
    _: KW_ONLY
    temperature: float | None = None
    lapse: float | None = None
    behaviour_models: Sequence[BehaviourModel] | None = None

    def _posterior(self, dataset: Dataset, task: Task) -> Posterior:
        expert_model = Expert(self.epsilon, self.temperature, self.lapse)
        fit = partial(
            fit_posterior, dataset, task, generator(self.seed), prior=self.prior, sampler=self.sampler, draws=self.draws
        )
        if self.expert is not None:
            if self.temperature or self.lapse or self.behaviour_models is not None:
                raise ValueError(
                    "an `expert` sets hard constraints, which have no temperature, lapse or behaviour models; give "
                    "one or the other"
                )
            return fit(constraints=Constraints(task.table(self.expert), self.epsilon))
        if self.behaviour_models is None:
            return fit(models=[expert_model, ShortSighted(), Habit(), StateBlind()])
        if expert_model != Expert():
            raise ValueError("with `behaviour_models`, give ε, the temperature and the lapse to an `Expert` among them")
        return fit(models=self.behaviour_models)
