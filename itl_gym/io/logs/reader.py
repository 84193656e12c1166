"""A table of past decisions as a dataset and a task, and a dataset as such a table."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from itl_gym.core import Dataset, Task
from itl_gym.core.arrays import Array
from itl_gym.io.cells import Table
from itl_gym.io.header import Request
from itl_gym.io.logs.account import Account
from itl_gym.io.logs.columns import Columns, Names, requested, settle
from itl_gym.io.logs.rows import read_rows, stray_rows
from itl_gym.io.logs.steps import REASONS, link
from itl_gym.io.logs.task_tables import read_allowed, read_rewards
from itl_gym.io.logs.values import named_terminals, values_of
from itl_gym.io.tables import Source, read_table
from itl_gym.io.wording import quoted


@dataclass(frozen=True, eq=False)
class Log:
    """What was read from a log.

    Attributes:
        task: In the log's labels. Its rewards are None unless they came from a table.
        has_actions: False if the log has no action column, and the task therefore one action.
    """

    dataset: Dataset
    task: Task
    has_actions: bool
    account: Account

    @property
    def has_rewards(self) -> bool:
        return self.task.rewards is not None or self.dataset.rewards is not None


def read_log(
    source: Source,
    *,
    episode: Names = "episode",
    time: str | None = "time",
    state: Names = "state",
    action: Names = "action",
    next_state: Names = None,
    reward: str | None = None,
    rewards: Source | None = None,
    terminal: Iterable[object] = (),
    terminated: str | None = None,
    truncated: str | None = None,
    allowed: Source | None = None,
    discount: float = 0.95,
    encoding: str | None = None,
    decimal: str | None = None,
    time_format: str | None = None,
    sheet: str | None = None,
) -> Log:
    """Read a DataFrame, or a CSV, TSV, Parquet or xlsx file, with one row per step.

    A column option left alone uses the column of its own name if there is one; `""` says there is none.

    Args:
        episode, state, action, next_state: One column or several.
        rewards: A table of `reward` by `state`, `action`, `next_state` or several, in place of a column.
        terminal: The labels of the states that end an episode.
        terminated, truncated: Columns that flag the row where an episode ended, or was cut off.
        allowed: A table of `state` and `action`.
        encoding, decimal, time_format, sheet: Needed only where the file leaves them unclear.
    """
    if reward and rewards is not None:
        raise ValueError("give a reward column or a rewards table, not both")
    asked, defaults = requested(
        {
            "episode": episode,
            "time": time,
            "state": state,
            "action": action,
            "next_state": next_state,
            "reward": reward if rewards is None else "",
            "terminated": terminated,
            "truncated": truncated,
        }
    )
    settings = Request(encoding=encoding, decimal=decimal)
    required = [name for names in asked.values() for name in names]
    request = replace(settings, required=required, optional=defaults, sheet=sheet)
    table, columns = settle(read_table(source, request, "the log"), asked, defaults)

    rows_read, stray = len(table), stray_rows(table, columns)
    stray_lines, table = table.frame.index[stray], table.rows(~stray)
    if not len(table):
        raise ValueError(f"no row of {table.name} has a state")
    rows = read_rows(table, columns, time_format)
    table = replace(table, frame=table.frame[[]])  # frees the text; messages need only the line numbers
    ends = named_terminals(terminal, rows, table)
    steps = link(rows, ends, table)

    lost = steps.reasons >= 0
    reasons = np.append(np.zeros(len(stray_lines), np.int8), steps.reasons[lost])
    lines = np.append(stray_lines, table.frame.index[rows.positions[lost]])
    dropped = pd.DataFrame({"line": lines, "reason": pd.Categorical.from_codes(reasons, pd.Index(REASONS))})
    if not steps.used.any():
        cause = dropped["reason"].mode()[0]
        raise ValueError(f"{table.name} has no transition; the most common reason for dropping a row is: {cause}")

    dataset, task = values_of(rows, steps, ends, discount, table)
    task = _with_tables(task, dataset, rows.positions[steps.used], table, columns, settings, allowed, rewards)
    if task.rewards is None and dataset.rewards is None:
        table.notes.append("There are no rewards, so the log gives a transition model but no policy.")
    account = Account(
        rows_read,
        len(dataset),
        int(dataset.episodes[-1]) + 1,
        rows_read - len(dataset) - len(dropped),
        dropped.sort_values("line", ignore_index=True),
        tuple(table.notes),
        tuple(_cautions(dataset, dropped, rows_read, table)),
    )
    return Log(dataset, task, bool(columns["action"]), account)


def _cautions(dataset: Dataset, dropped: pd.DataFrame, rows_read: int, table: Table) -> Iterable[str]:
    if table.unused and not dataset.terminated.any():
        yield (
            "No episode ends, so values assume that each goes on for ever. If some do end, name the terminal states"
            " or the column that flags it."
        )
    if (blank := np.sum(dropped["reason"] == "no action")) > rows_read / 20:
        yield (
            f"{blank / rows_read:.0%} of the rows have no action and were dropped. If that means doing nothing, give"
            " it a label, or current practice is misread."
        )


def _with_tables(
    task: Task,
    dataset: Dataset,
    positions: Array,
    table: Table,
    columns: Columns,
    settings: Request,
    allowed: Source | None,
    rewards: Source | None,
) -> Task:
    """Return the task with its allowed actions and rewards, or raise at a step that does not fit them."""
    if allowed is not None:
        mask, notes = read_allowed(allowed, task, columns, settings)
        if (bad := ~mask[dataset.states, dataset.actions]).any():
            row = bad.argmax()
            raise ValueError(
                f"{table.place(positions[row])}: the action {quoted(task.action_name(dataset.actions[row]))} is"
                f" not among those allowed in state {quoted(task.state_name(dataset.states[row]))}"
            )
        task = task.replace(allowed=mask)
        table.notes.extend(notes)
    if rewards is not None:
        values, notes = read_rewards(rewards, task, columns, settings)
        on_arrival = values.table is not None or values.arrival[:-1][~task.terminal].any()
        if on_arrival and (bad := dataset.terminated & ~task.terminal[dataset.next_states]).any():
            raise ValueError(
                f"{table.place(positions[bad.argmax()])}: the episode ends outside a terminal state, so a reward"
                " by next state does not apply; name the terminal states, or use a reward column"
            )
        task = task.replace(rewards=values)
        table.notes.extend(notes)
    return task


def dataset_frame(dataset: Dataset, task: Task | None = None) -> pd.DataFrame:
    """Return one row per transition, which `read_log` reads with no options.

    States and actions are in the task's labels, or else in the environment's own numbering.
    """

    def named(codes: Array, labels: tuple[str, ...] | None, offset: int) -> object:
        return pd.Categorical.from_codes(codes, pd.Index(labels)) if labels else codes + offset

    states = (task.state_labels, task.offsets[0]) if task else (None, 0)
    actions = (task.action_labels, task.offsets[1]) if task else (None, 0)
    columns = {
        "episode": dataset.episodes,
        "time": pd.Series(dataset.episodes).groupby(dataset.episodes).cumcount(),
        "state": named(dataset.states, *states),
        "action": named(dataset.actions, *actions),
        "next_state": named(dataset.next_states, *states),
        "reward": dataset.rewards,
        "terminated": dataset.terminated,
        "truncated": dataset.truncated,
    }
    return pd.DataFrame({name: column for name, column in columns.items() if column is not None})
