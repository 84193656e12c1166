"""From ordered rows to steps: what each row leads to, what it earns, and why some rows give nothing.

A row holds a state, the action taken there, and the reward for that step. A *final row* takes no action
and closes its episode; its flag and its reward belong to the step into it.
"""

from dataclasses import dataclass

import numpy as np

from itl_gym.core.arrays import Array
from itl_gym.io.cells import Table, spread
from itl_gym.io.labels import joined
from itl_gym.io.logs.last_rows import ANSWERS, check_lost_rewards
from itl_gym.io.logs.rewards import check_blanks, step_rewards
from itl_gym.io.logs.rows import Rows, of_next, of_previous
from itl_gym.io.wording import counted, quoted

REASONS = (
    "not a row of the log",
    "an exact repeat of another row",
    "a weight of 0",
    "after the end of its episode",
    "no state",
    "a final state that no usable step leads to",
    "no action",
    "last row of an episode that was cut off, so there is no next state",
    "periods are skipped before the next row, so there is no next state",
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
        unfinished: Whether it is a step that lacks only its next state.
        reasons: Why it was dropped, as a position in `REASONS`; -1 for transitions and final rows.
        live: Whether it comes before the end of its episode.
        acts: Whether a decision was made in it.
    """

    used: Array
    unfinished: Array
    reasons: Array
    live: Array
    acts: Array
    episodes: Array
    stages: Array
    next_states: Array
    rewards: Array | None
    terminated: Array
    truncated: Array


def link(
    rows: Rows, terminal: Array, table: Table, horizon: int | None, last_rows: str | None, blank: float | str | None
) -> Steps:
    """Return the steps of a log, given a mask of the terminal states and the options of `read_log`."""
    states, given, skips = rows.states, rows.next_states, rows.skipped > 0
    unflagged = np.zeros(len(states), bool)
    ended, cut = (unflagged if flags is None else flags for flags in (rows.terminated, rows.truncated))
    episodes = np.zeros(len(states), np.int32) if rows.episodes is None else rows.episodes
    last = of_next(episodes, -1) != episodes
    at_end = spread(terminal, states, False)
    acts = (states if rows.actions is None else rows.actions) >= 0
    acts &= ~at_end
    _check_flags(rows, ended, acts & of_next(acts) & ~last, last, table)

    flagged = ended | cut
    final = ~acts & of_previous(acts & ~last) & (at_end | last | flagged | of_previous(flagged))
    if given is not None:
        final &= (states < 0) | (of_previous(given) < 0) | (of_previous(given) == states)
    closed = of_next(final) & (ended | ~skips)
    stops = (ended | at_end) & ~closed | final & of_previous(ended)
    pauses = cut & ~closed | final & of_previous(cut)

    live = ~unflagged
    if rows.episodes is None:
        last |= stops | pauses | final
        if given is not None:
            last |= ~closed & ((given != of_next(states)) | spread(terminal, given, False))
        episodes = np.cumsum(of_previous(last), dtype=np.int32)
    elif given is None:  # a row that names its own next state stands by itself
        stopped = np.cumsum(of_previous(stops))
        live = stopped == np.maximum.accumulate(np.where(of_previous(last, True), stopped, 0))
    acts &= live

    stages = _stages(rows, last)
    latest = stages == stages.max() if rows.times is None else rows.times == rows.times.max()
    if last_rows in ("ended", "early"):
        ended = ended | last & ~cut & ~(latest & (last_rows == "early"))
    if horizon:
        if (beyond := acts & (stages >= horizon) & ~(last & (rows.actions is None))).any():
            labels = table.frame.iloc[rows.positions[beyond.argmax()]].tolist()
            episode = f"episode {quoted(joined(labels))}" if labels else "its episode"
            raise ValueError(f"{rows.place(table, beyond)}: {episode} has more steps than the horizon of {horizon}")
        acts &= stages < horizon
        ended, latest = ended | acts & (stages == horizon - 1), latest & (stages < horizon - 1)

    following = np.where(last | stops | pauses | skips, -1, of_next(states))
    next_states = following if given is None else np.where((given < 0) & closed, following, given)
    terminated = ended | closed & of_next(ended) | spread(terminal, next_states, False)
    unseen = acts & terminated & (next_states < 0) & (states >= 0)
    next_states = np.where(unseen, states, next_states)
    if unseen.any():
        table.notes.append(f"{counted(int(unseen.sum()), 'step')} ended an episode without showing a next state.")

    counts = ~unflagged if rows.weights is None else rows.weights != 0
    linked, open_ended = acts & (states >= 0) & (next_states >= 0), acts & (states >= 0) & (next_states < 0)
    rewards, used, unfinished = None, linked & counts, unflagged
    if rows.rewards is not None:
        rewards, lost = step_rewards(rows, acts, linked, closed, last | stops, table, blank)
        known = counts & ~np.isnan(rewards)
        if (
            not last_rows
            and lost.any()
            and (last | stops)[lost].all()
            and linked.any()
            and not rewards[linked & known].any()
        ):
            raise ValueError(
                f"{rows.place(table, lost)}: every reward is on a last row that is not marked as an ending, so all"
                f" would be lost; name the --terminal states or the --terminated column, or {ANSWERS}"
            )
        if blank is None and (used & ~known).any():
            check_blanks(rows, used, used & ~known, table)
        used, unfinished = linked & known, open_ended & known
        if not (horizon or last_rows) and rows.terminated is None and rows.truncated is None:
            check_lost_rewards(rows, rewards, used, unfinished & last, table)
    overcounted = _overcounted(rows, latest, used, used & terminated, used & unseen, open_ended)
    used &= ~overcounted
    if (idle := live & ~acts & ~final & ~at_end & ~last & (states >= 0)).sum() > acts.sum():
        raise ValueError(
            f"{rows.place(table, idle)}: the action is empty, as it is on most rows; write a label"
            " such as 'none' where nothing was done"
        )
    if (share := np.sum(open_ended & skips) / max(acts.sum(), 1)) > 0.05:
        bias = ", which overcounts the endings that are flagged" * bool((used & unseen).any())
        table.cautions.append(
            f"{share:.0%} of the steps cross skipped periods and were dropped{bias}. If each row is one step however"
            " long it takes, give --period visit."
        )
    if rows.actions is None:  # with no decision in it, a last row loses nothing but a reward
        final |= last & ~linked & (states >= 0) & (True if rewards is None else np.nan_to_num(rewards) == 0)
    causes = [~counts, ~live, states < 0, final | at_end, ~acts, (last | pauses) & ~linked & (given is None)]
    causes += [skips & ~linked, ~linked, ~overcounted]
    reasons = np.select(causes, np.arange(2, len(REASONS) - 1, dtype=np.int8), np.int8(len(REASONS) - 1))
    reasons[used | final & of_previous(used & ~last)] = -1

    if given is not None and rows.truncated is not None:
        truncated = cut | closed & of_next(cut)
    else:
        truncated = cut | ~terminated & (last | ~of_next(used))
    if given is not None and (jumps := used & ~last & ~terminated & (next_states != of_next(states))).any():
        table.notes.append(
            f"At {counted(int(jumps.sum()), 'row')} the next state is not the state of the next row (first:"
            f" {rows.place(table, jumps)}). The next-state column was believed."
        )
    live, acts = live & counts, acts & counts
    return Steps(used, unfinished, reasons, live, acts, episodes, stages, next_states, rewards, terminated, truncated)


def _overcounted(rows: Rows, latest: Array, used: Array, endings: Array, flagged: Array, cut_off: Array) -> Array:
    """Return the endings to drop. In the last period only they give a step, which matters if the log is short."""
    late = latest & flagged & (rows.times is not None)
    if late.any():  # a state that only the last period shows is a last stage, of which nothing else is known
        late &= np.isin(rows.states, rows.states[used & ~latest])
    return late & (np.sum(latest & cut_off) >= MANY_CUT_OFF and late.sum() > endings.sum() / 20)


def _stages(rows: Rows, last: Array) -> Array:
    clock = np.cumsum(of_previous(np.where(last, 0, 1 + rows.skipped), 0))
    return (clock - np.maximum.accumulate(clock * of_previous(last, True))).astype(np.int32)


def _check_flags(rows: Rows, ended: Array, goes_on: Array, last: Array, table: Table) -> None:
    """Raise if the flag is an outcome copied onto every row, which would end each episode at its first."""
    is_constant = rows.episodes is not None and (last | (ended == of_next(ended))).all()
    if is_constant and (early := ended & goes_on).any():
        raise ValueError(
            f"{rows.place(table, early)}: the flag for an ending is set on every row of the"
            " episode; set it on the last row only"
        )
