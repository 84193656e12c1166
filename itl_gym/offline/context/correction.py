"""How a context changes the advice and the gain that the Markov model gives."""

from functools import cached_property

import numpy as np
from scipy.special import ndtri

from itl_gym.core.arrays import Array
from itl_gym.offline.context.model import ContextModel
from itl_gym.offline.context.search import markov
from itl_gym.offline.context.values import InContext, World
from itl_gym.offline.interval import Interval

DRAWS, THINNING, WARM_UP = 50, 2, 20
MODEL_ERROR = 0.2
"""The share of its own correction by which a model of a few contexts may well be wrong."""
MAX_IMPROVEMENTS = 30


class Correction:
    """A fitted context model with draws from its posterior. Policies are given as the `changes` of `InContext`."""

    def __init__(self, model: ContextModel, rng: np.random.Generator) -> None:
        self._steps, self._world = model.steps, World(model.loosen().improve(30))
        self._before, self._contexts = model.predicted, model.before_outcomes()
        model.improve(WARM_UP, rng)
        self._draws = [World(model.improve(THINNING, rng)) for _ in range(DRAWS)]

    def shift(self, changes: Array) -> float:
        """Return how much more a policy gains in this model than in the logged frequencies."""
        return _gain(self._world, changes) - _gain(self._markov, changes)

    def applied(self, gain: Interval, changes: Array) -> Interval:
        """Return the Markov model's interval, moved by the shift, and widened by the doubt about that."""
        gains = np.array([_gain(world, changes) for world in self._draws])
        shift, z = gains.mean() - _gain(self._markov, changes), ndtri((1 + gain.level) / 2)
        reaches = np.maximum([gain.mean - gain.low, gain.high - gain.mean], z * gains.std())
        below, above = np.hypot(reaches, z * MODEL_ERROR * shift)
        mean = float(gain.mean + shift)
        return Interval(mean, float(mean - below), float(mean + above), gain.level)

    def advantages(self, changes: Array) -> tuple[Array, Array]:
        """Return `[S, A]`: each action's advantage if the policy follows, and its standard error."""
        drawn = np.array([InContext(world, changes).advantages for world in self._draws])
        return drawn.mean(axis=0), np.maximum(drawn.std(axis=0), self._errors)

    def upheld(self, changes: Array, threshold: float) -> Array:
        """Return those of the changes that beat practice with the given probability."""
        means, errors = self.advantages(changes)
        return changes * (((means - ndtri(threshold) * errors) * changes).sum(axis=1, keepdims=True) > 0)

    def best(self, start: Array, threshold: float) -> Array:
        """Return the changes that policy iteration finds from `start`, with each advantage lowered by its error.

        A policy that cannot see the context changes which contexts it meets, so a step may not help. It is then tried
        in only the more promising half of its states.
        """
        logged, penalties = self._steps.panel.visits > 0, max(ndtri(threshold), 0) * self._errors
        changes, current, most = start, InContext(self._world, start), len(start)

        def worth(policy: InContext, table: Array) -> float:
            return policy.value - policy.visits.sum(axis=1) @ (penalties * table).sum(axis=1)

        for _ in range(MAX_IMPROVEMENTS):
            bounds = np.where(logged, current.advantages - penalties, -1e300)
            greedy = np.eye(logged.shape[1])[bounds.argmax(axis=1)] * (bounds.max(axis=1, keepdims=True) > 0)
            promise = current.visits.sum(axis=1) * (bounds * (greedy - changes * logged)).sum(axis=1)
            if not (most := min(most, int(np.sum(promise > 0)))):
                break
            tried = np.where((promise >= np.sort(promise)[-most])[:, None], greedy, changes)
            if worth(found := InContext(self._world, tried), tried) > worth(current, changes):
                changes, current, most = tried, found, len(start)
            else:
                most //= 2
        return self.upheld(changes, threshold)

    def expected(self, outcomes: Array, choices: Array) -> tuple[Array, Array]:
        """Return what the model expects of some `[series, steps]`, each step given those before it."""
        steps, states = self._steps, self._steps.panel.dataset.states
        by_outcome = (np.bincount(steps.outcome_of, series) / steps.counts for series in outcomes)
        by_action = np.zeros((len(choices), steps.panel.task.n_actions))
        by_action[:, steps.panel.dataset.actions] = choices
        return (
            np.array([self._for_steps(self._world.by_pair(each[:, None])) for each in by_outcome]),
            np.einsum(
                "cnz,nz->cn", np.einsum("ca,saz->csz", by_action, self._world.behaviour)[:, states], self._before
            ),
        )

    @cached_property
    def step_errors(self) -> Array:
        """Each step's temporal-difference error under practice, with the context inferred from the past."""
        steps, world = self._steps, self._world
        after = self._contexts * world.outcomes[steps.outcome_of]
        ahead = (world.practice.targets - steps.rewards[:, None])[steps.outcome_of]
        targets = steps.panel.rewards + (after * ahead).sum(axis=1) / after.sum(axis=1)
        return targets - self._for_steps(world.by_pair(world.practice.targets))

    def _for_steps(self, by_pair: Array) -> Array:
        return (by_pair.reshape(-1, self._world.size)[self._steps.panel.pairs] * self._contexts).sum(axis=1)

    @cached_property
    def _markov(self) -> World:
        return World(markov(self._steps))

    @cached_property
    def _errors(self) -> Array:
        """`[S, A]`: the standard error of an advantage that the counts alone imply. Draws understate a thin pair's."""
        panel = self._steps.panel
        inverses = 1 / np.maximum(panel.visits, 1) - 1 / np.maximum(panel.visits.sum(axis=1, keepdims=True), 1)
        return np.sqrt(panel.noise(self.step_errors).reshape(inverses.shape) * inverses)


def _gain(world: World, changes: Array) -> float:
    return InContext(world, changes).value - world.practice.value
