import json
import warnings

import gymnasium as gym
import minari
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from minari.data_collector import EpisodeBuffer

from itl_gym.core import Dataset, Task
from itl_gym.io.minari import from_minari, to_minari

DATA = Dataset.from_arrays(
    [0, 1, 1], [1, 0, 1], [1, 2, 0], rewards=[0.5, 1, -1], terminated=[0, 1, 0], truncated=[0, 0, 1]
)
ENDED = {
    "observations": [2, 3, 4],
    "actions": [0, -1],
    "rewards": [0.5, 1],
    "terminations": [False, True],
    "truncations": [False, False],
}
CUT = {"observations": [3, 2], "actions": [0], "rewards": [-1.0], "terminations": [False], "truncations": [True]}


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    return tmp_path


def written_by_minari(*episodes, **options):
    spaces = {"observation_space": Discrete(3, start=2), "action_space": Discrete(2, start=-1)}
    with warnings.catch_warnings(action="ignore"):
        buffers = [EpisodeBuffer(**episode, infos={}) for episode in episodes]
        minari.create_dataset_from_buffers("theirs-v0", buffers, **spaces | options)
    return "theirs-v0"


def test_minari_opens_what_we_export():
    to_minari(DATA, "clinic/ours-v0", Task(3, 2, offsets=(2, -1)))
    theirs = minari.load_dataset("clinic/ours-v0")
    assert (theirs.observation_space, theirs.action_space) == (Discrete(3, start=2), Discrete(2, start=-1))
    assert [{key: getattr(episode, key).tolist() for key in CUT} for episode in theirs] == [ENDED, CUT]


def test_minari_can_rebuild_the_environment():
    to_minari(DATA, "ours-v0", gym.make("FrozenLake-v1"), description="Three steps")
    assert minari.load_dataset("ours-v0").recover_environment().spec.id == "FrozenLake-v1"
    with pytest.raises(ValueError, match="exists already"):
        to_minari(DATA, "ours-v0", Task(3, 2))
    assert len(from_minari("ours-v0")[0]) == 3


def test_a_gap_splits_an_episode_and_rewards_come_from_the_task():
    data = Dataset.from_arrays([0, 2], [0, 0], [1, 0], episodes=[0, 0])
    episodes = to_minari(data, "gap-v0", Task(3, 1, [5, 6, 7]))
    assert [(e.observations.tolist(), *e.rewards, *e.truncations) for e in episodes] == [([0, 1], 5, 1), ([2, 0], 7, 1)]


def test_a_failed_export_leaves_its_name_free(store):
    with pytest.raises(ValueError, match="No storage"):
        to_minari(DATA, "ours-v0", Task(3, 2), data_format="other")
    assert not (store / "ours-v0").exists()


@pytest.mark.parametrize("data_format", ["hdf5", "arrow"])
def test_we_read_what_minari_writes(store, data_format):
    for source in (written_by_minari(ENDED, CUT, data_format=data_format), store / "theirs-v0"):
        data, task = from_minari(source)
        for name, column in vars(DATA).items():
            np.testing.assert_array_equal(getattr(data, name), column)
        assert (task.shape, task.offsets) == ((3, 2), (2, -1))
        assert (task.terminal.tolist(), task.initial.tolist()) == ([False, False, True], [0.5, 0.5, 0])


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"observations": [2, 3]}, {}, "2 actions, but observations of shape"),
        ({"observations": [2, 3, 5]}, {}, "is 5, outside its space of 2 to 4"),
        ({"actions": [0, 1]}, {}, "an action .* is 1"),
        ({"terminations": [True, True]}, {}, "goes on after"),
        ({}, {"observation_space": Box(0, 9, ())}, "must be Discrete"),
    ],
)
def test_datasets_that_do_not_fit_are_refused(changes, options, message):
    with pytest.raises(ValueError, match=message):
        from_minari(written_by_minari(ENDED | changes, **options))


def test_a_dataset_never_causes_an_environment_to_be_built(store, monkeypatch):
    to_minari(DATA, "ours-v0", gym.make("FrozenLake-v1"))
    monkeypatch.setattr(gym, "make", lambda *_: pytest.fail("an environment was built"))
    from_minari("ours-v0")
    file = store / "ours-v0/data/metadata.json"
    file.write_text(json.dumps({k: v for k, v in json.loads(file.read_text()).items() if k != "action_space"}))
    with pytest.raises(ValueError, match="does not state its action_space"):
        from_minari("ours-v0")


def test_missing_and_damaged_datasets_and_a_missing_extra_are_named(store, monkeypatch):
    with pytest.raises(ValueError, match="no Minari dataset"):
        from_minari("theirs-v0")
    file = store / written_by_minari(ENDED) / "data/main_data.hdf5"
    file.write_bytes(file.read_bytes()[:1000])
    with pytest.raises(ValueError, match="cut short or damaged"):
        from_minari("theirs-v0")
    monkeypatch.setattr("itl_gym.io.limits.find_spec", lambda _: None)
    with pytest.raises(ValueError, match=r"pip install \"\.\[minari\]"):
        from_minari("theirs-v0")
