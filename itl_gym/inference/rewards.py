"""Rewards estimated from a log, with their standard errors."""

import numpy as np

from itl_gym.core import Dataset, Rewards, Task
from itl_gym.core.arrays import Array
from itl_gym.core.foreign import exact_rewards

BORROWED_FREEDOM = 4
"""Degrees of freedom that the pooled noise lends to each pair's own."""
REPEATS_TO_TRUST = 10
"""Repeated arrivals, all with matching rewards, before rewards are taken to follow from the next state."""


def with_known_rewards(dataset: Dataset, task: Task) -> Task:
    """Return `task`, with rewards estimated from `dataset` if it has none."""
    if task.rewards is not None:
        return task
    if dataset.rewards is None or not len(dataset):
        raise ValueError("neither the task nor the dataset has rewards, so there is nothing to plan for")
    pairs, successors = dataset.steps(task)
    exact = exact_rewards(pairs, successors, dataset.rewards, task.shape)
    repeats = len(dataset) - np.count_nonzero(np.bincount(successors))
    if exact is not None and np.ptp(exact.pair) == 0 and repeats >= REPEATS_TO_TRUST:
        return task.replace(rewards=exact)
    return task.replace(rewards=_pair_means(pairs, dataset.rewards, task))


def _pair_means(pairs: Array, rewards: Array, task: Task) -> Rewards:
    """Return each pair's mean reward, shrunk towards an action effect plus a state effect."""
    size = task.n_states * task.n_actions
    counts = np.bincount(pairs, minlength=size)
    means = np.bincount(pairs, rewards, size) / np.maximum(counts, 1)
    squares = np.bincount(pairs, (rewards - means[pairs]) ** 2, size)
    freedom, seen = np.maximum(counts - 1, 0), counts > 0
    pooled = squares.sum() / freedom.sum() if freedom.any() else rewards.var()
    noise = ((squares + BORROWED_FREEDOM * pooled) / (freedom + BORROWED_FREEDOM) / np.maximum(counts, 1))[seen]
    noise *= 1 + 3 / (freedom.sum() or np.inf)  # for Student's tails

    # Each seen pair is predicted from the others alone, so that the misses show how far pairs really differ.
    states, actions = np.divmod(np.arange(size), task.n_actions)
    weights = np.zeros(size)
    weights[seen] = 1 / (1 + noise / (means[seen].var() or 1))
    expected = np.full(size, np.average(means, weights=weights))
    for groups in (actions, states):
        misses = weights * (means - expected)
        others = np.bincount(groups, weights)[groups] - weights
        effect = (np.bincount(groups, misses)[groups] - misses) / (others + 0.5)
        if effect.any() and (explained := misses @ effect) > 0:
            expected += effect * np.minimum(explained / (weights @ effect**2), 1.5)
    trust, variances = _shrinkage((means - expected)[seen], noise, rewards.std() or 1e-50)
    estimates, errors = expected.copy(), np.full(size, variances[-1] ** 0.5)
    estimates[seen], errors[seen] = means[seen] + (1 - trust) * (expected - means)[seen], variances[:-1] ** 0.5
    return Rewards(estimates.reshape(task.shape), np.zeros(task.n_states + 1), errors=errors.reshape(task.shape))


def _shrinkage(misses: Array, noise: Array, scale: float) -> tuple[Array, Array]:
    """Return the weight of each pair's own mean, and the posterior variances: those pairs', then an unseen one's.

    The spread of the true rewards about their predictions is integrated out, under a half-Cauchy prior.
    """
    size, squares = len(misses), misses**2
    spreads = np.geomspace(1e-4, 5, 120) * scale
    scores = np.array([-np.sum(np.log(each**2 + noise) + squares / (each**2 + noise)) / 2 for each in spreads])
    scores += np.log(spreads**2 / (scale**2 + spreads**2))  # less the degree of freedom that the overall mean takes
    chances = np.exp(scores - scores.max())
    spreads, chances = spreads[chances > 1e-4] ** 2, chances[chances > 1e-4] / chances[chances > 1e-4].sum()

    trust, squared_trust, variances = np.zeros((3, size))
    for spread, chance in zip(spreads, chances, strict=True):
        # A pair that stands out too far for chance, such as the only one that pays, has a spread of its own.
        own = np.maximum(spread, squares - 2 * np.log(np.e * size) * (spread + noise))
        share = own / (own + noise)
        trust += chance * share
        squared_trust += chance * share**2
        variances += chance * noise * (share + (1 - share) / size)
    variances += np.maximum(squared_trust - trust**2, 0) * squares * (noise > 0)
    return trust, np.append(variances, chances @ spreads + (chances @ spreads + noise.mean()) / size)
