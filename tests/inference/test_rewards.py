import numpy as np
import pytest
from numpy.testing import assert_allclose

from itl_gym import Dataset, Task
from itl_gym.inference.priors.rewards import RewardPosterior, with_known_rewards


def estimate(shape, pairs, rewards, successors=None):
    states, actions = np.divmod(pairs, shape[1])
    data = Dataset.from_arrays(states, actions, states if successors is None else successors, rewards=rewards)
    return with_known_rewards(data, Task(*shape)).rewards


def test_the_tasks_own_rewards_come_first():
    task = Task(1, 1, [3])
    assert with_known_rewards(Dataset.from_arrays([0], [0], [0], rewards=[9]), task) is task


def test_no_rewards_anywhere_is_refused():
    with pytest.raises(ValueError, match="neither the task nor the dataset has rewards"):
        estimate((1, 1), [0], None)


def test_rewards_that_follow_from_the_next_state_carry_over_to_unseen_pairs():
    successors = np.arange(30) % 3
    found = estimate((3, 2), np.arange(30) % 2, 5.0 * (successors == 2), successors)
    assert_allclose(found.to_dense(), np.broadcast_to([0, 0, 5], (3, 2, 3)))
    assert found.errors is None


def test_a_few_matching_arrivals_prove_nothing():
    assert estimate((3, 1), [0, 1], [1, 4], [1, 2]).errors is not None


def test_rewards_without_noise_are_exact_where_seen_and_uncertain_elsewhere():
    found = estimate((2, 2), [0, 0, 1, 1, 2, 2], [1, 1, 7, 7, -2, -2])
    assert_allclose(found.pair.ravel()[:3], [1, 7, -2])
    assert_allclose(found.errors.ravel()[:3], 0, atol=1e-9)
    assert found.errors[1, 1] > 1


@pytest.mark.parametrize("visits", [1, 4, 30])
@pytest.mark.parametrize(("effects", "spread"), [(0, 0.3), (0, 3), (3, 0.5)])
@pytest.mark.parametrize("shape", [(3, 2), (12, 4)])
def test_intervals_from_the_standard_errors_cover_the_truth(shape, effects, spread, visits):
    rng, size, covered, errors = np.random.default_rng(0), np.prod(shape), [], []
    for _ in range(3000 // size):
        additive = rng.normal(size=(shape[0], 1)) + rng.normal(size=shape[1])
        truth = 10 + effects * additive + spread * rng.normal(size=shape)
        pairs = rng.integers(size, size=visits * size)
        rewards = rng.normal(truth.flat[pairs])
        found = estimate(shape, pairs, rewards)
        covered.append(np.abs(found.pair - truth) <= 1.645 * found.errors)
        plain = np.bincount(pairs, rewards, size)[pairs] / np.bincount(pairs)[pairs]
        errors.append([np.mean((each - truth.flat[pairs]) ** 2) for each in (found.pair.flat[pairs], plain)])
    assert 0.85 <= np.mean(covered) <= 0.97
    shrunk, plain = np.mean(errors, axis=0)
    assert shrunk < (0.9 if spread == 0.3 else 1.5) * plain


def test_the_only_pair_that_pays_is_not_shrunk_away():
    pairs = np.repeat(np.arange(200), 100)
    found = estimate((100, 2), pairs, (pairs == 7) * (np.arange(len(pairs)) % 5 == 0))
    assert found.pair.flat[7] == pytest.approx(0.2, abs=0.03)
    assert np.abs(np.delete(found.pair, 7)).max() < 0.002


def test_a_single_pair_has_the_usual_standard_error():
    rewards = np.random.default_rng(0).normal(size=50)
    found = estimate((1, 1), np.zeros(50, int), rewards)
    assert found.pair[0, 0] == pytest.approx(rewards.mean())
    assert found.errors[0, 0] == pytest.approx(rewards.std(ddof=1) / 50**0.5, rel=0.05)


@pytest.mark.parametrize("kind", ["rare", "skewed"])
def test_rare_and_skewed_rewards_keep_their_mean_and_their_interval_covers(kind):
    rng, covered = np.random.default_rng(0), []
    for _ in range(150):
        pairs = rng.choice(60, 1500, p=rng.dirichlet(np.full(60, 0.5)))
        rewards = 200.0 * (rng.random(1500) < 0.005) if kind == "rare" else rng.lognormal(-1.125, 1.5, 1500)
        data = Dataset.from_arrays(*np.divmod(pairs, 20), 0 * pairs, rewards=rewards)
        posterior, shares = RewardPosterior(data, Task(3, 20)), np.bincount(pairs, minlength=60) / 1500
        assert posterior.mean.pair.ravel() @ shares == pytest.approx(rewards.mean())
        low, high = np.quantile(posterior.draw(200, rng).reshape(-1, 60) @ shares, [0.05, 0.95])
        covered.append(low <= 1 <= high)
    assert 0.85 <= np.mean(covered) <= 0.97


def test_an_action_that_changes_nothing_is_found_to():
    rng = np.random.default_rng(0)
    pairs = rng.integers(200, size=4000)
    found = estimate((50, 4), pairs, rng.normal(size=50)[pairs // 4] + rng.normal(size=4000))
    assert found.pair.std(axis=1).mean() < 0.2 / np.sqrt(20)  # a fifth of what the plain means would show


def test_an_endings_reward_goes_with_the_ending_and_an_unseen_one_gets_the_worst():
    states, successors = np.tile([0, 0, 0, 1], 10), np.tile([0, 1, 2, 0], 10)
    data = Dataset.from_arrays(states, 0 * states, successors, rewards=states - 50.0 * (successors == 2))
    found = with_known_rewards(data, Task(4, 1, terminal=[2, 3])).rewards
    assert_allclose(found.arrival[:4], [0, 0, -50, -50], atol=1e-5)
    assert_allclose(found.pair[:2, 0], [0, 1], atol=1e-5)
