import numpy as np
import pytest

import itl_gym
from itl_gym import Dataset, FiniteMDP, Policy, Task
from itl_gym.envs import TabularEnv

METHODS = ["is", "wis", "pdis", "wpdis", "dr", "wdr", "fqe", "odr"]
TASK = Task(3, 2, discount=0.5, terminal=[2], initial=[1, 0, 0])
TARGET, BEHAVIOUR = np.array([[0.2, 0.8], [0.9, 0.1], [1, 0]]), np.array([[0.5, 0.5], [0.25, 0.75], [1, 0]])
# Each step is a state, an action, a reward and a next state.
EPISODES = [
    [(0, 1, 1.0, 1), (1, 0, 2.0, 0), (0, 0, 4.0, 2)],
    [(0, 0, -1.0, 1), (1, 1, 3.0, 2)],
    [(0, 1, 5.0, 2)],
    [(0, 1, 0.0, 1), (1, 1, 1.0, 1), (1, 0, 7.0, 2)],
]


def dataset(episodes, **columns):
    states, actions, rewards, ends = np.array([step for episode in episodes for step in episode]).T
    numbers = np.repeat(np.arange(len(episodes)), [len(episode) for episode in episodes])
    return Dataset.from_arrays(states, actions, ends, rewards=rewards, episodes=numbers, **columns)


def padded(values, fill=0.0):
    return np.array([[*row, *[fill] * (3 - len(row))] for row in values])


def frequencies_model(episodes):
    """Return Q, V and the policy's discounted visits, in the model of some episodes' frequencies."""
    counts, rewards = np.zeros((3, 2, 3)), np.zeros((3, 2))
    for state, action, reward, successor in (step for episode in episodes for step in episode):
        counts[state, action, successor] += 1
        rewards[state, action] += reward
    visits = np.maximum(counts.sum(axis=2), 1)
    transitions, rewards = counts / visits[..., None], rewards / visits
    inverse = np.linalg.inv(np.eye(3) - 0.5 * np.einsum("sa,sat->st", TARGET, transitions))
    values = inverse @ (TARGET * rewards).sum(axis=1)
    return rewards + 0.5 * transitions @ values, values, inverse[0]


RATIOS = padded([[TARGET[s, a] / BEHAVIOUR[s, a] for s, a, *_ in episode] for episode in EPISODES], 1).cumprod(axis=1)
DISCOUNTED = padded([[step[2] for step in episode] for episode in EPISODES]) * 0.5 ** np.arange(3)


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("is", np.mean(RATIOS[:, -1] * DISCOUNTED.sum(axis=1))),
        ("wis", np.average(DISCOUNTED.sum(axis=1), weights=RATIOS[:, -1])),
        ("pdis", np.mean((RATIOS * DISCOUNTED).sum(axis=1))),
        ("wpdis", np.average(DISCOUNTED, axis=0, weights=RATIOS).sum()),
        ("fqe", frequencies_model(EPISODES)[1][0]),
    ],
)
def test_it_agrees_with_the_plain_formula(method, expected):
    found = itl_gym.estimate(Policy(TARGET), dataset(EPISODES), TASK, method=method, behaviour=BEHAVIOUR)
    assert found.mean == pytest.approx(expected)
    assert found.low < found.mean < found.high
    assert found.uncovered == 0


@pytest.mark.parametrize("method", ["dr", "wdr", "odr"])
def test_a_doubly_robust_one_agrees_with_the_plain_formula_and_a_model_of_the_other_episode(method):
    first = [(0, 0, 1.0, 1), (1, 0, 2.0, 1), (1, 1, 0.0, 0), (0, 1, 4.0, 2)]
    second = [(0, 1, 3.0, 0), (0, 0, -1.0, 1), (1, 1, 5.0, 1), (1, 0, 2.0, 2)]
    starts, errors, ratios, occupancies = [], [], [], []
    for episode, other in ((first, second), (second, first)):
        q, values, visits = frequencies_model([other])
        starts.append(values[0])
        errors.append([r + 0.5 * values[t] - q[s, a] for s, a, r, t in episode])
        ratios.append(np.cumprod([TARGET[s, a] / BEHAVIOUR[s, a] for s, a, *_ in episode]))
        occupancies.append([visits[s] * TARGET[s, a] for s, a, *_ in episode])  # each pair is logged once an episode
    weights = {
        "dr": np.array(ratios) * 0.5 ** np.arange(4) / 2,
        "wdr": ratios / np.sum(ratios, axis=0) * 0.5 ** np.arange(4),
        "odr": np.array(occupancies) / 2,
    }[method]
    found = itl_gym.estimate(Policy(TARGET), dataset([first, second]), TASK, method=method, behaviour=BEHAVIOUR)
    assert found.mean == pytest.approx(np.mean(starts) + np.sum(weights * errors))


