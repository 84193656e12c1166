"""Two checks that the behaviour is expertise and not habit.

With a long log and a flexible model, the joint posterior can make any habit look optimal by bending the dynamics.
A chain does not find its way back from there, so the alternative is tested outside it.
"""

import numpy as np
from scipy.special import erf

from itl_gym.core import Task
from itl_gym.core.arrays import Array
from itl_gym.inference.likelihood import Evidence, Expert
from itl_gym.inference.pooling import log_marginals

REFUTED = np.log(1 / 20)
MISFIT = 2.0
"""Nats per state by which the fitted expert must trail a habit. With dynamics fitted to suit, it should lead."""
_STRENGTHS = 4.0 ** np.arange(-2, 6)


def fit_habit(visits: Array, task: Task) -> tuple[Array, float, float]:
    """Return the model in which each state's action probabilities are Dirichlet around the overall frequencies.

    That is: those frequencies as `[S, A]`, the likeliest concentration, and the log likelihood of `visits`.
    """
    overall = task.policy(np.broadcast_to(visits.sum(axis=0) + 0.01, task.shape)).probabilities
    states, actions = np.nonzero(visits)
    seen = (states, visits[states, actions], visits.sum(axis=1), overall[states, actions])
    score, strength = max((log_marginals(*seen, np.full(len(visits), size)).sum(), size) for size in _STRENGTHS)
    return overall, float(strength), float(score)


def commoner_is_not_better(q: Array, visits: Array, task: Task, independent_parts: int) -> bool:
    """Return whether the outcomes refute, by 20 to 1, that actions taken more often are better.

    That holds for every expert of our model. Each state's commonest action is compared with the clearly rarer
    ones that were taken, by `[draws, S, A]` Q-values drawn given the transitions alone.
    """
    most = visits.max(axis=1, keepdims=True)
    states, rarer = np.nonzero((visits > 0) & (most - visits >= 2 * np.sqrt(most + visits)))
    gaps = q[:, states, visits.argmax(axis=1)[states]] - q[:, states, rarer]
    lead = erf(gaps.mean(axis=0) / np.maximum(np.sqrt(2) * gaps.std(axis=0), 1e-300))  # 2·P(better) - 1
    # Each log Bayes factor against a coin toss is capped for safety, and corrected for the noise of the draws.
    factors = np.log1p(0.9 * lead) + 0.26 / len(q)
    per_state = np.bincount(states)
    log_odds = np.sum(factors / per_state[states]) * min(1, independent_parts / max(len(set(states)), 1))
    return bool(log_odds < REFUTED)


def habit_fits_better(evidence: Evidence, expert: Expert, task: Task) -> bool:
    """Return whether a habit explains the logged actions clearly better than a chain's current expert does."""
    fitted = np.sum((expert.scores + evidence.ceilings)[evidence.states])
    return bool(fit_habit(evidence.visits, task)[2] - fitted > MISFIT * len(evidence.states) - REFUTED)
