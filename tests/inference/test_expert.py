import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import gammaln, softmax

from itl_gym import FiniteMDP, epsilon_expert
from itl_gym.inference import ActionCounts, StateBlind


def bandit(rewards, discount=0.5, **settings):
    """One state, in which the gaps between Q-values are those between rewards."""
    return FiniteMDP.from_arrays(np.ones((1, len(rewards), 1)), [rewards], discount=discount, **settings)


@pytest.mark.parametrize(("epsilon", "ball"), [(0, [1, 1, 0, 0]), (0.2, [1, 1, 1, 0]), (np.inf, [1, 1, 1, 1])])
def test_the_papers_expert_is_uniform_on_a_ball_that_includes_ties_and_its_edge(epsilon, ball):
    expert = epsilon_expert(bandit([0.1 + 0.2, 0.3, 0.1, -5]), epsilon)
    assert_allclose(expert.probabilities[0], np.divide(ball, sum(ball)))


@given(
    st.lists(st.integers(-20, 20), min_size=1, max_size=5),
    st.floats(0, 10),
    st.sampled_from([0.01, 1, 30]),
    st.floats(0, 1),
)
def test_the_formula_over_the_allowed_actions(rewards, epsilon, temperature, lapse):
    mdp = bandit([1000, *rewards], allowed=[[False] + [True] * len(rewards)])
    found = epsilon_expert(mdp, epsilon, temperature=temperature, lapse=lapse).probabilities[0]
    excess = np.maximum(0, max(rewards) - np.array(rewards) - epsilon)
    assert found[0] == 0
    assert_allclose(found[1:], (1 - lapse) * softmax(-excess / temperature) + lapse / len(rewards), atol=1e-5)


def test_gaps_under_the_average_criterion_and_offsets():
    expert = epsilon_expert(bandit([1, 3, 2.5], criterion="average", offsets=(7, 1)), 1)
    assert (expert.probabilities.tolist(), expert.offsets) == ([[0, 0.5, 0.5]], (7, 1))


@pytest.mark.parametrize("settings", [{"epsilon": -1}, {"epsilon": np.nan}, {"temperature": -1}, {"lapse": 1.5}])
def test_parameters_out_of_range_are_refused(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        epsilon_expert(bandit([0, 1]), **{"epsilon": 0, **settings})


@pytest.mark.parametrize("rewards", [[1, 2], [-1, -2]])
def test_infinite_values_are_refused(rewards):
    with pytest.raises(ValueError, match="finite values"):
        epsilon_expert(bandit(rewards, discount=1), 0)


def test_a_habit_that_ignores_the_state_has_the_dirichlet_multinomial_evidence():
    counts = np.array([[30.0, 9, 2], [28, 12, 1], [33, 8, 4]])
    choices = ActionCounts(np.arange(3), counts, np.ones((3, 3), bool), 0 * counts)
    found = StateBlind().log_likelihood(np.array([1e7]), np.zeros((3, 1, 3)), choices).sum()
    totals = counts.sum(axis=0)
    in_any_order = stats.dirichlet_multinomial.logpmf(totals, [0.5] * 3, totals.sum())
    orders = gammaln(totals.sum() + 1) - gammaln(totals + 1).sum()
    assert found == pytest.approx(in_any_order - orders, abs=1e-3)
