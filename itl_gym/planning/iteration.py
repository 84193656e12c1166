"""Modified policy iteration, which stops on a certificate and suits large or quickly mixing models.

How a policy is evaluated between improvements depends on the model:

- Where states mix quickly, what is left of the error is common to all of them, and the certificate cancels it.
  That needs all states to be updated together.
- Where steps are local, as on a grid, or where episodes end, each new value is used at once (Gauss-Seidel), going
  up and down the states. The one slow mode of the error is then removed by extrapolation.
"""

from typing import NamedTuple

import numpy as np

from itl_gym.core import Transitions
from itl_gym.core.arrays import Array
from itl_gym.core.compiled import inlined, int64, kernel, uint64
from itl_gym.planning.bellman import Model, Plan, adopt, backup, pair_value, row_mean

ROUNDING = 4e-15
DAMPING = 0.9
"""Undiscounted steps are damped, or a periodic chain would oscillate for ever."""


class Scratch(NamedTuple):
    """The current actions' one-action model, the values before a sweep, its changes, and which bases are in use."""

    chain: Model
    before: Array
    changes: Array
    used: Array


def iterate(transitions: Transitions, model: Model, plan: Plan, tolerance: float, *, ends: bool) -> float | None:
    """Improve `plan` until its values are within `tolerance` of optimal, or as near as rounding allows.

    The bounds are MacQueen's and, at discount 1, Odoni's (Puterman 1994, sections 6.6 and 8.5).
    `ends` says whether episodes can end. Returns the gain, which means something at discount 1 only,
    or None if the sweeps that an exact solve would roughly cost did not suffice.
    """
    n_states = transitions.n_states
    room = min(len(model.data), n_states * int(np.diff(model.indptr[: model.allowed.size + 1]).max()))
    rows = np.zeros(n_states + 1, np.uint32), np.empty(room, np.uint32), np.empty(room), np.empty((n_states, 1))
    chain = Model(*rows, np.ones((n_states, 1), bool), model.discount)
    scratch = Scratch(chain, np.zeros(n_states), np.zeros(n_states), np.zeros(transitions.n_bases, bool))
    local = model.discount < 1 and not transitions.n_bases and transitions.bandwidth < n_states / 4
    gain = _iterate(model, plan, scratch, tolerance, ends, local, 2000 + int(30 * n_states**0.5))
    return None if np.isnan(gain) else gain


@kernel
def _iterate(
    model: Model, plan: Plan, scratch: Scratch, tolerance: float, ends: bool, local: bool, sweeps: int
) -> float:
    n_states, n_actions = model.allowed.shape
    reach = model.discount / (1 - model.discount) if model.discount < 1 else 1.0
    while sweeps > 0:
        changed = backup(model, plan, int64(0))
        low, high, size = (0.0, 0.0, 0.0) if ends else (np.inf, -np.inf, 0.0)
        for state in range(n_states):
            best = plan.q[state, plan.actions[state]]
            low, high = min(low, best - plan.values[state]), max(high, best - plan.values[state])
            size = max(size, abs(best))
        goal = max(tolerance / reach, ROUNDING * size)
        if high - low <= goal:
            if model.discount < 1 and not ends:
                for state in range(n_states):
                    for action in range(n_actions):
                        plan.q[state, action] += reach * (low + high) / 2
            adopt(plan)
            return (low + high) / 2
        # While actions are changing, a rough evaluation is enough to show the next improvement.
        target, most = (max(0.03 * (high - low), 0.5 * goal), 10 * n_actions) if changed else (0.5 * goal, 200)
        if model.discount < 1:
            adopt(plan)
        if local and changed:
            backup(model, plan, int64(1))
            backup(model, plan, int64(-1))
        _find_used_bases(model, plan, scratch.used)
        if local or (ends and model.discount < 1):
            sweeps -= 1 + _evaluate_in_place(model, plan, scratch, target, min(most, sweeps))
        else:
            sweeps -= 1 + _evaluate_together(model, plan, scratch, target, ends, min(most, sweeps))
    return np.nan


