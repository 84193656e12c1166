"""DUIPI: policy iteration that carries the variance of Q through the backups (Hans and Udluft 2009)."""

from dataclasses import dataclass

import numpy as np

from itl_gym.agents.base import CountingAgent, check_not_negative
from itl_gym.core import FiniteMDP, Policy
from itl_gym.core.arrays import Array
from itl_gym.inference.draws import sampling_discount

SWEEPS = 500


@dataclass
class DUIPI(CountingAgent):
    """Act on Q − ξ · its standard deviation, among the logged actions, ignoring all covariances.

    Sweep t moves 1/t of each state's probability to its best action, so the policy may end up stochastic.

    Args:
        xi: ξ.
        smoothing: The Dirichlet prior on each next state, from which the variances come.
    """

    xi: float = 0.1
    smoothing: float = 0.1

    def _policy(self, model: FiniteMDP, visits: Array) -> Policy:
        check_not_negative(xi=self.xi)
        task, expect, arrival = model.task, model.transitions.expect, model.rewards.arrival
        discount, live = sampling_discount(task), np.append(~task.terminal, False)
        rewards, squared = model.expected_rewards - expect(arrival), _SquaredRows(model)
        totals = visits + self.smoothing * squared.widths
        choices, visited = task.policy(visits).probabilities > 0, visits.any(axis=1, keepdims=True)
        policy, q, variances = task.policy(choices).probabilities, np.zeros(task.shape), np.zeros(task.shape)
        for sweep in range(1, SWEEPS + 1):
            targets = arrival + discount * live * np.append((policy * q).sum(axis=1), 0)
            ahead = discount**2 * live * np.append((policy**2 * variances).sum(axis=1), 0)
            means = expect(targets)
            # Σ p (1 − p) (r + target)² / (total + 1), with the square multiplied out.
            spread = rewards**2 * (1 - squared.ones) + 2 * rewards * (means - squared.expect(targets))
            spread += expect(targets**2) - squared.expect(targets**2)
            q, variances = rewards + means, squared.expect(ahead) + np.maximum(spread, 0) / (totals + 1)
            bounds = np.where(choices, q - self.xi * np.sqrt(variances), -np.inf)
            best = bounds >= bounds.max(axis=1, keepdims=True)
            best &= ~visited | (best.cumsum(axis=1) == 1)  # tied actions share only in states never visited
            rest = 1 - (policy * best).sum(axis=1, keepdims=True)
            moved = np.minimum(1 / sweep, rest)
            shrunk = policy * (1 - moved / np.maximum(rest, 1e-300))
            policy = np.where(best, policy + moved / best.sum(axis=1, keepdims=True), shrunk)
        return task.policy(np.maximum(policy, 0))


class _SquaredRows:
    """The squared probabilities of a smoothed model, whose rows are lists plus at most one uniform base."""

    def __init__(self, model: FiniteMDP) -> None:
        transitions, self._shape = model.transitions, model.task.shape
        n_pairs, width = transitions.n_pairs, transitions.n_states + 1
        self._lists = transitions.matrix[:n_pairs, :width]
        self._squares = self._lists.power(2)
        self._base = transitions.matrix[n_pairs:, :width].sum(axis=0)
        self._shares = transitions.matrix[:n_pairs, width:].sum(axis=1)
        self.widths = np.count_nonzero(self._base) or np.diff(self._lists.indptr).reshape(self._shape)
        self.ones = self.expect(np.ones(width))

    def expect(self, values: Array) -> Array:
        """Return `[S, A]`: Σ p² · values over each pair's next states."""
        crossed = 2 * self._shares * (self._lists @ (self._base * values))
        return (self._squares @ values + crossed + self._shares**2 * (self._base**2 @ values)).reshape(self._shape)
