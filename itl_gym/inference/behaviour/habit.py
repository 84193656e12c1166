"""Behaviour that pays no attention to where actions lead, and so says nothing about the dynamics."""

from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np
from scipy.special import gammaln

from itl_gym.core.arrays import Array
from itl_gym.inference.behaviour.expert import Expert
from itl_gym.inference.behaviour.likelihood import EXACT, FAVOURITE, log_likelihood
from itl_gym.inference.behaviour.weighing import typical_gap
from itl_gym.inference.protocols import ActionCounts


@dataclass(frozen=True)
class Habit:
    """Each state has arbitrary frequencies, or an arbitrary favourite. Acting at random is a case of it.

    It is not centred on how often each action is taken overall. An optimal policy also takes some actions more than
    others, which the expert's evidence cannot see from one state at a time, so that would beat true experts.
    `StateBlind` covers the case where the state plays no part.

    Args:
        concentrations: How little the frequencies stray from equal, as the sum of a Dirichlet's parameters.
        lapses: How often an action is taken at random, and not the favourite.
    """

    concentrations: tuple[float, ...] = (0.3, 1.5, 8, 50, EXACT)
    lapses: tuple[float, ...] = Expert.lapses

    name: ClassVar[str] = "habit"
    uses_values: ClassVar[bool] = False

    def grid(self, choices: ActionCounts) -> tuple[Array, Array]:
        settings = [(0, 1, 0, each) for each in self.concentrations] + [(0, 1, each, FAVOURITE) for each in self.lapses]
        return np.array(settings), np.full(len(settings), 1 / len(settings))

    def log_likelihood(self, settings: Array, q: Array, choices: ActionCounts) -> Array:
        return log_likelihood(settings, np.zeros_like(q[:, :1]), choices)


@dataclass(frozen=True)
class StateBlind:
    """Each action has a popularity of its own, which is about the same in every state that allows it.

    Args:
        concentrations: How little a state's frequencies stray from those, as the sum of a Dirichlet's parameters.
    """

    concentrations: tuple[float, ...] = (30, 1e6)

    name: ClassVar[str] = "state-blind"
    uses_values: ClassVar[bool] = False

    def grid(self, choices: ActionCounts) -> tuple[Array, Array]:
        return np.array(self.concentrations), np.full(len(self.concentrations), 1 / len(self.concentrations))

    def log_likelihood(self, settings: Array, q: Array, choices: ActionCounts) -> Array:
        counts, totals = choices.counts, choices.counts.sum(axis=1)
        popularity = overall = counts.sum(axis=0) + 0.5
        for _ in range(20):  # Luce's choice model, by minorisation (Hunter 2004)
            offered = (totals / (choices.allowed @ popularity)) @ choices.allowed
            popularity = overall / (offered + len(overall) / 2 / popularity.sum())
        alphas = settings[:, None, None] * popularity / (choices.allowed @ popularity)[:, None]
        rises = (gammaln(alphas + counts) - gammaln(alphas)).sum(axis=2)
        # The popularities were fitted, so the states share what it would cost to average over Jeffreys' prior.
        averaged = (
            gammaln(overall).sum() - gammaln(overall.sum()) + gammaln(len(overall) / 2) - len(overall) * gammaln(0.5)
        )
        cost = counts.sum(axis=0) @ np.log(overall / overall.sum()) - averaged
        return (rises + gammaln(settings)[:, None] - gammaln(settings[:, None] + totals) - cost / len(counts))[
            ..., None
        ]


@dataclass(frozen=True)
class ShortSighted:
    """An `expert` who sees only the immediate reward."""

    expert: Expert = field(default_factory=Expert)

    name: ClassVar[str] = "short-sighted"
    uses_values: ClassVar[bool] = False

    def grid(self, choices: ActionCounts) -> tuple[Array, Array]:
        return self.expert.grid(
            replace(choices, scale=typical_gap(np.where(choices.allowed, choices.rewards, -np.inf)))
        )

    def log_likelihood(self, settings: Array, q: Array, choices: ActionCounts) -> Array:
        return log_likelihood(settings, choices.rewards[:, None], choices)
