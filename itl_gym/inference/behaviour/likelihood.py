"""The likelihood of logged actions, which all the built-in behaviour models share.

A setting is a row (ε, temperature, lapse, concentration). The first three give the probabilities

    P(a | s) = (1 - lapse) · softmax(-max(0, gap - ε) / temperature) + lapse / |allowed actions|

where gap(s, a) is how far an action's score falls short of the state's best. The concentration says how closely
each state keeps to them:

- infinite: every action is drawn from P;
- finite: the state has probabilities of its own, which are Dirichlet around P;
- 0: the state has one favourite, drawn from the softmax, and takes it apart from lapses.
"""

import math

import numpy as np

from itl_gym.core.arrays import Array
from itl_gym.core.compiled import inlined, kernel
from itl_gym.inference.protocols import ActionCounts

EXACT, FAVOURITE = np.inf, 0.0
STRAY = 0.02
"""The probability that a state's favourite is arbitrary, whatever the scores."""


def log_likelihood(settings: Array, scores: Array, choices: ActionCounts) -> Array:
    """Return `[settings, states, draws]` for `[states, draws, A]` scores."""
    result = np.empty((len(settings), *scores.shape[:2]))
    settings, scores, counts = (np.array(each, float, order="C") for each in (settings, scores, choices.counts))
    _fill(settings, scores, counts, np.array(choices.allowed), np.empty(scores.shape[1:]), result)
    return result


@inlined
def soft_choice(scores: Array, allowed: Array, epsilon: float, temperature: float, out: Array) -> None:
    """Fill `out`, `[A]`, with the softmax of how far each allowed action lies outside the ε-ball."""
    best, total = -np.inf, 0.0
    for action in range(len(out)):
        if allowed[action] and scores[action] > best:
            best = scores[action]
    for action in range(len(out)):
        excess = best - scores[action] - epsilon
        if not allowed[action] or excess > 700 * temperature:
            out[action] = 0.0
        else:
            out[action] = math.exp(-excess / temperature) if excess > 0 else 1.0
        total += out[action]
    for action in range(len(out)):
        out[action] /= total


@inlined
def count_likelihood(
    soft: Array, counts: Array, allowed: Array, lapse: float, concentration: float, out: Array
) -> None:
    """Fill `out`, `[draws]`, with the log probability of one state's actions, given `[draws, A]` of `soft_choice`."""
    n_allowed, total, most = 0, 0.0, 0.0
    for action in range(len(counts)):
        n_allowed, total, most = n_allowed + allowed[action], total + counts[action], max(most, counts[action])
    at_random = lapse / max(n_allowed, 1)
    start = math.lgamma(concentration) - math.lgamma(concentration + total) if FAVOURITE < concentration < EXACT else 0
    for draw in range(len(out)):
        out[draw] = start
    if concentration == FAVOURITE:
        log_odds = math.log(1 + (1 - lapse) / at_random)
        for action in range(len(counts)):
            relative = math.exp((counts[action] - most) * log_odds) * allowed[action]
            for draw in range(len(out)):
                out[draw] += relative * ((1 - STRAY) * soft[draw, action] + STRAY / n_allowed)
        for draw in range(len(out)):
            out[draw] = math.log(out[draw]) + most * log_odds + total * math.log(at_random)
        return
    for action in range(len(counts)):
        if counts[action] > 0:
            for draw in range(len(out)):
                probability = max((1 - lapse) * soft[draw, action] + at_random, 1e-300)
                if concentration == EXACT:
                    out[draw] += counts[action] * math.log(probability)
                else:
                    alpha = concentration * probability
                    out[draw] += math.lgamma(alpha + counts[action]) - math.lgamma(alpha)


@kernel
def _fill(settings: Array, scores: Array, counts: Array, allowed: Array, soft: Array, out: Array) -> None:
    for state in range(len(scores)):
        for row in range(len(settings)):
            epsilon, temperature = settings[row, 0], settings[row, 1]
            if row == 0 or epsilon != settings[row - 1, 0] or temperature != settings[row - 1, 1]:
                for draw in range(len(soft)):
                    soft_choice(scores[state, draw], allowed[state], epsilon, temperature, soft[draw])
            count_likelihood(soft, counts[state], allowed[state], settings[row, 2], settings[row, 3], out[row, state])
