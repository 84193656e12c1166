"""The posterior over outcome probabilities that groups of pairs share, as on the two grids.

A step that several outcomes explain, such as staying put at a wall, counts for their sum.
"""

from collections import deque
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from itl_gym.core import Task, Transitions
from itl_gym.core.arrays import Array
from itl_gym.inference.frequencies import feasible_lists
from itl_gym.inference.samplers.draws import Draws, known, model_stride, reward_noise, sampling_discount
from itl_gym.planning.bellman import Plan, kernel_model, new_plan
from itl_gym.planning.optimal import optimise
from itl_gym.planning.values import episodes_end


class SharedOutcomes:
    """A posterior over `[groups, outcomes]` probabilities, each group with a flat Dirichlet prior."""

    approximation = None

    def __init__(self, counts: Any, task: Task) -> None:
        assert task.successors is not None and task.groups is not None
        self.task = task
        successors = task.successors.reshape(counts.shape[0], -1)
        groups = np.unique(task.groups, return_inverse=True)[1].ravel()
        self.shape = (int(groups.max()) + 1, successors.shape[1])
        self.pair_groups = groups.reshape(task.shape)
        self.archive: deque[Array] = deque(maxlen=400)  # recent draws of all chains, from which each takes directions

        # The data, as how often each group was seen to take one of each set of outcomes.
        entries = counts.tocoo()
        kinds = np.column_stack([groups[entries.row], successors[entries.row] == entries.col[:, None]])
        kinds, which = np.unique(kinds, axis=0, return_inverse=True)
        self.groups, self.outcomes = kinds[:, 0].copy(), np.ascontiguousarray(kinds[:, 1:], float)
        self.counts = np.bincount(which.ravel(), entries.data, len(kinds)).astype(np.int64)
        self.members = (self.groups == np.arange(self.shape[0])[:, None]).astype(float)

        # The linear map from the probabilities to the entries of the transitions.
        self.layout = Transitions.from_sparse(feasible_lists(counts, task), *task.shape)
        pairs, width = np.flatnonzero(task.active), task.n_states + 1
        slots = np.searchsorted(
            self.layout.rows * width + self.layout.indices, pairs[:, None] * width + successors[pairs]
        )
        sources = groups[pairs, None] * self.shape[1] + np.arange(self.shape[1])
        size = (len(self.layout.data), self.shape[0] * self.shape[1])
        self.spread = sparse.csr_array((np.ones(slots.size), (slots.ravel(), sources.ravel())), size)
        rewards = known(task)[0]
        self.arrivals = rewards.on_arrival(self.layout.rows, self.layout.indices)
        every_pair = np.arange(counts.shape[0]).reshape(*task.shape, 1)
        self.outcome_rewards = rewards.pair[:, :, None] + rewards.on_arrival(every_pair, task.successors)
        self.model = kernel_model(self.layout, rewards.pair * task.active, task.allowed, sampling_discount(task))
        self.ends = episodes_end(self.layout, task)

    def independent(self, draws: int, rng: np.random.Generator) -> Draws:
        """Return draws given the counts alone."""
        result, plan = Draws(np.empty((draws, *self.task.shape)), {}), new_plan(self.model)
        for number, chances in enumerate(self.fresh(draws, rng)):
            noise = reward_noise(self.task, rng)
            self.solve(chances, noise, plan)
            self.keep(result, number, draws, chances, noise, plan)
        return result

    def mean(self) -> Transitions:
        """Return the posterior mean given the counts alone."""
        return self.transitions(self.fresh(2000, np.random.default_rng(0)).mean(axis=0))

    def fresh(self, size: int, rng: np.random.Generator) -> Array:
        """Return `[size, groups, outcomes]`, each the end of its own Gibbs chain started at the mode."""
        chances = np.full(self.shape, 1 / self.shape[1])
        for _ in range(300):
            chances = 1 + self.members @ (self.counts[:, None] * self._shares(chances))
            chances /= chances.sum(axis=1, keepdims=True)
        chances = np.broadcast_to(chances, (size, *self.shape))
        for _ in range(60):
            chances = self.gibbs(chances, rng)
        return chances

    def gibbs(self, chances: Array, rng: np.random.Generator) -> Array:
        """Share out the ambiguous steps between their outcomes, then draw the probabilities."""
        weights = rng.standard_gamma(1 + self.members @ rng.multinomial(self.counts, self._shares(chances)))
        return weights / weights.sum(axis=-1, keepdims=True)

    def transitions(self, chances: Array) -> Transitions:
        return replace(self.layout, data=self.spread @ chances.ravel())

    def solve(self, chances: Array, noise: Array, plan: Plan) -> None:
        """Make `plan` optimal for these probabilities."""
        data, rewards = self.spread @ chances.ravel(), self.model.rewards + noise
        if self.arrivals.any():
            rewards += np.bincount(self.layout.rows, data * self.arrivals, rewards.size).reshape(rewards.shape)
        model = self.model._replace(data=data, rewards=rewards)
        optimise(self.layout, model, plan, 1e-7 * np.abs(rewards).max(), ends=self.ends)

    def keep(self, result: Draws, number: int, of_total: int, chances: Array, noise: Array, plan: Plan) -> None:
        """Write a draw to `result`, with its model if there is room."""
        result.q[number] = plan.q
        if number % model_stride(of_total, self.layout.data.nbytes) == 0:
            result.models[number] = self.transitions(chances), noise

    def _shares(self, chances: Array) -> Array:
        weights = chances[..., self.groups, :] * self.outcomes
        return weights / weights.sum(axis=-1, keepdims=True)
