"""Cases with closed forms, each of a kind that trips other planners."""

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from itl_gym import FiniteMDP, Policy, evaluate, solve
from itl_gym.planning import optimal, solve_batch, stationary_distribution
from itl_gym.planning.bellman import backup, kernel_model, new_plan
from itl_gym.planning.elimination import suits_elimination


def deterministic(successors, rewards, **settings):
    """The model in which action a takes state s to `successors[s][a]`, starting from state 0."""
    states = np.eye(len(successors))
    return FiniteMDP.from_arrays(states[successors], rewards, initial=states[0], **settings)


def stay_or_exit(stay, leave, discount=1):
    return deterministic([[0, 1], [1, 1]], [[stay, leave], [0, 0]], discount=discount, terminal=[1])


def test_a_forbidden_action_adds_nothing():
    allowed = [[1, 1], [0, 1], [1, 1]]
    mdp = deterministic(
        [[1, 1], [2, 2], [2, 2]], [[0, 0], [100, 1], [0, 0]], discount=0.9, terminal=[2], allowed=allowed
    )
    best = solve(mdp)
    assert best.value == pytest.approx(0.9)
    assert (best.q[1].tolist(), best.policy(1)) == ([-np.inf, 1], 1)


@pytest.mark.parametrize(("stay", "leave"), [(0, 1), (-1, -5)])
def test_at_discount_one_the_policy_exits(stay, leave):
    best = solve(stay_or_exit(stay, leave))
    assert (best.value, best.policy(0)) == (leave, 1)


@pytest.mark.parametrize(("stay", "value"), [(-1, -np.inf), (0, 0), (1, np.inf)])
def test_staying_for_ever_at_discount_one(stay, value):
    assert evaluate(stay_or_exit(stay, -5), Policy([[1, 0], [1, 0]])).value == value


def test_a_sum_that_never_settles_is_refused():
    with pytest.raises(ValueError, match="undefined"):
        evaluate(deterministic([[1], [0]], [1, -1], discount=1), Policy([[1], [1]]))


def test_starts_that_gain_and_lose_for_ever_have_no_mean():
    with pytest.raises(ValueError, match="undefined"):
        evaluate(FiniteMDP.from_arrays(np.eye(2)[:, None], [1, -1], discount=1), Policy([[1], [1]]))


@pytest.mark.parametrize("discount", [0.9999, 1 - 1e-9, 1 - 1e-12])
def test_discounts_near_one_are_taken_as_given(discount):
    assert solve(stay_or_exit(1, 0, discount)).value == pytest.approx(1 / (1 - discount), rel=1e-12)


def test_a_periodic_chain():
    mdp = deterministic([[1], [0]], [1, 0], criterion="average")
    best = solve(mdp)
    assert best.value == evaluate(mdp, best.policy).value == pytest.approx(0.5)
    assert evaluate(mdp, best.policy, horizon=5).value == 3
    assert evaluate(mdp, best.policy, discount=0.5).value == pytest.approx(4 / 3)
    assert_allclose(stationary_distribution(mdp, best.policy), 0.5)


def test_several_recurrent_classes():
    best = solve(deterministic([[1, 2], [1, 1], [2, 2]], [[5000, 0], [1, 1], [2, 2]], criterion="average"))
    assert (best.value, best.policy(0)) == (pytest.approx(2), 1)


@pytest.mark.parametrize("rewards", ["equal", "robot"])
def test_ties_do_not_keep_policy_iteration_going(rewards, monkeypatch):
    mdp = FiniteMDP.from_env(gym.make("itl_gym/RobotNavigation-v0"), discount=0.95)
    mdp = mdp.with_rewards(np.ones(441)) if rewards == "equal" else mdp
    model = kernel_model(mdp.transitions, mdp.expected_rewards, mdp.task.allowed, 0.95)
    plan = new_plan(model)
    assert suits_elimination(mdp.transitions)
    optimal.optimise(mdp.transitions, model, plan, 0, ends=False)
    assert backup(model, plan, 0) == 0
    assert plan.actions.any() == (rewards == "robot")

    # The loop for large models raises at its cap.
    monkeypatch.setattr(optimal, "suits_elimination", lambda *_, **__: False)
    monkeypatch.setattr(optimal, "iterate", lambda *_, **__: None)
    monkeypatch.setattr(optimal, "MAX_IMPROVEMENTS", 1 if rewards == "equal" else 15)
    assert_allclose(solve(mdp).values, plan.values[:441])


@pytest.mark.parametrize("tolerance", [None, 1e-2])
@pytest.mark.parametrize("terminal", [[], [7]])
def test_a_dense_model_is_solved_to_its_tolerance(tolerance, terminal):
    rng = np.random.default_rng(0)
    transitions, rewards = rng.dirichlet(np.full(130, 0.1), (130, 3)), rng.random((130, 3))
    mdp = FiniteMDP.from_arrays(transitions, rewards, discount=0.9, terminal=terminal)
    assert not suits_elimination(mdp.transitions)
    transitions[terminal], rewards[terminal], expected = 0, 0, np.zeros(130)
    for _ in range(400):
        expected = (rewards + 0.9 * transitions @ expected).max(axis=1)
    assert_allclose(solve(mdp, tolerance=tolerance).values, expected, rtol=0, atol=tolerance or 1e-11)


def test_a_long_walk_has_the_gamblers_expected_duration():
    size = 1201
    steps = sparse.diags_array([0.5, 0.5], offsets=[-1, 1], shape=(size, size))
    mdp = FiniteMDP.from_arrays(steps, np.ones(size), discount=1, terminal=[0, size - 1])
    assert_allclose(solve(mdp).values, np.arange(size) * np.arange(size)[::-1], rtol=1e-9)


def test_an_almost_decomposable_chain_keeps_every_digit():
    """A birth-death chain with a well at each end, whose stationary distribution is a product."""
    up = np.where(np.arange(60) < 30, 0.02, 0.9) * (np.arange(60) < 59)
    down = np.where(np.arange(60) < 30, 0.9, 0.0201) * (np.arange(60) > 0)
    matrix = np.diag(up[:-1], 1) + np.diag(down[1:], -1) + np.diag(1 - up - down)
    mdp = FiniteMDP.from_arrays(matrix[:, None], np.arange(60), criterion="average")
    expected = np.cumprod(np.append(1, up[:-1] / down[1:]))
    expected /= expected.sum()
    assert_allclose(stationary_distribution(mdp, np.ones((60, 1))), expected, rtol=1e-12)
    assert solve(mdp).value == pytest.approx(expected @ np.arange(60), rel=1e-12)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"discount": 1}, "below 1"),
        ({"transitions": np.ones((2, 2, 2))}, "transitions must have shape"),
        ({"rewards": [1, 2]}, "rewards must have shape"),
        ({"allowed": [[1, 1], [0, 0]]}, "state 1 .* no action"),
    ],
)
def test_a_bad_batch_is_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        solve_batch(**{"transitions": np.full((1, 2, 2, 2), 0.5), "rewards": np.eye(2), "discount": 0.9, **settings})


@pytest.mark.parametrize("settings", [{"horizon": 0}, {"discount": 2}])
def test_a_bad_evaluation_is_refused(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        evaluate(stay_or_exit(0, 1), Policy(np.eye(2)), **settings)
