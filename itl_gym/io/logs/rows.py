"""The rows of a log as numbers, in order of episode and time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from itl_gym.core.arrays import Array
from itl_gym.io.cells import Table, flags, numbers, spread
from itl_gym.io.labels import Parts, check_discrete, joined, look_up, read_episodes, read_labels
from itl_gym.io.limits import MAX_ACTIONS, MAX_STATES
from itl_gym.io.logs.columns import STEP_WEIGHT, Columns
from itl_gym.io.logs.order import order_rows, skipped_periods, without_repeats
from itl_gym.io.logs.times import as_floats

ONLY_ACTION = "none"
"""The label of the one action of a log that has no action column."""


@dataclass(frozen=True, eq=False)
class Rows:
    """One entry per row but exact repeats. A missing label is -1, a missing number NaN, and a missing column None.

    Attributes:
        positions: Where each row is in its table.
        skipped: How many periods of a regular calendar pass unseen before the next row.
        weighting: "tally" or "sampling"; None if there are no weights, or they are taken as they are.
        state_labels, action_labels: The label for each number, in no particular order.
    """

    positions: Array
    times: Array | None
    skipped: Array
    episodes: Array | None
    states: Array
    actions: Array | None
    next_states: Array | None
    rewards: Array | None
    terminated: Array | None
    truncated: Array | None
    propensities: Array | None
    weights: Array | None
    weighting: str | None
    state_labels: list[Parts]
    action_labels: list[Parts]

    def place(self, table: Table, mask: Array) -> str:
        """Name the first of some rows, for a message."""
        return table.place(self.positions[mask.argmax()])


def stray_rows(table: Table, columns: Columns) -> Array:
    """Return a mask of rows that are no part of the log: totals, footnotes, and repeats of the header."""
    frame = table.frame
    stateless = frame[columns["state"]].isna().all(axis=1)
    stray = (stateless & frame[columns["episode"] + columns["time"]].isna().any(axis=1)).to_numpy()
    if columns["next_state"] and not columns["episode"]:
        is_total = frame[columns["state"][0]].isin(["Total", "TOTAL", "total", "Grand Total", "All"])
        stray = stray | (is_total & frame[columns["next_state"] + columns["action"]].isna().all(axis=1)).to_numpy()
    repeats = np.full(len(table), table.is_typed and len(frame.columns) > 1)
    for name in frame.columns:
        if repeats.any():
            repeats &= frame[name].isin([name, name.title(), name.upper()]).to_numpy()
    return stray | repeats


def read_rows(
    table: Table, columns: Columns, time_format: str | None, period: float | str | None, horizon: int | None
) -> Rows:
    for column in columns["state"] + columns["action"]:
        check_discrete(table, column)
    states, state_labels = read_labels(table, columns["state"], MAX_STATES)
    if not state_labels:
        raise ValueError(f"no row of {table.name} has a state")
    action_labels: list[Parts] = [(ONLY_ACTION,)]
    actions = next_states = times = None
    if columns["action"]:
        actions, action_labels = read_labels(table, columns["action"], MAX_ACTIONS)
    if columns["next_state"]:
        next_states = _among(state_labels, *read_labels(table, columns["next_state"], MAX_STATES))
    rewards, propensities, weights = (
        numbers(table, columns[part][0]) if columns[part] else None for part in ("reward", "propensity", "weight")
    )
    terminated, truncated = (
        flags(table, columns[part][0]) if columns[part] else None for part in ("terminated", "truncated")
    )
    weighting = None
    if weights is not None and STEP_WEIGHT not in table:
        weighting = "sampling" if np.any(weights % 1 > 0) else "tally"

    stand_alone = not columns["episode"] and (
        horizon == 1 or bool(weighting == "tally" and columns["next_state"] and not horizon)
    )
    episodes = np.arange(len(table)) if stand_alone else read_episodes(table, columns["episode"])
    skipped = np.zeros(len(table), np.int32)
    if columns["time"]:
        order, times = order_rows(table, episodes, columns["time"][0], time_format)
        if columns["episode"] or next_states is None:  # or else equal rows may well be different steps
            order = without_repeats(table, columns["time"][0], order, episodes, times)
            skipped = skipped_periods(table, episodes[order], times[order], period if next_states is None else "visit")
    else:
        order = np.argsort(episodes, kind="stable")

    def ordered(values: Array | None, kind: type | None = None) -> Any:
        return None if values is None else np.asarray(values[order], kind)

    return Rows(
        order.astype(np.int32),
        None if times is None else as_floats(times[order]),
        skipped,
        ordered(episodes if columns["episode"] or stand_alone else None, np.int32),
        ordered(states, np.int32),
        ordered(actions, np.int32),
        ordered(next_states, np.int32),
        ordered(rewards),
        ordered(terminated),
        ordered(truncated),
        ordered(propensities),
        ordered(weights),
        weighting,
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


def of_next(values: Array, after: object = False) -> Array:
    return np.append(values[1:], np.array(after, values.dtype))


def of_previous(values: Array, before: object = False) -> Array:
    return np.append(np.array(before, values.dtype), values[:-1])
