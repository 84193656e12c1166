"""`read_log`, from a table to transitions, and `dataset_frame`, from transitions back to a table."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pyarrow

from itl_gym.core import Dataset, Task
from itl_gym.core.arrays import Array
from itl_gym.io.cells import Table
from itl_gym.io.header import Request
from itl_gym.io.logs.account import Account
from itl_gym.io.logs.columns import STEP_WEIGHT, Columns, Names, requested, settle
from itl_gym.io.logs.horizon import equal_length, evident_horizon
from itl_gym.io.logs.last_rows import dead_ends
from itl_gym.io.logs.log import Log, typed_columns
from itl_gym.io.logs.rows import Rows, read_rows, stray_rows
from itl_gym.io.logs.steps import REASONS, Steps, link
from itl_gym.io.logs.task_tables import read_allowed, read_rewards
from itl_gym.io.logs.values import named_terminals, values_of
from itl_gym.io.logs.weights import check_unused
from itl_gym.io.logs.wide import lengthen
from itl_gym.io.tables import Source, read_table
from itl_gym.io.wording import quoted


def read_log(
    source: Source,
    *,
    episode: Names = "episode",
    time: Names = "time",
    state: Names = "state",
    action: Names = "action",
    next_state: Names = None,
    reward: Names = None,
    rewards: Source | None = None,
    terminal: Iterable[object] = (),
    terminated: Names = None,
    truncated: Names = None,
    weight: Names = None,
    propensity: Names = None,
    wide: bool = False,
    allowed: Source | None = None,
    discount: float = 0.95,
    horizon: int | None = None,
    blank_reward: float | str | None = None,
    last_rows: str | None = None,
    period: float | str | None = None,
    missing: str | Sequence[str] | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    time_format: str | None = None,
    sheet: str | None = None,
) -> Log:
    """Read a DataFrame, a file, several files, a folder, or `"-"` for standard input, with one row per step.

    A column option left alone uses the column of its own name if there is one; `""` says there is none.
    Where a log has two reasonable readings, a `ValueError` names the option that settles it.

    Args:
        episode, state, action, next_state: One column or several.
        rewards: A table of `reward` by `state`, `action`, `next_state` or several, in place of a column.
        terminal: The labels of the states that end an episode.
        terminated, truncated: Columns that flag the row where an episode ended, or was cut off.
        weight: A column of tallies, if they are whole numbers, or else of sampling weights.
        propensity: A column of the probability with which the logged action was taken.
        wide: Each row is an episode, and the column options list one column for each period.
        allowed: A table of `state` and `action`.
        horizon: The number of steps after which every episode ends, unless the log's flags show it.
        blank_reward: The number that an empty reward stands for, or `"drop"`.
        last_rows: Whether unmarked last rows `"ended"`, were `"cut"` off, or ended if they came `"early"`.
        period: The time that one step takes, in days for dates; or `"visit"` if each row is one step.
        missing: The marks that stand for an empty cell, such as `"NA"`; `""` says that there are none.
        encoding, decimal, time_format, sheet: Needed only where the file leaves them unclear.
    """
    if reward and rewards is not None:
        raise ValueError("give a reward column or a rewards table, not both")
    if horizon is not None and not (isinstance(horizon, int | np.integer) and horizon >= 1):
        raise ValueError(f"the horizon must be a whole number of steps, 1 or more, not {horizon!r}")
    if last_rows not in (None, "ended", "early", "cut"):
        raise ValueError(f"--last-rows must be 'ended', 'early' or 'cut', not {last_rows!r}")
    blank_reward, period = _number(blank_reward, "blank-reward", "drop", -np.inf), _number(period, "period", "visit", 0)
    options = {"episode": episode, "time": time, "state": state, "action": action, "next_state": next_state}
    options |= {"reward": reward if rewards is None else "", "terminated": terminated, "truncated": truncated}
    asked, defaults = requested(options | {"weight": weight, "propensity": propensity}, wide)

    def single(entries: list[str]) -> list[str]:
        return [name for entry in entries for name in (entry.split(",") if wide else [entry])]

    marks = None if missing is None else [str(mark) for mark in np.atleast_1d(np.array(missing, object))]
    required = [name for entries in asked.values() for name in single(entries)]
    table = read_table(source, Request(required, [*defaults.values()], encoding, decimal, sheet, marks), "the log")
    columns = settle(table, asked, defaults, wide or horizon == 1)
    stray = stray_rows(table, {part: single(entries) for part, entries in columns.items()})
    stray_lines, table = table.frame.index[stray], table.rows(~stray)
    if not len(table):
        raise ValueError(f"no row of {table.name} has a state")
    if wide:
        table, columns = lengthen(table, columns)
    if weight is None and not columns["weight"]:
        check_unused(table, columns)

    rows = read_rows(table, columns, time_format, period, horizon)
    table = replace(table, frame=table.frame[columns["episode"] if horizon else []])
    pyarrow.default_memory_pool().release_unused()  # the text is no longer needed
    ends = named_terminals(terminal, rows, table)
    if not (horizon or last_rows or columns["terminated"] or columns["truncated"]):
        ends |= dead_ends(rows, ends, table)
    notes, cautions = len(table.notes), len(table.cautions)
    steps = link(rows, ends, table, horizon, last_rows, blank_reward)
    if not horizon and (horizon := evident_horizon(rows, steps)):
        del table.notes[notes:], table.cautions[cautions:]
        steps = link(rows, ends, table, horizon, last_rows, blank_reward)
        table.notes.append(f"The log ends every episode by step {horizon:,}, so that is taken as the horizon.")
    elif not (horizon or last_rows or columns["truncated"]) and (length := equal_length(steps)):
        table.notes.append(
            f"Every episode has {length:,} steps. That is taken as where recording stopped; if episodes end there, give"
            f" --horizon {length}."
        )
    dropped = _dropped(table, rows, steps, stray_lines)
    _check_steps(table, columns, rows, steps, dropped)

    dataset, task, used, unfinished = values_of(rows, steps, ends, discount, table)
    positions, settings = rows.positions[used], Request(encoding=encoding, decimal=decimal)
    task = _with_tables(task, dataset, positions, table, columns, settings, allowed, rewards)
    if task.rewards is None and dataset.rewards is None:
        table.notes.append("There are no rewards, so the log gives a transition model but no policy.")
    rows_read = len(table) + len(stray_lines)
    account = Account(
        rows_read,
        len(dataset),
        int(dataset.episodes[-1]) + 1,
        rows_read - int(steps.used.sum()) - len(dropped),
        dropped,
        tuple(table.notes),
        (*table.cautions, *_cautions(dataset, dropped, rows_read, table)),
    )
    times = None if rows.times is None else rows.times[used]
    others = partial(typed_columns, replace(table, frame=pd.DataFrame()), range(len(table.unused)), positions)
    return Log(dataset, task, bool(columns["action"]), account, steps.stages[used], horizon, times, unfinished, others)


def _number(given: float | str | None, option: str, word: str, above: float) -> float | str | None:
    """Return an option that is a number or else one word. From the command line, both come as text."""
    if given in (None, word):
        return given
    with suppress(ValueError, TypeError):
        if above < (number := float(given)) < np.inf:  # type: ignore[arg-type]
            return number
    raise ValueError(f"--{option} must be {word!r} or a number{' above 0' * (above == 0)}, not {given!r}")


def _dropped(table: Table, rows: Rows, steps: Steps, stray_lines: pd.Index) -> pd.DataFrame:
    reasons = np.ones(len(table), np.int8)  # the exact repeats are those that `rows` leaves out
    reasons[rows.positions] = steps.reasons
    lines = stray_lines.append(table.frame.index[reasons >= 0])
    codes = np.append(np.zeros(len(stray_lines), np.int8), reasons[reasons >= 0])
    frame = lines.to_frame(index=False).set_axis(["file", "line"][-lines.nlevels :], axis=1)
    frame = frame.assign(reason=pd.Categorical.from_codes(codes, pd.Index(REASONS)))
    return frame.sort_values(list(frame.columns[:-1]), ignore_index=True)


def _check_steps(table: Table, columns: Columns, rows: Rows, steps: Steps, dropped: pd.DataFrame) -> None:
    """Raise if there is no transition, or at a step whose weight or propensity is not one."""
    if not steps.used.any():
        cause = dropped["reason"].mode()[0]
        raise ValueError(
            f"{table.name} has no transition; the most common reason for dropping a row is: {cause}. If each row is a"
            " whole episode, give --horizon 1, or --wide if it has a column for each period"
        )
    for part, values, most in (("weight", rows.weights, np.inf), ("propensity", rows.propensities, 1)):
        needed = steps.used | steps.unfinished & (part == "weight")
        if values is not None and (bad := needed & ~((values > 0) & (values <= most))).any():
            raise ValueError(
                f"{rows.place(table, bad)}: {values[bad.argmax()]:g} in column"
                f" {quoted(columns[part][0])} is not a {part}; correct it, or give --{part} '' if there is none"
            )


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
        "propensity": dataset.propensities,
        STEP_WEIGHT: dataset.weights,
    }
    return pd.DataFrame({name: column for name, column in columns.items() if column is not None})
