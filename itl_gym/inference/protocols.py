"""The four choices that make a posterior agent: a prior, behaviour models, a sampler and a decision rule."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from itl_gym.core import Policy, Task, Transitions
from itl_gym.core.arrays import Array
from itl_gym.inference.pool import Pool

if TYPE_CHECKING:
    from itl_gym.inference.posterior import Posterior
    from itl_gym.inference.samplers.run import Sample, Target


class Prior(Protocol):
    """Says where a pair leads, before its own steps are seen."""

    def fit(self, counts: Any, task: Task) -> "Dynamics":
        """Return the posterior given `counts`, the sparse `[S·A, S + 1]` of `Dataset.counts`."""


class Predictions(NamedTuple):
    """What a prior says of each pair's backup, E[target of the next state]. Each array ends in `[S·A]`.

    Attributes:
        mean: The prior's prediction, made without the pair's own steps.
        departures: `[components, S·A]`: how far each component alone would predict from `mean`.
        spread: The variance of one step's target, under that prediction.
        variance: The variance of the true backup about `mean`.
        own_weight: The weight of the pair's own steps in its posterior mean.
    """

    mean: Array
    departures: Array
    spread: Array
    variance: Array
    own_weight: Array


class Dynamics(Protocol):
    """A posterior over transitions, given the logged transitions alone. `DirichletRows` is the usual one."""

    @property
    def mean(self) -> Transitions:
        """The posterior mean."""

    @property
    def relatedness(self) -> float:
        """The probability that rows borrow from one another in ways that were learned, and not declared."""

    @property
    def learned(self) -> bool:
        """Whether the prior was fitted to the log, and not declared. Only then may samplers doubt it."""

    @property
    def groups(self) -> Array | None:
        """`[S, A]`: pairs in one group share their parameters, and groups are independent. None: every pair is."""

    @property
    def entries(self) -> int:
        """How many numbers one draw holds."""

    @property
    def approximation(self) -> str | None:
        """What is not exact in the draws, in words."""

    def draw(self, size: int, rng: np.random.Generator) -> Pool:
        """Return independent draws."""

    def predict(self, targets: Array) -> Predictions:
        """Return the backups that the prior expects, given the `[S + 1]` value of arriving in each state."""


@dataclass(frozen=True)
class ActionCounts:
    """The logged choices, in the states that were visited and allow more than one action.

    Attributes:
        states: The numbers of those states.
        counts, allowed, rewards: `[states, A]`: how often each action was taken, whether it is allowed, and its
            expected immediate reward.
        scale: A typical gap between an action's Q-value and the best one's.
    """

    states: Array
    counts: Array
    allowed: Array
    rewards: Array
    scale: float = 1.0


class BehaviourModel(Protocol):
    """Says how likely the logged actions are. Several compete, each by its marginal likelihood."""

    @property
    def name(self) -> str:
        """Its name in `posterior_.behaviour.probabilities`."""

    @property
    def uses_values(self) -> bool:
        """Whether the likelihood depends on the Q-values, and so says something about the dynamics."""

    def grid(self, choices: ActionCounts) -> tuple[Array, Array]:
        """Return the settings that the model averages over, `[settings, ...]`, and their prior probabilities."""

    def log_likelihood(self, settings: Array, q: Array, choices: ActionCounts) -> Array:
        """Return `[settings, states, draws]`: the log probability of each state's sequence of actions.

        `q` is `[states, draws, A]`, and -inf where an action is not allowed. A model that does not use it may
        return a last axis of length 1.
        """


class Sampler(Protocol):
    """Draws from one target: the prior, times the likelihood of the transitions and of the behaviour."""

    def sample(self, target: "Target", draws: int, rng: np.random.Generator) -> "Sample":
        """Return `draws` draws, or raise if it cannot. `samplers.run` does the part that all have in common."""


class DecisionRule(Protocol):
    """Turns a posterior into a policy."""

    def decide(self, posterior: "Posterior") -> Policy:
        """Return the policy for the posterior's task."""
