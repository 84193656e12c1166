"""Outcome probabilities that the task's groups of pairs share, as on the two grids.

A step that several outcomes explain, such as staying put at a wall, counts for their sum.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from itl_gym.core import Task, Transitions
from itl_gym.core.arrays import Array
from itl_gym.inference.frequencies import feasible_lists
from itl_gym.inference.pool import Pool
from itl_gym.inference.protocols import Predictions


@dataclass(frozen=True)
class TiedPrior:
    """Give each of the task's `groups` one distribution over its outcomes, with a symmetric Dirichlet prior.

    Args:
        alpha: The Dirichlet's parameter.
        sweeps: Of the Gibbs sampler that shares out ambiguous steps. Each draw has its own, started at the mode.
    """

    alpha: float = 1.0
    sweeps: int = 30

    def fit(self, counts: Any, task: Task) -> "TiedOutcomes":
        if not self.suits(counts, task):
            raise ValueError("a tied prior needs a task with groups, and a log that ends only in terminal states")
        return TiedOutcomes(counts, task, self)

    @staticmethod
    def suits(counts: Any, task: Task) -> bool:
        """Return whether the task has groups whose outcomes explain every step. None of them is the hidden sink."""
        return task.groups is not None and task.n_states not in counts.indices


class TiedOutcomes:
    """A posterior over `[groups, outcomes]` probabilities."""

    relatedness = 0.0
    learned = False
    approximation = None

    def __init__(self, counts: Any, task: Task, prior: TiedPrior) -> None:
        assert task.successors is not None and task.groups is not None
        self._task, self._prior = task, prior
        successors = task.successors.reshape(counts.shape[0], -1)
        groups = np.unique(task.groups, return_inverse=True)[1].ravel()
        self.groups = groups.reshape(task.shape)
        self._shape = (int(groups.max()) + 1, successors.shape[1])

        # The data, as how often each group was seen to take one of each set of outcomes.
        entries = counts.tocoo()
        kinds = np.column_stack([groups[entries.row], successors[entries.row] == entries.col[:, None]])
        kinds, which = np.unique(kinds, axis=0, return_inverse=True)
        self._groups, self._outcomes = kinds[:, 0], kinds[:, 1:].astype(float)
        self._counts = np.rint(np.bincount(which.ravel(), entries.data, len(kinds))).astype(np.int64)
        self._members = (self._groups == np.arange(self._shape[0])[:, None]).astype(float)

        # The linear map from the probabilities to the entries of the transitions.
        self._layout = Transitions.from_sparse(feasible_lists(counts, task), *task.shape)
        self.entries, pairs, width = len(self._layout.data), np.flatnonzero(task.active), task.n_states + 1
        keys = self._layout.rows * width + self._layout.indices
        slots = np.searchsorted(keys, pairs[:, None] * width + successors[pairs])
        sources = groups[pairs, None] * self._shape[1] + np.arange(self._shape[1])
        size = (self.entries, self._shape[0] * self._shape[1])
        self._spread = sparse.csr_array((np.ones(slots.size), (slots.ravel(), sources.ravel())), size)

    @cached_property
    def mean(self) -> Transitions:
        return replace(self._layout, data=self._spread @ self._moments[0].ravel())

    def draw(self, size: int, rng: np.random.Generator) -> Pool:
        data = np.ascontiguousarray((self._spread @ self._probabilities(size, rng).reshape(size, -1).T).T)
        return Pool(self._task, self._layout.indptr, self._layout.indices[None], data)

    def predict(self, targets: Array) -> Predictions:
        """The groups are declared, so no pair departs from its group, and the prediction uses all the steps."""
        mean, square = self.mean.expect(targets).ravel(), self.mean.expect(targets**2).ravel()
        by_outcome, covariances = targets[self._task.successors].reshape(len(mean), -1), self._moments[1]
        variance = np.zeros(len(mean))
        for outcome, covariance in enumerate(covariances.transpose(1, 0, 2)):
            variance += by_outcome[:, outcome] * (by_outcome * covariance[self.groups.ravel()]).sum(axis=1)
        return Predictions(
            mean, np.zeros((0, len(mean))), np.maximum(square - mean**2, 0), np.maximum(variance, 0), 0 * mean
        )

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        """Each group's mean probabilities, and their covariance."""
        draws = self._probabilities(1000, np.random.default_rng(0))
        centred = draws - draws.mean(axis=0)
        return draws.mean(axis=0), np.einsum("ngk,ngl->gkl", centred, centred) / len(draws)

    @cached_property
    def _mode(self) -> Array:
        probabilities = np.full(self._shape, 1 / self._shape[1])
        for _ in range(300):
            probabilities = self._prior.alpha + self._members @ (self._counts[:, None] * self._shares(probabilities))
            probabilities /= probabilities.sum(axis=1, keepdims=True)
        return probabilities

    def _probabilities(self, size: int, rng: np.random.Generator) -> Array:
        """Return `[size, groups, outcomes]`."""
        probabilities = np.broadcast_to(self._mode, (size, *self._shape))
        for _ in range(self._prior.sweeps):
            steps = self._members @ rng.multinomial(self._counts, self._shares(probabilities))
            weights = rng.standard_gamma(self._prior.alpha + steps)
            probabilities = weights / weights.sum(axis=-1, keepdims=True)
        return probabilities

    def _shares(self, probabilities: Array) -> Array:
        weights = probabilities[..., self._groups, :] * self._outcomes
        return weights / weights.sum(axis=-1, keepdims=True)
