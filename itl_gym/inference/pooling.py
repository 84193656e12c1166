"""Base distributions for a prior: what other rows of the log suggest about where a row leads."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import gammaln

from itl_gym.core import Task
from itl_gym.core.arrays import Array
from itl_gym.inference.frequencies import feasible_lists, normalised, possible_successors

MAX_MOVES = 12
"""Displacements pooled for each action; rarer ones are left to the parent distribution."""
_LIKENESSES = (1.0, 8.0, 64.0, 1000.0)
_SMOOTHINGS = 4.0 ** np.arange(6, -2, -1)
_ENTRIES_TO_FIT = 20_000


@dataclass(frozen=True)
class Pooling:
    """Counts summed over groups of rows, and smoothed towards a parent pooling.

    Attributes:
        groups: `[S·A]`: each row's group.
        table: Sparse `[groups, S + 1]`: the pooled counts or, with no parent, probabilities.
        own: `[S·A]`: the weight with which a row's own counts stand in `table`.
        smoothing: `[groups]`: imaginary counts drawn from `parent`.
    """

    name: str
    groups: Array
    table: Any
    own: Array
    smoothing: Array
    parent: "Pooling | None" = None

    def evidence(self, visits: Array) -> Array:
        """Return `[S·A]`: the counts behind each row's base, leaving out the row's own."""
        if self.parent is None:
            return np.full(len(visits), np.inf)
        others = np.maximum(self.table.sum(axis=1)[self.groups] - self.own * visits, 0)
        return others + self.smoothing[self.groups]

    def base(self, rows: Array, columns: Array, counts: Array, visits: Array) -> Array:
        """Return the base probability of each entry, whose own count is given, leaving out its row."""
        pooled = self.table[self.groups[rows], columns] if len(rows) else np.zeros(0)
        if self.parent is None:
            return pooled
        inherited = self.smoothing[self.groups[rows]] * self.parent.base(rows, columns, counts, visits)
        return (np.maximum(pooled - self.own[rows] * counts, 0) + inherited) / self.evidence(visits)[rows]


def uniform_pooling(counts: Any, task: Task) -> Pooling:
    """Return the base that is uniform over each row's feasible successors."""
    n_pairs = counts.shape[0]
    if task.successors is None:
        groups, table = np.zeros(n_pairs, int), sparse.csr_array(possible_successors(counts, task)[None])
    else:
        groups, table = np.arange(n_pairs), feasible_lists(counts, task)
    return Pooling("uniform", groups, _tidy(normalised(table)), np.zeros(n_pairs), np.zeros(table.shape[0]))


def learned_poolings(counts: Any, task: Task) -> list[Pooling]:
    """Return the bases on offer, parents first, each smoothed as much as best predicts rows left out."""
    uniform = uniform_pooling(counts, task)
    if not counts.nnz:
        return [uniform]
    if task.successors is not None:  # pooling by next state would reach states that a row cannot
        landings = task.successors.reshape(counts.shape[0], -1)
        return [uniform, _best(counts, partial(_by_move, counts, landings, task.n_actions, uniform))]
    states, actions = np.divmod(np.arange(counts.shape[0]), task.n_actions)
    everything = _best(counts, partial(_by_group, "all rows", counts, np.zeros_like(states), uniform))
    return [
        uniform,
        everything,
        _best(counts, partial(_by_group, "state", counts, states, everything)),
        _best(counts, partial(_by_group, "action", counts, actions, everything)),
        _best(counts, partial(_by_move, counts, _common_moves(counts, task), task.n_actions, everything)),
    ]


def log_marginals(rows: Array, counts: Array, visits: Array, bases: Array, concentrations: Array) -> Array:
    """Return `[S·A]`: each row's Dirichlet-multinomial log likelihood, from its entries that were seen."""
    alphas = concentrations[rows] * bases
    entries = np.bincount(rows, gammaln(alphas + counts) - gammaln(alphas), len(visits))
    seen = np.flatnonzero(np.bincount(rows))
    entries[seen] += gammaln(concentrations[seen]) - gammaln(concentrations[seen] + visits[seen])
    return entries


def blurred(concentration: float, evidence: Array) -> Array:
    """Return the concentration around a base that is itself known from only `evidence` counts."""
    return 1 / (1 / concentration + 1 / evidence)


