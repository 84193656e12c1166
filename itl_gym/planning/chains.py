"""Linear algebra on the Markov chain that a policy induces, for any chain structure."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import bicgstab, splu

from itl_gym.core import FiniteMDP, Policy, Transitions
from itl_gym.core.arrays import Array
from itl_gym.planning import elimination
from itl_gym.planning.bellman import kernel_model

MAX_BAND_ENTRIES = 80_000_000
MAX_BAND_WORK = 2e10


def stationary_distribution(mdp: FiniteMDP, policy: Policy) -> Array:
    """Return `[S]`: the long-run share of time in each state, from the task's start distribution.

    Where episodes end, each is followed by a new one, so this is the share of steps taken in each state.
    """
    task = mdp.task
    chain = Chain(mdp.transitions.under(task.table(policy)), restart=task.initial)
    mass = chain.occupancy(chain.extend(task.initial))[: task.n_states] * ~task.terminal
    return mass / mass.sum()


class Chain:
    """A one-action model as a square matrix. Its nodes are the states, the sink and the bases.

    Bases take no time and earn nothing. Terminal states and the sink absorb or, given `restart`, start anew.
    """

    def __init__(self, transitions: Transitions, restart: Array | None = None) -> None:
        n_states = self.n_states = transitions.n_states
        self.n_nodes = n_states + 1 + transitions.n_bases
        indptr = np.insert(transitions.indptr, n_states, transitions.indptr[n_states])
        matrix = sparse.csr_array((transitions.data, transitions.indices, indptr), shape=(self.n_nodes,) * 2)
        ended = np.flatnonzero(np.diff(indptr) == 0)
        sources, targets, chances = ended, ended, np.ones(len(ended))
        if restart is not None:  # through the sink, so that the start distribution is stored once
            sources = np.concatenate([ended[:-1], np.full(np.count_nonzero(restart), n_states)])
            targets = np.concatenate([np.full(len(ended) - 1, n_states), np.flatnonzero(restart)])
            chances = np.concatenate([chances[:-1], restart[restart > 0]])
        self.matrix = matrix + sparse.csr_array((chances, (sources, targets)), shape=matrix.shape)

    def extend(self, per_state: Array) -> Array:
        return np.pad(per_state, (0, self.n_nodes - self.n_states))

    def discounted(self, rewards: Array, discount: float) -> Array:
        """Return `[nodes]`: (I - γP)⁻¹ r, equation 4 of Benac et al."""
        return resolve(self._discounted_matrix(discount), self.extend(rewards))

    def visits(self, start: Array, discount: float) -> Array:
        """Return `[nodes]`: the expected discounted number of visits, from a start distribution over the states."""
        return resolve(self._discounted_matrix(discount).T, self.extend(start))

    def gains(self, rewards: Array) -> Array:
        """Return `[nodes]`: the long-run reward per step from each node."""
        classes, transient = self._classes()
        rates = [self._rate(members, self.extend(rewards)) for members in classes]
        gains = np.full(self.n_nodes, rates[0])
        for members, rate in zip(classes, rates, strict=True):
            gains[members] = rate
        reached = gains[np.setdiff1d(self.matrix[transient].indices, transient)]
        if len(transient) and np.ptp(reached) == 0:  # exact however slowly the transient states are left
            gains[transient] = reached[0]
        elif len(transient):
            gains[transient] = 0
            gains[transient] = resolve(self._among(transient), self.matrix[transient] @ gains)
        return gains

    def totals(self, rewards: Array) -> Array:
        """Return `[nodes]`: the expected sum of all rewards, infinite where a loop may earn or lose for ever."""
        rewards = self.extend(rewards)
        classes, transient = self._classes()
        totals = np.zeros(self.n_nodes)
        totals[transient] = resolve(self._among(transient), rewards[transient])
        paying = [members for members in classes if rewards[members].any()]
        rates = [self._rate(members, rewards) for members in paying]
        margin = 1e-12 * np.abs(rewards).max()
        gaining = self._reaching([m[0] for m, rate in zip(paying, rates, strict=True) if rate > -margin])
        losing = self._reaching([m[0] for m, rate in zip(paying, rates, strict=True) if rate < margin])
        if (gaining & losing).any():
            raise ValueError(
                f"at discount 1 the return from state {(gaining & losing).argmax()} is undefined, because the "
                "policy can go on gaining and losing for ever; use a discount below 1 or the average criterion"
            )
        totals[gaining], totals[losing] = np.inf, -np.inf
        return totals

    def occupancy(self, start: Array) -> Array:
        """Return `[nodes]`: long-run visits, scaled so that those to the states sum to 1."""
        classes, transient = self._classes()
        arrivals = start.copy()
        if len(classes) > 1:
            arrivals += resolve(self._among(transient).T, start[transient]) @ self.matrix[transient]
        mass = np.zeros(self.n_nodes)
        for members in classes:
            mass[members] = self._stationary(members) * (arrivals[members].sum() if len(classes) > 1 else 1)
        return mass

    def _discounted_matrix(self, discount: float) -> Any:
        return sparse.diags_array(np.where(np.arange(self.n_nodes) <= self.n_states, discount, 1.0)) @ self.matrix

    def _classes(self) -> tuple[list[Array], Array]:
        """Return the recurrent classes and the transient nodes."""
        _, labels = csgraph.connected_components(self.matrix, connection="strong")
        sources, targets = self.matrix.nonzero()
        leaves = np.isin(labels, labels[sources[labels[sources] != labels[targets]]])
        recurrent = np.flatnonzero(~leaves)
        recurrent = recurrent[np.argsort(labels[recurrent], kind="stable")]
        return np.split(recurrent, np.flatnonzero(np.diff(labels[recurrent])) + 1), np.flatnonzero(leaves)

    def _among(self, nodes: Array) -> Any:
        return self.matrix[nodes][:, nodes]

    def _reaching(self, targets: list[int]) -> Array:
        if not targets:
            return np.zeros(self.n_nodes, bool)
        return np.isfinite(csgraph.dijkstra(self.matrix.T, indices=targets, min_only=True))

    def _rate(self, members: Array, rewards: Array) -> float:
        return float(self._stationary(members) @ rewards[members])

    def _stationary(self, members: Array) -> Array:
        """Return a recurrent class's stationary measure, summing to 1 over the nodes that take time."""
        size = len(members)
        if size == 1:
            return np.ones(1)
        matrix = self._among(members)
        order = csgraph.reverse_cuthill_mckee(matrix)
        chain = Transitions.from_sparse(matrix[order][:, order], size, 1)
        mass = np.zeros(size)
        width = chain.bandwidth
        if size * min(2 * width, size) <= MAX_BAND_ENTRIES and size * width**2 <= MAX_BAND_WORK:
            band = elimination.new_band(size, width)
            model = kernel_model(chain, np.zeros((size, 1)), np.ones((size, 1), bool), 1)
            elimination.load(model, np.zeros(size, np.int64), band, mass)
            elimination.eliminate(band, mass)
            elimination.stationary(band, mass)
            mass[order] = mass.copy()
        else:  # visits between returns to the last node; a band this wide means a well-connected chain
            mass = np.append(resolve(matrix[:-1, :-1].T, matrix[[-1], :-1].toarray()[0]), 1)
        return mass / mass[members < self.n_states].sum()


def resolve(matrix: Any, right: Array) -> Array:
    """Return x = right + matrix @ x."""
    if not right.any():
        return right
    system = sparse.eye_array(len(right)) - matrix
    if len(right) > 1000:  # factorising a large random graph fills it in, but there iteration is quick
        with np.errstate(all="ignore"):
            solution, _ = bicgstab(system, right, rtol=1e-14, maxiter=200)
            if np.abs(system @ solution - right).max() <= 1e-12 * np.abs(right).max():
                return solution
    try:
        return splu(sparse.csc_array(system)).solve(right)
    except RuntimeError:
        raise ValueError("the policy leaves some states so rarely that its values cannot be computed") from None
