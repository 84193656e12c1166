"""From ordered rows to steps: what each row leads to, what it earns, and why some rows give nothing.

A row holds a state, the action taken there, and the reward for that step. A *final row* takes no action
and closes its episode; its flag and its reward belong to the step into it.
"""

from dataclasses import dataclass

import numpy as np

from itl_gym.core.arrays import Array
from itl_gym.io.cells import Table, spread
from itl_gym.io.logs.rows import Rows
from itl_gym.io.wording import counted

REASONS = (
    "not a row of the log",
    "after the end of its episode",
    "no state",
    "a final state that no usable step leads to",
    "no action",
    "last row of an episode that was cut off, so there is no next state",
    "no next state",
    "no reward",
    "an ending in the last period, where the steps that went on have no next state; keeping it would overcount endings",
)
MANY_CUT_OFF = 30


@dataclass(frozen=True, eq=False)
class Steps:
    """One entry per row.

    Attributes:
        used: Whether the row is a transition.
        reasons: Why it was dropped, as a position in `REASONS`; -1 for transitions and final rows.
        live: Whether it comes before the end of its episode.
        acts: Whether a decision was made in it.
    """

    used: Array
    reasons: Array
    live: Array
    acts: Array
    episodes: Array
    next_states: Array
    rewards: Array | None
    terminated: Array
    truncated: Array


def link(rows: Rows, terminal: Array, table: Table) -> Steps:
    """Return the steps of a log, given a mask of the states that are named as terminal."""
    states, given = rows.states, rows.next_states
    unflagged = np.zeros(len(states), bool)
    ended, cut = (unflagged if flags is None else flags for flags in (rows.terminated, rows.truncated))
    episodes = np.zeros(len(states), int) if rows.episodes is None else rows.episodes
    last = _next(episodes, -1) != episodes
    at_end = spread(terminal, states, False)
    acts = (states if rows.actions is None else rows.actions) >= 0
    acts &= ~at_end
    _check_flags(rows, ended, acts & _next(acts) & ~last, last, table)

    flagged = ended | cut
    final = ~acts & _previous(acts & ~last) & (at_end | last | flagged | _previous(flagged))
    if given is not None:
        final &= (states < 0) | (_previous(given) < 0) | (_previous(given) == states)
    closed = _next(final)
    stops = (ended | at_end) & ~closed | final & _previous(ended)
    pauses = cut & ~closed | final & _previous(cut)

    live = ~unflagged
    if rows.episodes is None:
        last |= stops | pauses | final
        if given is not None:
            last |= ~closed & ((given != _next(states)) | spread(terminal, given, False))
        episodes = np.cumsum(_previous(last))
    elif given is None:  # a row that names its own next state stands by itself
        stopped = np.cumsum(_previous(stops))
        live = stopped == np.maximum.accumulate(np.where(_previous(last, True), stopped, 0))
    acts &= live

    following = np.where(last | stops | pauses, -1, _next(states))
    next_states = following if given is None else np.where((given < 0) & closed, following, given)
    terminated = ended | closed & _next(ended) | spread(terminal, next_states, False)
    unseen = acts & terminated & (next_states < 0) & (states >= 0)
    next_states = np.where(unseen, states, next_states)
    if unseen.any():
        table.notes.append(f"{counted(int(unseen.sum()), 'step')} ended an episode without showing a next state.")

    linked = acts & (states >= 0) & (next_states >= 0)
    rewards = None if rows.rewards is None else _rewards(rows, linked, closed, last | stops, table)
    used = linked if rewards is None else linked & ~np.isnan(rewards)
    overcounted = _overcounted(rows.latest, used & terminated, used & unseen, acts & (next_states < 0))
    used = used & ~overcounted
    if (blank := live & ~acts & ~final & ~at_end & ~last & (states >= 0)).sum() > acts.sum():
        raise ValueError(
            f"{table.place(rows.positions[blank.argmax()])}: the action is empty, as it is on most rows; write a label"
            " such as 'none' where nothing was done"
        )
    if rows.actions is None:  # with no decision in it, a last row loses nothing but a reward
        final |= last & ~linked & (states >= 0) & (True if rewards is None else np.nan_to_num(rewards) == 0)
    causes = [~live, states < 0, final | at_end, ~acts, (last | pauses) & ~linked & (given is None), ~linked]
    reasons = np.select(causes, np.arange(1, 7, dtype=np.int8), np.int8(7))
    reasons[overcounted] = len(REASONS) - 1
    reasons[used | final & _previous(used & ~last)] = -1

    if given is not None and rows.truncated is not None:
        truncated = cut | closed & _next(cut)
    else:
        truncated = cut | ~terminated & (last | ~_next(used))
    if given is not None and (jumps := used & ~last & ~terminated & (next_states != _next(states))).any():
        table.notes.append(
            f"At {counted(int(jumps.sum()), 'row')} the next state is not the state of the next row (first:"
            f" {table.place(rows.positions[jumps.argmax()])}). The next-state column was believed."
        )
    return Steps(used, reasons, live, acts, episodes, next_states, rewards, terminated, truncated)


