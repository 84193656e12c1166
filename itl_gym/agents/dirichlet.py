"""The posterior given the logged transitions alone."""

from dataclasses import dataclass

from itl_gym.agents.posterior import PosteriorAgent
from itl_gym.core import Dataset, Task
from itl_gym.core.arrays import Seed, generator
from itl_gym.inference.fitting import DecisionChoice, PriorChoice, fit_posterior
from itl_gym.inference.posterior import Posterior


@dataclass
class DirichletPosterior(PosteriorAgent):
    """Draw models from a Dirichlet posterior and solve each. It ignores why the logged actions were chosen.

    Args:
        prior, draws, decision: As for `ConstrainedPosterior`.
    """

    prior: PriorChoice = "learned"
    draws: int | None = None
    decision: DecisionChoice = "cautious"
    seed: Seed = 0

    def _posterior(self, dataset: Dataset, task: Task) -> Posterior:
        return fit_posterior(dataset, task, generator(self.seed), prior=self.prior, draws=self.draws)
