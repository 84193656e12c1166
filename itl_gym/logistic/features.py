"""Sparse features for the logistic models, among them those of Xu et al. (2020, section 6.2)."""

from itertools import product
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from itl_gym.core import FiniteMDP, Task
from itl_gym.core.arrays import Array
from itl_gym.logistic.logit import check_size
from itl_gym.planning import solve

REACH = 5.0
"""The distance at which a bump, by then 4e-6 of its height, is cut to 0."""
MAX_BUMPS_IN_REACH = 81


def bumps(points: Array, centres: Array) -> Any:
    """Return a sparse `[points, centres]`: the Gaussian exp(-‖point - centre‖² / 2) / √(2π) of section 6.2."""
    nearest = range(1, min(len(centres), MAX_BUMPS_IN_REACH) + 1)
    check_size(entries=len(points) * len(nearest))
    distances, columns = KDTree(centres).query(points, nearest, distance_upper_bound=REACH)
    near = np.isfinite(distances)
    heights = np.exp(-(distances[near] ** 2) / 2) / np.sqrt(2 * np.pi)
    return sparse.csr_array((heights, (np.nonzero(near)[0], columns[near])), shape=(len(points), len(centres)))


def move_features(moves: Array) -> Any:
    """Return ψ of section 6.2 for one action: bumps on the displacements {-1, 0, 1}ᴰ; past 3-D, on the axes only."""
    size = moves.shape[1]
    axes = np.vstack([np.zeros(size), np.eye(size), -np.eye(size)])
    return bumps(moves, np.array(list(product((-1, 0, 1), repeat=size))) if size <= 3 else axes)


def expected_features(model: FiniteMDP, state_features: Any) -> Any:
    """Return φ of section 6.2, a sparse `[S·A, F]`: the mean features of the listed next states of each pair."""
    lists = model.transitions.matrix[: model.transitions.n_pairs, : model.task.n_states]
    state_features = sparse.csr_array(state_features)
    widths = (lists != 0) @ np.diff(state_features.indptr).astype(float)
    check_size(entries=np.minimum(widths, state_features.shape[1]).sum())
    return lists @ state_features


def policy_features(model: FiniteMDP) -> Any:
    """Return a sparse `[S·A, n]`, from an estimated model and whatever its task says about the states."""
    task, blocks = model.task, []
    states, actions = np.divmod(np.arange(task.n_states * task.n_actions), task.n_actions)
    if task.coordinates is not None:
        places = in_steps(task.coordinates)
        representatives = np.unique(np.floor(places / 2 + 1e-9), axis=0, return_index=True)[1]  # on a grid, even points
        blocks += [expected_features(model, bumps(places, places[representatives]))]
    if task.features is not None:
        described = sparse.csr_array(in_unit_range(task.features))
        blocks += [expected_features(model, described), crossed(actions, described, states), indicators(actions)]
    if not blocks:
        q = np.where(task.active, solve(model).q, np.nan)
        gaps = np.nan_to_num(np.fmax.reduce(q, axis=1, keepdims=True) - q, posinf=0).reshape(-1, 1)
        blocks = [sparse.csr_array(in_unit_range(gaps)), indicators(actions), sparse.eye_array(len(actions))]
    return sparse.hstack(blocks, format="csr")


def given_features(values: Any, shape: tuple[int, ...], name: str) -> Any:
    """Return a user's dense `[*shape, F]` or sparse `[∏ shape, F]` features as the latter, or raise."""
    rows = int(np.prod(shape))
    values = values if sparse.issparse(values) else np.asarray(values, dtype=float)
    if values.shape[:-1] not in (shape, (rows,)) or not values.shape[-1]:
        wanted = ", ".join(map(str, shape))
        raise ValueError(f"{name} must have shape ({wanted}, features) or ({rows}, features), not {values.shape}")
    check_size(entries=values.size)
    table = sparse.csr_array(values.reshape(rows, -1), dtype=float)
    if (bad := ~np.isfinite(table.data)).any():
        row = np.searchsorted(table.indptr, bad.argmax(), side="right") - 1
        place = ", ".join(map(str, (*np.unravel_index(row, shape), table.indices[bad.argmax()])))
        raise ValueError(f"{name}[{place}] is {table.data[bad.argmax()]}")
    return table


def indicators(keys: Array, where: Array | None = None) -> Any:
    """Return a sparse `[rows, distinct keys]` with a 1 under each row's key, in the rows of the mask `where`."""
    rows = np.arange(len(keys)) if where is None else np.flatnonzero(where)
    distinct, columns = np.unique(keys[rows], return_inverse=True)
    return sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=(len(keys), len(distinct)))


def crossed(keys: Array, table: Any, rows: Array) -> Any:
    """Return `table[rows]`, with a block of columns of its own for each key."""
    check_size(entries=np.diff(table.indptr)[rows].sum())
    picked, width = table[rows].tocoo(), table.shape[1]
    columns = keys[picked.row] * width + picked.col
    return sparse.csr_array((picked.data, (picked.row, columns)), shape=(len(rows), (keys.max() + 1) * width))


def in_steps(coordinates: Array) -> Array:
    """Return coordinates from 0, in units of the usual distance between neighbouring states."""
    distinct = np.unique(coordinates, axis=0)
    return (coordinates - distinct.min(axis=0)) / np.median(KDTree(distinct).query(distinct, [2])[0])


def in_unit_range(values: Array) -> Array:
    """Return each column scaled to [0, 1], as section 2 assumes, so that one penalty suits them all."""
    ranges = np.ptp(values, axis=0)
    return (values - values.min(axis=0)) / np.where(ranges > 0, ranges, 1)


def state_geometry(task: Task) -> Array | None:
    """Return `[S, D]` points whose distances say which states are alike, if the task has any."""
    if task.coordinates is not None:
        return in_steps(task.coordinates)
    return None if task.features is None else in_unit_range(task.features)
