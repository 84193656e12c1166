"""How the joint sampler scores Q-values: by the expert's likelihood, or by the hard constraints.

Either way each state has a score of at most 0, so one chain serves both. A hard score is minus the violation;
multiplied by a huge weight, it rejects every move that breaks a constraint.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from itl_gym.core import Task
from itl_gym.core.arrays import Array
from itl_gym.core.compiled import inlined, kernel
from itl_gym.inference.behaviour.constraints import state_violation
from itl_gym.inference.behaviour.likelihood import count_likelihood, soft_choice
from itl_gym.inference.priors.variates import pick

HARD_WEIGHT = 1e200


class Scoring(NamedTuple):
    """What is known of the behaviour.

    Attributes:
        counts: `[S, A]` logged actions or, if `hard`, ones on the expert's ε-balls.
        ceilings: `[S]`: the highest log likelihood that any policy could reach.
        states, ignored: Those that have any counts and a choice, and a mask of the others.
        settings: Those of `behaviour.likelihood` that the chain moves between. If `hard`, the first holds ε, or NaN
            if that is learned.
        proposal, log_ratios: How often each setting is proposed, and the log of its prior probability over that.
        scale: A typical gap between Q-values.
    """

    counts: Array
    ceilings: Array
    states: Array
    ignored: Array
    allowed: Array
    settings: Array
    proposal: Array
    log_ratios: Array
    scale: float
    hard: bool

    @property
    def weight(self) -> float:
        return HARD_WEIGHT if self.hard else 1.0

    def warm_up_weights(self, sweeps: int) -> Array:
        """Return the weight of the scores in each sweep of a warm-up: from almost none up to their full weight."""
        first, last = (0.3 / self.scale, 1000 / self.scale) if self.hard else (0.5 / self.counts.sum(axis=1).max(), 1)
        rising = np.geomspace(first, last, 2 * sweeps // 3)
        return np.concatenate([rising, np.full(sweeps - len(rising), self.weight)])


class Scores(NamedTuple):
    """A chain's current `setting` and its `position` in the grid or prior, each state's score, and scratch space."""

    setting: Array
    position: Array
    current: Array
    trial: Array
    soft: Array
    result: Array


def new_scoring(
    task: Task, counts: Array, settings: Array, prior: Array, proposal: Array, scale: float, hard: bool
) -> Scoring:
    counts = np.array(counts * task.active, float, order="C")
    totals = counts.sum(axis=1)
    ceilings = xlogy(counts, counts / np.where(totals > 0, totals, 1)[:, None]).sum(axis=1)
    ignored = (totals == 0) | (task.allowed.sum(axis=1) == 1)
    grid = np.array(settings, float, order="C"), np.array(proposal, float), np.log(prior / proposal)
    return Scoring(counts, ceilings, np.flatnonzero(~ignored), ignored, task.allowed.copy(), *grid, float(scale), hard)


def new_scores(scoring: Scoring, rng: np.random.Generator) -> Scores:
    """Return a random setting, not yet scored."""
    n_states, n_actions = scoring.counts.shape
    position = rng.random() if scoring.hard else rng.choice(len(scoring.proposal), p=scoring.proposal)
    scores = Scores(
        np.zeros(4), np.zeros(1), np.zeros(n_states), np.zeros(n_states), np.zeros((1, n_actions)), np.zeros(1)
    )
    _set_position(scoring, scores, position)
    return scores


@inlined
def learned_epsilon(quantile: float, scale: float) -> float:
    """Return a quantile of ε's prior under hard constraints: 0 with probability 0.3, and else log-uniform."""
    return 0.0 if quantile < 0.3 else scale * 10 ** (-1.7 + 2 * (quantile - 0.3) / 0.7)


@inlined
def _set_position(scoring: Scoring, scores: Scores, position: float) -> None:
    scores.position[0] = position
    for i in range(4):
        scores.setting[i] = scoring.settings[0 if scoring.hard else int(position), i]
    if np.isnan(scores.setting[0]):
        scores.setting[0] = learned_epsilon(position, scoring.scale)


@inlined
def state_score(scoring: Scoring, scores: Scores, q: Array, state: int) -> float:
    """Return one state's score, which is at most 0."""
    counts, allowed, setting = scoring.counts[state], scoring.allowed[state], scores.setting
    if scoring.ignored[state]:
        return 0.0
    if scoring.hard:
        return -state_violation(q[state], counts, allowed, setting[0])
    soft_choice(q[state], allowed, setting[0], setting[1], scores.soft[0])
    count_likelihood(scores.soft, counts, allowed, setting[2], setting[3], scores.result)
    return scores.result[0] - scoring.ceilings[state]


@kernel
def accept(scoring: Scoring, scores: Scores, q: Array, allowance: float) -> bool:
    """Adopt the scores of `q` unless their total is below the current one by more than `allowance`."""
    room = allowance
    for state in scoring.states:
        room -= scores.current[state]
    for state in scoring.states:
        scores.trial[state] = state_score(scoring, scores, q, state)
        room += scores.trial[state]
        if not room >= 0:  # the remaining states can only lower it
            return False
    for state in scoring.states:
        scores.current[state] = scores.trial[state]
    return True


@inlined
def accept_in_state(
    scoring: Scoring, scores: Scores, q: Array, state: int, weight: float, rng: np.random.Generator
) -> bool:
    """Return the Metropolis decision on Q-values that changed in one state only, and adopt their score."""
    score = state_score(scoring, scores, q, state)
    if score >= scores.current[state] or weight * (scores.current[state] - score) < rng.standard_exponential():
        scores.current[state] = score
        return True
    return False


@kernel
def move_setting(scoring: Scoring, scores: Scores, q: Array, weight: float, rng: np.random.Generator) -> None:
    """Make Metropolis moves to other settings: from the proposal or, for a learned ε, in steps of every size."""
    learned = len(scoring.settings) > 1 or np.isnan(scoring.settings[0, 0])
    for _ in range(8 * learned):
        old, allowance = scores.position[0], rng.standard_exponential()
        if scoring.hard:
            new = (old + (rng.random() - 0.5) * 10 ** (-2.3 * rng.random() ** 2)) % 1
        else:
            new = float(pick(scoring.proposal, 0, len(scoring.proposal), rng.random()))
            allowance += scoring.log_ratios[int(new)] - scoring.log_ratios[int(old)]
        _set_position(scoring, scores, new)
        if not accept(scoring, scores, q, allowance / weight):
            _set_position(scoring, scores, old)