@inlined
def _evaluate_together(model: Model, plan: Plan, scratch: Scratch, target: float, ends: bool, sweeps: int) -> int:
    """Back up the current actions until the changes span at most `target`. Returns the sweeps used."""
    n_states, values = len(plan.actions), plan.values
    step = 1.0 if model.discount < 1 else DAMPING
    for sweep in range(sweeps):
        _value_used_bases(model, values, scratch.used)
        low, high = (0.0, 0.0) if ends else (np.inf, -np.inf)
        for state in range(n_states):
            change = scratch.changes[state] = pair_value(model, state, plan.actions[state], values) - values[state]
            low, high = (change if change < low else low), (change if change > high else high)
        drift = 0.0 if ends or model.discount < 1 else low
        for state in range(n_states):
            values[state] += step * (scratch.changes[state] - drift)
        if high - low <= target:
            return sweep + 1
    return sweeps


@inlined
def _evaluate_in_place(model: Model, plan: Plan, scratch: Scratch, target: float, sweeps: int) -> int:
    """Back up the current actions until no value changes by more than `target`. Returns the sweeps used."""
    n_states, values, previous = len(plan.actions), plan.values, 0.0
    _follow(model, plan, scratch.chain)
    for sweep in range(2, sweeps + 1, 2):
        for state in range(n_states):
            scratch.before[state] = values[state]
        _value_used_bases(model, values, scratch.used)
        for step in range(uint64(n_states)):  # from both ends at once, so that neither waits on its last result
            up, down = step, uint64(n_states - 1) - step
            values[up] = pair_value(scratch.chain, up, int64(0), values)
            values[down] = pair_value(scratch.chain, down, int64(0), values)
        largest, squares, products = 0.0, 0.0, 0.0
        for state in range(n_states):
            change = values[state] - scratch.before[state]
            squares, products = squares + change * change, products + change * scratch.changes[state]
            scratch.changes[state], largest = change, abs(change) if abs(change) > largest else largest
        if largest <= target:
            return sweep
        # Two changes in the same direction start a geometric series, whose rest is added at once (Aitken).
        rate = products / previous if previous else 0.0
        if 0.3 < rate < model.discount and squares - rate * products < 0.1 * (1 - rate) ** 2 * squares:
            for state in range(n_states):
                values[state] += scratch.changes[state] * rate / (1 - rate)
            squares = 0.0
        previous = squares
    return sweeps


@inlined
def _follow(model: Model, plan: Plan, chain: Model) -> None:
    """Copy the current actions' rows side by side. Steps that stay put are solved for, which leaves V as it is."""
    end = uint64(0)
    for state in range(len(plan.actions)):
        row, start, staying = state * model.allowed.shape[1] + plan.actions[state], end, 0.0
        short = model.indptr[row + 1] - model.indptr[row] < 8  # a gap would stop a long row from vectorising
        for k in range(uint64(model.indptr[row]), uint64(model.indptr[row + 1])):
            if short and model.indices[k] == state:
                staying = model.data[k]
            else:
                chain.indices[end], chain.data[end] = model.indices[k], model.data[k]
                end += uint64(1)
        scale = 1 / (1 - model.discount * staying)
        for k in range(start, end):
            chain.data[k] *= scale
        chain.indptr[state + 1], chain.rewards[state, 0] = end, scale * model.rewards[state, plan.actions[state]]


@inlined
def _find_used_bases(model: Model, plan: Plan, used: Array) -> None:
    n_states, n_actions = model.allowed.shape
    for base in range(len(used)):
        used[base] = False
    for state in range(n_states if len(used) else 0):
        _mark_bases(model, state * n_actions + plan.actions[state], used)
    for base in range(len(used) - 1, -1, -1):
        if used[base]:
            _mark_bases(model, model.allowed.size + base, used)


@inlined
def _mark_bases(model: Model, row: int, used: Array) -> None:
    for k in range(int64(model.indptr[row + 1]) - 1, int64(model.indptr[row]) - 1, -1):
        if model.indices[k] <= len(model.allowed):
            break
        used[model.indices[k] - len(model.allowed) - 1] = True


@inlined
def _value_used_bases(model: Model, values: Array, used: Array) -> None:
    for base in range(len(used)):
        if used[base]:
            values[len(model.allowed) + 1 + base] = row_mean(model, model.allowed.size + base, values)
