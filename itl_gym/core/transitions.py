"""The one representation of dynamics: successor lists, plus weights on shared base distributions."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from itl_gym.core.arrays import Array, entry_rows

MAX_DENSE_ENTRIES = 250_000_000


@dataclass(frozen=True, eq=False)
class Transitions:
    """A compressed sparse row matrix `[S·A + B, S + 1 + B]`, with sorted columns.

    Row `s·A + a` lists where the pair (s, a) leads. Column `S` is the hidden sink, where an episode ends
    on a transition. Column `S + 1 + b` means "draw from base distribution b", which is row `S·A + b` and
    may itself use earlier bases. So a smoothed model stays as sparse as its data. The rows of terminal
    states and forbidden actions are empty.
    """

    n_states: int
    n_actions: int
    indptr: Array
    indices: Array
    data: Array

    @classmethod
    def from_sparse(cls, matrix: Any, n_states: int, n_actions: int) -> Self:
        """Wrap a matrix in the layout above, or one `[S·A, S]`. Repeated entries add up."""
        matrix = sparse.csr_array(matrix, dtype=float, copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        indptr, indices = (part.astype(np.int32, copy=False) for part in (matrix.indptr, matrix.indices))
        return cls(n_states, n_actions, indptr, indices, matrix.data)

    @classmethod
    def from_parts(cls, lists: Any, weights: Any, bases: Any) -> Self:
        """Return `lists + weights @ bases`, unexpanded: `[S·A, S + 1]`, `[S·A, B]` and `[B, S + 1]`."""
        n_states = lists.shape[1] - 1
        lists, weights, bases = map(sparse.csr_array, (lists, weights, bases))
        matrix = sparse.block_array([[lists, weights], [bases, None]], format="csr")
        return cls.from_sparse(matrix, n_states, lists.shape[0] // n_states)

    @property
    def n_pairs(self) -> int:
        return self.n_states * self.n_actions

    @property
    def n_bases(self) -> int:
        return len(self.indptr) - 1 - self.n_pairs

    @property
    def rows(self) -> Array:
        """The row of each entry."""
        return entry_rows(self)

    @cached_property
    def matrix(self) -> Any:
        """The same arrays as a SciPy matrix."""
        shape = (self.n_pairs + self.n_bases, self.n_states + 1 + self.n_bases)
        return sparse.csr_array((self.data, self.indices, self.indptr), shape=shape)

    @cached_property
    def can_end(self) -> bool:
        """Whether any row leads to the hidden sink."""
        return bool((self.indices == self.n_states).any())

    @cached_property
    def bandwidth(self) -> int:
        """The largest difference in index between a state and a listed successor."""
        steps = np.abs(self.indices - self.rows // self.n_actions)
        return int(steps.max(where=self.indices < self.n_states, initial=0))

    def expanded(self, pairs: Array | None = None) -> Any:
        """Return the rows of `pairs` (default: all) as a sparse `[pairs, S + 1]`, with bases written out."""
        width = self.n_states + 1
        rows = self.matrix[: self.n_pairs] if pairs is None else self.matrix[pairs]
        result = rows[:, :width]
        for _ in range(self.n_bases):
            rows = rows[:, width:] @ self.matrix[self.n_pairs :]
            if not rows.nnz:
                break
            result = result + rows[:, :width]
        return result

    def expect(self, values: Array) -> Array:
        """Return `[S, A]`: the expectation of `values`, `[S + 1]`, over each pair's next state."""
        width = self.n_states + 1
        extended = np.concatenate([values, np.zeros(self.n_bases)])
        result = self.matrix @ extended
        for _ in range(self.n_bases):  # once for each level of bases that use bases
            if np.array_equal(extended[width:], result[self.n_pairs :], equal_nan=True):
                break
            extended[width:] = result[self.n_pairs :]
            result = self.matrix @ extended
        return result[: self.n_pairs].reshape(self.n_states, self.n_actions)

    def mixed(self, weights: Any) -> "Transitions":
        """Return the model whose pairs are the mixtures of these in a sparse `[S·A', S·A]`."""
        mix = sparse.block_diag([weights, sparse.eye_array(self.n_bases)], format="csr") if self.n_bases else weights
        return Transitions.from_sparse(mix @ self.matrix, self.n_states, weights.shape[0] // self.n_states)

    def under(self, probabilities: Array) -> "Transitions":
        """Return the one-action model of following a policy's `[S, A]` table."""
        pairs = np.flatnonzero(probabilities)
        starts = np.searchsorted(pairs, np.arange(0, self.n_pairs + 1, self.n_actions))
        weights = probabilities.ravel()[pairs].astype(float)
        return self.mixed(sparse.csr_array((weights, pairs, starts), shape=(self.n_states, self.n_pairs)))

    def to_dense(self) -> Array:
        """Return `[S, A, S]`. A row sums to less than 1 by its chance of ending in the hidden sink."""
        if self.n_pairs * self.n_states > MAX_DENSE_ENTRIES:
            raise ValueError(f"{self.n_states:,} states × {self.n_actions:,} actions is too large to make dense")
        return self.expanded()[:, :-1].toarray().reshape(self.n_states, self.n_actions, self.n_states)
