import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from numpy.testing import assert_allclose

from itl_gym import FiniteMDP, Policy, record, sample_transitions
from itl_gym.envs import TabularEnv, TabularVectorEnv
from itl_gym.evaluation import recording

TRANSITIONS = np.array([[[0.5, 0.5, 0], [0.1, 0.6, 0.3]], [[0.8, 0, 0.2], [0, 0.5, 0.5]], [[0, 0, 1], [0, 0, 1]]])
REWARDS = np.arange(18.0).reshape(3, 2, 3) ** 2
MDP = FiniteMDP.from_arrays(TRANSITIONS, REWARDS, initial=[0.7, 0.3, 0], terminal=[2], offsets=(4, -1))
POLICY = MDP.task.policy([[3, 1], [1, 1], [1, 1]])
STEPS = POLICY.probabilities[:2, :, None] * TRANSITIONS[:2]
"""`[2, A, S]`: the chance of each action and successor, in the states that are not terminal."""


def synchronous(mode):
    return lambda mdp, limit: SyncVectorEnv([lambda: TabularEnv(mdp, limit)] * 3, autoreset_mode=mode)


FORMS = {
    "compiled": TabularEnv,
    "compiled vector": lambda mdp, limit: TabularVectorEnv(mdp, 3, limit),
    "wrapped": lambda mdp, limit: gym.Wrapper(TabularEnv(mdp, limit)),
    "wrapped vector": lambda mdp, limit: gym.vector.VectorWrapper(TabularVectorEnv(mdp, 3, limit)),
    **{mode.value: synchronous(mode) for mode in AutoresetMode},
}
every_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)


def tally(data):
    return data.counts(MDP.task).toarray().reshape(3, 2, 4)[:2, :, :3]


@every_form
def test_episodes_are_whole_and_follow_the_model(form):
    data = record(form(MDP, 3), POLICY, episodes=1000, seed=0)
    last = np.append(np.diff(data.episodes) == 1, True)
    lengths = np.bincount(data.episodes)
    assert (len(lengths), lengths.min(), lengths.max()) == (1000, 1, 3)
    np.testing.assert_array_equal(data.terminated | data.truncated, last)
    np.testing.assert_array_equal(data.terminated, data.next_states == 2)
    np.testing.assert_array_equal(data.truncated[last], lengths == 3)
    np.testing.assert_array_equal(data.next_states[~last], data.states[1:][~last[:-1]])
    assert_allclose(data.rewards, REWARDS[data.states, data.actions, data.next_states])
    visits = sum(MDP.task.initial[:2] @ np.linalg.matrix_power(STEPS.sum(axis=1)[:, :2], step) for step in range(3))
    expected = 1000 * visits[:, None, None] * STEPS
    assert (np.abs(tally(data) - expected) <= 4 * np.sqrt(expected)).all()


@every_form
def test_a_reset_is_not_a_transition(form):
    chain = FiniteMDP.from_arrays(np.eye(3)[[[1], [2], [2]]], np.ones(3), initial=[1, 0, 0], terminal=[2])
    data = record(form(chain, None), Policy(np.ones((3, 1))), episodes=7, seed=0)
    assert (data.states.tolist(), data.next_states.tolist()) == ([0, 1] * 7, [1, 2] * 7)


@every_form
def test_a_function_is_asked_only_about_states_that_have_a_decision(form):
    data = record(form(MDP, None), {4: 0, 5: -1}.__getitem__, episodes=30, seed=0)
    np.testing.assert_array_equal(data.actions, 1 - data.states)


def test_the_autoreset_mode_is_the_environments_own():
    """Before Gymnasium 1.3, vector environments of one class overwrite each other's metadata."""
    envs = synchronous(AutoresetMode.SAME_STEP)(MDP, None)
    envs.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
    data = record(envs, POLICY, episodes=6, seed=0)
    assert data.next_states[data.terminated].tolist() == [2] * 6


@every_form
def test_a_seed_fixes_the_data_and_leaves_numpy_alone(form):
    env, before = form(MDP, 5), np.random.get_state()  # noqa: NPY002
    first, again, other = (record(env, POLICY, episodes=20, seed=seed).rewards.tolist() for seed in (0, 0, 1))
    assert first == again != other
    np.testing.assert_equal(np.random.get_state(), before)  # noqa: NPY002


@every_form
def test_max_steps_cuts_episodes_off(form):
    data = record(form(FiniteMDP.from_arrays([[[1]]], [1]), 9), Policy([[1]]), episodes=2, seed=0, max_steps=2)
    assert (data.truncated.tolist(), data.terminated.any()) == ([False, True] * 2, False)


def test_an_episode_continues_from_one_block_into_the_next():
    cycle = FiniteMDP.from_arrays(np.eye(7)[np.roll(np.arange(7), -1), None], np.ones(7), initial=np.eye(7)[0])
    data = record(TabularEnv(cycle, 2500), Policy(np.ones((7, 1))), episodes=2, seed=0)
    np.testing.assert_array_equal(data.states, np.tile(np.arange(2500) % 7, 2))
    assert np.flatnonzero(data.truncated).tolist() == [2499, 4999]


@pytest.mark.parametrize("form", ["compiled", "wrapped"])
@pytest.mark.parametrize("episodes", [60, 10**12])
def test_too_many_transitions_are_refused(form, episodes, monkeypatch):
    monkeypatch.setattr(recording, "MAX_TRANSITIONS", 100)
    with pytest.raises(ValueError, match="limit of 100 transitions"):
        record(FORMS[form](MDP, 9), POLICY, episodes=episodes, seed=0)


@pytest.mark.parametrize("states", ["stationary", "uniform"])
def test_independent_steps(states):
    data = sample_transitions(MDP, POLICY, size=20_000, states=states, seed=0)
    visits = MDP.task.initial[:2] @ np.linalg.inv(np.eye(2) - STEPS.sum(axis=1)[:, :2])
    expected = 20_000 * (visits / visits.sum() if states == "stationary" else np.full(2, 0.5))[:, None, None] * STEPS
    assert (np.abs(tally(data) - expected) <= 4 * np.sqrt(expected)).all()
    assert data.n_episodes == len(data) == 20_000
    np.testing.assert_array_equal(data.terminated, data.next_states == 2)
    np.testing.assert_array_equal(data.truncated, data.next_states != 2)


@pytest.mark.parametrize("settings", [{"size": -1}, {"states": "even"}])
def test_a_bad_request_for_steps_is_refused(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        sample_transitions(MDP, POLICY, **{"size": 1, "seed": 0, **settings})
