"""A column of weights: tallies repeat their steps, and sampling weights are scaled to what they are worth."""

import numpy as np
import pandas as pd

from itl_gym.core.arrays import Array
from itl_gym.io.cells import Table
from itl_gym.io.limits import MAX_ROWS, check_size
from itl_gym.io.logs.columns import Columns
from itl_gym.io.logs.log import typed_columns
from itl_gym.io.wording import plain, quoted

_NAMES = r"n|n?obs|(row|sample|sampling|survey|case)?(counts?|freq|frequency|tally|weights?|wt|wgt)"


def check_unused(table: Table, columns: Columns) -> None:
    """Raise if an unused column may say how many times each row counts, by its name or by the table's shape."""
    named = pd.Index([plain(name) for name in table.unused], dtype="str").str.fullmatch(_NAMES)
    is_summary = bool(columns["next_state"] and not columns["episode"] and not columns["time"] and table.unused)
    is_summary = (
        is_summary and not table.frame[columns["state"] + columns["action"] + columns["next_state"]].duplicated().any()
    )
    for position in np.flatnonzero(named | is_summary):
        cells = typed_columns(table, [int(position)], np.arange(len(table))).iloc[:, 0]
        if cells.dtype != float or cells.min() < 0 or cells.nunique() < 2:
            continue
        if not named[position] and ((cells % 1 != 0).any() or (cells.diff()[1:] == 1).all()):
            continue  # a measurement, or the number of the row
        episodes = [table.frame[name].to_numpy() for name in columns["episode"]]
        if columns["next_state"] or not episodes or cells.groupby(episodes).nunique().max() == 1:
            raise ValueError(
                f"column {quoted(cells.name)} of {table.name} may say how many times each row counts; give --weight"
                f" {quoted(cells.name)} if it does, or --weight '' if every row counts once"
            )


def repeated(picked: Array, episodes: Array, tallies: Array, table: Table) -> tuple[Array, Array]:
    """Return each picked row as often as its tally, and their episodes. One tally throughout copies an episode."""
    check_size(table.name, int(tallies.sum()), MAX_ROWS, "steps once its tallies are counted")
    counts = tallies.astype(int)
    varies = np.bincount(episodes[1:], (np.diff(episodes) == 0) & (np.diff(counts) != 0), episodes[-1] + 1) > 0
    rows = np.repeat(np.arange(len(picked)), counts)
    copies = (np.arange(len(rows)) - (counts.cumsum() - counts)[rows]) * ~varies[episodes[rows]]
    keys = episodes[rows] * counts.max() + copies
    order = np.argsort(keys, kind="stable")
    table.notes.append("The weights are whole numbers, so each is a tally, and its row was repeated that many times.")
    return picked[rows[order]], keys[order]


def scaled(weights: Array, table: Table) -> Array:
    """Return sampling weights that sum to Kish's effective sample size."""
    weights = weights / weights.max()
    weights *= weights.sum() / np.sum(weights**2)
    table.notes.append(
        f"The weights are not whole numbers, so they are sampling weights, scaled to an effective sample size of"
        f" {weights.sum():,.1f}."
    )
    return weights
