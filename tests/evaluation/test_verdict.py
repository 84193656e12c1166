import numpy as np
import pytest
from scipy import stats

import itl_gym
from itl_gym import Dataset, Policy, Rewards, Task
from itl_gym.agents import ConstrainedPosterior
from itl_gym.evaluation.recommendation import recommend
from itl_gym.evaluation.verdict import judge

# One decision, in state 0 or 1, that ends in success (state 2) or failure (state 3).
TASK = Task(4, 2, Rewards(np.zeros((4, 2)), np.eye(5)[2]), discount=1, initial=[1, 0, 0, 0], terminal=[2, 3])
SECOND = Policy(np.eye(2)[[1, 1, 1, 1]])


def trial(*arms):
    """Return a log with (successes, failures) for each action in state 0, and the default agent fitted to it."""
    steps = [(0, action, end) for action, arm in enumerate(arms) for end in np.repeat([2, 3], arm)]
    data = Dataset.from_arrays(*np.transpose(steps))
    return data, ConstrainedPosterior().fit(data, TASK)


def test_a_large_trial_gives_the_textbook_interval():
    _, agent = trial((500, 500), (700, 300))
    advice = recommend(agent.posterior_, agent.policy_)
    verdict = judge(advice.policy, agent.posterior_)
    assert list(advice.status) == ["change", "too little data", "terminal", "terminal"]
    assert verdict.outcome == "better" and verdict.thin_gain == 0 and verdict.thin_decisions < 1e-3
    reach = stats.norm.ppf(0.95) * np.sqrt((0.25 + 0.21) / 1000) / 2
    assert tuple(verdict.gain) == pytest.approx((0.1, 0.1 - reach, 0.1 + reach), abs=0.007)
    assert verdict.value.mean == pytest.approx(0.7, abs=0.01)


def test_a_bad_policy_is_called_worse():
    _, agent = trial((70, 30), (30, 70))
    assert judge(SECOND, agent.posterior_).outcome == "worse"


def test_a_lucky_handful_cannot_tell():
    _, agent = trial((30, 20), (2, 0))
    verdict = judge(SECOND, agent.posterior_)
    assert verdict.outcome == "cannot tell" and str(verdict).startswith("Cannot tell")
    assert verdict.thin_decisions > 0.9 and verdict.thin_gain == 1


def test_practice_is_kept_where_nothing_is_better():
    _, agent = trial((50, 50), (50, 50))
    advice = recommend(agent.posterior_, agent.policy_)
    assert advice.status[0] == "too little data" and list(advice.policy.probabilities[0]) == [0.5, 0.5]


def test_an_action_never_logged_is_not_recommended():
    _, agent = trial((1, 30), (0, 0))
    assert recommend(agent.posterior_, SECOND).policy.probabilities[0, 1] == 0


def test_choosing_the_luckiest_of_many_equal_actions_is_no_gain():
    transitions = np.zeros((3, 12, 3))
    transitions[:, :, 1:] = 0.5
    mdp = itl_gym.FiniteMDP.from_arrays(transitions, Rewards(np.zeros((3, 12)), np.eye(4)[1]), terminal=[1, 2])
    claims = []
    for seed in range(12):
        data = itl_gym.sample_transitions(mdp, mdp.task.policy(mdp.task.allowed), size=240, seed=seed)
        agent = ConstrainedPosterior(seed=seed).fit(data, mdp.task)
        claims.append(judge(agent.policy_, agent.posterior_).outcome == "better")
    assert sum(claims) <= 2
