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
from itl_gym.inference.moves import Moves

_LIKENESSES = (1.0, 8.0, 64.0, 1000.0)
_SMOOTHINGS = 4.0 ** np.arange(6, -2, -1)
_CLEAR_GAIN = 3.0
_DOUBTS, _MAX_TILTED_ENTRIES = (3.0, 20.0), 2_000_000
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

    def others(self, rows: Array, columns: Array, counts: Array) -> Array:
        """Return what the table holds for each entry, whose own count is given, leaving out its row."""
        pooled = self.table[self.groups[rows], columns] if len(rows) else np.zeros(0)
        return np.maximum(pooled - self.own[rows] * counts, 0)

    def base(self, rows: Array, columns: Array, counts: Array, visits: Array) -> Array:
        """Return the base probability of each entry, leaving out its row."""
        pooled = self.others(rows, columns, counts)
        if self.parent is None:
            return pooled
        inherited = self.smoothing[self.groups[rows]] * self.parent.base(rows, columns, counts, visits)
        return (pooled + inherited) / self.evidence(visits)[rows]

    def sharpened(self) -> "Pooling":
        """Return the pooling by state or action with a sixteenth of its smoothing.

        With many successors, the likeliest smoothing is set by noise in which of them occur. It erases the few
        systematic differences between groups that decide values, and so makes untried actions look average.
        """
        return (
            replace(self, smoothing=np.maximum(self.smoothing / 16, 0.25))
            if self.own.any() and self.name != "all rows"
            else self
        )

    def widths(self) -> Array:
        """Return `[S·A]`: how many successors the table lists for each row."""
        return np.diff(self.table.indptr)[self.groups]


def uniform_pooling(counts: Any, task: Task) -> Pooling:
    """Return the base that is uniform over each row's feasible successors."""
    if task.successors is None:
        return _even("uniform", np.zeros(counts.shape[0], int), possible_successors(counts, task)[None])
    return _even("uniform", np.arange(counts.shape[0]), feasible_lists(counts, task))


def learned_poolings(counts: Any, task: Task) -> dict[str, Pooling]:
    """Return the bases on offer, parents first, each smoothed as much as best predicts rows left out."""
    poolings = {"uniform": uniform_pooling(counts, task)}

    def learn(*builds: Callable[[Array], Pooling], kinds: int = 1) -> Pooling:
        scores, fitted = zip(*(_best(counts, build, kinds) for build in builds), strict=True)
        pooling = fitted[np.argmax(np.add(scores, np.arange(len(builds)) == 0))]  # the first has a start of one nat
        return poolings.setdefault(pooling.name, pooling)

    if not counts.nnz:
        return poolings
    pairs, parent = np.arange(counts.shape[0]), poolings["uniform"]
    if task.successors is None:  # otherwise, pooling by next state would reach states that a row cannot
        states, actions = np.divmod(pairs, task.n_actions)
        ends = np.append(task.terminal, True) * possible_successors(counts, task)
        if ends.any():
            poolings["continuing"] = _even("continuing", 0 * pairs, np.append(~task.terminal, False)[None] * 1.0)
            parent = poolings["endings"] = _endings(counts, ends, poolings["continuing"])
        everything = learn(partial(_by_group, "all rows", counts, 0 * pairs, parent))
        learn(partial(_by_group, "action", counts, actions, everything), kinds=task.n_actions)
        moves = Moves(_summed(counts, states, np.ones(len(pairs))), task)
        parent = learn(partial(_by_move, "move", counts, states, moves, everything))
        doubts = _DOUBTS if task.n_actions > 1 and np.prod(counts.shape) <= _MAX_TILTED_ENTRIES else ()
        tilted = (partial(_by_state_and_action, counts, task, doubt, parent) for doubt in doubts)
        learn(partial(_by_group, "state", counts, states, parent), *tilted)
    learn(partial(_by_move, "action and move", counts, pairs, Moves(counts, task), parent), kinds=task.n_actions)
    return poolings


def log_marginals(rows: Array, counts: Array, visits: Array, bases: Array, concentrations: Array) -> Array:
    """Return `[S·A]`: each row's Dirichlet-multinomial log likelihood, from its entries that were seen."""
    alphas = concentrations[rows] * bases
    entries = np.bincount(rows, gammaln(alphas + counts) - gammaln(alphas), len(visits)).astype(float)
    seen = np.flatnonzero(np.bincount(rows))
    entries[seen] += gammaln(concentrations[seen]) - gammaln(concentrations[seen] + visits[seen])
    return entries


