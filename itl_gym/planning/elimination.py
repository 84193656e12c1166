"""Exact solves by banded elimination without subtraction (Grassmann, Taksar and Heyman 1985).

Each pivot is the sum of the probabilities of leaving a state, never one minus that of staying. So results
keep their precision at discounts near 1 and on chains that are almost decomposable.
"""

from typing import NamedTuple

import numpy as np

from itl_gym.core import Transitions
from itl_gym.core.arrays import Array
from itl_gym.core.compiled import inlined, int64, kernel, uint64
from itl_gym.planning.bellman import Model, Plan, adopt, backup

SMALLEST_PIVOT = 1e-150


class Band(NamedTuple):
    """Room for a system whose entry (i, j), for |i - j| <= `width`, is `entries[i·stride + j + width]`."""

    entries: Array
    exits: Array
    width: int
    stride: int


def new_band(n_states: int, width: int) -> Band:
    stride = min(2 * width, n_states)
    return Band(np.zeros(n_states * (stride + 1) + width), np.zeros(n_states), width, stride)


def suits_elimination(transitions: Transitions, *, as_last_resort: bool = False) -> bool:
    """Return whether an exact solve costs no more than some dozens of backups, or else than a general sparse solve."""
    if transitions.n_bases:
        return False
    work = transitions.n_states * transitions.bandwidth**2
    if as_last_resort and work <= 2e7:
        return True
    is_dense = transitions.n_states > 100 and len(transitions.data) > transitions.n_pairs * 50
    return not is_dense and work <= max(50 * len(transitions.data), 1_000_000)


@kernel
def policy_iteration(model: Model, plan: Plan, band: Band) -> None:
    """Make `plan` optimal, starting from its values. The model has no bases and a discount below 1."""
    backup(model, plan, int64(0))
    adopt(plan)
    backup(model, plan, int64(0))
    for step in range(1000 + 10 * len(plan.actions)):  # each step strictly improves; a few are usual
        load(model, plan.actions, band, plan.values)
        eliminate(band, plan.values)
        _substitute(band, plan.values)
        if backup(model, plan, 1 - 2 * (step % 2)) == 0:
            return


@kernel
def load(model: Model, actions: Array, band: Band, rewards: Array) -> None:
    """Fill `band` with the discounted chain of `actions`, and `rewards` with their rewards."""
    n_states, n_actions = model.allowed.shape
    for k in range(len(band.entries)):
        band.entries[k] = 0.0
    for state in range(n_states):
        row = state * n_actions + actions[state]
        start, stop = uint64(model.indptr[row]), uint64(model.indptr[row + 1])
        band.exits[state] = 1 - model.discount if start < stop else 1.0
        if start < stop and model.indices[stop - uint64(1)] == n_states:
            stop -= uint64(1)
            band.exits[state] += model.discount * model.data[stop]
        origin = _origin(band, state)
        for k in range(start, stop):
            band.entries[origin + model.indices[k]] = model.discount * model.data[k]
        rewards[state] = model.rewards[state, actions[state]]


@kernel
def eliminate(band: Band, right: Array) -> None:
    """Remove the states in order. Multipliers stay below the diagonal, and inverse pivots on it."""
    n_states, entries = len(band.exits), band.entries
    for k in range(n_states):
        pivot_row, first, stop = (
            _origin(band, k),
            uint64(k + 1),
            uint64(min(n_states, k + band.width + 1)),
        )
        pivot = band.exits[k]
        for j in range(first, stop):
            pivot += entries[pivot_row + j]
        inverse = 1 / max(pivot, SMALLEST_PIVOT)
        entries[pivot_row + uint64(k)] = inverse
        for i in range(first, stop):
            row = _origin(band, i)
            share = entries[row + uint64(k)] * inverse
            entries[row + uint64(k)] = share
            if share != 0:
                band.exits[i] += share * band.exits[k]
                right[i] += share * right[k]
                for j in range(first, stop):
                    entries[row + j] += share * entries[pivot_row + j]


@kernel
def stationary(band: Band, mass: Array) -> None:
    """Fill `mass` with the unnormalised stationary distribution of an eliminated irreducible chain."""
    n_states = len(mass)
    mass[n_states - 1] = 1.0
    for k in range(n_states - 2, -1, -1):
        total = 0.0
        for i in range(k + 1, min(n_states, k + band.width + 1)):
            total += mass[i] * band.entries[_origin(band, i) + uint64(k)]
        mass[k] = total
        if total > 1e100:
            for i in range(k, n_states):
                mass[i] /= total


@inlined
def _substitute(band: Band, values: Array) -> None:
    n_states = len(band.exits)
    for k in range(n_states - 1, -1, -1):
        row, total = _origin(band, k), values[k]
        for j in range(uint64(k + 1), uint64(min(n_states, k + band.width + 1))):
            total += band.entries[row + j] * values[j]
        values[k] = total * band.entries[row + uint64(k)]


@inlined
def _origin(band: Band, row: int) -> int:
    return uint64(int64(row) * band.stride + band.width)
