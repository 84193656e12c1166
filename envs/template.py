"""A starting point for your own environment. Copy this file, change the model, and run the agents on it:

    itl-gym benchmark --env "envs/template.py:machine(levels=12)"

Name any function or class that gives a `FiniteMDP`, or a `gymnasium.Env` with Discrete spaces. An environment that
does not publish its model is scored by rollouts alone, and must draw its randomness from `self.np_random`.
"""

import numpy as np

from itl_gym import FiniteMDP
from itl_gym.envs import TabularEnv

RUN, SERVICE, REPLACE = range(3)


# Each argument becomes a setting on the command line.
def machine(levels: int = 8, wear: float = 0.3) -> TabularEnv:
    """A machine earns less as it wears. Run it, service it, or replace it."""
    transitions = np.zeros((levels, 3, levels))  # [state, action, next state]; each row sums to 1
    for level in range(levels):
        transitions[level, RUN, level] += 1 - wear
        transitions[level, RUN, min(level + 1, levels - 1)] += wear
        transitions[level, SERVICE, level] += 0.3
        transitions[level, SERVICE, max(level - 2, 0)] += 0.7
        transitions[level, REPLACE, 0] = 1

    output = np.linspace(10, 0, levels)
    rewards = output[:, None] - [0, 8, 25]  # [state, action]; [state] and [state, action, next state] work too

    # `from_arrays` also takes a start distribution, terminal states and a mask of allowed actions.
    mdp = FiniteMDP.from_arrays(transitions, rewards, discount=0.95, action_labels=["run", "service", "replace"])

    # Optional: how things are done today, which then makes the logs. Here, the worn are mostly replaced.
    habit = np.where(output[:, None] > 3, [0.9, 0.08, 0.02], [0.3, 0.1, 0.6])
    return TabularEnv(mdp, max_episode_steps=50, behaviour=mdp.task.policy(habit))
