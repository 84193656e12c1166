"""What samplers have in common: their target, their result, and the one loop that collects draws."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from itl_gym.core import Transitions
from itl_gym.core.arrays import Array
from itl_gym.inference.behaviour.constraints import Constraints
from itl_gym.inference.behaviour.weighing import Weighing
from itl_gym.inference.draws import ROUGH, Draws, joined, sampling_discount, solve_pool
from itl_gym.inference.pool import Pool
from itl_gym.inference.protocols import BehaviourModel
from itl_gym.inference.unweighted import Unweighted


class NotConvergedError(ValueError):
    """Markov chains did not converge within their budget."""


class Target(NamedTuple):
    """What a sampler draws from: a posterior given the outcomes, and either behaviour models or hard constraints."""

    unweighted: Unweighted
    models: Sequence[BehaviourModel] = ()
    constraints: Constraints | None = None


@dataclass(frozen=True)
class Diagnostics:
    """How the draws were made, and how far they can be trusted.

    Attributes:
        sampler: "independent", "reweighted", "joint", "rowwise" or "repair".
        chains: The number of Markov chains; 0 if there were none.
        r_hat, min_ess: The worst split R-hat and effective sample size of any Q-value or advantage.
        median_ess: The effective sample size of the median Q-value.
        discount: The discount at which the draws were solved.
        action_weight: The share of the draws in which the logged actions counted as evidence about the dynamics.
        approximations: What was not exact, in words.
    """

    sampler: str
    draws: int
    chains: int
    r_hat: float
    min_ess: float
    median_ess: float
    discount: float
    action_weight: float
    approximations: tuple[str, ...]

    @classmethod
    def without_chains(
        cls,
        sampler: str,
        unweighted: Unweighted,
        draws: int,
        action_weight: float,
        notes: Sequence[str],
        effective: tuple[float, float] = (1, 1),
    ) -> "Diagnostics":
        """Return the diagnostics of draws of which a least and a median share are `effective`."""
        words, discount = (
            tuple(filter(None, (unweighted.dynamics.approximation, *notes))),
            sampling_discount(unweighted.task),
        )
        return cls(sampler, draws, 0, 1.0, draws * effective[0], draws * effective[1], discount, action_weight, words)


class Sample(NamedTuple):
    """A sampler's result.

    Attributes:
        mean, pair_reward: The posterior mean of the transitions, and of the reward apart from that for arriving.
        draws: The draws, or a function that makes them when they are first needed.
        weighing: What the logged actions say, if there were behaviour models.
    """

    mean: Transitions
    pair_reward: Array
    diagnostics: Diagnostics
    draws: Draws | Callable[[], Draws]
    weighing: Weighing | None = None


def run(target: Target, sources: Sequence[Callable[[int], Pool]], each: int) -> Draws:
    """Return `each` solved draws from every source, such as a chain, in pools that are small enough to hold."""
    unweighted, precision = target.unweighted, ROUGH if target.constraints is None else 1e-12
    sizes = [len(part) for part in np.array_split(np.arange(each), -(-each // unweighted.largest_pool))]
    pools = (source(size) for source in sources for size in sizes)
    return joined([solve_pool(unweighted.task, pool, each * len(sources), precision) for pool in pools])
