"""The tables that come with a log: its rewards, and the actions that each state allows."""

from dataclasses import replace

import numpy as np

from itl_gym.core import Rewards, Task
from itl_gym.core.arrays import Array
from itl_gym.io.cells import flags, numbers
from itl_gym.io.header import Request
from itl_gym.io.keyed import read_keyed
from itl_gym.io.limits import MAX_REWARD_ENTRIES, check_size
from itl_gym.io.logs.columns import Columns
from itl_gym.io.tables import Source
from itl_gym.io.wording import counted, quoted

AXES = ("state", "action", "next_state")


def read_allowed(source: Source, task: Task, columns: Columns, settings: Request) -> tuple[Array, list[str]]:
    """Return the `[S, A]` mask of allowed actions, and notes.

    A state with rows that allow actions allows only those. Any other allows all that no row forbids.
    """
    request = replace(settings, optional=["allowed"])
    keyed = read_keyed(source, task, request, "the allowed actions", {key: columns[key] for key in AXES[:2]})
    keyed.require("state", "action")
    table, states, actions = keyed.table, keyed.keys["state"], keyed.keys["action"]
    allows = flags(table, "allowed") if "allowed" in table else np.ones(len(table), bool)
    keyed.check_single(allows, "answers")
    mask = np.ones(task.shape, bool)
    mask[states[allows & (states >= 0)]] = False
    mask[states[keyed.known], actions[keyed.known]] = allows[keyed.known]
    notes = [f"Allowed actions come from {table.name}.", *keyed.notes()]
    if unlisted := len(np.setdiff1d(np.flatnonzero(~task.terminal), states)):
        notes.append(f"Every action is allowed in the {counted(unlisted, 'state')} left out of {table.name}.")
    return mask, notes


def read_rewards(source: Source, task: Task, columns: Columns, settings: Request) -> tuple[Rewards, list[str]]:
    """Return the rewards in a table by state, action, next state or any of them together, and notes."""
    request = replace(settings, required=["reward"])
    keyed = read_keyed(source, task, request, "the rewards table", {key: columns[key] for key in AXES})
    if not keyed.keys:
        keyed.require("state")
    table, known = keyed.table, keyed.known
    values = numbers(table, "reward")
    table.check("reward", np.isnan(values), "gives no reward")
    keyed.check_single(values, "rewards")

    sizes = (task.n_states, task.n_actions, task.n_states)
    if "next_state" in keyed.keys and len(keyed.keys) > 1:
        check_size(table.name, int(np.prod(sizes)), MAX_REWARD_ENTRIES, "possible steps to give a reward for")
    listed = np.full([size if key in keyed.keys else 1 for key, size in zip(AXES, sizes, strict=True)], np.nan)
    listed[tuple(keyed.keys[key][known] if key in keyed.keys else 0 for key in AXES)] = values[known]
    notes = [f"Rewards come from {table.name}, by {' and '.join(keyed.keys).replace('_', ' ')}."]
    notes += keyed.notes()
    if "next_state" in keyed.keys:
        if np.isnan(listed).any():
            notes.append(f"Steps that {table.name} does not list earn 0.")
        listed = np.nan_to_num(listed)
        if len(keyed.keys) == 1:
            return Rewards(np.zeros(task.shape), np.append(listed, 0)), notes
        return Rewards(np.zeros(task.shape), np.zeros(task.n_states + 1), np.broadcast_to(listed, sizes)), notes

    pair = np.broadcast_to(listed[:, :, 0], task.shape)
    if (missing := np.isnan(pair) & task.active).any():
        state, action = np.argwhere(missing)[0]
        names = {"state": task.state_name(state), "action": task.action_name(action)}
        place = ", ".join(f"{key} {quoted(names[key])}" for key in keyed.keys)
        raise ValueError(f"{table.name} has no reward for {place}; add a row for it")
    # Nothing is done in a terminal state, so a reward by state is for getting there.
    at_ends = np.nan_to_num(pair) * (task.terminal[:, None] & ("state" in keyed.keys))
    arrival = at_ends[:, 0] * ("action" not in keyed.keys)
    if arrival.any():
        notes.append("The reward of a terminal state is earned on entering it.")
    elif at_ends.any():
        notes.append("No action is taken in a terminal state, so the rewards for doing so were not used.")
    return Rewards(np.where(task.active, pair, 0), np.append(arrival, 0)), notes
