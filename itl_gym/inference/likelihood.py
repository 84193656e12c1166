"""How well Q-values explain the behaviour: as a likelihood of logged actions, or as hard constraints.

Either way each state has a score of at most 0, so one sampler serves both. A hard score is minus the amount
by which the constraints are broken; multiplied by a huge weight, it rejects every move that breaks one.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from itl_gym.core import Task
from itl_gym.core.arrays import Array
from itl_gym.core.compiled import helper, inlined, kernel
from itl_gym.inference.expert import action_chances

HARD_WEIGHT = 1e200


class Evidence(NamedTuple):
    """What is known of the behaviour.

    Attributes:
        visits: `[S, A]` logged actions or, if `hard`, ones on the expert's ε-balls.
        ceilings: `[S]`: the highest log likelihood that any policy could reach.
        states: Those that have any evidence.
        given: ε, temperature and lapse; NaN for each that is learned.
        scale: A typical gap between Q-values, which sets the priors of ε and the temperature.
        finest: The lowest temperature that is learned, as a share of `scale`.
    """

    visits: Array
    ceilings: Array
    states: Array
    allowed: Array
    given: Array
    scale: float
    finest: float
    hard: bool


class Expert(NamedTuple):
    """A chain's current expert: quantiles of the three parameters in their priors, their values, and the scores."""

    quantiles: Array
    parameters: Array
    scores: Array
    trial_scores: Array
    chances: Array


def new_evidence(
    task: Task, visits: Array, given: tuple[float | None, ...], scale: float, *, finest: float = 0, hard: bool = False
) -> Evidence:
    visits = np.array(visits * task.active, float, order="C")
    totals = visits.sum(axis=1)
    ceilings = xlogy(visits, visits / np.where(totals > 0, totals, 1)[:, None]).sum(axis=1)
    states = np.flatnonzero((totals > 0) & (task.allowed.sum(axis=1) > 1))
    return Evidence(
        visits, ceilings, states, task.allowed.copy(), np.array(given, float), float(scale), float(finest), hard
    )


def gap_scale(q: Array, visits: Array, task: Task) -> float:
    """Return the typical shortfall of an action from the best, in `[draws, S, A]` Q-values where there are visits."""
    states = (visits * task.active).any(axis=1)
    values, allowed = q[:32, states], task.allowed[states]
    gaps = (values.max(axis=2, where=allowed, initial=-np.inf, keepdims=True) - values)[:, allowed]
    gaps = gaps[gaps > 1e-9 * np.abs(values).max(initial=0)]
    return float(np.median(gaps)) if gaps.size else 1.0


def new_expert(evidence: Evidence, rng: np.random.Generator) -> Expert:
    """Return an expert drawn from the prior, not yet scored."""
    n_states, n_actions = evidence.visits.shape
    expert = Expert(rng.random(3), np.zeros(3), np.zeros(n_states), np.zeros(n_states), np.zeros(n_actions))
    _set_parameters(evidence, expert)
    return expert


def full_weight(evidence: Evidence) -> float:
    return HARD_WEIGHT if evidence.hard else 1.0


