"""Draws of large models, which stay as sparse as their data.

Given its counts, a Dirichlet row splits exactly into a Dirichlet over the successors seen and "the rest",
where the rest is a fresh draw from the prior. That draw would be dense, so it is replaced by a few random
successors plus a share of the base, with the same mean and covariance. The pooled bases are drawn in the
same way, once for each model, so rows that share a base move together.
"""

from collections import deque
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from itl_gym.core import Task, Transitions
from itl_gym.core.alias import Alias, alias_table, draw, leftover
from itl_gym.core.arrays import Array
from itl_gym.core.compiled import inlined, int64, kernel
from itl_gym.inference.frequencies import normalised
from itl_gym.inference.prior import SUPPORTS, Prior
from itl_gym.inference.samplers.draws import ROUGH, Draws, model_stride, reward_noise, solve_draw
from itl_gym.inference.samplers.mixture import Mixture, draw_component, new_mixture
from itl_gym.inference.samplers.variates import dirichlet
from itl_gym.planning.bellman import Plan

ATOMS = max(SUPPORTS)
"""Slots in each row for random successors. One more holds the share of the base."""


class Tables(NamedTuple):
    """The posterior given the counts alone. Rows are the pairs, then the bases.

    Attributes:
        indptr, counts: Each row's slots: its successors seen, with their counts, then `ATOMS + 1` free ones.
        parents, smoothings: For each base, the base that it is smoothed towards (or -1), and by how much.
        bases: `[poolings, pairs]`: each pair's base.
        base_of, concentrations, supports: `[C]`, as in `Prior`.
        means: Draws a successor from the posterior mean of a base.
    """

    indptr: Array
    counts: Array
    parents: Array
    smoothings: Array
    bases: Array
    base_of: Array
    concentrations: Array
    supports: Array
    means: Alias
    rows: Array
    n_states: int


class Rows(NamedTuple):
    """One draw: each slot's successor and probability."""

    indices: Array
    data: Array
    mixture: Mixture


class SparseRows:
    """The posterior of `DenseRows`, for models too large to write out."""

    approximation = "the unseen part of each row is matched in mean and covariance"

    def __init__(self, counts: Any, task: Task, prior: Prior) -> None:
        self.task, self.prior, self.counts = task, prior, counts
        self.recent_values: deque[Array] = deque(maxlen=40)  # of all chains, for their mean
        needed = {prior.poolings[base].name for base in prior.bases}
        needed |= {pooling.parent.name for pooling in prior.poolings if pooling.parent}
        used = np.array([pooling.name in needed for pooling in prior.poolings])
        poolings = list(compress(prior.poolings, used))
        starts = np.cumsum([0, *(pooling.table.shape[0] for pooling in poolings)])
        first_of = {pooling.name: start for pooling, start in zip(poolings, starts, strict=False)}
        bases = np.array([first_of[pooling.name] + pooling.groups for pooling in poolings])
        parents = np.full(starts[-1], -1)
        for pooling, own in zip(poolings, bases, strict=True):
            if pooling.parent is not None:
                parents[own] = first_of[pooling.parent.name] + pooling.parent.groups
        table = sparse.vstack([pooling.table for pooling in poolings], format="csr")
        smoothings = np.concatenate([pooling.smoothing for pooling in poolings])
        # A uniform base over no successors belongs to a pair that is not in use, and any row will do for it.
        table = table + sparse.csr_array(
            np.asarray(table.sum(axis=1) + smoothings == 0, float)[:, None]
        ) @ sparse.eye_array(1, table.shape[1])
        inherited = sparse.csr_array(
            (smoothings, np.maximum(parents, 0), np.arange(len(parents) + 1)), (len(parents),) * 2
        )
        self.mean_bases = normalised(sparse.hstack([table, inherited], format="csr"))
        self.mean_bases.eliminate_zeros()

        seen = sparse.vstack([counts, table], format="csr")
        self.indptr = (seen.indptr + (ATOMS + 1) * np.arange(len(seen.indptr))).astype(np.int32)
        slots = np.arange(seen.nnz) + (ATOMS + 1) * seen.tocoo().row
        self.indices, slot_counts = np.zeros(self.indptr[-1], np.int32), np.zeros(self.indptr[-1])
        self.indices[slots], slot_counts[slots] = seen.indices, seen.data
        self.tables = Tables(
            self.indptr,
            slot_counts,
            parents,
            smoothings,
            bases,
            (np.cumsum(used) - 1)[prior.bases],
            np.minimum(self.prior.concentrations, 1e12),
            self.prior.supports,
            alias_table(self.mean_bases.indptr, self.mean_bases.indices, self.mean_bases.data),
            np.flatnonzero(task.active),
            task.n_states,
        )

    def independent(self, draws: int, rng: np.random.Generator) -> Draws:
        """Return draws given the counts alone."""
        rows, plan, result = self.new_rows(), None, Draws(np.empty((draws, *self.task.shape)), {})
        for number in range(draws):
            transitions, noise = self.redraw(rows, rng)
            plan = solve_draw(self.task, transitions, noise, plan, precision=ROUGH)
            self.keep(result, number, draws, transitions, noise, plan)
        return result

    def mean(self) -> Transitions:
        """Return the posterior mean given the counts alone."""
        tables, counts = self.tables, self.counts
        visits, n_seen = counts.sum(axis=1), np.diff(counts.indptr)
        per_count, per_successor, shares = np.zeros_like(visits), np.zeros_like(visits), np.zeros(tables.bases.shape)
        for c, members in enumerate(self.prior.memberships().T * self.task.active.ravel()):
            weight = members / (visits + tables.concentrations[c])
            per_count += weight
            per_successor += weight * (tables.supports[c] > 0)
            shares[tables.base_of[c]] += weight * (tables.concentrations[c] - n_seen * (tables.supports[c] > 0))
        lists = sparse.diags_array(per_count) @ counts + sparse.diags_array(per_successor) @ (counts > 0)
        pairs = np.tile(np.arange(len(visits)), len(shares))
        weights = sparse.csr_array((shares.ravel(), (pairs, tables.bases.ravel())), (len(visits), len(tables.parents)))
        return Transitions.from_sparse(
            sparse.vstack([sparse.hstack([lists, weights]), self.mean_bases]), *self.task.shape
        )

    def new_rows(self) -> Rows:
        return Rows(self.indices.copy(), self.tables.counts.copy(), new_mixture(self.prior))

    def redraw(self, rows: Rows, rng: np.random.Generator) -> tuple[Transitions, Array]:
        """Replace `rows` by a fresh draw given the counts. Returns it, and errors for estimated rewards."""
        # Without the feedback from the rows' components, which would make one draw depend on the last.
        rows.mixture.weights[:] = rng.standard_gamma(self.prior.expected + self.prior.found)
        _redraw_all(self.tables, rows, rng)
        return self.transitions(rows), reward_noise(self.task, rng)

    def transitions(self, rows: Rows) -> Transitions:
        shape = (len(self.indptr) - 1, self.task.n_states + 1 + len(self.tables.parents))
        matrix = sparse.csr_array((rows.data, rows.indices, self.indptr), shape, copy=True)
        matrix.eliminate_zeros()  # first, so that there is less to sort
        return Transitions.from_sparse(matrix, *self.task.shape)

    def keep(
        self, result: Draws, number: int, of_total: int, transitions: Transitions, noise: Array, plan: Plan
    ) -> None:
        """Write a draw to `result`, with its model if there is room."""
        result.q[number] = plan.q
        first = result.models[0][0] if number else transitions
        if number % model_stride(of_total, 12 * len(first.data) + first.indptr.nbytes) == 0:
            result.models[number] = transitions, noise if noise.any() else np.broadcast_to(0.0, noise.shape)


