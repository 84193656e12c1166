"""Bases that use the states' coordinates, or the outcomes that the task declares."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from itl_gym.core import Task
from itl_gym.core.arrays import Array, entry_rows
from itl_gym.inference.priors.bases import MAX_ENTRIES, Base, lent


def same_move(counts: Any, task: Task) -> Base | None:
    """An action makes the same moves everywhere: the task's own outcomes, or displacements in the coordinates."""
    if task.successors is not None:
        landings = task.successors.reshape(counts.shape[0], -1)
    elif task.coordinates is not None:
        landings = _commonest_moves(counts, task)
    else:
        return None
    steps, weights = lent(counts, 100)
    n_moves, rows = landings.shape[1], entry_rows(steps)
    actions, matches = rows % task.n_actions, landings[rows] == steps.indices[:, None]
    by_action = sparse.csr_array((steps.data, (actions, np.arange(steps.nnz))), (task.n_actions, steps.nnz))
    pooled = np.ones((task.n_actions, n_moves))
    for _ in range(5):  # a step that several moves explain, such as staying put at a wall, is shared between them
        shares = matches * pooled[actions]
        pooled = by_action @ (shares / np.maximum(shares.sum(axis=1, keepdims=True), 1e-300))
    pairs, moves = np.nonzero((landings >= 0) & np.tile(pooled > 0, (task.n_states, 1)))
    sources = pairs % task.n_actions * n_moves + moves
    return _table(pairs, landings[pairs, moves], pooled.ravel()[sources], sources, counts.shape, weights)


def nearby_moves(counts: Any, task: Task) -> Base | None:
    """An action makes the moves that it makes in nearby states."""
    if task.coordinates is None or task.successors is not None:
        return None
    lattice, steps = _Lattice(task), lent(counts, 30)[0]
    pairs, entries, weights = _borrowed_nearby(steps, lattice, task)
    origins, successors = entry_rows(steps) // task.n_actions, steps.indices
    moves = lattice.ranks[np.minimum(successors, task.n_states - 1)] - lattice.ranks[origins]
    ended = successors[entries] == task.n_states
    landings = np.where(ended, task.n_states, lattice.landing(pairs // task.n_actions, moves[entries]))
    sources = lattice.code(moves)[entries] + pairs % task.n_actions
    return _table(pairs, landings, weights, sources, counts.shape, 0.0)


def nearby_destinations(counts: Any, task: Task) -> Base | None:
    """An action leads to the states that it leads to from nearby ones."""
    if task.coordinates is None or task.successors is not None:
        return None
    steps = lent(counts)[0]
    pairs, entries, weights = _borrowed_nearby(steps, _Lattice(task), task)
    return Base(sparse.csr_array((weights, (pairs, steps.indices[entries])), counts.shape))


class _Lattice:
    """The states, placed by the ranks of their coordinates."""

    def __init__(self, task: Task) -> None:
        assert task.coordinates is not None
        self.ranks = np.column_stack([np.unique(axis, return_inverse=True)[1] for axis in task.coordinates.T])
        self._multipliers = np.random.default_rng(0).integers(2**62, size=self.ranks.shape[1])
        codes = self.code(self.ranks)
        self._order = np.argsort(codes)
        self._codes = codes[self._order]

    def code(self, places: Array) -> Array:
        """Return a hash of each place or move, `[..., D]`."""
        return places @ self._multipliers

    def landing(self, states: Array, moves: Array) -> Array:
        """Return where moves lead. They stop at the edge of the map, and stay put if no state is there."""
        codes = self.code(np.clip(self.ranks[states] + moves, 0, self.ranks.max(axis=0)))
        found = np.minimum(np.searchsorted(self._codes, codes), len(self._codes) - 1)
        return np.where((self._codes[found] == codes) & moves.any(axis=-1), self._order[found], states)


def _commonest_moves(counts: Any, task: Task) -> Array:
    """Return `[S·A, moves]`: where each of its action's commonest displacements leads a pair; -1 past the last."""
    lattice, steps = _Lattice(task), counts[:, :-1].tocoo()
    states, actions = np.divmod(steps.row, task.n_actions)
    moves = lattice.ranks[steps.col] - lattice.ranks[states]
    most = int(np.clip(MAX_ENTRIES // max(counts.shape[0], counts.nnz), 5, 100))
    landings, widest = np.full((*task.shape, most), -1), 1
    for action in np.unique(actions):
        made = moves[actions == action]
        _, first, times = np.unique(lattice.code(made), return_index=True, return_counts=True)
        commonest = made[first[np.argsort(-times, kind="stable")[:most]]]
        landings[:, action, : len(commonest)] = lattice.landing(np.arange(task.n_states)[:, None], commonest)
        widest = max(widest, len(commonest))
    return landings[:, :, :widest].reshape(-1, widest)


def _borrowed_nearby(steps: Any, lattice: _Lattice, task: Task) -> tuple[Array, Array, Array]:
    """Return each pair that borrows, which entry of `steps` it borrows, and with what weight.

    Each state lends to its nearest neighbours, by a Gaussian kernel as wide as the usual distance to the nearest.
    """
    origins, actions = np.divmod(entry_rows(steps), task.n_actions)
    lenders, which = np.unique(origins, return_inverse=True)
    n_neighbours = min(int(np.clip(MAX_ENTRIES // max(steps.nnz, 1), 2, 24)) + 1, task.n_states)
    distances, neighbours = KDTree(lattice.ranks).query(lattice.ranks[lenders], list(range(1, n_neighbours + 1)))
    nearest = distances.min(axis=1, where=distances > 0, initial=np.inf)
    usual = np.median(nearest) if len(nearest) else 1.0
    kernel = np.exp(np.minimum(1 - (distances / usual) ** 2, 0) / 2) * (neighbours != lenders[:, None])
    entries, ranks = np.nonzero((kernel > 0.02)[which])
    lender = which[entries]
    return (
        neighbours[lender, ranks] * task.n_actions + actions[entries],
        entries,
        kernel[lender, ranks] * steps.data[entries],
    )


def _table(pairs: Array, landings: Array, steps: Array, sources: Array, shape: tuple, own: Array | float) -> Base:
    """Return the base of some entries. Where several land in one state, the first one's source stands for all."""
    keys, first, which = np.unique(pairs * shape[1] + landings, return_index=True, return_inverse=True)
    layout = keys % shape[1], np.searchsorted(keys // shape[1], np.arange(shape[0] + 1))
    table, sources = (sparse.csr_array((data, *layout), shape) for data in (np.bincount(which, steps), sources[first]))
    return Base(table, own=own, sources=sources)
