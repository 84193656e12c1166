"""Behaviours of a chosen quality, as the safe-improvement literature makes them (Laroche et al. 2019)."""

import numpy as np
from scipy.optimize import brentq

from itl_gym.core import FiniteMDP, Policy
from itl_gym.core.arrays import Seed, generator
from itl_gym.inference.behaviour.expert import expert_table
from itl_gym.planning import evaluate, solve

PERTURBATION = 0.9
MAX_ROUNDS = 10_000


def boltzmann_worth(mdp: FiniteMDP, value: float) -> Policy:
    """Return the softmax of the optimal Q-values that is worth `value`, or as near to that as any temperature comes."""
    q = solve(mdp).q
    scale = np.ptp(q[mdp.task.active]) or 1.0

    def policy(log_temperature: float) -> Policy:
        return mdp.task.policy(expert_table(q, 0, scale * np.exp(log_temperature), 0))

    def excess(log_temperature: float) -> float:
        return evaluate(mdp, policy(log_temperature)).value - value

    coldest, hottest = -25.0, 25.0
    if excess(coldest) <= 0:
        return policy(coldest)
    return policy(hottest if excess(hottest) >= 0 else brentq(excess, coldest, hottest))


def performance_ratio(mdp: FiniteMDP, ratio: float, seed: Seed = 0) -> Policy:
    """Return a behaviour whose value lies `ratio` of the way from the uniform policy's to the optimal one's.

    Half of its shortfall comes from a softmax of the optimal Q-values. The rest comes from making the best action
    less likely in random states, so that the behaviour does not simply reveal the optimal policy.
    """
    if not 0 <= ratio <= 1:
        raise ValueError(f"the performance ratio must be from 0 to 1, not {ratio}")
    task, best, rng = mdp.task, solve(mdp), generator(seed)
    uniform = evaluate(mdp, task.policy(task.allowed)).value
    target = uniform + ratio * (best.value - uniform) + 1e-9 * abs(best.value)
    weights = boltzmann_worth(mdp, (target + best.value) / 2).probabilities.copy()
    for _ in range(MAX_ROUNDS):
        if evaluate(mdp, policy := task.policy(weights)).value <= target:
            return policy
        states = rng.integers(task.n_states, size=1 + task.n_states // 100)
        weights[states, best.q[states].argmax(axis=1)] *= PERTURBATION
    raise ValueError(f"no behaviour with a performance ratio as low as {ratio} was found in this world")
