"""The rows of a log as numbers, in order of episode and time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from itl_gym.core.arrays import Array
from itl_gym.io.cells import Table, flags, numbers, spread
from itl_gym.io.labels import Parts, check_discrete, joined, look_up, read_episodes, read_labels
from itl_gym.io.limits import MAX_ACTIONS, MAX_STATES
from itl_gym.io.logs.columns import Columns
from itl_gym.io.logs.times import order_rows

ONLY_ACTION = "none"
"""The label of the one action of a log that has no action column."""


@dataclass(frozen=True, eq=False)
class Rows:
    """One entry per row. A missing state or action is -1, a missing reward NaN, and a missing column None.

    Attributes:
        positions: Where each row is in its table.
        latest: Whether its time is the last in the log.
        state_labels, action_labels: The label for each number, in no particular order.
    """

    positions: Array
    latest: Array
    episodes: Array | None
    states: Array
    actions: Array | None
    next_states: Array | None
    rewards: Array | None
    terminated: Array | None
    truncated: Array | None
    state_labels: list[Parts]
    action_labels: list[Parts]


def stray_rows(table: Table, columns: Columns) -> Array:
    """Return a mask of rows that are no part of the log: totals, footnotes, and repeats of the header."""
    frame = table.frame
    stateless = frame[columns["state"]].isna().all(axis=1)
    stray = (stateless & frame[columns["episode"] + columns["time"]].isna().any(axis=1)).to_numpy()
    repeats = np.full(len(table), table.is_typed and len(frame.columns) > 1)
    for name in frame.columns:
        if repeats.any():
            repeats &= frame[name].isin([name, name.title(), name.upper()]).to_numpy()
    return stray | repeats


def read_rows(table: Table, columns: Columns, time_format: str | None) -> Rows:
    for column in columns["state"] + columns["action"]:
        check_discrete(table, column)
    states, state_labels = read_labels(table, columns["state"], MAX_STATES)
    if not state_labels:
        raise ValueError(f"no row of {table.name} has a state")
    episodes = read_episodes(table, columns["episode"])
    order, latest = order_rows(table, episodes, next(iter(columns["time"]), None), time_format)

    action_labels: list[Parts] = [(ONLY_ACTION,)]
    actions = next_states = None
    if columns["action"]:
        actions, action_labels = read_labels(table, columns["action"], MAX_ACTIONS)
    if columns["next_state"]:
        next_states = _among(state_labels, *read_labels(table, columns["next_state"], MAX_STATES))
    rewards, terminated, truncated = (
        read(table, columns[part][0])[order] if columns[part] else None
        for part, read in (("reward", numbers), ("terminated", flags), ("truncated", flags))
    )
    return Rows(
        order,
        latest,
        episodes[order] if columns["episode"] else None,
        states[order].astype(np.int32),
        None if actions is None else actions[order].astype(np.int32),
        None if next_states is None else next_states[order].astype(np.int32),
        rewards,
        terminated,
        truncated,
        state_labels,
        action_labels,
    )


def _among(known: list[Parts], codes: Array, labels: Sequence[Parts]) -> Array:
    """Return `codes` as positions in `known`, to which new labels are added."""
    positions = look_up([joined(label) for label in labels], [joined(label) for label in known])
    new = np.flatnonzero(positions < 0)
    positions[new] = len(known) + np.arange(len(new))
    known.extend(labels[i] for i in new.tolist())
    return spread(positions, codes, -1)
