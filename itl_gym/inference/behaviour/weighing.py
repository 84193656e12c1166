"""Weighing behaviour models by their evidence, and drawn rows by the behaviour, with no Markov chain.

With V held fixed, the states are independent. A state's evidence is the mean likelihood of its actions over draws
of its rows, and the same likelihoods weigh those draws. V starts as the behaviour's own. It then moves to the optimal
value of the reweighted mean model, and the next round begins. The round in which the evidence is highest stands.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from itl_gym.core import Transitions
from itl_gym.core.arrays import Array
from itl_gym.inference.behaviour.particles import Particles, log_mean, propose
from itl_gym.inference.draws import ROUGH, known, sampling_discount, solve_draw
from itl_gym.inference.pool import Pool
from itl_gym.inference.protocols import ActionCounts, BehaviourModel
from itl_gym.inference.unweighted import Unweighted

GUIDE_DRAWS = 32
STATE_DRAWS = 100_000
"""The most draws × visited states in a round. With many states, the errors in their evidence average out."""
NEGLIGIBLE = 0.01
"""A posterior probability too small to be worth the work that it would cause."""


class Hypothesis(NamedTuple):
    """One setting of one behaviour model, with its posterior probability."""

    model: BehaviourModel
    setting: Array
    probability: float

    def log_likelihood(self, q: Array, choices: ActionCounts) -> Array:
        """Return `[states, draws]`."""
        return self.model.log_likelihood(self.setting[None], q, choices)[0]


@dataclass(frozen=True, eq=False)
class Weighing:
    """What the logged actions say.

    Attributes:
        probabilities: The posterior probability of each behaviour model, by name.
        hypotheses: The likely settings of those models that use the Q-values, likeliest first.
        values: `[S]`: the V at which the draws are weighed.
        mean, pair_reward: The posterior mean of the transitions, and of the reward apart from that for arriving.
        effective: The effective share of the draws, in the state where it is least and in the median one.
        remaining: `[S, A]`: the share of the variance of each action's advantage that the behaviour leaves.
    """

    choices: ActionCounts
    probabilities: dict[str, float]
    hypotheses: list[Hypothesis]
    values: Array
    mean: Transitions
    pair_reward: Array
    effective: tuple[float, float] = (1.0, 1.0)
    remaining: Array | float = 1.0

    @property
    def informative(self) -> float:
        """The probability that the actions say something about the dynamics."""
        return min(float(sum(each.probability for each in self.hypotheses)), 1.0)

    def q_values(self, unweighted: Unweighted, pool: Pool, states: Array) -> Array:
        """Return `[states, draws, A]`, with V held fixed."""
        return pool.q_values(known(unweighted.task), sampling_discount(unweighted.task) * self.values, states)

    def particles(self, unweighted: Unweighted, q: Array, rng: np.random.Generator) -> Particles:
        """Return particles from the visited states' Q-values, guided by the likeliest hypothesis."""
        guide = self.hypotheses[0].log_likelihood if self.hypotheses else None
        return propose(q, self.choices, guide, unweighted.dynamics.groups, rng)


def typical_gap(q: Array) -> float:
    """Return the median shortfall of an action from the best, in Q-values `[..., A]` that are -inf where forbidden."""
    gaps = (q.max(axis=-1, keepdims=True) - q)[q > -np.inf]
    gaps = gaps[gaps > 1e-9 * np.abs(q[q > -np.inf]).max(initial=0)]
    return float(np.median(gaps)) if gaps.size else 1.0


