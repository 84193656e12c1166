"""Signs that episodes ended where a log does not say so. Reading them as cut off would change the advice."""

import numpy as np
from scipy.special import bdtrc

from itl_gym.core.arrays import Array
from itl_gym.io.cells import Table
from itl_gym.io.labels import joined
from itl_gym.io.logs.rows import Rows, of_next
from itl_gym.io.wording import listing

CHANCE = 1e-4
"""How seldom a sign must arise by chance, if last rows were like the others."""

ANSWERS = (
    "give --last-rows 'ended' if every last row ends its episode, 'early' if those before the log's last period do,"
    " or 'cut' if recording only stopped (last_rows= in Python)"
)


def dead_ends(rows: Rows, terminal: Array, table: Table) -> Array:
    """Return a mask of the states that plainly are terminal, and raise at others where episodes keep stopping."""
    size, times = len(terminal), np.ones(len(rows.states)) if rows.weights is None else np.nan_to_num(rows.weights)
    acts = (rows.states >= 0) & (True if rows.actions is None else rows.actions >= 0)
    if rows.next_states is None:
        last = np.diff(np.zeros(len(acts)) if rows.episodes is None else rows.episodes, append=-1) != 0
        stops, leaves = np.where(last, rows.states, -1), acts & ~last
    else:
        stops, leaves = rows.next_states, acts & (rows.next_states >= 0)
    stopped = np.bincount(stops + 1, times, size + 1)[1:]
    never_left = (np.bincount(rows.states[leaves], minlength=size) == 0) & ~terminal
    dead = never_left & (min(0.5, float(np.mean(stops >= 0))) ** stopped * never_left.sum() < CHANCE)
    if not dead.any():
        return dead
    names = listing([joined(rows.state_labels[state]) for state in np.flatnonzero(dead)])
    there = (stops >= 0) & dead[stops]
    if (
        rows.next_states is not None
        or stopped[~dead & ~terminal].any()
        or (rows.actions is not None and acts[there].any())
    ):
        raise ValueError(
            f"{rows.place(table, there)}: episodes stop in the state {names}, which no step leaves;"
            f" name it with --terminal if they end there, or {ANSWERS}"
        )
    table.notes.append(f"Taken as terminal, since every episode stops there and no step leaves: {names}.")
    return dead


def check_lost_rewards(rows: Rows, rewards: Array, kept: Array, lost: Array, table: Table) -> None:
    """Raise if the last rows, which would be dropped, hold rewards unlike those of the steps that are kept."""
    if not (lost.any() and kept.any()):
        return
    low, high = np.quantile(rewards[kept], [0.05, 0.95])
    odds = 3 * lost.sum() / kept.sum()  # last rows may be odd three times as often as others
    for odd in (rewards < low - (high - low) / 2, rewards > high + (high - low) / 2):
        count = np.sum(odd & lost)
        is_sudden = count > 5 * np.sum(odd & kept & of_next(lost))  # a trend shows in the rows before too
        if is_sudden and bdtrc(count - 1, count + np.sum(odd & kept), odds / (1 + odds)) < CHANCE:
            row = (odd & lost).argmax()
            raise ValueError(
                f"{table.place(rows.positions[row])}: {count:,} last rows have rewards unlike the rest, such as"
                f" {rewards[row]:g}, which are lost unless those rows end their episodes; {ANSWERS}"
            )
