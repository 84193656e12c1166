"""What was read from a log."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

import pandas as pd

from itl_gym.core import Dataset, Task
from itl_gym.core.arrays import Array
from itl_gym.io.cells import Table, as_text, numbers, texts
from itl_gym.io.logs.account import Account


@dataclass(frozen=True, eq=False)
class Unfinished:
    """Steps whose reward is known and whose next state is not, numbered as in the dataset.

    An episode that gave no transition has a number after those of the dataset.
    """

    states: Array
    actions: Array
    rewards: Array
    episodes: Array
    stages: Array


@dataclass(frozen=True, eq=False)
class Log:
    """A log's transitions, and what else it holds. `stages`, `times` and `other_columns` have a row for each.

    Attributes:
        task: In the log's labels. Its rewards are None unless they came from a table.
        has_actions: False if the log has no action column, and the task therefore one action.
        stages: The position in the episode from 0, counting dropped rows and skipped periods.
        horizon: The set length of an episode, if there is one.
        times: Numbers as they are, durations in days, and dates in days since 1970; None without a time column.
    """

    dataset: Dataset
    task: Task
    has_actions: bool
    account: Account
    stages: Array
    horizon: int | None = None
    times: Array | None = None
    unfinished: Unfinished | None = None
    _read_others: Callable[[], pd.DataFrame] = field(default=pd.DataFrame, repr=False)

    @property
    def has_rewards(self) -> bool:
        return self.task.rewards is not None or self.dataset.rewards is not None

    @cached_property
    def other_columns(self) -> pd.DataFrame:
        """The columns that played no part: numbers as floats, and the rest as categories."""
        return self._read_others().reindex(range(len(self.dataset)))


def typed_columns(table: Table, positions: Iterable[int], rows: Array) -> pd.DataFrame:
    """Return some rows of the unused columns at `positions`, each as floats or as categories."""
    frame = pd.DataFrame(index=range(len(rows)))
    for position in positions:
        cells = table.others.iloc[rows, position].reset_index(drop=True)
        if cells.dtype.kind not in "iuf" and cells.dtype != "str":
            cells = cells.astype(object).map(as_text, na_action="ignore").astype("str")
        if table.request.missing:
            cells = cells.mask(cells.map(as_text).isin(table.request.missing))
        alone = replace(table, frame=cells.to_frame("cells"), notes=[])
        try:
            typed = pd.Series(numbers(alone, "cells"))
        except ValueError:
            typed = pd.Series(pd.Categorical.from_codes(*texts(alone, "cells")))
        frame.insert(frame.shape[1], cells.name, typed, allow_duplicates=True)
    return frame
