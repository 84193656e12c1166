"""Models read straight off the counts."""

from typing import Any

import numpy as np
from scipy import sparse

from itl_gym.core import FiniteMDP, Task, Transitions
from itl_gym.core.arrays import Array


def possible_successors(counts: Any, task: Task) -> Array:
    """Return `[S + 1]` ones, but 0 for the hidden sink unless the log has reached it."""
    return np.append(np.ones(task.n_states), float((counts.indices == task.n_states).any()))


def feasible_lists(counts: Any, task: Task) -> Any:
    """Return a sparse `[S·A, S + 1]` of ones where a step can go. Dense unless the task lists successors."""
    possible, pairs = possible_successors(counts, task), np.flatnonzero(task.active)
    if task.successors is None:
        columns = np.tile(np.flatnonzero(possible), (len(pairs), 1))
    else:
        sink = np.full((len(pairs), int(possible[-1] and not task.lists_endings)), task.n_states)
        columns = np.hstack([task.successors[task.active], sink])
    rows = np.repeat(pairs, columns.shape[1])
    lists = sparse.csr_array((np.ones(len(rows)), (rows, columns.ravel())), shape=counts.shape)
    lists.data[:] = 1
    return lists


def normalised(rows: Any) -> Any:
    """Return a sparse matrix with each row that has any mass scaled to sum to 1."""
    sums = rows.sum(axis=1)
    return sparse.diags_array(1 / np.where(sums > 0, sums, 1)) @ rows


def smoothed_model(counts: Any, task: Task, smoothing: float) -> FiniteMDP:
    """Return the frequencies after adding `smoothing` to every feasible count. Unseen pairs are uniform."""
    if not 0 <= smoothing < np.inf:
        raise ValueError(f"smoothing must be 0 or more, not {smoothing}")
    added = np.where(counts.sum(axis=1) > 0, smoothing, 1.0)
    if task.successors is not None:
        return FiniteMDP(
            task,
            Transitions.from_sparse(
                normalised(counts + sparse.diags_array(added) @ feasible_lists(counts, task)), *task.shape
            ),
        )
    possible = possible_successors(counts, task)
    rows = normalised(sparse.hstack([counts, sparse.csr_array(added[:, None] * possible.sum())], format="csr"))
    return FiniteMDP(task, Transitions.from_parts(rows[:, :-1], rows[:, -1:], possible[None] / possible.sum()))
