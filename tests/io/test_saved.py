import dataclasses
import io
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from itl_gym.core import Dataset, FiniteMDP, Policy, Rewards, Task, Transitions
from itl_gym.io.saved import HEADER, load, save

FORMAT_1 = Path(__file__).parent / "format-1"
"""What `save` wrote for `VALUES` in format 1. Later releases must still load these files, so never rewrite them."""

REWARDS = Rewards([[0.1, 2], [3, 4], [0, 0]], [0, 1, 2, 3], np.arange(18).reshape(3, 2, 3), np.full((3, 2), 0.5))
TASK = Task(
    3,
    2,
    REWARDS,
    discount=0.9,
    criterion="average",
    initial=[0.3, 0.7, 0],
    terminal=[2],
    allowed=[[1, 1], [1, 0], [1, 1]],
    state_labels=["007", "é", "=1"],
    action_labels=["NA", "go"],
    successors=np.tile([0, 1, 2], (3, 2, 1)),
    groups=[[0, 1], [0, 1], [0, 1]],
    coordinates=[0.1, 1, 2],
    features=np.eye(3),
    offsets=(2, -1),
)
DYNAMICS = Transitions.from_parts(np.tile([0.1, 0, 0.3, 0.1], (6, 1)), np.full((6, 1), 0.5), [[0.2, 0.8, 0, 0]])
VALUES = {
    "dataset": Dataset.from_arrays(
        [0, 1, 300], [1, 0, 1], [1, 70000, 0], rewards=[0.1, -2, 0], terminated=[0, 1, 0], truncated=[0, 0, 1]
    ),
    "one-step": Dataset.from_arrays([0], [0], [1]),
    "policy": Policy([[0.1, 0.9], [1, 0]], offsets=(2, -1), seed=7),
    "model": FiniteMDP(TASK, DYNAMICS),
    "withheld-rewards": FiniteMDP(Task(3, 2), DYNAMICS, REWARDS),
}


def assert_same(loaded, original):
    assert type(loaded) is type(original)
    if dataclasses.is_dataclass(original):
        for field in dataclasses.fields(original):
            assert_same(getattr(loaded, field.name), getattr(original, field.name))
    else:
        np.testing.assert_array_equal(loaded, original, strict=True)


@pytest.mark.parametrize("name", VALUES)
def test_values_come_back_exactly(tmp_path, name):
    save(VALUES[name], tmp_path / name)
    assert [file.name for file in tmp_path.iterdir()] == [name]
    assert_same(load(tmp_path / name), VALUES[name])


@pytest.mark.parametrize("name", VALUES)
def test_files_in_format_1_still_load(name):
    assert_same(load(FORMAT_1 / f"{name}.itl"), VALUES[name])


def test_propensities_and_weights_come_back(tmp_path):
    data = Dataset.from_arrays([0, 1], [1, 0], [1, 0], propensities=[0.1, 1], weights=[0.5, 3])
    save(data, tmp_path / "data")
    assert_same(load(tmp_path / "data"), data)


@given(st.lists(st.tuples(st.integers(0, 2**62), st.floats(allow_nan=False, allow_infinity=False))))
def test_narrowing_loses_nothing(tmp_path_factory, rows):
    states, rewards = [state for state, _ in rows], [reward for _, reward in rows]
    data = Dataset.from_arrays(states, states, states, rewards=rewards)
    save(data, path := tmp_path_factory.getbasetemp() / "data.itl")
    assert_same(load(path), data)


def test_a_cut_or_changed_byte_never_gives_other_values(tmp_path):
    whole = (FORMAT_1 / "policy.itl").read_bytes()
    for at in range(len(whole)):
        (tmp_path / "cut").write_bytes(whole[:at])
        with pytest.raises(ValueError, match=r"^cannot load .*cut short.*$"):
            load(tmp_path / "cut")
        (tmp_path / "changed").write_bytes(whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :])
        try:
            assert_same(load(tmp_path / "changed"), VALUES["policy"])
        except ValueError as error:
            assert str(error).startswith("cannot load")


def npy(values):
    np.save(stream := io.BytesIO(), values)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("member", "data", "message"),
    [
        (HEADER, json.dumps({"format": 3}), "format 3 .* upgrade"),
        (HEADER, "[]", "not saved by itl-gym"),
        ("task/initial.npy", npy([0.3, 0.3, 0]), "sum to 0.6"),
        ("task/initial.npy", npy(np.array([{}, {}, {}])), "Object arrays"),
        ("transitions/indices.npy", npy(VALUES["model"].transitions.indices + 9), "indices must be"),
    ],
    ids=["newer", "foreign", "invalid", "pickled", "out of range"],
)
def test_wrong_contents_are_refused(tmp_path, member, data, message):
    with zipfile.ZipFile(FORMAT_1 / "model.itl") as source, zipfile.ZipFile(tmp_path / "wrong", "w") as target:
        for name in source.namelist():
            target.writestr(name, data if name == member else source.read(name))
    with pytest.raises(ValueError, match=message):
        load(tmp_path / "wrong")


def test_other_values_and_missing_files_are_refused(tmp_path):
    with pytest.raises(ValueError, match="not a Task"):
        save(TASK, tmp_path / "task")
    with pytest.raises(ValueError, match="No such file"):
        load(tmp_path / "task")


def test_saving_does_not_import_pandas():
    code = "import sys, itl_gym.io.saved; sys.exit('pandas' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
