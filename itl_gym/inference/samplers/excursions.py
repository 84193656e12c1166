"""The joint posterior over shared outcome probabilities.

A change to shared probabilities moves every row, so the model must be solved again. With V held fixed, though,
Q is linear in them and a move costs microseconds. As in `local`, the chain makes an excursion of many such
moves and then solves the model where it ends.

Tied actions confine the posterior to thin ridges that cross the groups. So half of the moves follow the
difference of two earlier draws (ter Braak and Vrugt 2008), which lies along them.
"""

import math
from typing import NamedTuple

import numpy as np

from itl_gym.core.arrays import Array
from itl_gym.core.compiled import helper, kernel
from itl_gym.inference.likelihood import Evidence, Expert, accept, move_parameter, new_expert
from itl_gym.inference.samplers.draws import Draws, reward_noise
from itl_gym.inference.samplers.shared import SharedOutcomes
from itl_gym.planning.bellman import new_plan


class Surrogate(NamedTuple):
    """Q with V held fixed. Chances are flat here: `[groups · outcomes]`.

    Attributes:
        worth: `[S, A, outcomes]`: a pair's Q-value if that outcome were certain.
        firsts: `[S, A]`: where each pair's group starts in the chances.
        archive: Earlier draws of the chances.
        groups, outcomes, counts: The log, as in `SharedOutcomes`.
        q, proposal: Scratch space.
    """

    worth: Array
    firsts: Array
    archive: Array
    groups: Array
    outcomes: Array
    counts: Array
    q: Array
    proposal: Array


class SharedChain:
    """One Markov chain on `SharedOutcomes`."""

    warm_up_sweeps = 45
    approximation = "V is held fixed while the shared probabilities move"

    def __init__(self, space: SharedOutcomes, evidence: Evidence, rng: np.random.Generator) -> None:
        self.space, self.evidence, self.rng = space, evidence, rng
        self.chances, self.noise = space.fresh(1, rng)[0], np.zeros(space.task.shape)
        self.plan, self.expert = new_plan(space.model), new_expert(evidence, rng)
        self.moves = int(np.clip(2 * len(space.layout.data) / len(evidence.states), 40, 150 * space.shape[0]))
        self.sweep_cost = 500 * len(space.layout.data)
        space.solve(self.chances, self.noise, self.plan)

    def warm_up(self, weights: Array) -> None:
        """Make one sweep at each weight."""
        archive = self._archive()
        for weight in weights:
            self._sweep(archive, weight)
            self.space.archive.append(self.chances)

    def sample(self, draws: int, thin: int, weight: float, of_total: int) -> Draws:
        """Return a draw after every `thin` sweeps."""
        archive, experts = self._archive(), np.empty((draws, 3))
        result = Draws(np.empty((draws, *self.space.task.shape)), {}, experts)
        for number in range(draws):
            for _ in range(thin):
                self._sweep(archive, weight)
            self.space.keep(result, number, of_total, self.chances, self.noise, self.plan)
            self.space.archive.append(self.chances)
            experts[number] = self.expert.parameters
        return result

    def _archive(self) -> Array:
        return np.reshape([self.chances, *self.space.archive], (-1, self.chances.size))

    def _sweep(self, archive: Array, weight: float) -> None:
        space, evidence, rng, chances = self.space, self.evidence, self.rng, self.chances.copy()
        self.noise = reward_noise(space.task, rng)
        worth = space.outcome_rewards + space.model.discount * self.plan.values[space.task.successors]
        scratch = np.zeros(space.task.shape), np.zeros(chances.size)
        fixed = Surrogate(
            worth, space.pair_groups * space.shape[1], archive, space.groups, space.outcomes, space.counts, *scratch
        )
        _wander(fixed, evidence, self.expert, chances.ravel(), self.noise, self.moves, weight, rng)
        self.chances = chances / chances.sum(axis=1, keepdims=True)  # or moves along differences amplify rounding
        space.solve(self.chances, self.noise, self.plan)


@kernel
def _wander(
    surrogate: Surrogate,
    evidence: Evidence,
    expert: Expert,
    chances: Array,
    noise: Array,
    moves: int,
    weight: float,
    rng: np.random.Generator,
) -> None:
    """Make Metropolis moves on `chances` and `expert`."""
    proposal, level = surrogate.proposal, _log_likelihood(surrogate, chances)
    _predict(surrogate, evidence, chances, noise)
    accept(evidence, expert, surrogate.q, np.inf)
    for _ in range(moves):
        if rng.random() < 0.12:
            _predict(surrogate, evidence, chances, noise)
            move_parameter(evidence, expert, surrogate.q, int(3 * rng.random()), weight, rng)
        elif _propose(surrogate, chances, rng):
            new_level = _log_likelihood(surrogate, proposal)
            _predict(surrogate, evidence, proposal, noise)
            if accept(evidence, expert, surrogate.q, (rng.standard_exponential() + new_level - level) / weight):
                level = new_level
                for k in range(len(chances)):
                    chances[k] = proposal[k]


@helper
def _propose(surrogate: Surrogate, chances: Array, rng: np.random.Generator) -> bool:
    """Make a symmetric proposal, and return whether its probabilities are all positive."""
    proposal, archive, n_outcomes = surrogate.proposal, surrogate.archive, surrogate.outcomes.shape[1]
    first, second = int(len(archive) * rng.random()), int(len(archive) * rng.random())
    size, along_ridge = rng.standard_normal() * 0.3 * 10 ** -(rng.random() ** 2), rng.random() < 0.5
    for k in range(len(chances)):
        proposal[k] = chances[k] + along_ridge * size * (archive[first, k] - archive[second, k])
    if not along_ridge:  # from one outcome to another of its group
        source = int(len(chances) * rng.random())
        amount = size * 10 ** (-1.5 * rng.random() ** 2)
        proposal[source] -= amount
        proposal[source - source % n_outcomes + (source + 1 + int((n_outcomes - 1) * rng.random())) % n_outcomes] += (
            amount
        )
    for k in range(len(chances)):  # noqa: SIM110 (numba has no generators)
        if proposal[k] <= 0:
            return False
    return True


@helper
def _predict(surrogate: Surrogate, evidence: Evidence, chances: Array, noise: Array) -> None:
    for state in evidence.states:
        for action in range(noise.shape[1]):
            value, first = noise[state, action], surrogate.firsts[state, action]
            for outcome in range(surrogate.worth.shape[2]):
                value += surrogate.worth[state, action, outcome] * chances[first + outcome]
            surrogate.q[state, action] = value


@helper
def _log_likelihood(surrogate: Surrogate, chances: Array) -> float:
    n_kinds, n_outcomes = surrogate.outcomes.shape
    total = 0.0
    for kind in range(n_kinds):
        chance = 0.0
        for outcome in range(n_outcomes):
            chance += chances[surrogate.groups[kind] * n_outcomes + outcome] * surrogate.outcomes[kind, outcome]
        total += surrogate.counts[kind] * math.log(chance)
    return total
