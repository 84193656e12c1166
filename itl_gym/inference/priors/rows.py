"""The posterior in which each row is a mixture of Dirichlets."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from itl_gym.core import Task, Transitions
from itl_gym.core.arrays import Array
from itl_gym.inference.pool import Pool
from itl_gym.inference.priors.bases import HeldOut
from itl_gym.inference.priors.dense import DenseLayout
from itl_gym.inference.priors.sparse import SparseLayout
from itl_gym.inference.protocols import Predictions

MAX_DENSE_ENTRIES = 100_000
"""Up to this many, draws list every feasible successor of every pair, and are exact."""
PRIOR_DRAWS = 40
"""The most draws of the prior's own estimates that one pool holds."""


class Multipliers(NamedTuple):
    """Each row's pseudo-counts are multiplied by one of `values`.

    Attributes:
        weights: The Dirichlet posterior of the share of rows with each.
        likelihoods: `[S·A, values]`: the probability of each row's counts under each, up to a factor for each row.
    """

    values: Array
    weights: Array
    likelihoods: Array

    def memberships(self, weights: Array) -> Array:
        """Return `[S·A, values]`: each row's probability of each value, if their shares were `weights`."""
        odds = self.likelihoods * (weights + 1e-100)
        return odds / odds.sum(axis=1, keepdims=True)


class DirichletRows:
    """Rows that are Dirichlet around some bases, updated by their counts. It is the usual `Dynamics`.

    Args:
        pseudo_counts: `[bases, S·A]`: how many steps each base lends to each pair.
        multipliers: By default, 1 in every row.
        shapes: `[bases, 1 + A]`: if the pseudo-counts were estimated, the shapes of gamma factors that express their
            errors: one for all actions, and one for each.
    """

    groups = None

    def __init__(
        self,
        counts: Any,
        task: Task,
        bases: Sequence[HeldOut],
        pseudo_counts: Array,
        multipliers: Multipliers | None = None,
        shapes: Array | None = None,
        relatedness: float = 0.0,
    ) -> None:
        self.counts, self.task, self.shapes, self.relatedness = counts, task, shapes, relatedness
        self.learned = shapes is not None
        self.bases, self.pseudo_counts = list(bases), pseudo_counts * task.active.ravel()
        self.multipliers = multipliers or Multipliers(np.ones(1), np.ones(1), np.ones((counts.shape[0], 1)))
        self.memberships = self.multipliers.memberships(self.multipliers.weights)
        self.totals, self.visits = self.pseudo_counts.sum(axis=0), counts.sum(axis=1)
        concentrations = np.outer(self.totals, self.multipliers.values)
        self.own_weights = self.visits * (self.memberships / (self.visits[:, None] + concentrations + 1e-300)).sum(
            axis=1
        )
        self._dispersions = (self.memberships / (concentrations + 1)).sum(axis=1)

    @cached_property
    def dense(self) -> DenseLayout:
        """The rows with every feasible successor written out."""
        return DenseLayout(self)

    @cached_property
    def _layout(self) -> DenseLayout | SparseLayout:
        small = self.task.active.sum() * self.task.n_states <= MAX_DENSE_ENTRIES
        return self.dense if small or self.task.successors is not None else SparseLayout(self)

    @cached_property
    def mean(self) -> Transitions:
        return self._layout.mean()

    @property
    def entries(self) -> int:
        return self._layout.entries

    @property
    def approximation(self) -> str | None:
        return self._layout.approximation

    def draw(self, size: int, rng: np.random.Generator) -> Pool:
        """Return draws. Runs of them share a draw of the prior's own estimates, whose errors all rows share."""
        if self.shapes is None:
            return self._layout.draw(size, [self.memberships], None, rng)
        runs = min(PRIOR_DRAWS, -(-size // 4))
        memberships = [self.multipliers.memberships(rng.standard_gamma(self.multipliers.weights)) for _ in range(runs)]
        factors = rng.standard_gamma(self.shapes, (runs, *self.shapes.shape)) / self.shapes + 1e-9
        return self._layout.draw(size, memberships, factors[:, :, :1] * factors[:, :, 1:], rng)

    def predict(self, targets: Array) -> Predictions:
        centre = targets.mean()  # so that the variance keeps its digits
        powers = np.column_stack([targets - centre, (targets - centre) ** 2])
        moments = np.array([base.expect(powers) for base in self.bases])
        mean, square = np.einsum("kp,kpm->mp", self.pseudo_counts / (self.totals + 1e-300), moments)
        reliability = 1 - 1 / (1 + np.array([base.steps for base in self.bases]))
        spread = np.maximum(square - mean**2, 0)
        departures = (moments[:, :, 0] - mean) * reliability
        return Predictions(mean + centre, departures, spread, spread * self._dispersions, self.own_weights)
