"""One step of a model, written once for environments, recording and rollouts."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from itl_gym.core import FiniteMDP
from itl_gym.core.alias import Alias, alias_table, dense_alias_table, draw, leftover
from itl_gym.core.arrays import Array
from itl_gym.core.compiled import inlined, kernel


class Simulator(NamedTuple):
    """A model's tables for sampling. All are flat, so that one step reads the same in Python and compiled."""

    starts: Alias
    successors: Alias
    pair_rewards: Array
    arrival_rewards: Array
    table_rewards: Array
    ends: Array
    n_states: int
    n_actions: int


_simulators: WeakKeyDictionary[FiniteMDP, Simulator] = WeakKeyDictionary()


def simulator(mdp: FiniteMDP) -> Simulator:
    """Return a model's simulator, which is built once."""
    if mdp not in _simulators:
        task, transitions, rewards = mdp.task, mdp.transitions, mdp.rewards
        _simulators[mdp] = Simulator(
            dense_alias_table(task.initial[None]),
            alias_table(transitions.indptr, transitions.indices, transitions.data),
            rewards.pair.flatten(),
            rewards.arrival.copy(),
            np.zeros(0) if rewards.table is None else rewards.table.flatten(),
            np.append(task.terminal, True),
            *task.shape,
        )
    return _simulators[mdp]


@inlined
def advance(world: Simulator, state: int, action: int, uniform: float) -> tuple[int, float, bool]:
    """Return the next state, the reward and whether the episode ended. An ending in the sink stays put."""
    _, successors, pair_rewards, arrival_rewards, table_rewards, ends, n_states, n_actions = world
    row = pair = state * n_actions + action
    successor = draw(successors, row, uniform)
    while successor > n_states:  # a base, which can name only earlier ones
        uniform = leftover(successors, row, uniform)
        row = n_states * n_actions + successor - n_states - 1
        successor = draw(successors, row, uniform)
    reward = pair_rewards[pair] + arrival_rewards[successor]
    if successor == n_states:
        return state, reward, True
    if len(table_rewards):
        reward += table_rewards[pair * n_states + successor]
    return successor, reward, ends[successor]


@kernel
def advance_each(
    world: Simulator, states: Array, actions: Array, uniforms: Array, rewards: Array, ended: Array
) -> None:
    """Move each of `states` one step, in place."""
    for i in range(len(states)):
        states[i], rewards[i], ended[i] = advance(world, states[i], actions[i], uniforms[i])
