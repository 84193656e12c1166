"""A starting point for your own agent. Copy this file, change `fit`, and compare it with ours:

    itl-gym benchmark --env random --agent "agents/template.py:MyAgent(caution=2)" --agent mle

An agent is any object with `fit(dataset, task)` and `policy_`. It inherits from nothing.
"""

import numpy as np

from itl_gym import Dataset, FiniteMDP, Task, solve


class MyAgent:
    """Plan on the logged frequencies, and shy away from what the log says little about."""

    # Each argument becomes a setting on the command line. Add one named `seed`, and the benchmark fills it in.
    def __init__(self, caution: float = 0.5) -> None:
        self.caution = caution

    def fit(self, dataset: Dataset, task: Task) -> "MyAgent":
        # The task has the rewards, discount, terminal states and allowed actions, but never the true dynamics.
        # The dataset has the columns states, actions, next_states, rewards, terminated and truncated.
        counts = dataset.counts(task).toarray()  # [S·A, S + 1]; the last column is for ending outside any state
        counts = counts[:, :-1].reshape(task.n_states, task.n_actions, task.n_states) + 1 / task.n_states

        # Optional: with `model_`, the benchmark also reports your model's error and its prediction's.
        self.model_ = FiniteMDP(task, counts / counts.sum(axis=2, keepdims=True))
        self.doubt_ = 1 / np.sqrt(1 + dataset.visits(task))

        # Required: a Policy. `task.policy` makes one from an action per state, or from [S, A] weights.
        self.policy_ = self.plan(task.rewards)
        return self

    # Optional: with `plan`, the benchmark also reports how well you transfer to other rewards.
    def plan(self, rewards):
        expected = self.model_.with_rewards(rewards).expected_rewards
        penalty = self.caution * np.ptp(expected) * self.doubt_
        return solve(self.model_.with_rewards(expected - penalty)).policy
