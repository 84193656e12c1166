"""Declare that a queue moves alike at every length, and learn to run it from a short log."""

import numpy as np

import itl_gym
from itl_gym.agents import ConstrainedPosterior

lengths = np.arange(60)
# The queue shrinks, stays or grows by one. Each of two staffing levels has its own chances of that, at every length.
successors = np.repeat(np.clip(lengths[:, None, None] + [-1, 0, 1], 0, 59), 2, axis=1)
groups = np.tile([0, 1], (60, 1))
costs = 0.1 * lengths[:, None] + [0, 2]
task = itl_gym.Task(60, 2, -costs, successors=successors, groups=groups)

# The truth makes the log and scores the result. The agent never sees it.
chances = np.array([[0.2, 0.3, 0.5], [0.8, 0.1, 0.1]])
truth = itl_gym.FiniteMDP(task, np.einsum("ak,sakt->sat", chances, np.eye(60)[successors]))
behaviour = itl_gym.epsilon_expert(truth, 0, lapse=0.5)
data = itl_gym.sample_transitions(truth, behaviour, size=60, states="uniform", seed=0)

policy = ConstrainedPosterior(seed=0).fit(data, task).policy_
print(f"learned: {itl_gym.evaluate(truth, policy).value:.1f}")
print(f"logged: {itl_gym.evaluate(truth, behaviour).value:.1f}, optimal: {itl_gym.solve(truth).value:.1f}")