def _best(counts: Any, build: Callable[[Array], Pooling]) -> Pooling:
    visits = counts.sum(axis=1)
    entries = counts.tocoo()
    sample = np.random.default_rng(0).random(len(visits))[entries.row] < _ENTRIES_TO_FIT / counts.nnz
    rows, columns, seen = entries.row[sample], entries.col[sample], entries.data[sample]
    candidates = []
    for likeness in _LIKENESSES:
        # However often a row is seen, it says only so much about rows that are merely like it.
        pooling = build(likeness / (likeness + visits))
        assert pooling.parent is not None
        parent = pooling.parent.base(rows, columns, seen, visits)
        least = replace(pooling, smoothing=pooling.smoothing + 1)
        evidence = least.evidence(visits) - 1
        pooled = least.base(rows, columns, seen, visits) * (evidence[rows] + 1) - parent
        for smoothing in _SMOOTHINGS:
            bases = (np.maximum(pooled, 0) + smoothing * parent) / (evidence[rows] + smoothing)
            score = log_marginals(rows, seen, visits, bases, blurred(likeness, evidence + smoothing)).sum()
            candidates.append((score, replace(pooling, smoothing=pooling.smoothing + smoothing)))
    return max(candidates, key=lambda candidate: candidate[0])[1]


def _by_group(name: str, counts: Any, groups: Array, parent: Pooling, weights: Array) -> Pooling:
    table = sparse.csr_array((weights, (groups, np.arange(len(groups))))) @ counts
    return Pooling(name, groups, _tidy(table), weights, np.zeros(table.shape[0]), parent)


def _by_move(counts: Any, landings: Array, n_actions: int, parent: Pooling, weights: Array) -> Pooling:
    """Pool, for each action, how often each move happened. `landings[row, move]` is where a move leads."""
    n_pairs, n_moves = landings.shape
    entries, actions = counts.tocoo(), np.arange(n_pairs) % n_actions
    mass = sparse.csr_array(
        (weights[entries.row] * entries.data, (entries.row, np.arange(counts.nnz))), (n_pairs, counts.nnz)
    )
    matches = landings[entries.row] == entries.col[:, None]
    pooled = np.ones((n_actions, n_moves))
    for _ in range(4):  # a step that stayed put at a wall is shared between the moves that explain it
        shares = matches * (pooled[actions[entries.row]] + 1e-9)
        credit = mass @ (shares / np.maximum(shares.sum(axis=1, keepdims=True), 1e-300))
        pooled = credit.reshape(-1, n_actions, n_moves).sum(axis=0)
    others = np.maximum(pooled[actions] - credit, 0)
    table = sparse.csr_array((others.ravel(), landings.ravel(), np.arange(0, others.size + 1, n_moves)), counts.shape)
    unmatched = mass @ ~matches.any(axis=1)
    rest = np.maximum(np.bincount(actions, unmatched)[actions] - unmatched, 0)
    return Pooling("move", np.arange(n_pairs), _tidy(table), np.zeros(n_pairs), rest, parent)


def _common_moves(counts: Any, task: Task) -> Array:
    """Return `[S·A, moves]`: where each action's commonest displacements lead. Off the map, they stay put.

    States without coordinates lie on a line in their own order.
    """
    places = np.arange(task.n_states)
    if task.coordinates is not None:
        ranks = np.array([np.unique(axis, return_inverse=True)[1] for axis in task.coordinates.T])
        if np.prod(2.0 * ranks.max(axis=1) + 1) < 2**62:
            places = np.ravel_multi_index(tuple(ranks), 2 * ranks.max(axis=1) + 1)
    entries = counts[:, :-1].tocoo()
    states, actions = np.divmod(entries.row, task.n_actions)
    steps = places[entries.col] - places[states]
    tallies = [np.unique(steps[actions == action], return_counts=True) for action in range(task.n_actions)]
    moves = np.zeros((task.n_actions, min(MAX_MOVES, max(1, *(len(kinds) for kinds, _ in tallies)))), int)
    for action, (kinds, times) in enumerate(tallies):
        commonest = kinds[np.argsort(-times, kind="stable")[: moves.shape[1]]]
        moves[action, : len(commonest)] = commonest
    order, targets = np.argsort(places), places[:, None, None] + moves
    found = order[np.minimum(np.searchsorted(places, targets, sorter=order), task.n_states - 1)]
    landings = np.where(places[found] == targets, found, np.arange(task.n_states)[:, None, None])
    return landings.reshape(counts.shape[0], -1)


def _tidy(table: Any) -> Any:
    table = sparse.csr_array(table, copy=True)
    table.sum_duplicates()
    table.eliminate_zeros()
    return table
