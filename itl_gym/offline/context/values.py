"""What a policy that sees only the state is worth, in a model with a context."""

from functools import cached_property

import numpy as np
from scipy import sparse

from itl_gym.core.arrays import Array
from itl_gym.offline.context.model import ContextModel
from itl_gym.planning.chains import resolve


class World:
    """The MDP over states and contexts that a model's tables make at one moment.

    It knows only the logged pairs. A state that no step leaves is worth what the Markov model says, and a policy's
    unlogged actions are replaced by practice.
    """

    def __init__(self, model: ContextModel) -> None:
        self.steps, self.size, task = model.steps, model.size, model.steps.panel.task
        self.behaviour = np.zeros((*task.shape, model.size))
        self.behaviour[np.divmod(model.steps.choices, task.n_actions)] = model.choices.probabilities
        self.outcomes, self.moves = model.outcomes.probabilities, model.moves[model.steps.moves]
        self.start = task.initial[:, None] * model.moves[model.steps.start_moves, :, 0]

    @cached_property
    def practice(self) -> "InContext":
        return InContext(self, np.zeros(self.behaviour.shape[:2]))

    def by_pair(self, by_outcome: Array) -> Array:
        """Return `[S, A, contexts]`: the expectation of a quantity `[outcomes, contexts]`."""
        size = self.behaviour[..., 0].size
        sums = [np.bincount(self.steps.pairs, column, size) for column in (self.outcomes * by_outcome).T]
        return np.transpose(sums).reshape(self.behaviour.shape)


class InContext:
    """A policy in such a world. `changes` is its `[S, A]` table where it departs from practice, and 0 elsewhere.

    Attributes:
        values: `[S + 1, contexts]`.
    """

    def __init__(self, world: World, changes: Array) -> None:
        steps, size, panel = world.steps, world.size, world.steps.panel
        self._world, n_states = world, panel.task.n_states
        changes = changes * (panel.visits > 0)
        self._table = changes[..., None] + (1 - changes.sum(axis=1))[:, None, None] * world.behaviour
        weights = self._table.reshape(-1, size)[steps.pairs] * world.outcomes
        contexts, states = np.arange(size), steps.pairs // panel.task.n_actions
        rows, columns = np.broadcast_arrays(
            states[:, None, None] * size + contexts, steps.successors[:, None, None] * size + contexts[:, None]
        )
        data = panel.discount * (weights[:, None] * world.moves).ravel()
        self._matrix = sparse.csr_array((data, (rows.ravel(), columns.ravel())), ((n_states + 1) * size,) * 2)
        earned = np.outer(np.where(np.append(panel.visits.any(axis=1), True), 0, steps.values), np.ones(size))
        np.add.at(earned, states, weights * steps.rewards[:, None])
        self.values = resolve(self._matrix, earned.ravel()).reshape(-1, size)
        self.value = float(np.sum(world.start * self.values[:-1]))

    @cached_property
    def visits(self) -> Array:
        """`[S, contexts]`: expected and discounted."""
        start = np.append(self._world.start, np.zeros(self._world.size))
        return np.maximum(resolve(self._matrix.T, start).reshape(self.values.shape)[:-1], 0)

    @cached_property
    def targets(self) -> Array:
        """`[outcomes, contexts]`: r + γV after each outcome."""
        world, steps = self._world, self._world.steps
        ahead = np.einsum("oyz,oy->oz", world.moves, self.values[steps.successors])
        return steps.rewards[:, None] + steps.panel.discount * ahead

    @cached_property
    def advantages(self) -> Array:
        """`[S, A]`: what an action gains over practice, in the contexts in which the policy meets the state."""
        q, met = self._world.by_pair(self.targets), self.visits + 1e-6 * self._world.practice.visits + 1e-300
        gaps = q - (q * self._world.behaviour).sum(axis=1, keepdims=True)
        return np.einsum("saz,sz->sa", gaps, met / met.sum(axis=1, keepdims=True))
