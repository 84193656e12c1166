"""The one sampler of successors and actions: Walker's alias method, for every row of a sparse matrix."""

from typing import NamedTuple

import numpy as np

from itl_gym.core.arrays import Array
from itl_gym.core.compiled import inlined, int64, kernel

_POSITIVE = 2**31 - 1
"""A mask that tells the compiler that an index is not negative, and still works in plain Python."""


class Alias(NamedTuple):
    """Slot k of a row gives `outcomes[2k]` with probability `thresholds[k]`, and else `outcomes[2k + 1]`."""

    indptr: Array
    thresholds: Array
    outcomes: Array


def alias_table(indptr: Array, outcomes: Array, probabilities: Array) -> Alias:
    """Return the table for rows in compressed form, each summing to 1."""
    sizes = np.diff(indptr)
    thresholds = probabilities * np.repeat(sizes, sizes)
    table = Alias(indptr.astype(np.uint32), thresholds, np.repeat(outcomes.astype(np.int32), 2))
    _pair_slots(table, np.empty(sizes.max(initial=0), np.int64))
    return table


def dense_alias_table(probabilities: Array) -> Alias:
    """Return the table that draws a column from each row of a dense array."""
    rows, columns = np.nonzero(probabilities)
    return alias_table(np.searchsorted(rows, np.arange(len(probabilities) + 1)), columns, probabilities[rows, columns])


@inlined
def draw(table: Alias, row: int, uniform: float) -> int:
    """Return an outcome of a row, given a number from [0, 1)."""
    indptr, thresholds, outcomes = table
    start = indptr[row & _POSITIVE]
    position = uniform * (indptr[row + 1 & _POSITIVE] - start)
    whole = int(position)
    slot = start + whole & _POSITIVE
    return outcomes[2 * slot + (position - whole >= thresholds[slot])]


@inlined
def leftover(table: Alias, row: int, uniform: float) -> float:
    """Return what `draw` left unused of `uniform`: again from [0, 1), and independent of the outcome."""
    indptr, thresholds, _ = table
    position = uniform * (indptr[row + 1] - indptr[row])
    share, threshold = position - int(position), min(thresholds[indptr[row] + int(position)], 1.0)
    return min(share / threshold if share < threshold else (share - threshold) / (1 - threshold), 1 - 1e-16)


@kernel
def draw_each(table: Alias, rows: Array, uniforms: Array, drawn: Array) -> None:
    for i in range(len(rows)):
        drawn[i] = draw(table, rows[i], uniforms[i])


@kernel
def _pair_slots(table: Alias, stack: Array) -> None:
    """Top up each light slot from a heavy one (Vose 1991). Light slots stack upward, and heavy ones down."""
    for row in range(len(table.indptr) - 1):
        light, heavy = 0, len(stack)
        for slot in range(int64(table.indptr[row]), int64(table.indptr[row + 1])):
            if table.thresholds[slot] < 1:
                stack[light] = slot
                light += 1
            else:
                heavy -= 1
                stack[heavy] = slot
        while light > 0 and heavy < len(stack):
            taker, giver = stack[light - 1], stack[heavy]
            table.outcomes[2 * taker + 1] = table.outcomes[2 * giver]
            table.thresholds[giver] -= 1 - table.thresholds[taker]
            if table.thresholds[giver] < 1:
                stack[light - 1] = giver
                heavy += 1
            else:
                light -= 1
