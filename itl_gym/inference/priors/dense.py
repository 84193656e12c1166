"""Exact draws of rows that list every feasible successor."""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from itl_gym.core import Transitions
from itl_gym.core.arrays import Array
from itl_gym.core.compiled import inlined, int64, kernel, uint64
from itl_gym.inference.frequencies import feasible_lists
from itl_gym.inference.pool import Pool
from itl_gym.inference.priors.variates import dirichlet, pick

if TYPE_CHECKING:
    from itl_gym.inference.priors.rows import DirichletRows


class Tables(NamedTuple):
    """The posterior given the counts alone, as the kernels see it.

    Attributes:
        counts, pseudo_counts: `[slots]`.
        memberships: `[S·A, multipliers]`.
        rows: The pairs in use.
    """

    indptr: Array
    counts: Array
    pseudo_counts: Array
    multipliers: Array
    memberships: Array
    rows: Array


class DenseLayout:
    """`DirichletRows` with one slot for each feasible step."""

    approximation = None

    def __init__(self, rows: "DirichletRows") -> None:
        task, self._own_weights = rows.task, rows.own_weights
        self._task, self._bases = task, rows.bases
        self.transitions = Transitions.from_sparse(feasible_lists(rows.counts, task), *task.shape)
        self._pairs, successors = self.transitions.rows, self.transitions.indices
        self.entries, counts = len(successors), rows.counts[self._pairs, successors]
        self._positions = [base.positions(self._pairs, successors) for base in rows.bases]
        self._lent = np.array(
            [
                lent[self._pairs] * base.probabilities(self._pairs, positions, counts)
                for base, lent, positions in zip(rows.bases, rows.pseudo_counts, self._positions, strict=True)
            ]
        )
        multipliers, in_use = rows.multipliers.values, np.flatnonzero(task.active)
        self.tables = Tables(
            self.transitions.indptr, counts, self._lent.sum(axis=0), multipliers, rows.memberships, in_use
        )

    def mean(self) -> Transitions:
        own = self._own_weights[self._pairs]
        data = own * self._shares(self.tables.counts) + (1 - own) * self._shares(self.tables.pseudo_counts)
        return replace(self.transitions, data=data)

    def draw(self, size: int, memberships: list[Array], strengths: Array | None, rng: np.random.Generator) -> Pool:
        """Return draws in equal runs, each with its `memberships` and `[bases, A]` factors on the strengths."""
        runs, n_actions = len(memberships), self._task.n_actions
        pseudo_counts = self.tables.pseudo_counts[None]
        if strengths is not None:
            pseudo_counts = np.zeros((runs, self.entries))
            for k, (base, lent, positions) in enumerate(zip(self._bases, self._lent, self._positions, strict=True)):
                slots = np.flatnonzero(lent)
                errors = base.errors(runs, n_actions, rng)[:, positions[slots]]
                pseudo_counts[:, slots] += lent[slots] * errors * strengths[:, k, self._pairs[slots] % n_actions]
        data, scratch = np.empty((size, self.entries)), np.empty(self.entries)
        for run, part in enumerate(np.array_split(data, runs)):
            tables = self.tables._replace(pseudo_counts=pseudo_counts[run], memberships=memberships[run])
            _draw_models(tables, scratch, part, rng)
        return Pool(self._task, self.transitions.indptr, self.transitions.indices[None], data)

    def _shares(self, weights: Array) -> Array:
        return weights / np.maximum(np.bincount(self._pairs, weights)[self._pairs], 1e-300)


@inlined
def draw_row(tables: Tables, row: int, alphas: Array, data: Array, rng: np.random.Generator) -> None:
    """Draw a row's multiplier, and then the row into `data`. Its Dirichlet parameters are left in `alphas`."""
    start, stop, n_multipliers = int64(tables.indptr[row]), int64(tables.indptr[row + 1]), len(tables.multipliers)
    multiplier = tables.multipliers[0]
    if n_multipliers > 1:
        multiplier = tables.multipliers[pick(tables.memberships[row], 0, n_multipliers, rng.random())]
    for slot in range(uint64(start), uint64(stop)):
        alphas[slot] = tables.counts[slot] + multiplier * tables.pseudo_counts[slot]
    dirichlet(alphas, start, stop, data, rng)


@kernel
def _draw_models(tables: Tables, alphas: Array, data: Array, rng: np.random.Generator) -> None:
    for draw in range(len(data)):
        for row in tables.rows:
            draw_row(tables, row, alphas, data[draw], rng)
