"""The Bellman backup, which every planner and sampler is built on."""

from typing import NamedTuple

import numpy as np

from itl_gym.core import Transitions
from itl_gym.core.arrays import Array
from itl_gym.core.compiled import inlined, kernel, uint64

TIE = 1e-13
"""An action replaces the current one only if it is better by this share of its value, so ties never cycle."""


class Model(NamedTuple):
    """A model as the kernels see it: the arrays of `Transitions`, with `[S, A]` rewards and mask."""

    indptr: Array
    indices: Array
    data: Array
    rewards: Array
    allowed: Array
    discount: float


class Plan(NamedTuple):
    """What the kernels improve in place. `values` covers the states, the sink (always 0) and the bases."""

    values: Array
    q: Array
    actions: Array


def kernel_model(transitions: Transitions, rewards: Array, allowed: Array, discount: float) -> Model:
    """Return the kernels' view of a model."""
    indptr, indices = transitions.indptr.view(np.uint32), transitions.indices.view(np.uint32)
    rewards, allowed = np.array(rewards, float, order="C"), np.array(allowed, order="C")
    return Model(indptr, indices, transitions.data, rewards, allowed, float(discount))


def new_plan(model: Model) -> Plan:
    """Return zero values and the first allowed action of each state."""
    n_values = len(model.allowed) + len(model.indptr) - model.allowed.size
    return Plan(np.zeros(n_values), np.zeros(model.allowed.shape), model.allowed.argmax(axis=1))


@inlined
def row_mean(model: Model, row: int, values: Array) -> float:
    """Return the expectation of `values` over a row's successors."""
    start, stop = uint64(model.indptr[uint64(row)]), uint64(model.indptr[uint64(row) + uint64(1)])
    total = 0.0
    if stop - start >= 8 and model.indices[stop - uint64(1)] - model.indices[start] < stop - start:
        first = uint64(model.indices[start])  # an unbroken run needs no look-ups, so it vectorises
        for k in range(stop - start):
            total += model.data[start + k] * values[first + k]
    else:
        while start < stop:
            total += model.data[start] * values[model.indices[start]]
            start += uint64(1)
    return total


@inlined
def pair_value(model: Model, state: int, action: int, values: Array) -> float:
    """Return r(s, a) + γ·E[V(s')]: equation 3 of Benac et al."""
    row = uint64(state) * uint64(model.allowed.shape[1]) + uint64(action)
    return model.rewards[uint64(state), uint64(action)] + model.discount * row_mean(model, row, values)


@inlined
def value_bases(model: Model, values: Array) -> None:
    """Bring the values of the shared bases up to date with those of the states."""
    n_states, n_pairs = len(model.allowed), model.allowed.size
    for base in range(len(values) - n_states - 1):
        values[n_states + 1 + base] = row_mean(model, n_pairs + base, values)


@inlined
def choose(model: Model, plan: Plan, state: int) -> int:
    """Return a state's best action by `plan.q`, which is its current one unless that is clearly beaten."""
    best = plan.actions[state]
    bar = plan.q[state, best] + TIE * abs(plan.q[state, best])
    for action in range(model.allowed.shape[1]):
        if model.allowed[state, action] and plan.q[state, action] > bar:
            best, bar = action, plan.q[state, action] + TIE * abs(plan.q[state, action])
    return best


@kernel
def backup(model: Model, plan: Plan, direction: int) -> int:
    """Compute Q from the values, make the actions greedy, and return how many of them changed.

    With `direction` 1 or -1, states are visited that way and each new value is used at once (Gauss-Seidel),
    which carries news along a chain in one pass. With 0, the values stay as they are.
    """
    n_states, n_actions = model.allowed.shape
    value_bases(model, plan.values)
    changed = 0
    for step in range(n_states):
        state = n_states - 1 - step if direction < 0 else step
        for action in range(n_actions):
            plan.q[state, action] = pair_value(model, state, action, plan.values)
        best = choose(model, plan, state)
        changed += best != plan.actions[state]
        plan.actions[state] = best
        if direction:
            plan.values[state] = plan.q[state, best]
    return changed


@kernel
def adopt(plan: Plan) -> None:
    """Set each state's value to the Q-value of its action."""
    for state in range(len(plan.actions)):
        plan.values[state] = plan.q[state, plan.actions[state]]
