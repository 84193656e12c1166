"""Modified policy iteration, which stops on a certificate and suits large or quickly mixing models."""

import numpy as np

from itl_gym.core.arrays import Array
from itl_gym.core.compiled import helper, int64, kernel
from itl_gym.planning.bellman import Model, Plan, adopt, backup, pair_value, value_bases

ROUNDING = 4e-15
DAMPING = 0.9
"""Undiscounted steps are damped, or a periodic chain would oscillate for ever."""


def iterate(model: Model, plan: Plan, tolerance: float, *, ends: bool) -> float | None:
    """Improve `plan` until its values are within `tolerance` of optimal, or as near as rounding allows.

    The bounds are MacQueen's and, at discount 1, Odoni's (Puterman 1994, sections 6.6 and 8.5).
    `ends` says whether episodes can end. Returns the gain, which means something at discount 1 only,
    or None if the sweeps that an exact solve would roughly cost did not suffice.
    """
    sweeps = 2000 + int(30 * np.sqrt(len(plan.actions)))
    gain = _iterate(model, plan, plan.values.copy(), tolerance, ends, sweeps)
    return None if np.isnan(gain) else gain


@kernel
def _iterate(model: Model, plan: Plan, spare: Array, tolerance: float, ends: bool, sweeps: int) -> float:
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
        target, most = (0.1 * (high - low), 6 * n_actions) if changed else (0.5 * goal, 200)
        if model.discount < 1:
            adopt(plan)
        sweeps -= 1 + _evaluate(model, plan, spare, target, ends, min(most, sweeps))
    return np.nan


@helper
def _evaluate(model: Model, plan: Plan, spare: Array, target: float, ends: bool, sweeps: int) -> int:
    """Back up the current actions until the changes span at most `target`. Returns the sweeps used."""
    n_states = len(plan.actions)
    values = plan.values
    # Without endings, errors common to all states cancel, but only if all states are updated together.
    updated = values if ends and model.discount < 1 else spare
    step = 1.0 if model.discount < 1 else DAMPING
    for sweep in range(sweeps):
        value_bases(model, values)
        low, high = (0.0, 0.0) if ends else (np.inf, -np.inf)
        for state in range(n_states):
            change = pair_value(model, state, plan.actions[state], values) - values[state]
            low, high = (change if change < low else low), (change if change > high else high)
            updated[state] = values[state] + step * change
        drift = 0.0 if ends or model.discount < 1 else step * low
        for state in range(n_states):
            values[state] = updated[state] - drift
        if high - low <= target:
            return sweep + 1
    return sweeps