def warm_up_weights(evidence: Evidence, sweeps: int) -> Array:
    """Return the weight of the scores in each sweep of a warm-up: from almost none up to their full weight."""
    if evidence.hard:
        first, last = 0.3 / evidence.scale, 1000 / evidence.scale
    else:
        first, last = 0.5 / max(evidence.visits.sum(axis=1).max(), 1), 1
    rising = np.geomspace(first, last, 2 * sweeps // 3)
    return np.concatenate([rising, np.full(sweeps - len(rising), full_weight(evidence))])


@inlined
def _set_parameters(evidence: Evidence, expert: Expert) -> None:
    """Map quantiles to parameters. Flat stretches give ε = 0, no lapse and "no information" mass of their own."""
    a, b, c = expert.quantiles[0], expert.quantiles[1], expert.quantiles[2]
    epsilon = 0.0 if a < 0.3 else evidence.scale * 10 ** (-1.7 + 2 * (a - 0.3) / 0.7)
    temperature = evidence.scale * evidence.finest ** (1 - b) * 2**b
    lapse = min(max((c - 0.3) / 0.45, 0.0), 1.0) ** 1.5
    for i, value in enumerate((epsilon, temperature, lapse)):
        expert.parameters[i] = value if math.isnan(evidence.given[i]) else evidence.given[i]


@inlined
def breach(evidence: Evidence, q: Array, state: int, action: int, best: float, epsilon: float) -> float:
    """Return by how much an action lies on the wrong side of the edge of the ε-ball."""
    excess = best - q[state, action] - epsilon
    if evidence.visits[state, action] > 0:
        return max(excess, 0.0)
    return 0.0 if excess > 0 else 1e-9 * evidence.scale - excess


@inlined
def state_score(evidence: Evidence, expert: Expert, q: Array, state: int) -> float:
    """Return one state's score, which is at most 0."""
    n_actions = q.shape[1]
    epsilon, temperature, lapse = expert.parameters[0], expert.parameters[1], expert.parameters[2]
    if not evidence.hard:
        action_chances(q, evidence.allowed, state, epsilon, temperature, lapse, expert.chances)
        score = -evidence.ceilings[state]
        for action in range(n_actions):
            if evidence.visits[state, action] > 0:
                score += evidence.visits[state, action] * math.log(max(expert.chances[action], 1e-300))
        return score
    best, best_taken, score = -np.inf, -np.inf, 0.0
    for action in range(n_actions):
        if evidence.allowed[state, action] and q[state, action] > best:
            best = q[state, action]
        if evidence.visits[state, action] > 0 and q[state, action] > best_taken:
            best_taken = q[state, action]
    if epsilon == 0:  # no continuous draw has exact ties, so it is enough that the best action is the expert's
        return best_taken - best
    for action in range(n_actions):
        if evidence.allowed[state, action]:
            score -= breach(evidence, q, state, action, best, epsilon)
    return score


@kernel
def accept(evidence: Evidence, expert: Expert, q: Array, allowance: float) -> bool:
    """Adopt the scores of `q` unless their total is below the current one by more than `allowance`."""
    room = allowance
    for state in evidence.states:
        room -= expert.scores[state]
    for state in evidence.states:
        expert.trial_scores[state] = state_score(evidence, expert, q, state)
        room += expert.trial_scores[state]
        if not room >= 0:  # the remaining states can only lower it
            return False
    for state in evidence.states:
        expert.scores[state] = expert.trial_scores[state]
    return True


@inlined
def accept_in_state(
    evidence: Evidence, expert: Expert, q: Array, state: int, weight: float, rng: np.random.Generator
) -> bool:
    """Return the Metropolis decision on Q-values that changed in one state only, and adopt their score."""
    score = state_score(evidence, expert, q, state)
    if score >= expert.scores[state] or weight * (expert.scores[state] - score) < rng.standard_exponential():
        expert.scores[state] = score
        return True
    return False


@kernel
def move_expert(evidence: Evidence, expert: Expert, q: Array, weight: float, rng: np.random.Generator) -> None:
    """Move each learned parameter twice."""
    for move in range(6):
        move_parameter(evidence, expert, q, move % 3, weight, rng)


@helper
def move_parameter(
    evidence: Evidence, expert: Expert, q: Array, which: int, weight: float, rng: np.random.Generator
) -> None:
    """Make a Metropolis move on a parameter if it is learned, in a step of any size from tiny to the whole prior."""
    if math.isnan(evidence.given[which]):
        old = expert.quantiles[which]
        expert.quantiles[which] = (old + (rng.random() - 0.5) * 10 ** (-2.3 * rng.random() ** 2)) % 1
        _set_parameters(evidence, expert)
        if not accept(evidence, expert, q, rng.standard_exponential() / weight):
            expert.quantiles[which] = old
            _set_parameters(evidence, expert)


def impossible(evidence: Evidence, expert: Expert, q: Array, task: Task) -> ValueError:
    """Return the error that names the constraint that `q` breaks most."""
    state, epsilon = int(expert.scores.argmin()), expert.parameters[0]
    actions = np.flatnonzero(task.allowed[state]).tolist()
    best = q[state, actions].max()
    action = max(actions, key=lambda action: breach(evidence, q, state, action, best, epsilon))
    return unmet_constraint(task, state * task.n_actions + action, evidence.visits[state, action] > 0, epsilon)


def unmet_constraint(task: Task, pair: int, taken: bool, epsilon: float) -> ValueError:
    wish = "takes it, but it stays more than" if taken else "never takes it, but it stays within"
    return ValueError(
        f"no model was found that explains {task.place(pair)}: the expert {wish} ε = {epsilon:g} of the best action; "
        "check the expert and ε, or leave them out to learn the behaviour from the log"
    )