@kernel
def _redraw_all(tables: Tables, rows: Rows, rng: np.random.Generator) -> None:
    """Draw the pooled bases and every pair's row, given the counts."""
    for base in range(len(tables.parents)):
        if tables.parents[base] >= 0:
            row = tables.bases.shape[1] + base
            _fill(tables, rows, row, tables.parents[base], tables.smoothings[base], int64(0), rng)
    for row in tables.rows:
        redraw(tables, rows, row, rng)


@inlined
def redraw(tables: Tables, rows: Rows, row: int, rng: np.random.Generator) -> None:
    """Replace a pair's row and component by a fresh draw given the counts."""
    c = rows.mixture.components[row] = draw_component(rows.mixture, row, rng)
    _fill(tables, rows, row, tables.bases[tables.base_of[c], row], tables.concentrations[c], tables.supports[c], rng)


@inlined
def _fill(
    tables: Tables, rows: Rows, row: int, base: int, concentration: float, support: int, rng: np.random.Generator
) -> None:
    start, stop = int64(tables.indptr[row]), int64(tables.indptr[row + 1])
    free = stop - ATOMS - 1
    for k in range(start, stop):
        rows.data[k] = tables.counts[k] + (support > 0 and k < free)
    rows.indices[stop - 1] = tables.n_states + 1 + base
    if concentration >= 1e12:  # the row is its base
        for k in range(start, stop):
            rows.data[k] = k == stop - 1
        return
    if support:
        atoms = support - (free - start)
        for k in range(free, free + atoms):
            rows.data[k] = 1.0
        dirichlet(rows.data, start, free + atoms, rows.data, rng)
    else:
        rows.data[free] = concentration
        dirichlet(rows.data, start, free + 1, rows.data, rng)
        atoms = min(int(concentration + 1), ATOMS)
        rest = rows.data[free]
        random_share = (atoms / (concentration + 1)) ** 0.5
        for k in range(free, free + atoms):
            rows.data[k] = rest * random_share / atoms
        rows.data[stop - 1] = rest * (1 - random_share)
    for k in range(free, free + atoms):
        source, uniform = base, rng.random()
        rows.indices[k] = draw(tables.means, source, uniform)
        while rows.indices[k] > tables.n_states:  # an earlier base
            source, uniform = rows.indices[k] - tables.n_states - 1, leftover(tables.means, source, uniform)
            rows.indices[k] = draw(tables.means, source, uniform)
