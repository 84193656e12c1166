"""The joint posterior over outcome probabilities that groups of pairs share, as on the two grids.

A step that several outcomes explain, such as staying put at a wall, counts for their sum.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from itl_gym.core import Task, Transitions
from itl_gym.core.arrays import Array
from itl_gym.inference.frequencies import feasible_lists
from itl_gym.inference.likelihood import Evidence, accept, move_expert, new_expert
from itl_gym.inference.samplers.draws import Draws, known, model_stride, sampling_discount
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
        self.shape = (groups.max() + 1, successors.shape[1])

        # The data, as how often each group was seen to take one of each set of outcomes.
        entries = counts.tocoo()
        kinds = np.column_stack([groups[entries.row], successors[entries.row] == entries.col[:, None]])
        kinds, which = np.unique(kinds, axis=0, return_inverse=True)
        self.groups, self.outcomes = kinds[:, 0], kinds[:, 1:].astype(float)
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
        self.model = kernel_model(self.layout, rewards.pair * task.active, task.allowed, sampling_discount(task))
        self.ends = episodes_end(self.layout, task)

    def independent(self, draws: int, rng: np.random.Generator) -> Draws:
        """Return draws given the counts alone."""
        result, plan, errors = Draws(np.empty((draws, *self.task.shape)), {}), new_plan(self.model), known(self.task)[1]
        for number, chances in enumerate(self.fresh(draws, rng)):
            noise = errors * rng.standard_normal(errors.shape) if errors.any() else errors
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
            chances = self.step(chances, 1.0, rng)
        return chances

    def step(self, chances: Array, size: Array | float, rng: np.random.Generator) -> Array:
        """Return a move that is reversible under the posterior given the counts. A `size` of 1 is a Gibbs step.

        The ambiguous steps are shared out between their outcomes, which leaves a Dirichlet. Of the gamma
        variates behind it, the part that `size` of the shape stands for is redrawn (Lewis et al. 1989).
        """
        alphas = 1 + self.members @ rng.multinomial(self.counts, self._shares(chances))
        weights = rng.standard_gamma(size * alphas)
        if np.any(size < 1):
            kept = rng.beta(np.maximum(1 - size, 1e-12) * alphas, size * alphas)
            weights += kept * chances * rng.standard_gamma(alphas.sum(axis=-1, keepdims=True))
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


class SharedChain:
    """One Markov chain on `SharedOutcomes`. A move changes many rows, so each needs a warm-started solve."""

    warm_up_sweeps = 120

    def __init__(self, space: SharedOutcomes, evidence: Evidence, rng: np.random.Generator) -> None:
        self.space, self.evidence, self.rng = space, evidence, rng
        self.chances, self.noise = space.fresh(1, rng)[0], np.zeros(space.task.shape)
        self.plan, self.trial, self.expert = new_plan(space.model), new_plan(space.model), new_expert(evidence, rng)
        self.sweep_cost = 100 * len(space.layout.data) * (space.shape[0] + 2)
        self.steps = np.ones(space.shape[0])
        space.solve(self.chances, self.noise, self.plan)
        accept(evidence, self.expert, self.plan.q, np.inf)

    def warm_up(self, weights: Array) -> None:
        """Make one sweep at each weight, and size each group's steps so that about a third are accepted."""
        for weight in weights:
            self.steps = np.minimum(self.steps * np.exp(0.4 * (self._sweep(weight) - 0.3)), 5)

    def sample(self, draws: int, thin: int, weight: float, of_total: int) -> Draws:
        """Return a draw after every `thin` sweeps."""
        experts = np.empty((draws, 3))
        result = Draws(np.empty((draws, *self.space.task.shape)), {}, experts)
        for number in range(draws):
            for _ in range(thin):
                self._sweep(weight)
            self.space.keep(result, number, of_total, self.chances, self.noise, self.plan)
            experts[number] = self.expert.parameters
        return result

    def _sweep(self, weight: float) -> Array:
        """Move each group, the estimated rewards and the expert. Returns which groups moved."""
        space, rng = self.space, self.rng
        moved = np.zeros(space.shape[0])
        # Groups are independent given the counts, so one call proposes for them all.
        sizes = np.minimum(self.steps * 5 ** rng.uniform(-1, 1, len(moved)), 1)
        for group, proposal in enumerate(space.step(self.chances, sizes[:, None], rng)):
            chances = self.chances.copy()
            chances[group] = proposal
            moved[group] = self._try(chances, self.noise, weight)
        if (errors := known(space.task)[1]).any():
            size = 10 ** rng.uniform(-2, 0)
            noise = np.sqrt(1 - size**2) * self.noise + size * errors * rng.standard_normal(errors.shape)
            self._try(self.chances, noise, weight)
        move_expert(self.evidence, self.expert, self.plan.q, weight, rng)
        return moved

    def _try(self, chances: Array, noise: Array, weight: float) -> bool:
        self.trial.values[:], self.trial.actions[:] = self.plan.values, self.plan.actions
        self.space.solve(chances, noise, self.trial)
        if not accept(self.evidence, self.expert, self.trial.q, self.rng.standard_exponential() / weight):
            return False
        self.chances, self.noise, self.plan, self.trial = chances, noise, self.trial, self.plan
        return True
