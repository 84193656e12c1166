"""Models read from other projects' environments."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete
from scipy import sparse

from itl_gym.core.arrays import Array
from itl_gym.core.rewards import Rewards
from itl_gym.core.task import Task
from itl_gym.core.transitions import Transitions

Parts = tuple[Task, Transitions, Rewards | None]
DEFAULT_DISCOUNT = 0.99


class UnknownModelError(ValueError):
    """An environment does not publish its dynamics."""


def discrete_spaces(env: Any) -> tuple[tuple[int, int], tuple[int, int]]:
    """Return the numbers of states and actions, then the first observation and first action."""
    states = getattr(env, "single_observation_space", env.observation_space)
    actions = getattr(env, "single_action_space", env.action_space)
    if not isinstance(states, Discrete) or not isinstance(actions, Discrete):
        raise ValueError(f"both spaces must be Discrete, but observations are {states} and actions {actions}")
    return (int(states.n), int(actions.n)), (int(states.start), int(actions.start))


def read_model(env: Any) -> Parts:
    """Return the task and dynamics of an unwrapped environment, and its rewards if the task withholds them."""
    if isinstance(dynamics := getattr(env, "dynamics", None), Mapping) and "tx_mat" in dynamics:
        return sepsis_model(dynamics)
    # Taxi's fickle passenger changes destination outside the table.
    if not hasattr(env, "P") or getattr(env, "fickle_passenger", False):
        raise UnknownModelError(f"{type(env).__name__} does not publish its whole dynamics as a `P` table")
    return _toy_text_model(env)


def sepsis_model(arrays: Mapping[str, Array]) -> Parts:
    """Return the model in ICU-Sepsis's arrays. Its last three states are death, survival and an end."""
    dense = arrays["tx_mat"]
    n_states, n_actions, _ = dense.shape
    rewards = Rewards(np.zeros((n_states, n_actions)), np.append(arrays["r_mat"][0, 0], 0))
    terminal = range(n_states - 3, n_states)
    task = Task(n_states, n_actions, rewards, discount=1, initial=arrays["d_0"], terminal=terminal)
    # Most of a state's actions have the same row, so each distinct row is stored once, as a base.
    rows = dense.reshape(-1, n_states)
    first_seen: dict[bytes, int] = {}
    firsts, bases = np.unique(
        [first_seen.setdefault(row.tobytes(), i) for i, row in enumerate(rows)], return_inverse=True
    )
    weights = sparse.csr_array((np.ones(len(rows)), bases, np.arange(len(rows) + 1)))
    lists = sparse.csr_array((len(rows), n_states + 1))
    return task, Transitions.from_parts(lists, weights, np.pad(rows[firsts], ((0, 0), (0, 1)))), None


def _toy_text_model(env: Any) -> Parts:
    shape, offsets = discrete_spaces(env)
    n_states, n_actions = shape
    outcomes = np.array(
        [
            (state * n_actions + action, *outcome)
            for state in range(n_states)
            for action in range(n_actions)
            for outcome in env.P[state + offsets[0]][action + offsets[1]]
            if outcome[0] != 0
        ],
        dtype=float,
    )
    pairs, successors = outcomes[:, 0].astype(int), outcomes[:, 2].astype(int) - offsets[0]
    chances, rewards, ends = outcomes[:, 1], outcomes[:, 3], outcomes[:, 4] > 0
    initial = getattr(env, "initial_state_distrib", None)

    # A state is terminal if every step into it ends the episode. Other endings go to the hidden sink.
    terminal = np.bincount(successors[ends], minlength=n_states) > 0
    terminal[successors[~ends]] = False
    terminal &= ~terminal.all() if initial is None else np.asarray(initial) == 0
    successors = np.where(ends & ~terminal[successors], n_states, successors)
    live = ~terminal[pairs // n_actions]
    pairs, successors, chances, rewards = pairs[live], successors[live], chances[live], rewards[live]

    matrix = sparse.coo_array((chances, (pairs, successors)), shape=(n_states * n_actions, n_states + 1))
    public = exact_rewards(pairs, successors, rewards, shape)
    task = Task(*shape, public, discount=DEFAULT_DISCOUNT, initial=initial, terminal=terminal, offsets=offsets)
    means = np.bincount(pairs, chances * rewards, n_states * n_actions).reshape(shape)
    return task, Transitions.from_sparse(matrix, *shape), None if public else Rewards.of(means, shape)


def exact_rewards(pairs: Array, successors: Array, rewards: Array, shape: tuple[int, int]) -> Rewards | None:
    """Return rewards that the next state alone, or else the pair alone, determines. None if neither does."""
    values, counts = np.unique(rewards, return_counts=True)
    usual = values[counts.argmax()]
    arrival = np.full(shape[0] + 1, usual)
    arrival[successors] = rewards
    if np.array_equal(arrival[successors], rewards):
        return Rewards(np.full(shape, usual), arrival - usual)
    pair = np.full(shape, usual)
    pair.flat[pairs] = rewards
    return Rewards.of(pair, shape) if np.array_equal(pair.flat[pairs], rewards) else None