def _overcounted(latest: Array, endings: Array, flagged: Array, cut_off: Array) -> Array:
    """Return the endings to drop. In the last period only they give a step, which matters if the log is short."""
    late = latest & flagged
    return late & (np.sum(latest & cut_off) >= MANY_CUT_OFF and late.sum() > endings.sum() / 20)


def _check_flags(rows: Rows, ended: Array, goes_on: Array, last: Array, table: Table) -> None:
    """Raise if the flag is an outcome copied onto every row, which would end each episode at its first."""
    is_constant = rows.episodes is not None and (last | (ended == _next(ended))).all()
    if is_constant and (early := ended & goes_on).any():
        raise ValueError(
            f"{table.place(rows.positions[early.argmax()])}: the flag for an ending is set on every row of the"
            " episode; set it on the last row only"
        )


def _rewards(rows: Rows, linked: Array, closed: Array, last: Array, table: Table) -> Array:
    """Return the reward of each row's step, or NaN where it is unknown."""
    assert rows.rewards is not None
    rewards, empty = rows.rewards, np.isnan(rows.rewards)
    first = _previous(last, True)
    if (linked & ~last & empty).any() and (empty | last | closed & _next(empty)).all() and not empty.all():
        table.notes.append("Only the ends of episodes have rewards, so the other steps earn 0.")
        rewards = np.where(linked & ~last & (~closed | ~_next(empty)), np.nan_to_num(rewards), rewards)
    elif rows.next_states is None and empty[first].all() and not (linked & (last | _next(empty))).any():
        table.notes.append("First rows have no reward, so each reward is for the step into its row.")
        return np.where(last, np.nan, _next(rewards, np.nan))

    earns = np.nan_to_num(rewards) != 0
    if (late := linked & closed & _next(earns)).any():
        table.notes.append(f"The reward on {counted(int(late.sum()), 'final row')} was added to the step into it.")
        rewards = np.where(late, rewards + _next(rewards), rewards)
    if (lost := earns & ~linked & ~_previous(late)).any():
        place = table.place(rows.positions[lost.argmax()])
        if not (linked & earns | late).any() and (last | ~lost).all():
            raise ValueError(
                f"{place}: every reward is on a last row that is not marked as an ending, so all would be lost;"
                " name the terminal states, or a column that flags endings"
            )
        table.notes.append(f"The reward on {counted(int(lost.sum()), 'dropped row')} was left out (first: {place}).")
    if (unknown := linked & np.isnan(rewards)).sum() > linked.sum() / 2:
        raise ValueError(
            f"{table.place(rows.positions[unknown.argmax()])}: the reward is empty, as it is on most rows;"
            " write 0 where nothing was earned"
        )
    return rewards


def _next(values: Array, after: object = False) -> Array:
    return np.append(values[1:], np.array(after, values.dtype))


def _previous(values: Array, before: object = False) -> Array:
    return np.append(np.array(before, values.dtype), values[:-1])