def test_the_behaviour_is_the_one_given_then_the_propensities_then_the_frequencies():
    steps = [[(0, 1, 6.0, 2)], [(0, 0, 0.0, 2)], [(0, 0, 0.0, 2)]]
    second, logged = Policy([[0, 1]] * 3), dataset(steps, propensities=[0.25, 0.75, 0.75])
    assert itl_gym.estimate(second, logged, TASK, method="is", behaviour=BEHAVIOUR).mean == pytest.approx(4)
    assert itl_gym.estimate(second, logged, TASK, method="is").mean == pytest.approx(8)
    found = itl_gym.estimate(second, dataset(steps), TASK, method="is")
    assert (found.mean, found.effective_episodes) == pytest.approx((6, 1))


@pytest.fixture(scope="module")
def world():
    rng = np.random.default_rng(0)
    mdp = FiniteMDP.from_arrays(rng.dirichlet(np.ones(5), (5, 2)), rng.random((5, 2)), terminal=[4], discount=0.9)
    return mdp, Policy(rng.dirichlet([8, 8], 5)), Policy(rng.dirichlet([8, 4], 5))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("limit", "horizon"), [(200, None), (4, 4), (9, 3)])
def test_it_converges_to_the_exact_value(world, method, limit, horizon):
    mdp, behaviour, target = world
    data = itl_gym.record(TabularEnv(mdp, limit), behaviour, episodes=8000, seed=0)
    found = itl_gym.estimate(target, data, mdp.task, method=method, horizon=horizon, level=0.99)
    exact = itl_gym.evaluate(mdp, target, horizon=horizon).value
    assert found.low < exact < found.high
    assert found.high - found.low < 0.25 * exact


@pytest.mark.parametrize("method", METHODS)
def test_episodes_that_were_cut_off_at_different_times_do_not_bias_it(world, method):
    mdp, behaviour, target = world
    parts = [itl_gym.record(TabularEnv(mdp, limit), behaviour, episodes=4000, seed=limit) for limit in (1, 2, 5)]
    found = itl_gym.estimate(target, Dataset.join(parts), mdp.task, method=method, level=0.99)
    assert found.horizon == (5 if method.endswith("is") else None)
    assert found.low < itl_gym.evaluate(mdp, target, horizon=found.horizon).value < found.high


def test_it_reports_the_share_of_the_policy_that_the_log_never_covers():
    data = dataset([[(0, 0, 1.0, 1), (1, 0, 1.0, 2)]] * 2)
    found = itl_gym.estimate(Policy([[1, 0], [0.4, 0.6], [1, 0]]), data, TASK, method="fqe")
    assert (found.mean, found.uncovered) == pytest.approx((1.5, 0.5 * 0.6 / 1.5))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "magic"}, "must be one of is, wis"),
        ({"method": "is", "behaviour": [[1, 0]] * 3}, "row 0 .* state 0, action 1, which the given behaviour never"),
        ({"method": "is", "horizon": 9}, "cannot see past the longest episode, of 2 steps"),
        ({"method": "fqe", "level": 90}, "level must be"),
    ],
)
def test_bad_input_is_named(settings, message):
    data = dataset([EPISODES[0][:2]], truncated=[0, 1])
    with pytest.raises(ValueError, match=message):
        itl_gym.estimate(Policy(TARGET), data, TASK, **settings)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("horizon", "value"), [(None, 3), (2, 2), (9, 3)])
def test_a_set_length_is_not_taken_for_a_risk_of_ending(method, horizon, value):
    actions, states = np.random.default_rng(0).integers(2, size=6000), np.zeros(6000)
    data = Dataset.from_arrays(states, actions, states, rewards=actions, terminated=np.arange(6000) % 3 == 2)
    found = itl_gym.estimate(Policy([[0, 1]]), data, Task(1, 2, discount=1), method=method, horizon=horizon)
    assert found.mean == pytest.approx(value, rel=0.1 if method in ("is", "pdis") else 1e-6)
