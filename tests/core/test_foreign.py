import dataclasses

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Discrete

from itl_gym import FiniteMDP, evaluate, record, rollout, solve

TAXI = max(name for name in gym.registry if name.startswith("Taxi-"))


@pytest.mark.parametrize(("name", "value"), [("FrozenLake-v1", 0.542025932), ("CliffWalking-v1", -12.247897700)])
def test_optimal_start_values(name, value):
    assert solve(FiniteMDP.from_env(gym.make(name), discount=0.99)).value == pytest.approx(value, abs=1e-9)


def test_a_repeated_successor_adds_up():
    assert FiniteMDP.from_env(gym.make("FrozenLake-v1")).to_dense()[0, 0, 0] == pytest.approx(2 / 3)


def test_a_goal_with_outgoing_rows_still_ends_the_episode():
    mdp = FiniteMDP.from_env(gym.make("CliffWalking-v1"), discount=1)
    assert np.flatnonzero(mdp.task.terminal).tolist() == [47]
    assert solve(mdp).value == pytest.approx(-13)


@pytest.mark.parametrize(
    ("name", "settings"), [("FrozenLake-v1", {}), ("CliffWalking-v1", {"is_slippery": True}), (TAXI, {})]
)
def test_policies_earn_in_the_environment_what_its_model_says(name, settings):
    env = gym.make(name, max_episode_steps=30, **settings)
    mdp = FiniteMDP.from_env(env)
    policy = mdp.task.policy(solve(mdp).policy.probabilities + 0.02)
    result = rollout(env, policy, episodes=150, seed=0)
    exact = evaluate(mdp, policy, horizon=30, discount=1).value
    assert abs(result.mean - exact) < result.high - result.low


def contents(value):
    if dataclasses.is_dataclass(value):
        return {field.name: contents(getattr(value, field.name)) for field in dataclasses.fields(value)}
    return np.asarray(value).tolist()


@pytest.mark.parametrize(
    ("name", "other"),
    [
        ("FrozenLake-v1", {"is_slippery": False}),
        ("FrozenLake-v1", {"success_rate": 0.8}),
        (TAXI, {"is_rainy": True}),
    ],
)
def test_the_task_is_the_same_under_other_dynamics(name, other):
    first, second = FiniteMDP.from_env(gym.make(name)), FiniteMDP.from_env(gym.make(name, **other))
    assert (first.transitions.matrix != second.transitions.matrix).nnz
    assert contents(first.task) == contents(second.task)
    assert first.task.successors is None


def test_rewards_that_would_reveal_the_dynamics_are_withheld():
    mdp = FiniteMDP.from_env(gym.make("CliffWalking-v1", is_slippery=True))
    assert mdp.task.rewards is None
    assert mdp.expected_rewards[25, 2] == pytest.approx(-(100 + 1 + 1) / 3)
    assert FiniteMDP.from_env(gym.make("CliffWalking-v1", is_slippery=True), discount=0.5).task.rewards is None


class Offset(gym.Env):
    """Observations 2, 3 and 4. Action 6 moves on, and action 5 stays."""

    def __init__(self):
        self.observation_space, self.action_space = Discrete(3, start=2), Discrete(2, start=5)
        self.initial_state_distrib = np.array([1.0, 0, 0])
        self.P = {s: {5: [(1, s, 0, s == 4)], 6: [(1, min(s + 1, 4), float(s == 3), s >= 3)]} for s in (2, 3, 4)}

    def reset(self, *, seed=None, options=None):
        self.state = 2
        return self.state, {}

    def step(self, action):
        _, self.state, reward, ended = self.P[self.state][action][0]
        return self.state, reward, ended, False, {}


def test_offset_spaces():
    mdp = FiniteMDP.from_env(Offset(), discount=0.5)
    best = solve(mdp)
    assert mdp.task.terminal.tolist() == [False, False, True]
    assert (best.value, best.policy(2), best.policy(3)) == (0.5, 6, 6)
    data = record(Offset(), best.policy, episodes=1, seed=0)
    assert (data.states.tolist(), data.actions.tolist(), data.next_states.tolist()) == ([0, 1], [1, 1], [1, 2])


@pytest.mark.parametrize(("name", "settings"), [("Blackjack-v1", {}), (TAXI, {"fickle_passenger": True})])
def test_dynamics_that_are_not_published_are_refused(name, settings):
    with pytest.raises(ValueError, match="does not publish"):
        FiniteMDP.from_env(gym.make(name, **settings))
