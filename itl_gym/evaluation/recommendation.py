"""Where a log supports changing current practice, and where it says too little."""

from dataclasses import dataclass

import numpy as np

from itl_gym.core import Policy
from itl_gym.core.arrays import Array
from itl_gym.evaluation.practice import Practice
from itl_gym.inference.posterior import Posterior

CONFIDENCE = 0.65
"""The probability with which a change must beat current practice in its state."""
CHANGE, KEEP, TOO_LITTLE, TERMINAL = "change", "keep", "too little data", "terminal"


@dataclass(frozen=True, eq=False)
class Recommendation:
    """A policy that departs from current practice only where the log supports it.

    Attributes:
        status: `[S]`: "change"; "keep" where practice is already the best choice; "too little data" where
            practice is kept for want of evidence; or "terminal".
        advantage: `[3, S, A]`: the mean and 90% interval of Q(s, a) less the mean Q of current practice there.
    """

    policy: Policy
    practice: Policy
    status: Array
    advantage: Array


def recommend(posterior: Posterior, candidate: Policy) -> Recommendation:
    """Return `candidate` where its actions were logged and probably beat current practice, and practice elsewhere."""
    task, practice = posterior.task, Practice(posterior.visits, posterior.task).policy
    usual, proposed = practice.probabilities, task.table(candidate)
    # An action that was never taken in a state may not be possible there, so the best logged one stands in for it.
    logged = posterior.visits > 0
    best_logged = task.policy(np.where(logged, posterior.q.mean(axis=0), -np.inf).argmax(axis=1)).probabilities
    proposed = np.where((proposed * ~logged).any(axis=1, keepdims=True), best_logged, proposed)

    advantage, better = np.empty((3, *task.shape)), np.empty(task.n_states)
    for states in np.array_split(np.arange(task.n_states), min(task.n_states, 1 + posterior.q.size // 2_000_000)):
        q = np.where(task.allowed[states], posterior.q[:, states], 0)
        gaps = q - (q * usual[states]).sum(axis=2, keepdims=True)
        advantage[:, states] = gaps.mean(axis=0), *np.quantile(gaps, [0.05, 0.95], axis=0)
        better[states] = np.mean((gaps * proposed[states]).sum(axis=2) > 1e-9 * np.abs(q).max(), axis=0)

    visited, same = logged.any(axis=1), np.isclose(proposed, usual).all(axis=1)
    change = visited & ~same & (better >= CONFIDENCE) & ((advantage[0] * proposed).sum(axis=1) > 0)
    settled = visited & ((posterior.probability_best * (usual > 0)).sum(axis=1) >= CONFIDENCE) & same
    status = np.select([task.terminal, change, settled], [TERMINAL, CHANGE, KEEP], TOO_LITTLE)
    policy = task.policy(np.where(change[:, None], proposed, usual))
    return Recommendation(policy, practice, status, np.where(task.allowed, advantage, np.nan))
