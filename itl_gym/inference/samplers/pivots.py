"""Re-solving a model after one row changes, by rank-one updates of M = (I - γT_π)⁻¹.

Making a row the one that state s follows moves V along column s of M (Sherman and Morrison). A trial only
lists its updates, and applies them to the few columns that it needs; M itself changes if it is accepted.
"""

from typing import NamedTuple

import numpy as np

from itl_gym.core.arrays import Array
from itl_gym.core.compiled import helper, inlined, int64
from itl_gym.planning.bellman import Model, Plan, backup, choose, pair_value, row_mean


class Inverse(NamedTuple):
    """The `columns` of M, and a trial's updates: the row that each brings in and the direction that it moves V.

    `following` holds the action of each state that M and the updates so far stand for.
    """

    columns: Array
    rows: Array
    directions: Array
    following: Array


def new_inverse(n_states: int) -> Inverse:
    room = 3 * n_states + 8
    columns = np.zeros((n_states, n_states + 1))
    return Inverse(columns, np.zeros((room, 2), np.int64), np.zeros((room, n_states + 1)), np.zeros(n_states, np.int64))


@helper
def rebuild(model: Model, plan: Plan, inverse: Inverse) -> None:
    """Compute M for the plan's actions from nothing, which clears the rounding of earlier updates."""
    n_states = len(plan.actions)
    for state in range(n_states):
        for other in range(n_states):
            inverse.columns[state, other] = state == other
    for state in range(n_states):
        _pivot(model, plan, inverse, int64(0), state, plan.actions[state])
        commit(model, inverse, int64(1))
    for state in range(n_states):
        plan.values[state] = plan.q[state, plan.actions[state]]


@inlined
def resolve(model: Model, plan: Plan, trial: Plan, inverse: Inverse, state: int, action: int) -> int:
    """Make `trial` optimal, where `plan` was until one pair changed. Returns the updates made, or -1 if too many."""
    n_states, n_actions = model.allowed.shape
    for other in range(n_states):
        trial.values[other] = plan.values[other]
        trial.actions[other] = inverse.following[other] = plan.actions[other]
    updates = _pivot(model, trial, inverse, int64(0), state, action)
    for other in range(n_actions):  # the likeliest further change, checked before paying for a whole backup
        trial.q[state, other] = pair_value(model, state, other, trial.values)
    best = choose(model, trial, state)
    if best != action:
        updates = _pivot(model, trial, inverse, updates, state, best)
    while backup(model, trial, int64(0)):
        for other in range(n_states):
            if trial.actions[other] != inverse.following[other]:
                if updates == len(inverse.rows):
                    return -1
                updates = _pivot(model, trial, inverse, updates, other, trial.actions[other])
    return updates


@helper
def commit(model: Model, inverse: Inverse, updates: int) -> None:
    """Apply a trial's updates to M."""
    for state in range(len(inverse.columns)):
        _apply(model, inverse, updates, state, inverse.columns[state])


@helper
def _pivot(model: Model, plan: Plan, inverse: Inverse, updates: int, state: int, action: int) -> int:
    """Make `state` follow `action`, as update number `updates`, and return the new number of updates."""
    row, direction = state * model.allowed.shape[1] + action, inverse.directions[updates]
    for other in range(len(direction)):
        direction[other] = inverse.columns[state, other]
    _apply(model, inverse, updates, state, direction)
    scale = 1 / (direction[state] - model.discount * row_mean(model, row, direction))
    advantage = pair_value(model, state, action, plan.values) - plan.values[state]
    for other in range(len(direction)):
        direction[other] *= scale
        plan.values[other] += advantage * direction[other]
    inverse.rows[updates, 0], inverse.rows[updates, 1] = state, row
    plan.actions[state] = inverse.following[state] = action
    return updates + 1


@inlined
def _apply(model: Model, inverse: Inverse, updates: int, index: int, column: Array) -> None:
    for update in range(updates):
        state, row, direction = inverse.rows[update, 0], inverse.rows[update, 1], inverse.directions[update]
        # M = I + γTM gives the old row's part, so only the new row is needed.
        step = model.discount * row_mean(model, row, column) - column[state] + (index == state)
        for other in range(len(column)):
            column[other] += step * direction[other]
