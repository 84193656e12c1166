"""Pooling steps by their displacement, wherever they start."""

from typing import Any

import numpy as np
from scipy import sparse

from itl_gym.core import Task
from itl_gym.core.arrays import Array

MAX_MOVES = 12
"""Displacements pooled for each kind of row; rarer ones are left to the parent distribution."""


class Moves:
    """The moves that rows of each kind make. Row `s·kinds + k` of `counts` is of kind k and starts in state s.

    Moves are the task's own outcomes or, failing those, the commonest displacements in its coordinates.
    States without coordinates lie on a line in their own order, and a move off the map stays put.
    """

    def __init__(self, counts: Any, task: Task) -> None:
        self.n_kinds = counts.shape[0] // task.n_states
        if task.successors is None:
            self.landings, self.trusted = _common_moves(counts, task, self.n_kinds)
        else:
            self.landings, self.trusted = task.successors.reshape(counts.shape[0], -1), np.array(True)

    def pool(self, counts: Any) -> tuple[Any, Array]:
        """Return where the other rows' steps would lead from each row, and their count that no move explains."""
        n_rows, n_moves = self.landings.shape
        entries, kinds = counts.tocoo(), np.arange(n_rows) % self.n_kinds
        mass = sparse.csr_array((entries.data, (entries.row, np.arange(counts.nnz))), (n_rows, counts.nnz))
        matches = self.landings[entries.row] == entries.col[:, None]
        pooled = np.ones((self.n_kinds, n_moves))
        for _ in range(4):  # a step that stayed put at a wall is shared between the moves that explain it
            shares = matches * (pooled[kinds[entries.row]] + 1e-9)
            credit = mass @ (shares / np.maximum(shares.sum(axis=1, keepdims=True), 1e-300))
            pooled = credit.reshape(-1, self.n_kinds, n_moves).sum(axis=0)
        others = np.maximum(pooled[kinds] - credit, 0) * self.trusted
        starts = np.arange(0, others.size + 1, n_moves)
        totals = counts.sum(axis=1)
        rest = np.bincount(kinds, totals)[kinds] - totals - others.sum(axis=1)
        return sparse.csr_array((others.ravel(), self.landings.ravel(), starts), counts.shape), np.maximum(rest, 0)


def _common_moves(counts: Any, task: Task, n_kinds: int) -> tuple[Array, Array]:
    """Return `[rows, moves]`: where each common move leads, and whether it is common without that row's help."""
    places = np.arange(task.n_states)
    if task.coordinates is not None:
        ranks = np.array([np.unique(axis, return_inverse=True)[1] for axis in task.coordinates.T])
        if np.prod(2.0 * ranks.max(axis=1) + 1) < 2**62:
            places = np.ravel_multi_index(tuple(ranks), 2 * ranks.max(axis=1) + 1)
    entries = counts[:, :-1].tocoo()
    states, kinds = np.divmod(entries.row, n_kinds)
    steps = places[entries.col] - places[states]
    moves, margins = np.zeros((2, n_kinds, MAX_MOVES + 1), int)
    for kind in range(n_kinds):
        found, times = np.unique(steps[kinds == kind], return_counts=True)
        commonest = np.argsort(-times, kind="stable")[: MAX_MOVES + 1]
        moves[kind, : len(commonest)], margins[kind, : len(commonest)] = found[commonest], times[commonest]
    margins -= margins[:, -1:]
    n_moves = max(1, int(margins.any(axis=0).sum()))
    moves, margins = moves[:, :n_moves], margins[:, :n_moves]
    own = np.zeros((counts.shape[0], n_moves), int)
    np.add.at(own, entries.row, moves[kinds] == steps[:, None])

    order, targets = np.argsort(places), places[:, None, None] + moves
    nearest = order[np.minimum(np.searchsorted(places, targets, sorter=order), task.n_states - 1)]
    landings = np.where(places[nearest] == targets, nearest, np.arange(task.n_states)[:, None, None])
    return landings.reshape(own.shape), np.tile(margins, (task.n_states, 1)) > own
