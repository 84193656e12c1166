"""What every agent promises."""

import copy
import dataclasses

import numpy as np
import pytest
from sklearn.base import clone

from itl_gym import Dataset, FiniteMDP, Policy, Task, agents, evaluate, record, solve
from itl_gym.envs import TabularEnv
from itl_gym.workflows.specs import AGENTS

EVERY = [getattr(agents, name) for name in agents.__all__ if name[0].isupper()]
MODEL_BASED = [kind for kind in EVERY if kind is not agents.BehaviourCloning]
every_agent = pytest.mark.parametrize("kind", EVERY)
model_based = pytest.mark.parametrize("kind", MODEL_BASED)

# Action 0 mostly stays. Action 1 mostly moves on, towards the terminal state. Action 2 would pay best.
MDP = FiniteMDP.from_arrays(
    np.array([[[8, 2, 0], [1, 9, 0], [10, 0, 0]], [[2, 8, 0], [0, 1, 9], [0, 10, 0]], [[0, 0, 10]] * 3]) / 10,
    [[0, 1, 100], [0, 5, -3], [50, 50, 50]],
    discount=0.5,
    terminal=[2],
    allowed=[[1, 1, 0], [1, 1, 1], [1, 1, 1]],
    offsets=(2, 7),
)
DATA = record(TabularEnv(MDP, 10), MDP.task.policy([[1, 3, 0], [1, 3, 1], [1, 1, 1]]), episodes=300, seed=0)


def loop(size, **flags):
    return Dataset.from_arrays(*np.zeros((3, size), int), **{name: np.ones(size, bool) for name in flags})


def test_the_suite_covers_every_named_agent():
    assert {kind.__name__ for kind in EVERY} == set(AGENTS.values())


@every_agent
def test_scikit_learn_can_clone_and_change_an_agent(kind):
    name = next(iter(kind().get_params()))
    assert clone(kind().fit(DATA, MDP.task).set_params(**{name: 3})).get_params() == kind(3).get_params()
    with pytest.raises(ValueError, match="has no setting 'speed'"):
        kind().set_params(speed=1)


@every_agent
def test_the_constructor_only_stores_settings(kind):
    settings = {field.name: object() for field in dataclasses.fields(kind)}
    assert vars(kind(**settings)) == settings


@every_agent
def test_fit_returns_the_agent_with_a_policy_for_the_task(kind):
    agent = kind()
    settings = dict(vars(agent))
    assert agent.fit(DATA, MDP.task) is agent
    assert {name: value for name, value in vars(agent).items() if "_" not in (name[0], name[-1])} == settings
    assert isinstance(agent.policy_, Policy)
    assert agent.policy_.probabilities[0, 2] == 0
    assert agent.policy_.probabilities[:2].argmax(axis=1).tolist() == [1, 1]
    assert agent.policy_(2) in (7, 8)


@model_based
def test_the_model_is_near_the_truth_and_keeps_the_task(kind):
    model = kind().fit(DATA, MDP.task).model_
    np.testing.assert_allclose(model.to_dense(), MDP.to_dense(), atol=0.2)
    assert solve(model).values == pytest.approx(solve(MDP).values, rel=0.1)
    assert solve(model).q[0, 2] == -np.inf


@model_based
def test_plan_serves_other_rewards_and_changes_nothing(kind):
    agent = kind().fit(DATA, MDP.task)
    policy, model = agent.policy_, agent.model_
    planned = agent.plan([[0, 0, 100], [0, 0, 5], [0, 0, 0]])
    assert planned.probabilities[:2].argmax(axis=1).tolist() == [1, 2]
    for_staying_first = agent.plan([1, 0, 0]), agent.plan(np.broadcast_to([1, 0, 0], (3, 3, 3)))
    assert [each.probabilities[:2].argmax(axis=1).tolist() for each in for_staying_first] == [[0, 0]] * 2
    assert (agent.policy_, agent.model_) == (policy, model)


@every_agent
def test_a_second_fit_forgets_the_first_and_numpy_is_left_alone(kind):
    before = np.random.get_state()  # noqa: NPY002
    fresh, used = kind().fit(DATA, MDP.task), kind().fit(loop(3), Task(2, 2, [1, 0])).fit(DATA, MDP.task)
    np.testing.assert_array_equal(fresh.policy_.probabilities, used.policy_.probabilities)
    if kind in MODEL_BASED:
        np.testing.assert_array_equal(fresh.model_.to_dense(), used.model_.to_dense())
    np.testing.assert_equal(np.random.get_state(), before)  # noqa: NPY002


@every_agent
def test_a_fitted_agent_can_be_copied(kind):
    agent = kind().fit(DATA, MDP.task)
    np.testing.assert_array_equal(copy.deepcopy(agent).policy_.probabilities, agent.policy_.probabilities)


@every_agent
def test_an_empty_dataset_gives_an_allowed_policy(kind):
    policy = kind().fit(loop(0), MDP.task).policy_
    assert np.isfinite(evaluate(MDP, policy).value)


@every_agent
def test_one_action(kind):
    data = Dataset.from_arrays([0, 1, 0], [0, 0, 0], [1, 0, 0])
    assert kind().fit(data, Task(2, 1, [0, 1])).policy_.probabilities.tolist() == [[1], [1]]


@every_agent
@pytest.mark.parametrize("criterion", [{"discount": 1}, {"criterion": "average", "terminal": ()}])
def test_other_criteria(kind, criterion):
    mdp = FiniteMDP(MDP.task.replace(rewards=[[-1, -1, 0], [-1, -1, -3], [0, 0, 0]], **criterion), MDP.to_dense())
    data = record(TabularEnv(mdp, 6), mdp.task.policy([[1, 3, 0], [1, 3, 1], [1, 1, 1]]), episodes=300, seed=0)
    assert kind().fit(data, mdp.task).policy_.probabilities[:2].argmax(axis=1).tolist() == [1, 1]


@model_based
def test_rewards_that_the_task_lacks_come_from_the_dataset(kind):
    task = MDP.task.replace(rewards=None)
    agent = kind().fit(DATA, task)
    np.testing.assert_allclose(agent.model_.expected_rewards, MDP.expected_rewards, atol=1e-9)
    assert agent.policy_.probabilities[:2].argmax(axis=1).tolist() == [1, 1]
    with pytest.raises(ValueError, match="neither the task nor the dataset has rewards"):
        kind().fit(loop(3), task)


@model_based
@pytest.mark.parametrize(
    ("flags", "value"), [({"truncated": 1}, 2), ({"terminated": 1}, 1), ({"terminated": 1, "truncated": 1}, 1)]
)
def test_cut_off_or_ended(kind, flags, value):
    model = kind().fit(loop(200, **flags), Task(1, 1, [1], discount=0.5)).model_
    assert solve(model).value == pytest.approx(value, abs=0.02)


@every_agent
def test_data_that_the_task_rules_out_is_refused(kind):
    with pytest.raises(ValueError, match="forbidden"):
        kind().fit(Dataset.from_arrays([0], [2], [0]), MDP.task)
