"""Base distributions: what the other rows of a log suggest about where a row leads.

A base is made by a function of the counts and the task, which returns None where it does not apply. Those here use
only which states were seen to follow which, so they do not depend on how the states are numbered.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from itl_gym.core import Task
from itl_gym.core.arrays import Array, entry_rows
from itl_gym.inference.frequencies import feasible_lists, possible_successors

MAX_ENTRIES = 5_000_000
"""The most entries that a table with a row for each pair may have."""


@dataclass(frozen=True, eq=False)
class Base:
    """Steps that a row may borrow.

    Attributes:
        table: Sparse `[groups, S + 1]`: how many steps lead to each successor. The last column is the hidden sink.
        groups: `[S·A]`: each pair's row of the table. None: the table has a row for each pair.
        own: The weight with which a pair's own steps stand in its row of the table, so that they can be left out.
        exact: The table is an assumption and not a sample, so only its proportions matter.
        sources: Sparse, with the table's entries: equal numbers mark entries that come from the same logged steps,
            and so err together. By default those are one action's entries for one successor.
    """

    table: Any
    groups: Array | None = None
    own: Array | float = 0.0
    exact: bool = False
    sources: Any = None


BaseMaker = Callable[[Any, Task], Base | None]


class HeldOut:
    """A base in which no pair sees its own steps.

    Attributes:
        steps: `[S·A]`: how many steps of other pairs each pair can borrow; infinite if the base is exact.
    """

    def __init__(self, base: Base, counts: Any) -> None:
        self.base, self.table = base, sparse.csr_array(base.table, dtype=float, copy=True)
        self.table.sum_duplicates()
        n_pairs, self._width = counts.shape
        self.groups = np.arange(n_pairs) if base.groups is None else np.asarray(base.groups)
        if self.table.shape[1] != self._width or self.groups.shape != (n_pairs,) or not (self.table.data >= 0).all():
            raise ValueError(
                f"a base needs a table of counts with {self._width} columns, and a row for each of {n_pairs} pairs"
            )
        self._keys = np.append(entry_rows(self.table) * self._width + self.table.indices, np.iinfo(np.int64).max)
        self._data, self._own = np.append(self.table.data, 0), np.broadcast_to(base.own, n_pairs)
        rows = entry_rows(counts)
        removed = np.minimum(self._own[rows] * counts.data, self._data[self.positions(rows, counts.indices)])
        self.removed = sparse.csr_array((removed, counts.indices, counts.indptr), counts.shape)
        whole = self.table.sum(axis=1)[self.groups]
        others = whole - np.bincount(rows, removed, n_pairs)
        self._scale = np.divide(1, others, out=np.zeros(n_pairs), where=others > 1e-9 * whole)
        self.steps = np.where(self._scale > 0, np.inf if base.exact else others, 0)

    def positions(self, pairs: Array, successors: Array) -> Array:
        """Return where each step stands among the table's entries; one past the last if it is not there."""
        keys = self.groups[pairs].astype(np.int64) * self._width + successors
        found = np.searchsorted(self._keys, keys)
        return np.where(self._keys[found] == keys, found, self.table.nnz)

    def probabilities(self, pairs: Array, positions: Array, counts: Array) -> Array:
        """Return the probability of some steps, given their `positions` and how often they were logged."""
        return np.maximum(self._data[positions] - self._own[pairs] * counts, 0) * self._scale[pairs]

    def expect(self, values: Array) -> Array:
        """Return `[S·A, n]`: the expectation of `values`, `[S + 1, n]`; 0 for a pair with nothing to borrow."""
        return ((self.table @ values)[self.groups] - self.removed @ values) * self._scale[:, None]

    def rows(self, factors: Array | float = 1.0) -> Any:
        """Return the table with its entries multiplied by `factors`, and without own steps if each pair has a row."""
        table = self.table.copy()
        if self.base.groups is None:
            table.data[self.positions(entry_rows(self.removed), self.removed.indices)[self.removed.data > 0]] -= (
                self.removed.data[self.removed.data > 0]
            )
        table.data *= factors
        return table

    def errors(self, size: int, n_actions: int, rng: np.random.Generator) -> Array:
        """Return `[size, entries]`: factors by which the table could have come out differently in another log."""
        if self.base.exact:
            return np.ones((size, self.table.nnz))
        if self.base.sources is not None:
            sources = sparse.csr_array(self.base.sources).data
        elif self.base.groups is None:
            sources = entry_rows(self.table) % n_actions * self._width + self.table.indices
        else:
            sources = np.arange(self.table.nnz)
        distinct, which = np.unique(sources, return_inverse=True)
        variances = np.log1p(1 / np.maximum(self.table.data, 1))  # a lognormal with the variance of a Poisson count
        return np.exp(np.sqrt(variances) * rng.standard_normal((size, len(distinct)))[:, which] - variances / 2)


