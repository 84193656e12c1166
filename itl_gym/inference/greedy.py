"""The greedy baseline of Xu et al. (2020, section 6.3)."""

import numpy as np

from itl_gym.core import FiniteMDP, Policy

TIE = 1e-9


def greedy_policy(mdp: FiniteMDP) -> Policy:
    """Return the policy that maximises this step's reward plus the expected best reward of the next state.

    Where rewards depend on the state alone, that is the best expected next-state reward. Actions within a
    relative 1e-9 of the best share the probability equally.
    """
    task, rewards = mdp.task, mdp.expected_rewards
    ahead = rewards.max(axis=1, where=task.allowed, initial=-np.inf)
    scores = np.where(task.allowed, rewards + mdp.transitions.expect(np.append(ahead, 0)), -np.inf)
    best = scores.max(axis=1, keepdims=True)
    return task.policy(scores >= best - TIE * np.abs(best))
