import numpy as np
import pytest

import itl_gym
from itl_gym import Dataset, Task
from itl_gym.envs import TabularEnv, garnet


@pytest.fixture(scope="module")
def world():
    mdp = garnet.build(size=6, goal=False)
    policy = itl_gym.epsilon_expert(mdp, 0, lapse=0.4)
    return mdp.task, policy, itl_gym.record(TabularEnv(mdp, 5), policy, episodes=10, seed=0)


def test_a_recording_holds_the_propensities(world):
    _, policy, data = world
    best = policy.probabilities.argmax(axis=1)[data.states] == data.actions
    assert data.propensities == pytest.approx(np.where(best, 0.7, 0.1))


def test_a_split_keeps_episodes_whole_and_joins_up_again(world):
    task, _, data = world
    first, rest = data.split(0.3, seed=0)
    assert (first.n_episodes, len(first), rest.n_episodes, len(rest)) == (3, 15, 7, 35)
    assert (Dataset.join([first, rest]).counts(task) != data.counts(task)).nnz == 0


def test_joined_episodes_stay_apart(world):
    assert Dataset.join([world[2], world[2]]).n_episodes == 20


def test_rows_are_selected_by_slice_mask_or_number(world):
    data = world[2]
    for rows in (slice(5, 10), data.episodes == 1, [5, 6, 7, 8, 9]):
        assert np.array_equal(data[rows].propensities, data.propensities[5:10])
    assert len(data[3]) == 1


def test_weights_count():
    data = Dataset.from_arrays([0, 0, 0], [0, 0, 0], [1, 0, 1], weights=[0.5, 3, 1])
    assert data.counts(Task(2, 1)).toarray()[0].tolist() == [3, 1.5, 0]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda data: data.split(0.01, seed=0), "leave one part empty"),
        (lambda data: Dataset.join([data, Dataset.from_arrays([0], [0], [0])]), "only some .* have rewards"),
        (lambda data: Dataset.join([]), "no datasets"),
        (lambda data: Dataset.from_arrays([0], [0], [0], propensities=[0]), r"propensities\[0\] is 0"),
        (lambda data: Dataset.from_arrays([0], [0], [0], weights=[-1]), r"weights\[0\] is -1"),
    ],
)
def test_mistakes_are_named(world, make, message):
    with pytest.raises(ValueError, match=message):
        make(world[2])