def weigh(
    unweighted: Unweighted,
    models: Sequence[BehaviourModel],
    rounds: int,
    sizes: tuple[int, int],
    rng: np.random.Generator,
) -> Weighing:
    """Return the posterior of some behaviour models.

    `sizes` are the numbers of draws for the rounds, and then for the mean under the settings that they find likely.
    """
    task, visits, mean = unweighted.task, unweighted.visits, unweighted.dynamics.mean
    states = np.flatnonzero(visits.any(axis=1) & (task.active.sum(axis=1) > 1))
    choices = ActionCounts(states, visits[states], task.allowed[states], known(task).expected(mean)[states])
    best = Weighing(choices, _prior(models), [], unweighted.values_of(visits), mean, known(task).pair)
    if not len(states) or not any(model.uses_values for model in models):
        return best

    size = min(sizes[0], unweighted.largest_pool, max(STATE_DRAWS // len(states), 2 * GUIDE_DRAWS))
    pool, current, highest = unweighted.draw(size, rng), best, -np.inf
    for rounds_left in reversed(range(rounds)):
        current, particles, log_evidence = _one_round(current, models, unweighted, pool, rng)
        if log_evidence > highest:
            best, highest = current, log_evidence
        if rounds_left:
            moved = _with_mean(current, unweighted, pool, particles, _shares(current, particles))
            plan = solve_draw(task, moved.mean, moved.pair_reward, precision=ROUGH)
            current = replace(current, values=plan.values[: task.n_states])

    informative = sum(best.probabilities[model.name] for model in models if model.uses_values)
    if informative < NEGLIGIBLE:
        return replace(best, hypotheses=[])
    best = replace(best, hypotheses=_rescaled(best.hypotheses, informative))
    pool = unweighted.draw(min(sizes[1], unweighted.largest_pool), rng)
    particles = best.particles(unweighted, q := best.q_values(unweighted, pool, states), rng)
    shares, remaining = _shares(best, particles), np.ones(task.shape)
    before, after = (
        _advantage_variances(each, weights, choices)
        for each, weights in ((q, np.ones((1, len(pool)))), (particles.q, shares))
    )
    remaining[states] -= informative * np.maximum(before - after, 0) / (before + 1e-300)
    return replace(_with_mean(best, unweighted, pool, particles, shares), remaining=remaining)


def _one_round(
    weighing: Weighing, models: Sequence[BehaviourModel], unweighted: Unweighted, pool: Pool, rng: np.random.Generator
) -> tuple[Weighing, Particles, float]:
    """Let the models compete at one V. Returns the result, its particles, and the log evidence for using the values."""
    q = weighing.q_values(unweighted, pool, weighing.choices.states)
    choices = replace(weighing.choices, scale=typical_gap(q[:, :GUIDE_DRAWS]))
    guide = _best_fitting(models, q[:, :GUIDE_DRAWS], choices)
    particles = propose(q, choices, guide.log_likelihood, unweighted.dynamics.groups, rng)
    log_evidence, hypotheses = _compete(models, particles, choices)
    probabilities = dict(zip(weighing.probabilities, softmax(log_evidence).tolist(), strict=True))
    result = replace(weighing, choices=choices, probabilities=probabilities, hypotheses=hypotheses)
    return result, particles, logsumexp(log_evidence[[model.uses_values for model in models]])


def _prior(models: Sequence[BehaviourModel]) -> dict[str, float]:
    """Those models that use the Q-values are together as likely as those that do not."""
    kinds = [model.uses_values for model in models]
    return {model.name: 1 / kinds.count(model.uses_values) / len(set(kinds)) for model in models}


def _best_fitting(models: Sequence[BehaviourModel], q: Array, choices: ActionCounts) -> Hypothesis:
    """Return a guide for the particles: the setting that would fit best if each state could choose among the draws."""
    candidates = []
    for model in models:
        if model.uses_values:
            settings = model.grid(choices)[0]
            scores = model.log_likelihood(settings, q, choices).max(axis=2).sum(axis=1)
            candidates.append((scores.max(), Hypothesis(model, settings[scores.argmax()], 1.0)))
    return max(candidates, key=lambda candidate: candidate[0])[1]


def _compete(
    models: Sequence[BehaviourModel], particles: Particles, choices: ActionCounts
) -> tuple[Array, list[Hypothesis]]:
    """Return each model's log of evidence times prior, and the likely settings given that the values were used."""
    totals, candidates, scores = [], [], []
    for model in models:
        settings, prior = model.grid(choices)
        evidence, batches = np.log(prior), 1 + len(prior) * particles.q[..., 0].size // 4_000_000
        for batch in np.array_split(np.arange(len(prior)), min(len(prior), batches)):
            likelihoods = model.log_likelihood(settings[batch], particles.q, choices)
            evidence[batch] += log_mean(particles.weighed(likelihoods) if model.uses_values else likelihoods).sum(
                axis=1
            )
        totals.append(logsumexp(evidence) + np.log(_prior(models)[model.name]))
        if model.uses_values:
            candidates += [Hypothesis(model, setting, 0.0) for setting in settings]
            scores += evidence.tolist()
    shares = softmax(scores)
    likely = [
        candidates[i]._replace(probability=shares[i])
        for i in np.argsort(-shares)
        if shares[i] > NEGLIGIBLE * shares.max()
    ]
    return np.array(totals), _rescaled(likely, 1.0)


def _rescaled(hypotheses: list[Hypothesis], total: float) -> list[Hypothesis]:
    factor = total / sum(each.probability for each in hypotheses)
    return [each._replace(probability=float(factor * each.probability)) for each in hypotheses]


def _shares(weighing: Weighing, particles: Particles) -> Array:
    """Return `[units, particles]`: the posterior probability of each particle together with some hypothesis."""
    shares = np.zeros(particles.log_weights.shape)
    for each in weighing.hypotheses:
        log_weights = particles.weighed(each.log_likelihood(particles.q, weighing.choices))
        shares += each.probability * softmax(log_weights, axis=1)
    return shares


def _advantage_variances(q: Array, weights: Array, choices: ActionCounts) -> Array:
    """Return `[states, A]`: the weighted variance of `[states, draws, A]` Q-values less those of the logged mix."""
    q, weights = np.where(choices.allowed[:, None], q, 0), (weights / weights.sum(axis=1, keepdims=True))[..., None]
    advantages = q - q @ (choices.counts / choices.counts.sum(axis=1, keepdims=True))[..., None]
    return (weights * (advantages - (weights * advantages).sum(axis=1, keepdims=True)) ** 2).sum(axis=1)


def _with_mean(weighing: Weighing, unweighted: Unweighted, pool: Pool, particles: Particles, shares: Array) -> Weighing:
    """Return the weighing with the mean model that its hypotheses give. The rest of the probability changes nothing."""
    task = unweighted.task
    places = (
        particles.sources * task.active.size
        + particles.states[:, None, None] * task.n_actions
        + np.arange(task.n_actions)
    )
    weights = np.bincount(
        places.ravel(), np.broadcast_to(shares[..., None], places.shape).ravel(), len(pool) * task.active.size
    )
    mean, pair_reward = pool.averaged(
        weights.reshape(len(pool), *task.shape), unweighted.dynamics.mean, known(task).pair
    )
    effective = 1 / np.mean((len(pool) * shares + 1 - weighing.informative) ** 2, axis=1)
    return replace(weighing, mean=mean, pair_reward=pair_reward, effective=(effective.min(), np.median(effective)))
