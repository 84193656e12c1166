"""Task, Rewards, Policy, Dataset and FiniteMDP: what they accept, refuse and keep."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from itl_gym import Dataset, FiniteMDP, Policy, Rewards, Task, load, save
from itl_gym.core import Transitions


def with_row(row):
    """Even transitions with two actions, but for `row` at state 1, action 0."""
    transitions = np.full((len(row), 2, len(row)), 1 / len(row))
    transitions[1, 0] = row
    return transitions


@pytest.mark.parametrize("transitions", [with_row([0.1] * 10), with_row([0.1, 0.2, 0.7]).astype(np.float32)])
def test_rows_within_rounding_of_one_are_accepted(transitions):
    dense = FiniteMDP.from_arrays(transitions, np.zeros(len(transitions))).to_dense()
    np.testing.assert_allclose(dense, transitions, rtol=1e-6)
    np.testing.assert_allclose(dense.sum(axis=2), 1, rtol=1e-14)


@pytest.mark.parametrize(
    ("row", "value"), [([0.45, 0.9, 0.45], "1.8"), ([1.2, -0.2], "-0.2"), ([np.nan, 1], "nan"), ([0, 0], "sum to 0")]
)
def test_a_bad_row_is_named(row, value):
    with pytest.raises(ValueError, match=f"state 1, action 0 .*{value}"):
        FiniteMDP.from_arrays(with_row(row), np.zeros(len(row)))


def test_a_bad_reward_is_named():
    with pytest.raises(ValueError, match="state 1, action 0 is nan"):
        FiniteMDP.from_arrays(with_row([1, 0]), [[0, 0], [np.nan, 0]])


@pytest.mark.parametrize("unused", [{"terminal": [1]}, {"allowed": [[1, 1], [0, 1]]}])
def test_rows_that_the_task_never_uses_are_ignored(unused):
    mdp = FiniteMDP.from_arrays(with_row([np.nan, 7]), np.ones(2), **unused)
    assert mdp.to_dense()[1, 0].tolist() == [0, 1]
    assert mdp.expected_rewards[1, 0] == 0


def test_sparse_input_adds_repeated_entries():
    matrix = sparse.coo_array(([0.25, 0.5, 0.25, 1], ([0, 0, 0, 1], [0, 1, 0, 1])), shape=(2, 2))
    assert FiniteMDP.from_arrays(matrix, [0, 0]).to_dense()[:, 0].tolist() == [[0.5, 0.5], [0, 1]]


def test_a_base_that_uses_itself_is_refused():
    looping = Transitions.from_sparse([[0, 0, 1], [0.5, 0, 0.5]], 1, 1)
    with pytest.raises(ValueError, match="earlier base"):
        FiniteMDP(Task(1, 1, [0]), looping)


def test_values_are_frozen_copies():
    transitions, rewards = with_row([1, 0]), np.ones((2, 2))
    mdp = FiniteMDP.from_arrays(transitions, rewards)
    transitions[:], rewards[:] = 0, 0
    assert mdp.to_dense().sum() == mdp.expected_rewards.sum() == 4
    with pytest.raises(ValueError, match="read-only"):
        mdp.task.initial[0] = 1
    with pytest.raises(dataclasses.FrozenInstanceError):
        mdp.task.discount = 0


@pytest.mark.parametrize("shape", [(3, 1, 1), (3, 2, 1), (1, 1, 3), (3, 2, 3)])
def test_rewards_keep_their_value_for_every_next_state(shape):
    table = np.broadcast_to(np.random.default_rng(0).integers(99, size=shape), (3, 2, 3))
    rewards = Rewards.of(table, (3, 2))
    np.testing.assert_array_equal(rewards.to_dense(), table)
    assert (rewards.table is not None) == (shape == (3, 2, 3))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"discount": 1.5}, "discount"),
        ({"discount": np.nan}, "discount"),
        ({"criterion": "total"}, "criterion"),
        ({"rewards": np.zeros(2)}, "rewards must have shape"),
        ({"terminal": [3]}, "from 0 to 2"),
        ({"terminal": [0, 1, 2]}, "every state is terminal"),
        ({"terminal": [0], "initial": [1, 0, 0]}, "terminal state 0"),
        ({"initial": [1, 1, 0]}, "sum to 2"),
        ({"allowed": [[1, 1], [0, 0], [1, 1]]}, "state 1 is not terminal"),
        ({"state_labels": "aab"}, "3 different state labels"),
        ({"groups": np.zeros((3, 2))}, "need successors"),
        ({"successors": np.zeros((3, 2))}, "successors must have shape"),
        ({"coordinates": [0, 1]}, "one row for each"),
    ],
)
def test_a_bad_task_is_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        Task(3, 2, **settings)


def test_the_default_start_is_uniform_over_states_that_are_not_terminal():
    assert Task(3, 1, terminal=[1]).initial.tolist() == [0.5, 0, 0.5]


def test_a_task_makes_policies_that_keep_to_its_mask():
    task = Task(2, 3, allowed=[[1, 1, 0], [0, 1, 1]])
    assert task.policy([[1, 3, 9], [5, 0, 0]]).probabilities.tolist() == [[0.25, 0.75, 0], [0, 0.5, 0.5]]
    assert task.policy([1, 2]).probabilities.tolist() == [[0, 1, 0], [0, 0, 1]]
    with pytest.raises(ValueError, match="forbidden action: state 1, action 0"):
        task.table(Policy([[1, 0, 0], [1, 0, 0]]))


@pytest.mark.parametrize(
    ("choice", "message"),
    [([0, 2], r"\[1\] is 2"), ([0.5, 0.5], r"\[0\] is 0.5"), ([[1, 1], [-1, -3]], "state 1, action 0 .* -1")],
)
def test_what_is_neither_actions_nor_weights_makes_no_policy(choice, message):
    with pytest.raises(ValueError, match=message):
        Task(2, 2).policy(choice)


def test_a_policy_speaks_the_numbering_of_its_environment():
    policy = Policy([[1, 0], [1, 0], [0, 1]], offsets=(2, -1))
    assert [policy(observation) for observation in (2, 3, 4)] == [-1, -1, 0]
    with pytest.raises(ValueError, match="observation 1"):
        policy(1)


def test_a_seeded_policy_repeats_its_draws():
    first, second = ([policy(0) for _ in range(300)] for policy in (Policy([[0.2, 0.8]], seed=0) for _ in range(2)))
    assert first == second
    assert np.mean(first) == pytest.approx(0.8, abs=0.08)


def test_the_last_observation_survives_saving(tmp_path):
    save(Dataset.from_arrays([0], [0], [1]), tmp_path / "step.npz")
    data = load(tmp_path / "step.npz")
    assert (len(data), data.states.tolist(), data.next_states.tolist()) == (1, [0], [1])


def test_episodes_break_at_flags_and_where_states_do_not_join():
    data = Dataset.from_arrays([0, 1, 1, 0, 2], [0] * 5, [1, 1, 0, 1, 2], truncated=[0, 1, 0, 0, 0])
    assert data.episodes.tolist() == [0, 0, 1, 1, 2]


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 1), st.integers(0, 3), st.booleans()), max_size=30))
def test_counts_agree_with_a_plain_loop(rows):
    expected = np.zeros((4, 2, 5))
    for state, action, successor, ended in rows:
        expected[state, action, 4 if ended and successor != 3 else successor] += 1
    *columns, ended = np.reshape(rows, (-1, 4)).T
    data, task = Dataset.from_arrays(*columns, terminated=ended), Task(4, 2, terminal=[3])
    np.testing.assert_array_equal(data.counts(task).toarray(), expected.reshape(8, 5))
    np.testing.assert_array_equal(data.visits(task), expected.sum(axis=2))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"actions": [0]}, "actions has shape"),
        ({"states": [0, -1]}, r"states\[1\] is -1"),
        ({"states": [0, 0.5]}, r"states\[1\] is 0.5"),
        ({"states": ["a", "b"]}, "whole numbers"),
        ({"rewards": [0, np.nan]}, r"rewards\[1\] is nan"),
        ({"terminated": [0, np.nan]}, r"terminated\[1\] is nan"),
        ({"truncated": ["False", "True"]}, r"truncated\[0\] is 'False'"),
    ],
)
def test_bad_columns_are_refused(columns, message):
    with pytest.raises(ValueError, match=message):
        Dataset.from_arrays(**{"states": [0, 1], "actions": [0, 0], "next_states": [1, 0], **columns})


@pytest.mark.parametrize(
    ("task", "message"),
    [
        (Task(2, 1), r"actions\[1\] is 1"),
        (Task(2, 2, terminal=[1]), "row 1 .* the state is terminal"),
        (Task(2, 2, allowed=[[1, 1], [1, 0]]), "row 1 .* the action is forbidden"),
        (Task(2, 2, successors=np.ones((2, 2, 1))), "from state 1, action 1 to state 0"),
    ],
)
def test_steps_that_the_task_rules_out_are_refused(task, message):
    with pytest.raises(ValueError, match=message):
        Dataset.from_arrays([0, 1], [0, 1], [1, 0]).counts(task)


@pytest.mark.parametrize("logged", [None, [5]])
def test_the_reward_for_arriving_is_not_lost_in_an_ending(logged):
    task = Task(2, 1, np.broadcast_to([0, 5], (2, 1, 2)))
    data = Dataset.from_arrays([0], [0], [1], rewards=logged, terminated=[True])
    with pytest.raises(ValueError, match="row 0 of the dataset ends in state 1, which is not terminal"):
        data.counts(task)
    assert data.counts(task.replace(terminal=[1], initial=None))[0, 1] == 1


def test_an_ending_may_earn_what_the_task_says_that_endings_earn():
    task = Task(2, 1, Rewards(np.zeros((2, 1)), [0, 0, 5]))
    assert Dataset.from_arrays([0], [0], [1], rewards=[5], terminated=[True]).counts(task)[0, 2] == 1
