"""Draws of large models, which stay as sparse as their data.

Given its counts, a Dirichlet row splits exactly into a Dirichlet over the successors seen and "the rest", where
the rest is a fresh draw from the prior. That draw would be dense, so it is replaced by a few random successors
plus a share of the prior's mean, with the same mean and covariance.
"""

from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import sparse

from itl_gym.core import Transitions
from itl_gym.core.alias import Alias, alias_table, draw, leftover
from itl_gym.core.arrays import Array, entry_rows
from itl_gym.core.compiled import int64, kernel
from itl_gym.inference.frequencies import normalised
from itl_gym.inference.pool import Pool, with_prior
from itl_gym.inference.priors.variates import dirichlet, pick

if TYPE_CHECKING:
    from itl_gym.inference.priors.rows import DirichletRows

ATOMS = 4
"""Slots in each row for random successors. One more holds the share of the prior's mean."""


class Tables(NamedTuple):
    """The posterior given the counts alone, as the kernel sees it.

    Attributes:
        indptr, counts: Each row's slots: its successors seen, with their counts, then `ATOMS + 1` free ones.
        totals: `[S·A]`: the sum of each row's pseudo-counts.
        prior: Draws a successor from the prior's mean.
        rows: The pairs in use.
    """

    indptr: Array
    counts: Array
    totals: Array
    multipliers: Array
    prior: Alias
    rows: Array
    n_states: int


class SparseLayout:
    """`DirichletRows` for models too large to write out."""

    approximation = "the unseen part of each row is matched in mean and covariance"

    def __init__(self, rows: "DirichletRows") -> None:
        self._task, self._counts, self._own_weights = rows.task, rows.counts, rows.own_weights
        self._bases, self._pseudo_counts, self._multipliers = rows.bases, rows.pseudo_counts, rows.multipliers.values
        self._prior = self._prior_rows(rows.pseudo_counts, [1.0] * len(rows.bases))
        self.entries = rows.counts.nnz + (ATOMS + 1) * rows.counts.shape[0]

    def mean(self) -> Transitions:
        own = sparse.diags_array(self._own_weights) @ normalised(self._counts)
        return with_prior(own, 1 - self._own_weights, self._prior)

    def draw(self, size: int, memberships: list[Array], strengths: Array | None, rng: np.random.Generator) -> Pool:
        """Return draws in equal runs, each with its `memberships` and `[bases, A]` factors on the strengths."""
        task, (tables, indices) = self._task, self._tables
        indices, data = np.tile(indices, (size, 1)), np.zeros((size, self.entries))
        for number in range(size):
            _draw_model(tables, memberships[number * len(memberships) // size], indices[number], data[number], rng)
        priors = [self._prior]
        if strengths is not None:
            priors = [
                self._prior_rows(
                    self._pseudo_counts * np.tile(factors, task.n_states),
                    [base.errors(1, task.n_actions, rng)[0] for base in self._bases],
                )
                for factors in strengths
            ]
        return Pool(task, tables.indptr, indices, data, priors=(self._prior, *priors))

    @cached_property
    def _tables(self) -> tuple[Tables, Array]:
        """The kernel's tables, and the successors of the slots that are the same in every draw."""
        counts, task, prior = self._counts, self._task, self._prior
        indptr = (counts.indptr + (ATOMS + 1) * np.arange(len(counts.indptr))).astype(np.int32)
        slots = np.arange(counts.nnz) + (ATOMS + 1) * entry_rows(counts)
        indices, slot_counts = np.zeros(self.entries, np.int32), np.zeros(self.entries)
        indices[slots], slot_counts[slots] = counts.indices, counts.data
        indices[indptr[1:] - 1] = task.n_states + 1 + np.arange(counts.shape[0])
        alias, totals = alias_table(prior.indptr, prior.indices, prior.data), self._pseudo_counts.sum(axis=0)
        in_use = np.flatnonzero(task.active)
        return Tables(indptr, slot_counts, totals, self._multipliers, alias, in_use, task.n_states), indices

    def _prior_rows(self, pseudo_counts: Array, errors: list) -> Transitions:
        """Return the prior's mean, in which a table that pairs share is kept once, as bases of the `Transitions`."""
        n_pairs, width = self._counts.shape
        lists, links, tables = sparse.csr_array((n_pairs, width)), [], []
        for base, shares, factors in zip(
            self._bases, pseudo_counts / (pseudo_counts.sum(axis=0) + 1e-300), errors, strict=True
        ):
            table = normalised(base.rows(factors))
            if base.base.groups is None:
                lists += sparse.diags_array(shares) @ table
                continue
            used, groups = np.unique(np.where(base.steps > 0, base.groups, -1), return_inverse=True)
            link = sparse.csr_array((shares, groups, np.arange(n_pairs + 1)), (n_pairs, len(used)))
            links.append(link[:, used >= 0])
            tables.append(table[used[used >= 0]])
        return Transitions.from_parts(lists, sparse.hstack(links), sparse.vstack(tables))


@kernel
def _draw_model(tables: Tables, memberships: Array, indices: Array, data: Array, rng: np.random.Generator) -> None:
    for row in tables.rows:
        start, stop = int64(tables.indptr[row]), int64(tables.indptr[row + 1])
        free = stop - ATOMS - 1
        multiplier = tables.multipliers[pick(memberships[row], 0, len(tables.multipliers), rng.random())]
        concentration = data[free] = multiplier * tables.totals[row]
        for slot in range(start, free):
            data[slot] = tables.counts[slot]
        dirichlet(data, start, free + 1, data, rng)
        atoms, rest = min(int(concentration + 1), ATOMS), data[free]
        random_share = (atoms / (concentration + 1)) ** 0.5
        data[stop - 1] = rest * (1 - random_share)
        for slot in range(free, free + atoms):
            source, uniform = row, rng.random()
            successor = draw(tables.prior, source, uniform)
            if successor > tables.n_states:  # a table that pairs share
                uniform = leftover(tables.prior, source, uniform)
                successor = draw(tables.prior, len(tables.totals) + successor - tables.n_states - 1, uniform)
            indices[slot], data[slot] = successor, rest * random_share / atoms
