import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from itl_gym import FiniteMDP, Policy, solve
from itl_gym.envs import robot
from itl_gym.evaluation.regret import condition_numbers, regret


def chain(matrix, **settings):
    matrix = np.asarray(matrix, dtype=float)
    mdp = FiniteMDP.from_arrays(matrix[:, None], np.arange(len(matrix)), criterion="average", **settings)
    return mdp, Policy(np.ones((len(matrix), 1)))


def tau(matrix):
    return np.abs(matrix[:, None] - matrix).sum(axis=2).max() / 2


@given(st.integers(0, 10_000), st.integers(1, 9))
def test_condition_numbers_follow_their_definitions(seed, size):
    matrix = np.random.default_rng(seed).dirichlet(np.ones(size), size)
    limit = np.linalg.matrix_power(matrix, 2000)
    fundamental = np.linalg.inv(np.eye(size) - matrix + limit)
    norms = [np.abs(each).sum(axis=1).max() for each in (fundamental, fundamental - limit)]
    expected = [*norms, 1 / (1 - tau(matrix)), tau(fundamental)]
    assert list(condition_numbers(*chain(matrix)).values()) == pytest.approx(expected, abs=1e-9)


def test_an_almost_decomposable_chain_keeps_its_digits():
    # With two states, A# = A / (a + b)².
    a, b = 1e-30, 3e-30
    kappas = condition_numbers(*chain([[1 - a, a], [b, 1 - b]]))
    assert kappas["‖A#‖∞"] == pytest.approx(2 * b / (a + b) ** 2)
    assert kappas["τ(Z)"] == pytest.approx(1 / (a + b))


def test_an_episode_that_ends_starts_again():
    ending = chain([[0.5, 0.5, 0], [0, 0.2, 0.8], [0, 0, 1]], terminal=[2], initial=[1, 0, 0])
    assert condition_numbers(*ending) == pytest.approx(condition_numbers(*chain([[0.5, 0.5], [0.8, 0.2]])))


def test_the_regret_and_bound_of_two_coins():
    found = regret(*chain([[0.5, 0.5]] * 2), *chain([[0.51, 0.49]] * 2))
    divergence = 0.5 * np.log(0.25 / (0.51 * 0.49))
    assert (found.value, found.policy_kl, found.transition_kl) == pytest.approx((0.01, 0, divergence))
    assert found.bounds["τ(Z)"] == pytest.approx((1, 6 * np.sqrt(np.log(2) * divergence), "informative"))


@given(st.integers(0, 10_000), st.floats(1e-4, 1))
def test_the_bound_holds(seed, error):
    rng = np.random.default_rng(seed)
    rows, actions = rng.dirichlet(np.full(5, 0.5), (2, 5, 3)), rng.dirichlet(np.ones(3), (2, 5))
    rewards, mix = rng.normal(size=(5, 3)), [1 - error, error]
    truth, model = (FiniteMDP.from_arrays(each, rewards) for each in (rows[0], np.tensordot(mix, rows, 1)))
    found = regret(truth, Policy(actions[0]), model, Policy(np.tensordot(mix, actions, 1)))
    assert all(0 < abs(found.value) <= bound.value < np.inf for bound in found.bounds.values())


def test_a_divided_chain_or_an_impossible_step_gives_no_bound():
    truth = chain([[0.5, 0.5]] * 2)
    for found in (regret(*chain(np.eye(2)), *chain(np.eye(2))), regret(*truth, *chain([[1, 0]] * 2))):
        assert {bound[1:] for bound in found.bounds.values()} == {(np.inf, "infinite")}


def test_the_robot_has_no_useful_bound():
    mdp = robot.build()
    expert = solve(mdp).policy
    found = regret(mdp, expert, mdp, Policy(0.99 * expert.probabilities + 0.0025))
    assert [bound.verdict for bound in found.bounds.values()] == ["vacuous", "vacuous", "infinite", "vacuous"]


def test_a_large_model_is_refused():
    mdp = robot.build(51)
    with pytest.raises(ValueError, match="limited to 2,500 states"):
        condition_numbers(mdp, mdp.task.policy(mdp.task.allowed))