def blurred(concentration: float, evidence: Array) -> Array:
    """Return the concentration around a base that is itself known from only `evidence` counts."""
    return 1 / (1 / concentration + 1 / evidence)


def _best(counts: Any, build: Callable[[Array], Pooling], kinds: int) -> tuple[float, Pooling]:
    """Return the best score and pooling, with a smoothing for each of `kinds` groups in turn: 1, or one per action."""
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
        evidence = pooling.evidence(visits)
        pooled = pooling.others(rows, columns, seen) + pooling.smoothing[pooling.groups[rows]] * parent
        scores = np.empty((len(_SMOOTHINGS), kinds))
        for score, smoothing in zip(scores, _SMOOTHINGS, strict=True):
            bases = (pooled + smoothing * parent) / (evidence[rows] + smoothing)
            by_row = log_marginals(rows, seen, visits, bases, blurred(likeness, evidence + smoothing))
            score[:] = by_row.reshape(-1, kinds).sum(axis=0)
        # A kind departs from the common choice only on clear evidence.
        scores[scores.sum(axis=1).argmax()] += _CLEAR_GAIN
        chosen = np.resize(_SMOOTHINGS[scores.argmax(axis=0)], len(pooling.smoothing))
        candidates.append((scores.max(axis=0).sum(), replace(pooling, smoothing=pooling.smoothing + chosen)))
    return max(candidates, key=lambda candidate: candidate[0])


def _even(name: str, groups: Array, support: Any) -> Pooling:
    table = _tidy(normalised(sparse.csr_array(support)))
    return Pooling(name, groups, table, np.zeros(len(groups)), np.zeros(table.shape[0]))


def _endings(counts: Any, ends: Array, continuing: Pooling) -> Pooling:
    """Pool how often each ending happens. Values hinge on these few rates, so they are never smoothed away."""
    totals = counts.sum(axis=0) + 4 / len(ends)
    table, rest = sparse.csr_array((totals * ends)[None]), np.array([totals @ (1 - ends)])
    return Pooling("endings", continuing.groups, table, continuing.own, rest, continuing)


def _by_group(name: str, counts: Any, groups: Array, parent: Pooling, weights: Array) -> Pooling:
    table = _summed(counts, groups, weights)
    return Pooling(name, groups, table, weights, np.zeros(table.shape[0]), parent)


def _by_state_and_action(counts: Any, task: Task, doubt: float, parent: Pooling, weights: Array) -> Pooling:
    """Pool by state, allowing for how much likelier each action makes each successor in the other states.

    So a treatment that halves a risk everywhere is not averaged with those that do not. `doubt` is the number of
    imaginary steps that say that it makes no difference.
    """
    seen = counts.toarray().reshape(*task.shape, -1)
    visits = seen.sum(axis=2, keepdims=True)
    expected = visits * seen.sum(axis=1, keepdims=True) / np.maximum(visits.sum(axis=1, keepdims=True), 1)
    ratios = (seen.sum(axis=0) - seen + doubt) / (expected.sum(axis=0) - expected + doubt)
    weighted = seen * weights.reshape(visits.shape)
    others, tilted = (np.maximum(each.sum(axis=1, keepdims=True) - each, 0) for each in (weighted, weighted / ratios))
    tilted *= ratios
    tilted *= others.sum(axis=2, keepdims=True) / np.maximum(tilted.sum(axis=2, keepdims=True), 1e-9)
    table, nothing = _tidy(tilted.reshape(counts.shape)), np.zeros(len(weights))
    return Pooling("state and action", np.arange(len(weights)), table, nothing, nothing, parent)


def _by_move(name: str, counts: Any, groups: Array, moves: Moves, parent: Pooling, weights: Array) -> Pooling:
    table, rest = moves.pool(_summed(counts, groups, weights))
    return Pooling(name, groups, _tidy(table), np.zeros(len(groups)), rest, parent)


def _summed(counts: Any, groups: Array, weights: Array) -> Any:
    return _tidy(sparse.csr_array((weights, (groups, np.arange(len(groups))))) @ counts)


def _tidy(table: Any) -> Any:
    table = sparse.csr_array(table, copy=True)
    table.sum_duplicates()
    table.eliminate_zeros()
    return table