def lent(counts: Any, limit: float = 4.0) -> tuple[Any, Array]:
    """Return the counts as other rows borrow them, and the weight of each row's steps in that.

    However often a row is seen, it says only so much about rows that are merely like it: about `limit` steps' worth.
    """
    weights = (limit + 1) / (limit + counts.sum(axis=1))
    return sparse.csr_array(
        (counts.data * weights[entry_rows(counts)], counts.indices, counts.indptr), counts.shape
    ), weights


def uniform(counts: Any, task: Task) -> Base:
    """A row is like no other: any feasible successor is as likely as the next."""
    if task.successors is not None:
        return Base(feasible_lists(counts, task), exact=True)
    return Base(possible_successors(counts, task)[None], np.zeros(counts.shape[0], int), exact=True)


def overall(counts: Any, task: Task) -> Base | None:
    """A row leads where rows in general do."""
    return pooled(counts, task, np.zeros(counts.shape[0], int))


def same_state(counts: Any, task: Task) -> Base | None:
    """The action changes nothing: a row leads where its state's other rows do."""
    return pooled(counts, task, np.arange(counts.shape[0]) // task.n_actions)


def relative_risk(counts: Any, task: Task) -> Base | None:
    """The same, but the action scales the risk of each ending as it does in other states, such as by halving it."""
    ends, state = np.flatnonzero(np.append(task.terminal, True) & (counts.sum(axis=0) > 0)), same_state(counts, task)
    if state is None or not len(ends) or max(state.table.nnz, task.n_states * len(ends)) * task.n_actions > MAX_ENTRIES:
        return None
    steps, visits = lent(counts)[0], counts.sum(axis=1).reshape(*task.shape, 1)
    ended, lent_endings = (each[:, ends].toarray().reshape(*task.shape, -1) for each in (counts, steps))
    expected = visits * ended.sum(axis=1, keepdims=True) / np.maximum(visits.sum(axis=1, keepdims=True), 1e-300)
    risks = (ended.sum(axis=0) - ended + 3) / (expected.sum(axis=0) - expected + 3)  # three endings say "no effect"
    at_risk_one = lent_endings / risks
    endings = np.maximum(at_risk_one.sum(axis=1, keepdims=True) - at_risk_one, 0) * risks
    others = (state.table[_states(counts, task)] - steps).multiply(~np.isin(np.arange(counts.shape[1]), ends))
    placed = sparse.csr_array(endings.reshape(-1, len(ends))) @ sparse.eye_array(counts.shape[1], format="csr")[ends]
    return Base(others.multiply(others > 1e-9) + placed)


def same_action(counts: Any, task: Task) -> Base | None:
    """The state does not matter, as after a replacement: a row leads where its action does elsewhere."""
    return pooled(counts, task, np.arange(counts.shape[0]) % task.n_actions)


def endings(counts: Any, task: Task) -> Base | None:
    """A row ends the episode, in the ways that rows in general do. Values hinge on how often that happens."""
    base = overall(counts.multiply(np.append(task.terminal, True)).tocsr(), task)
    return base if base and base.table.sum() else None


def staying(counts: Any, task: Task) -> Base | None:
    """A row stays where it is."""
    if task.successors is not None:
        return None
    return Base(sparse.eye_array(task.n_states, task.n_states + 1), _states(counts, task), exact=True)


def predecessors(counts: Any, task: Task) -> Base | None:
    """Steps can be undone: a row leads back to the states from which its state was entered."""
    if task.successors is not None:
        return None
    steps = lent(counts)[0].tocoo()
    origins = steps.row // task.n_actions
    kept = (steps.col != origins) & (steps.col < task.n_states)
    table = sparse.csr_array((steps.data[kept], (steps.col[kept], origins[kept])), (task.n_states, task.n_states + 1))
    return Base(table, _states(counts, task))


def pooled(counts: Any, task: Task, groups: Array) -> Base | None:
    if task.successors is not None:  # other rows lead to states that this one cannot reach
        return None
    steps, weights = lent(counts)
    table = sparse.csr_array(
        (steps.data, (groups[entry_rows(steps)], steps.indices)), (groups.max() + 1, steps.shape[1])
    )
    return Base(table, groups, weights)


def _states(counts: Any, task: Task) -> Array:
    return np.arange(counts.shape[0]) // task.n_actions
