import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from scipy import stats

from itl_gym import FiniteMDP, Policy, epsilon_expert, evaluate, record, rollout
from itl_gym.envs import TabularEnv, TabularVectorEnv
from itl_gym.evaluation.episodes import compiled_form

LOOP = FiniteMDP.from_arrays([[[1], [1]]], [[1, 3]])
FIRST = Policy([[1, 0]])


@pytest.mark.parametrize("discount", [1, 0.8])
@pytest.mark.parametrize("compiled", [True, False])
def test_the_mean_return_is_the_exact_value(compiled, discount):
    env = gym.make("itl_gym/RandomMDP-v0")
    mdp = env.unwrapped.mdp
    env, policy = env if compiled else gym.Wrapper(env), epsilon_expert(mdp, 4, lapse=0.3)
    assert bool(compiled_form(env, policy)) == compiled
    result = rollout(env, policy, episodes=100_000 if compiled else 1000, seed=0, discount=discount)
    assert abs(result.mean - evaluate(mdp, policy, horizon=20, discount=discount).value) < result.high - result.low


@pytest.mark.parametrize("wrap", [lambda env: env, gym.Wrapper])
@pytest.mark.parametrize("episodes", [1, 15, 16, 17, 40])
def test_every_episode_is_run_and_discounted_from_its_first_step(wrap, episodes):
    result = rollout(wrap(TabularEnv(LOOP, 3)), FIRST, episodes=episodes, seed=0, discount=0.5)
    assert (result.returns.tolist(), result.capped) == ([1.75] * episodes, episodes)


def test_the_interval_is_students_and_a_seed_fixes_it():
    env, policy = TabularEnv(LOOP, 5), Policy([[0.5, 0.5]])
    result, again, other = (rollout(env, policy, episodes=9, seed=seed) for seed in (0, 0, 1))
    assert result.returns.tolist() == again.returns.tolist() != other.returns.tolist()
    assert (result.low, result.high) == pytest.approx(tuple(stats.ttest_1samp(result.returns, 0).confidence_interval()))
    assert rollout(env, policy, episodes=1, seed=0).high == np.inf


@pytest.mark.parametrize("mode", ["compiled", *AutoresetMode])
def test_parallel_rollouts_do_not_favour_short_episodes(mode):
    # From state 99 an episode lasts one step and earns 0. From state 0 it lasts 100 steps and earns 1.
    states = np.eye(101)
    mdp = FiniteMDP.from_arrays(
        np.roll(states, 1, axis=1)[:, None], states[98], initial=(states[0] + states[99]) / 2, terminal=[100]
    )
    if mode == "compiled":
        envs, episodes = TabularVectorEnv(mdp, 16), 4000
    else:
        envs, episodes = SyncVectorEnv([lambda: TabularEnv(mdp)] * 50, autoreset_mode=mode), 400
    result = rollout(envs, Policy(np.ones((101, 1))), episodes=episodes, seed=0)
    assert result.mean == pytest.approx(0.5, abs=1.5 / episodes**0.5)


class Generous(TabularEnv):
    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward + 1, *rest


@pytest.mark.parametrize(
    ("env", "earned"),
    [
        (wrappers.TransformReward(TabularEnv(LOOP, 4), lambda reward: -reward), -4),
        (wrappers.TransformAction(TabularEnv(LOOP, 4), lambda action: 1 - action, None), 12),
        (wrappers.vector.TransformReward(TabularVectorEnv(LOOP, 2, 4), lambda rewards: 5 * rewards), 20),
        (wrappers.TimeLimit(TabularEnv(LOOP, 4), 2), 2),
        (wrappers.TimeLimit(TabularEnv(LOOP, 4), 9), 4),
        (Generous(LOOP, 4), 8),
    ],
)
def test_whatever_changes_an_environment_is_honoured(env, earned):
    assert rollout(env, FIRST, episodes=3, seed=0).mean == earned
    assert record(env, FIRST, episodes=3, seed=0).rewards.sum() == 3 * earned


def test_the_time_limit_inside_gymnasiums_vector_environments_is_found():
    result = rollout(SyncVectorEnv([lambda: TabularEnv(LOOP, 10_001)]), FIRST, episodes=1, seed=0)
    assert (result.mean, result.capped) == (10_001, 1)


@pytest.mark.parametrize("compiled", [True, False])
def test_with_no_time_limit_a_loop_stops_at_the_cap_and_says_so(compiled):
    env = gym.make("CliffWalking-v1")
    env, always_up = TabularEnv(FiniteMDP.from_env(env)) if compiled else env, Policy(np.eye(4)[[0] * 48])
    with pytest.warns(UserWarning, match="1 of 1 episodes .* cap of 10,000 steps"):
        result = rollout(env, always_up, episodes=1, seed=0)
    assert (result.mean, result.capped) == (-10_000, 1)
    assert rollout(env, always_up, episodes=1, seed=0, max_steps=7).mean == -7


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        (TabularEnv(LOOP), {"episodes": 0}, "at least 1"),
        (TabularEnv(LOOP), {"max_steps": 0}, "at least 1"),
        (TabularEnv(LOOP), {"discount": -1}, "discount"),
        (TabularEnv(FiniteMDP.from_arrays([[[1], [1]]], [0], allowed=[[0, 1]])), {}, "forbidden"),
        (gym.make("FrozenLake-v1"), {}, r"shape \(16, 4\)"),
        (gym.make("CartPole-v1"), {}, "must be Discrete"),
    ],
)
def test_a_bad_request_is_refused(env, settings, message):
    with pytest.raises(ValueError, match=message):
        rollout(env, FIRST, **{"episodes": 1, "seed": 0, **settings})
