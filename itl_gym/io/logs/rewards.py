"""Which step each cell of a reward column belongs to, and what an empty one means."""

import numpy as np
import pandas as pd

from itl_gym.core.arrays import Array
from itl_gym.io.cells import Table
from itl_gym.io.logs.rows import Rows, of_next, of_previous
from itl_gym.io.wording import counted


def step_rewards(
    rows: Rows, acts: Array, linked: Array, closed: Array, last: Array, table: Table, blank: float | str | None
) -> tuple[Array, Array]:
    """Return the reward of each row's step, NaN where it is unknown, and a mask of the rewards that no step gets."""
    assert rows.rewards is not None
    rewards, empty = rows.rewards, np.isnan(rows.rewards)
    if isinstance(blank, float):
        table.notes.append(f"An empty reward was read as {blank:g} on {counted(int(np.sum(acts & empty)), 'row')}.")
        rewards = np.where(acts & empty, blank, rewards)
    elif (linked & ~last & empty).any() and (empty | last | closed & of_next(empty)).all() and not empty.all():
        table.notes.append("Only the ends of episodes have rewards, so the other steps earn 0.")
        rewards = np.where(linked & ~last & (~closed | ~of_next(empty)), np.nan_to_num(rewards), rewards)
    elif (
        rows.next_states is None
        and empty[of_previous(last, True)].all()
        and not (linked & (last | of_next(empty))).any()
    ):
        table.notes.append("First rows have no reward, so each reward is for the step into its row.")
        return np.where(last | (rows.skipped > 0), np.nan, of_next(rewards, np.nan)), np.zeros(len(last), bool)

    earns = np.nan_to_num(rewards) != 0
    if (late := linked & closed & of_next(earns)).any():
        table.notes.append(f"The reward on {counted(int(late.sum()), 'final row')} was added to the step into it.")
        rewards = np.where(late, rewards + of_next(rewards), rewards)
    if (lost := earns & ~linked & ~of_previous(late)).any():
        place = rows.place(table, lost)
        table.notes.append(f"The reward on {counted(int(lost.sum()), 'dropped row')} was left out (first: {place}).")
    return rewards, lost


def check_blanks(rows: Rows, steps: Array, blank: Array, table: Table) -> None:
    """Raise if so many steps lack a reward, in all or for one state and action, that it matters what that means."""
    pairs = [labels[steps] for labels in (rows.states, rows.actions) if labels is not None]
    blanks = pd.Series(blank[steps]).groupby(pairs).agg(["sum", "mean"])
    if blank.sum() > steps.sum() / 20 or ((blanks["sum"] > 1) & (blanks["mean"] > 0.05)).any():
        raise ValueError(
            f"{rows.place(table, blank)}: the reward is empty on {counted(int(blank.sum()), 'step')}; give"
            " --blank-reward 0 if nothing was earned there, or 'drop' if it is unknown (blank_reward= in Python)"
        )
