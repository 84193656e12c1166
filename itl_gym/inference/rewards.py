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
            expected += effect * min(explained / (weights @ effect**2), 1.5)
    misses = (means - expected)[seen]
    spread = np.average(misses**2 - noise, weights=weights[seen] ** 2)
    # The estimate of the spread is itself noisy, and too small a one would hide real differences.
    spread = max(spread, 0) + np.sqrt(2 / np.sum(np.maximum(noise, 1e-100) ** -2.0))

    trust = np.zeros(size)
    trust[seen] = spread / (spread + noise)
    estimates = np.where(trust == 1, means, expected + trust * (means - expected))
    errors = np.sqrt(spread * (1 - trust))
    return Rewards(estimates.reshape(task.shape), np.zeros(task.n_states + 1), errors=errors.reshape(task.shape))
