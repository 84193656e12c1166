"""The single and vector environments, on models small enough to follow by hand."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from scipy.stats import chisquare

from itl_gym import FiniteMDP, Rewards, Task
from itl_gym.core import Transitions
from itl_gym.envs import TabularEnv, TabularVectorEnv


def chain(**settings):
    """0 → 1 → 2, which is terminal, by action 1, which earns 1. Action 0 stays."""
    states = np.eye(3)
    return FiniteMDP.from_arrays(
        states[[[0, 1], [1, 2], [2, 2]]], [[0, 1]] * 3, initial=states[0], terminal=[2], **settings
    )


def masked():
    return chain(allowed=[[1, 1], [0, 1], [1, 1]], offsets=(10, 5))


def first_steps(mdp, vector):
    """Return the observations, rewards and endings of many first steps."""
    if vector:
        envs = TabularVectorEnv(mdp, 200_000)
        envs.reset(seed=0)
        return envs.step(np.zeros(200_000, int))[:3]
    env = TabularEnv(mdp)
    env.reset(seed=0)
    return np.transpose([(env.reset(), env.step(0))[1][:3] for _ in range(10_000)])


@pytest.mark.parametrize("vector", [False, True])
def test_steps_follow_the_model_through_nested_bases(vector):
    # The columns are three states, the sink and two bases. The last two rows are the bases.
    rows = [
        [0.1, 0, 0, 0, 0.3, 0.6],
        [0, 1, 0, 0, 0, 0],
        [0, 0, 0, 0, 0, 0],
        [0, 0.7, 0.2, 0.1, 0, 0],
        [0.25, 0, 0, 0.25, 0.5, 0],
    ]
    rewards = Rewards([[100], [0], [0]], [10, 20, 30, 40], np.arange(1, 10).reshape(3, 1, 3))
    mdp = FiniteMDP(Task(3, 1, rewards, initial=[1, 0, 0], terminal=[2]), Transitions.from_sparse(rows, 3, 1))
    outcomes, counts = np.unique(np.column_stack(first_steps(mdp, vector)), axis=0, return_counts=True)
    assert outcomes.tolist() == [[0, 111, False], [0, 140, True], [1, 122, False], [2, 133, True]]
    assert chisquare(counts, counts.sum() * np.array([0.25, 0.21, 0.42, 0.12])).pvalue > 0.001


@pytest.mark.parametrize("vector", [False, True])
def test_starts_follow_the_task(vector):
    mdp = FiniteMDP.from_arrays(np.eye(3)[:, None], np.zeros(3), initial=[0.2, 0.5, 0.3])
    counts = np.bincount(first_steps(mdp, vector)[0].astype(int))
    assert chisquare(counts, counts.sum() * mdp.task.initial).pvalue > 0.001


def test_offsets_and_masks():
    env = TabularEnv(masked())
    assert env.reset()[0] == 10
    observation, reward, ended, cut_off, info = env.step(6)
    assert (observation, reward, ended, cut_off) == (11, 1, False, False)
    assert (info["action_mask"].tolist(), info["action_mask"].dtype) == ([0, 1], np.int8)
    for action, message in (5, "forbidden action: state 1, action 0"), (1, "action 1 is not in"):
        with pytest.raises(ValueError, match=message):
            env.step(action)
    assert env.step(6)[:4] == (12, 1, True, False)


def test_any_model_passes_gymnasiums_check():
    check_env(TabularEnv(chain(offsets=(10, 5)), 5), skip_render_check=True)


def test_a_step_needs_an_episode():
    env = TabularEnv(chain())
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)
    assert env.reset(options={"state": 1})[0] == 1
    env.step(1)
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)
    with pytest.raises(gym.error.ResetNeeded):
        TabularVectorEnv(chain(), 2).step([0, 0])


def test_the_time_limit_counts_from_each_reset():
    env = TabularEnv(chain(), 2)
    for _ in range(2):
        env.reset()
        assert [env.step(0)[3] for _ in range(2)] == [False, True]


@pytest.mark.parametrize("limit", [None, 1, 2, 3])
def test_the_vector_form_resets_and_truncates_as_gymnasiums_own_does(limit):
    mdp = chain(offsets=(10, 5))
    ours, theirs = TabularVectorEnv(mdp, 4, limit), gym.vector.SyncVectorEnv([lambda: TabularEnv(mdp, limit)] * 4)
    assert ours.metadata["autoreset_mode"] == theirs.metadata["autoreset_mode"]
    assert (ours.observation_space, ours.action_space) == (theirs.observation_space, theirs.action_space)
    np.testing.assert_equal(ours.reset(), theirs.reset())
    for step, actions in enumerate(np.random.default_rng(0).integers(5, 7, (40, 4))):
        np.testing.assert_equal(ours.step(actions), theirs.step(actions))
        if step % 7 == 0:
            np.testing.assert_equal(*(each.reset(options={"reset_mask": np.arange(4) < 2}) for each in (ours, theirs)))


def test_a_refused_vector_step_moves_no_copy():
    envs = TabularVectorEnv(masked(), 2)
    envs.reset()
    assert envs.step([5, 6])[4]["action_mask"].tolist() == [[1, 1], [0, 1]]
    for actions, message in ([6, 5], "forbidden"), ([6, 7], "action 7 is not in"), ([6], "2 actions are needed"):
        with pytest.raises(ValueError, match=message):
            envs.step(actions)
    assert envs.step([5, 6])[0].tolist() == [10, 12]


def test_seeds_fix_a_vector_run_and_copies_differ():
    def run(seed):
        envs = gym.make_vec("itl_gym/RobotNavigation-v0", 2, size=5)
        return np.array([envs.reset(seed=seed)[0], *(envs.step([0, 0])[0] for _ in range(20))]).T.tolist()

    assert run(0) == run(0) != run(1)
    assert run(0)[0] != run(0)[1]


def test_a_map_has_its_first_coordinate_running_right_and_its_second_up():
    def picture(mode):
        env = gym.make("itl_gym/DiseaseProgression-v0", size=2, render_mode=mode)
        env.reset(options={"state": 2 * 1 + 0})
        return env.render()

    assert picture("ansi") == "|-  |\n|# @|\n"
    red, _, blue = np.moveaxis(picture("rgb_array")[::168, ::168], 2, 0)
    assert (red > blue).tolist() == [[False, False], [False, True]]


@pytest.mark.parametrize("settings", [{"max_episode_steps": 0}, {"render_mode": "human"}, {"num_envs": 0}])
def test_bad_settings_are_refused(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        TabularVectorEnv(chain(), **{"num_envs": 1, **settings})
