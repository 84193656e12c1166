"""Tables of rewards, allowed actions and policies."""

import numpy as np
import pandas as pd
import pytest

from itl_gym.core import Task
from itl_gym.io.logs import read_policy

LOG = "episode,time,state,dose / 1,0,a,0 / 1,1,b,1 / 1,2,end, / 2,0,a,1 / 2,1,a,"


@pytest.fixture
def read_with(read, write):
    def read_with(log=LOG, **tables):
        paths = {name: write(text, f"{name}.csv") for name, text in tables.items()}
        return read(log, action="dose", terminal=["end"], **paths)

    return read_with


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("state,reward / a,1 / b,2 / elsewhere,9", [1, 2, 1]),
        ("state,reward / a,1 / b,2 / end,10", [1, 12, 1]),
        ("Dose;Reward / 0;0,5 / 1;-1", [0.5, -1, -1]),
        ("state,action,reward / a,0.0,1 / a,1.0,2 / b,0.0,3 / b,1.0,4", [1, 4, 2]),
        ("next_state,reward / end,5", [0, 5, 0]),
        ("state,action,next_state,reward / a,0,b,1 / a,1,a,2 / a,1,b,3", [1, 0, 2]),
    ],
)
def test_rewards_by_any_key(read_with, table, expected):
    log = read_with(rewards=table)
    data = log.dataset
    assert log.task.rewards.to_dense()[data.states, data.actions, data.next_states].tolist() == expected
    assert log.has_rewards


def test_allowed_actions_need_rewards_only_where_allowed(read_with):
    log = read_with(allowed="state,action / b,1", rewards="state,action,reward / a,0,1 / a,1,1 / b,1,1")
    assert log.task.allowed[:2].tolist() == [[True, True], [False, True]]
    assert read_with(allowed="state,action,allowed / b,0,no").task.allowed[1].tolist() == [False, True]


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"rewards": "state,action,reward / a,0,1 / a,1,1 / b,1,1"}, "no reward for state 'b', action '0'"),
        ({"rewards": "state,reward / a,1 / b,1 / a,2"}, "lines 2 and 4: two rewards for the same state"),
        ({"rewards": "state,reward / a,1 / b,"}, "line 3: .* gives no reward"),
        ({"rewards": "next_state,reward / END,1"}, "no next state in rewards.csv is in the log"),
        ({"rewards": "place,reward / a,1"}, "no column 'state'"),
        ({"allowed": "state,action / b,0"}, "log.csv, line 3: the action '1' is not among those allowed in state 'b'"),
    ],
)
def test_tables_that_do_not_fit_are_refused(read_with, tables, message):
    with pytest.raises(ValueError, match=message):
        read_with(**tables)


def test_a_reward_for_arriving_is_never_lost_to_the_sink(read_with):
    log = "time,state,dose,terminated / 0,a,0,0 / 1,end,,0 / 2,a,0,1"
    with pytest.raises(ValueError, match="line 4: the episode ends outside a terminal state"):
        read_with(log, rewards="next_state,reward / a,1")


TASK = Task(
    3, 2, terminal=[2], allowed=[[1, 1], [0, 1], [1, 1]], state_labels=["=a", "007", "end"], action_labels=["x", "y"]
)


def test_policies_with_and_without_probabilities(write):
    fitted = "state,action,probability,count / '=a,x,0.33,1 / '=a,y,0.66,2 / 007,x,0,0 / 007,y,1,4 / other,x,1,1"
    np.testing.assert_allclose(read_policy(write(fitted), TASK).probabilities[:2], [[1 / 3, 2 / 3], [0, 1]])
    own = pd.DataFrame({"stage": ["=a", "007"], "action": ["x", "y"]})
    assert read_policy(own, TASK, state="stage").probabilities[:2].tolist() == [[1, 0], [0, 1]]


def test_states_left_out_take_the_default(write):
    default = [[0.25, 0.75], [0, 1], [1, 0]]
    path = write("state,action / 007,y / typo,x")
    assert read_policy(path, TASK, default=default, skip_unknown=True).probabilities[0].tolist() == [0.25, 0.75]
    with pytest.raises(ValueError, match="names 'typo'"):
        read_policy(path, TASK, default=default)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("state,action / 007,y", "no action for state '=a'"),
        ("state,action / 7,y", "no state in log.csv is in the log"),
        ("state,action / =a,x / 007,z", "line 3: 'z' .* not an action"),
        ("state,action / =a,x / 007,x", "line 3: 'x' .* not allowed"),
        ("state,action / =a,x / =a,y", "2 actions for state '=a'"),
        ("state,action,probability / =a,x,0.5", "sum to 0.5"),
        ("state,action,probability / =a,x,-1", "line 2: .* not from 0 to 1"),
    ],
)
def test_bad_policies_are_refused(write, text, message):
    with pytest.raises(ValueError, match=message):
        read_policy(write(text), TASK)
