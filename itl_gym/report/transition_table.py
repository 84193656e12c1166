"""A model's transitions as a table of bounded size, in the user's labels."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from itl_gym.core import Dataset, Task, Transitions
from itl_gym.core.arrays import Array
from itl_gym.io.wording import labels_of

ENDING = "(end of episode)"
"""The next state of a step that ends its episode without entering a terminal state."""
SMALLEST, MAX_UNLOGGED = 0.01, 2_000_000
_PAIRS_AT_ONCE = 2000


def smallest_listed(task: Task) -> float:
    """Return the probability from which unlogged transitions are listed, so that at most `MAX_UNLOGGED` are."""
    return max(SMALLEST, int(task.active.sum()) / MAX_UNLOGGED)


def transition_table(transitions: Transitions, dataset: Dataset, task: Task) -> pd.DataFrame:
    """Return each logged transition and each other likely one, with its count and its probability.

    Shared bases are never written out, which would take time in proportion to pairs × states.
    """
    width, floor, counts = task.n_states + 1, smallest_listed(task), dataset.counts(task)
    lists = transitions.matrix[:, :width]
    links = sparse.hstack([sparse.csr_array((lists.shape[0], transitions.n_pairs)), transitions.matrix[:, width:]])
    # A pair is a mixture of lists, so a likely successor has at least as large a share of one of them.
    likely = (sparse.diags_array(1 / np.maximum(lists.sum(axis=1), 1e-300)) @ lists >= floor * (1 - 1e-9)).tocsr()
    shares, logged, links = _Entries(lists), _Entries(counts), links.tocsr()

    parts, active = [], np.flatnonzero(task.active)
    for pairs in np.array_split(active, 1 + len(active) // _PAIRS_AT_ONCE):
        weights = _weights(pairs, links)
        rows, successors = (weights @ likely + counts[pairs]).sorted_indices().nonzero()
        terms = weights[rows].tocoo()
        chances = np.bincount(terms.row, terms.data * shares.at(terms.col, successors[terms.row]), len(rows))
        seen = logged.at(pairs[rows], successors).astype(int)
        kept = (seen > 0) | (chances >= floor)
        parts.append([column[kept] for column in (pairs[rows], successors, seen, chances)])
    pairs, successors, seen, chances = map(np.concatenate, zip(*parts, strict=True))

    names, ending = labels_of(task)[0], ENDING
    while ending in names:
        ending = f"({ending})"
    return pair_labels(pairs, task).assign(
        next_state=pd.Index([*names, ending])[successors], count=seen, probability=chances
    )


def pair_labels(pairs: Array, task: Task) -> pd.DataFrame:
    """Return the `state` and `action` of pairs numbered `s·A + a`."""
    states, actions = map(pd.Index, labels_of(task))
    return pd.DataFrame({"state": states[pairs // task.n_actions], "action": actions[pairs % task.n_actions]})


def _weights(pairs: Array, links: Any) -> Any:
    """Return a sparse `[pairs, S·A + B]`: the weight of each pair on its own list and on each base's."""
    shape = len(pairs), links.shape[0]
    total = step = sparse.csr_array((np.ones(len(pairs)), pairs, np.arange(len(pairs) + 1)), shape=shape)
    while (step := step @ links).nnz:  # a base uses only earlier ones, so this ends
        total = total + step
    return total


class _Entries:
    """A sparse matrix's values by position. SciPy's own look-up may scan a whole row for each."""

    def __init__(self, matrix: Any) -> None:
        entries, self._width = matrix.sorted_indices().tocoo(), matrix.shape[1]
        self._keys, self._values = entries.row.astype(np.int64) * self._width + entries.col, entries.data

    def at(self, rows: Array, columns: Array) -> Array:
        keys = rows.astype(np.int64) * self._width + columns
        found = np.minimum(np.searchsorted(self._keys, keys), len(self._keys) - 1)
        return np.where(self._keys[found] == keys, self._values[found], 0)
