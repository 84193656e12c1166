"""A table with a row for each episode and columns for each period, as one with a row for each step."""

from dataclasses import replace

import numpy as np
import pandas as pd

from itl_gym.io.cells import Table, stacked
from itl_gym.io.limits import MAX_ROWS, check_size
from itl_gym.io.logs.columns import Columns
from itl_gym.io.wording import counted


def lengthen(table: Table, columns: Columns) -> tuple[Table, Columns]:
    """Return the long table and its columns. Empty periods before and after an episode give no rows."""
    n = len(columns["state"])
    filled = np.zeros((len(table), n), bool)
    for part in ("state", "action"):
        for period, entry in enumerate(columns[part][:n]):
            filled[:, period] |= table.frame[entry.split(",")].notna().any(axis=1).to_numpy()
    filled[:, 0] |= ~filled.any(axis=1)
    rows, periods = np.nonzero(filled.cumsum(axis=1, dtype=bool) & filled[:, ::-1].cumsum(axis=1, dtype=bool)[:, ::-1])
    check_size(table.name, len(rows), MAX_ROWS, "periods in all")
    frame: dict[str, object] = {"(row)": rows, "(period)": periods}
    long: Columns = {part: [] for part in columns} | {"episode": ["(row)"]}
    for part, entries in columns.items():
        groups, source = [entry.split(",") for entry in entries], np.where(periods < len(entries), periods, -1)
        if part == "episode" or not entries:
            continue
        if part == "next_state" or len(entries) not in (1, n - 1, n) or len(set(map(len, groups))) > 1:
            raise ValueError(
                f"with --wide and {counted(n, 'period')}, give no next state, and as many columns for each period;"
                f" --{part.replace('_', '-')} does not fit"
            )
        if len(entries) == 1 and part in ("reward", "terminated", "truncated"):
            source = np.where(np.diff(rows, append=-1) != 0, 0, -1)  # the outcome of the episode
        elif len(entries) == 1:
            source = np.where((periods < n - 1) | (part == "weight") | (n == 1), 0, -1)
        for names in zip(*groups, strict=True):
            cells = stacked([table.frame[name].to_frame("cell") for name in names], names)["cell"]
            taken = np.where(source < 0, -1, source * len(table) + rows)
            long[part].append(" to ".join(dict.fromkeys([names[0], names[-1]])))
            frame[long[part][-1]] = (cells.convert_dtypes() if cells.dtype.kind in "iu" else cells).array.take(
                taken, allow_fill=True
            )
    table.notes.append(
        f"Each of the table's {counted(len(table), 'row')} is an episode, read as a row for each period."
    )
    long["time"] = long["time"] or ["(period)"]
    return replace(table, frame=pd.DataFrame(frame, table.frame.index[rows]), others=table.others.iloc[rows]), long
