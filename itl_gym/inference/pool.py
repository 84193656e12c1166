"""Drawn models side by side, so that their rows can be weighed and recombined before any model is solved."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from itl_gym.core import Rewards, Task, Transitions
from itl_gym.core.arrays import Array, entry_rows
from itl_gym.core.compiled import kernel, uint64


@dataclass(frozen=True, eq=False)
class Pool:
    """Draws of the transitions, in which each pair has the same slots.

    Attributes:
        indptr: `[S·A + 1]`: where each pair's slots start.
        indices: `[draws, slots]`, or `[1, slots]` if all draws list the same successors.
        data: `[draws, slots]` probabilities.
        pair_rewards: `[draws, S, A]`, or `[1, S, A]` if they are known: the part of the reward that does not depend
            on the successor. A prior leaves it out.
        priors: For sparse draws, the prior's mean rows, and then draws of them that equal runs of the pool share.
            The successor `S + 1 + pair` stands for that pair's row there.
    """

    task: Task
    indptr: Array
    indices: Array
    data: Array
    pair_rewards: Array | None = None
    priors: tuple[Transitions, ...] = ()

    def __len__(self) -> int:
        return len(self.data)

    @cached_property
    def rows(self) -> Array:
        """The pair of each slot."""
        return entry_rows(self)

    def model(self, draw: int) -> Transitions:
        """Return one draw's transitions."""
        indices, data = self.indices[draw % len(self.indices)], self.data[draw].copy()
        if not self.priors:
            return Transitions(*self.task.shape, self.indptr, indices, data)
        prior = self.priors[1 + draw * (len(self.priors) - 1) // len(self)]
        return _resolved(sparse.csr_array((data, indices, self.indptr), self._shape), prior)

    def pair_reward(self, draw: int) -> Array:
        """Return one draw's `[S, A]` rewards, apart from those for arriving."""
        assert self.pair_rewards is not None
        return self.pair_rewards[draw % len(self.pair_rewards)]

    def q_values(self, rewards: Rewards, ahead: Array, states: Array) -> Array:
        """Return `[states, draws, A]`: each draw's Q-values if the next states were worth `ahead`, `[S]`."""
        assert self.pair_rewards is not None
        targets = rewards.arrival + np.append(ahead, 0)
        if self.priors:
            targets = np.append(targets, self.priors[0].expect(targets))
        q = np.empty((len(states), len(self), self.task.n_actions))
        _expect(self.indptr, self.indices, self.data, targets, states, q)
        q += self.pair_rewards[:, states].transpose(1, 0, 2)
        if rewards.table is not None:
            by_table = Rewards(0 * rewards.pair, 0 * rewards.arrival, rewards.table)
            q += np.stack([by_table.expected(self.model(draw))[states] for draw in range(len(self))], axis=1)
        return np.where(self.task.allowed[states, None], q, -np.inf)

    def recombined(self, sources: Array) -> "Pool":
        """Return the pool in which row (s, a) of each draw comes from the draw `sources[s, draw, a]` of this one."""
        assert self.pair_rewards is not None
        size = sources.shape[1]
        pool = replace(
            self, **{name: getattr(self, name)[:size].copy() for name in ("indices", "data", "pair_rewards")}
        )
        states, draws, actions = np.nonzero(sources != np.arange(size)[:, None])
        pool.take_rows(draws, states * self.task.n_actions + actions, self, sources[states, draws, actions])
        return pool

    def take_rows(self, draws: Array, pairs: Array, other: "Pool", sources: Array) -> None:
        """Overwrite the rows `pairs` of `draws` by those of the draws `sources` in another pool."""
        assert self.pair_rewards is not None and other.pair_rewards is not None
        draws, pairs, sources = (np.ascontiguousarray(each, np.int64) for each in (draws, pairs, sources))
        _copy_rows(self.indptr, draws, pairs, sources, other.data, self.data)
        if len(other.indices) > 1:
            _copy_rows(self.indptr, draws, pairs, sources, other.indices, self.indices)
        if len(other.pair_rewards) > 1:
            place = np.divmod(pairs, self.task.n_actions)
            self.pair_rewards[draws, *place] = other.pair_rewards[sources, *place]

    def averaged(self, weights: Array, mean: Transitions, pair_reward: Array) -> tuple[Transitions, Array]:
        """Return the rows and rewards averaged with `[draws, S, A]` weights. The mean given has the rest."""
        assert self.pair_rewards is not None
        left = np.maximum(1 - weights.sum(axis=0), 0)
        rewards = pair_reward + (weights * (self.pair_rewards - pair_reward)).sum(axis=0)
        weights = weights.reshape(len(self), -1)
        if not self.priors:
            data = np.einsum("ds,ds->s", self.data, weights[:, self.rows])
            return replace(mean, data=data + left.ravel()[self.rows] * mean.data), rewards
        total = sparse.csr_array(self._shape)
        for indices, data, weight in zip(self.indices, self.data, weights, strict=True):
            total += sparse.csr_array((data * weight[self.rows], (self.rows, indices)), self._shape)
        drawn = _resolved(total, self.priors[0]).matrix
        kept = np.append(left, np.zeros(mean.n_bases))
        return Transitions.from_sparse(drawn + sparse.diags_array(kept) @ mean.matrix, *self.task.shape), rewards

    @property
    def _shape(self) -> tuple[int, int]:
        n_pairs = len(self.indptr) - 1
        return n_pairs, self.task.n_states + 1 + n_pairs


def with_prior(listed: Any, shares: Array, prior: Transitions) -> Transitions:
    """Return the rows that are a sparse `[S·A, S + 1]`, plus `shares` of a prior's rows, on that prior's bases."""
    # Both terms stay sorted, so that their sum is a merge, and the result needs no sorting.
    listed = sparse.csr_array(listed, copy=True)
    listed.sum_duplicates()
    listed.resize(prior.matrix.shape)
    factors = np.repeat(np.append(shares, np.ones(prior.n_bases)), np.diff(prior.indptr))
    borrowed = sparse.csr_array((prior.data * factors, prior.indices, prior.indptr), prior.matrix.shape)
    return Transitions.from_sparse(listed + borrowed, prior.n_states, prior.n_actions)


def _resolved(rows: Any, prior: Transitions) -> Transitions:
    width = prior.n_states + 1
    return with_prior(rows[:, :width], rows.diagonal(width), prior)


@kernel
def _expect(indptr: Array, indices: Array, data: Array, targets: Array, states: Array, out: Array) -> None:
    n_actions = out.shape[2]
    for draw in range(len(data)):
        successors, probabilities = indices[draw % len(indices)], data[draw]
        for position in range(len(states)):
            for action in range(n_actions):
                row, total = states[position] * n_actions + action, 0.0
                for slot in range(uint64(indptr[row]), uint64(indptr[row + 1])):
                    total += probabilities[slot] * targets[uint64(successors[slot])]
                out[position, draw, action] = total


@kernel
def _copy_rows(indptr: Array, draws: Array, pairs: Array, sources: Array, source: Array, out: Array) -> None:
    for i in range(len(pairs)):
        for slot in range(uint64(indptr[pairs[i]]), uint64(indptr[pairs[i] + 1])):
            out[draws[i], slot] = source[sources[i], slot]
