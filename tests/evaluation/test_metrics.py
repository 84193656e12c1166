import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import entropy

from itl_gym import FiniteMDP, Policy, sample_transitions, solve
from itl_gym.agents import MLE
from itl_gym.evaluation import metrics

# Every step ends the episode, so Q is the reward. At ε = 2, state 0 has one action in its ball and state 1 has two.
ONE_STEP = FiniteMDP.from_arrays(
    np.broadcast_to([0, 0, 1], (3, 3, 3)),
    [[10, 5, 99], [10, 9, 0], [0, 0, 0]],
    terminal=[2],
    allowed=[[1, 1, 0], [1, 1, 1], [1, 1, 1]],
)
POLICY = Policy([[0.8, 0.2, 0], [0.6, 0.3, 0.1], [0, 0, 1]])


def test_the_q_star_metric_sums_the_expected_gaps():
    assert metrics.q_star_metric(ONE_STEP, POLICY) == pytest.approx(0.2 * 5 + 0.3 * 1 + 0.1 * 10)
    assert metrics.q_star_metric(ONE_STEP, solve(ONE_STEP).policy) == 0


def test_an_endless_loss_counts_only_if_it_is_chosen():
    trap = FiniteMDP.from_arrays(np.eye(3)[[[2, 1], [1, 1], [2, 2]]], [0, -1, 0], discount=1, terminal=[2])
    assert metrics.q_star_metric(trap, trap.task.policy([0, 0, 0])) == 0
    assert metrics.q_star_metric(trap, trap.task.policy([1, 0, 0])) == np.inf


def test_accuracy_by_kind_of_state():
    assert metrics.accuracy(ONE_STEP, POLICY, 2) == pytest.approx((0.8, 0.6, 0.75))
    assert metrics.accuracy(ONE_STEP, POLICY, 0) == pytest.approx((0.7, np.nan, np.nan), nan_ok=True)


def test_average_reward_restarts_episodes():
    assert metrics.average_reward(ONE_STEP, POLICY) == pytest.approx((9 + 8.7) / 2)


def test_the_normalised_score():
    uniform = (7.5 + 19 / 3) / 2
    assert metrics.normalised_score(ONE_STEP, POLICY) == pytest.approx((8.85 - uniform) / (10 - uniform))


@given(st.integers(0, 2**32))
def test_there_is_no_score_where_all_policies_are_worth_the_same(seed):
    rng = np.random.default_rng(seed)
    mdp = FiniteMDP.from_arrays(rng.dirichlet(np.ones(4), (4, 3)), np.full(4, 0.7))
    assert np.isnan(metrics.normalised_score(mdp, mdp.task.policy(rng.random((4, 3)))))


@given(st.integers(0, 2**32))
def test_losses_and_divergences_against_dense_sums(seed):
    rng = np.random.default_rng(seed)
    true = rng.dirichlet(np.ones(4), (4, 2)) * (rng.random((4, 2, 4)) < 0.6) + [0.1, 0, 0, 0]
    true /= true.sum(axis=2, keepdims=True)
    mdp = FiniteMDP.from_arrays(true, np.zeros(4))
    policy, imitation = (Policy(rng.dirichlet(np.ones(2), 4)) for _ in range(2))
    model = MLE().fit(sample_transitions(mdp, policy, size=20, seed=rng), mdp.task).model_
    estimated = model.to_dense()
    states = np.linalg.matrix_power(np.einsum("sa,sat->st", policy.probabilities, true), 4096)[0]
    weights = states[:, None] * policy.probabilities

    assert metrics.occupancy(mdp, policy) == pytest.approx(weights)
    divergence = states @ entropy(policy.probabilities, imitation.probabilities, axis=1)
    assert metrics.policy_kl(imitation, weights) == pytest.approx(divergence)
    assert metrics.policy_log_loss(imitation, weights) == pytest.approx(
        divergence + states @ entropy(policy.probabilities, axis=1)
    )
    divergence = np.sum(weights * entropy(true, estimated, axis=2))
    assert metrics.transition_kl(mdp, model, weights) == pytest.approx(divergence)
    assert metrics.transition_log_loss(mdp, model, weights) == pytest.approx(
        divergence + np.sum(weights * entropy(true, axis=2))
    )
    assert metrics.transition_error(mdp, model) == pytest.approx(np.abs(true - estimated).sum(axis=2).mean() / 2)


def test_ruling_out_what_happens_is_infinitely_wrong():
    mdp, wrong = (FiniteMDP.from_arrays([[row]] * 2, [0, 0]) for row in ([0.5, 0.5], [1, 0]))
    assert metrics.transition_kl(mdp, wrong, np.full((2, 1), 0.5)) == np.inf
    assert metrics.transition_kl(wrong, mdp, np.full((2, 1), 0.5)) == pytest.approx(np.log(2))
