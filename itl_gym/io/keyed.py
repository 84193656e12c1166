"""Tables whose rows are keyed by a task's labels: rewards, allowed actions and policies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from itl_gym.core import Task
from itl_gym.core.arrays import Array
from itl_gym.io.cells import Table
from itl_gym.io.header import Request, no_column
from itl_gym.io.labels import joined, look_up, read_labels
from itl_gym.io.limits import MAX_ROWS
from itl_gym.io.tables import Source, read_table
from itl_gym.io.wording import labels_of, listing

STAGE = "stage"


@dataclass(frozen=True, eq=False)
class Keyed:
    """A table, with the task's number for the state, action or next state of each row.

    Attributes:
        keys: For each of those three that the table has, the numbers; -1 for a label that the task lacks.
        unknown: The labels that the task lacks, for each of them.
    """

    table: Table
    task: Task
    keys: dict[str, Array]
    unknown: dict[str, list[str]]

    @property
    def known(self) -> Array:
        """A mask of the rows whose labels are all in the task."""
        return np.all([codes >= 0 for codes in self.keys.values()], axis=0)

    def require(self, *keys: str) -> None:
        for key in keys:
            if key not in self.keys:
                raise ValueError(no_column(self.table.name, key, self.table.unused))

    def check_single(self, values: Array, what: str) -> None:
        """Raise if two rows give different values for the same labels."""
        frame = pd.DataFrame(self.keys).assign(value=values)[self.known].drop_duplicates()
        clashes = frame[frame.duplicated(list(self.keys), keep=False)].sort_values(list(self.keys))
        if len(clashes):
            keys = " and ".join(self.keys).replace("_", " ")
            raise ValueError(f"{self.table.place(*clashes.index[:2])}: two {what} for the same {keys}")

    def notes(self) -> list[str]:
        return [
            f"The log never shows the {key.replace('_', ' ')} {listing(labels)}, so those rows of"
            f" {self.table.name} were not used."
            for key, labels in self.unknown.items()
            if labels
        ]


def read_keyed(
    source: Source,
    task: Task,
    request: Request,
    name: str,
    columns: Mapping[str, Sequence[str]],
    *,
    keys_first: bool = False,
    owner: str = "the log",
    staged: Task | None = None,
) -> Keyed:
    """Read a table whose key columns have the names in `columns`, or else the names of its keys.

    `keys_first` reverses that preference, for tables with other columns that a log's names could match.
    `owner` is what messages call the source of the task. If the table has a column `stage`, its states are those of
    `staged`, whose labels end with the stage.
    """
    optional = [*request.optional, *columns, *(column for names in columns.values() for column in names)]
    table = read_table(source, replace(request, optional=[*optional, STAGE] if keys_first else optional), name)
    # In `fit`'s own table a column `stage` is the step. In another, it may be a column of the log's state.
    is_ours = keys_first and "origin" in table and "status" in map(str.lower, table.unused)
    has_stages = keys_first and STAGE in table and (is_ours or STAGE not in map(str.lower, columns["state"]))
    if has_stages and is_ours and not staged:
        raise ValueError(f"{table.name} has an action for each stage, so give the --horizon that it was fitted with")
    staged = staged if has_stages else None
    task = staged or task
    keys, unknown = {}, {}
    for key, names in columns.items():
        found = names if names and all(column in table for column in names) else [key]
        if is_ours or (keys_first and key in table and key not in map(str.lower, found)):
            found = [key]
        if found[0] not in table:
            continue
        if with_stage := key == "state" and staged is not None:
            found = [*found, STAGE]
        for column in found:
            table.check(column, table.frame[column].isna().to_numpy(), f"gives no {key.replace('_', ' ')}")
        codes, parts = read_labels(table, found, MAX_ROWS)
        table.check(found[0], codes < 0, "is blank")
        labels = [f"{joined(label[:-1])}|{label[-1]}" if with_stage else joined(label) for label in parts]
        known = labels_of(task)[key == "action"]
        positions = look_up(labels, known)
        if (positions < 0).all():
            raise ValueError(
                f"no {key.replace('_', ' ')} in {table.name} is in {owner}: it has {listing(labels, 3)}, and"
                f" {owner} has {listing(known, 3)}"
            )
        keys[key] = positions[codes]
        unknown[key] = [label for label, position in zip(labels, positions, strict=True) if position < 0]
    return Keyed(table, task, keys, unknown)
