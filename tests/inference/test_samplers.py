"""The samplers against whole-model importance sampling, written here in plain NumPy."""

import gymnasium as gym
import numpy as np
import pytest

import itl_gym
from itl_gym import Dataset, FiniteMDP, Policy, Rewards, Task
from itl_gym.agents import ConstrainedPosterior, DirichletPosterior
from itl_gym.inference import Expert, Habit, Joint, Repair
from itl_gym.inference.priors import rows
from itl_gym.inference.samplers import joint, reweighted

DISCOUNT = 0.8
REWARDS = np.array([[1.0, 0.6], [0.0, 0.4], [2.0, 1.5]])
LOG = Dataset.from_arrays([0, 0, 0, 1, 1, 2, 2], [0, 0, 1, 1, 1, 0, 0], [2, 1, 0, 2, 2, 0, 2])
TASK = Task(3, 2, REWARDS, discount=DISCOUNT)
QUANTILES = [0.1, 0.5, 0.9]


def optimal_q(models, rewards, discount):
    """Solve `[N, S, A, S]` models by policy iteration."""
    numbers, states = np.ogrid[: len(models), : models.shape[1]]
    actions = np.zeros(models.shape[:2], int)
    for _ in range(30):
        systems = np.eye(models.shape[1]) - discount * models[numbers, states, actions]
        values = np.linalg.solve(systems, rewards[states, actions][..., None])
        q = rewards + discount * (models @ values[:, None])[..., 0]
        if (gaps(q)[numbers, states, actions] < 1e-10).all():
            return q
        actions = q.argmax(axis=2)
    raise AssertionError("the oracle did not converge")


def gaps(q):
    return q.max(axis=-1, keepdims=True) - q


def likelihood(q, epsilon, temperature, lapse, log=LOG):
    weights = np.exp(-np.maximum(gaps(q) - epsilon, 0) / temperature)
    chances = (1 - lapse) * weights / weights.sum(axis=2, keepdims=True) + lapse / q.shape[2]
    return chances[:, log.states, log.actions].prod(axis=1)


@pytest.fixture(scope="module")
def unconstrained():
    """Q-values of whole models drawn from the Dirichlet(1) posterior."""
    alphas = np.ones((3, 2, 3))
    np.add.at(alphas, (LOG.states, LOG.actions, LOG.next_states), 1)
    models = np.random.default_rng(0).standard_gamma(alphas, (300_000, 3, 2, 3))
    return optimal_q(models / models.sum(axis=3, keepdims=True), REWARDS, DISCOUNT)


def assert_agrees(draws, reference, weights, tolerance=0.1):
    """Means and quantiles of Q and of its gaps match, within a share of each one's standard deviation."""
    for ours, theirs in (draws, reference), (draws[..., 0] - draws[..., 1], reference[..., 0] - reference[..., 1]):
        mean = np.average(theirs, axis=0, weights=weights)
        spread = np.sqrt(np.average((theirs - mean) ** 2, axis=0, weights=weights))
        quantiles = np.quantile(theirs, QUANTILES, axis=0, weights=weights, method="inverted_cdf")
        assert np.max(np.abs(ours.mean(axis=0) - mean) / spread) < tolerance
        assert np.max(np.abs(np.quantile(ours, QUANTILES, axis=0) - quantiles) / spread) < 1.6 * tolerance


def test_independent_draws_follow_the_dirichlet(unconstrained):
    draws = DirichletPosterior(prior=1.0, draws=8000).fit(LOG, TASK).posterior_.q
    assert_agrees(draws, unconstrained, np.ones(len(unconstrained)), 0.05)


@pytest.mark.parametrize(("epsilon", "ball"), [(0, [[0, 1], [0, 1], [1, 0]]), (0.3, [[1, 1], [1, 1], [1, 0]])])
def test_hard_constraints_match_rejection(unconstrained, epsilon, ball):
    ball = np.array(ball, bool)
    kept = ((gaps(unconstrained) <= epsilon) == ball).all(axis=(1, 2))
    expert = Policy(ball / ball.sum(axis=1, keepdims=True))
    draws = ConstrainedPosterior(expert, epsilon, prior=1.0, draws=20_000).fit(LOG, TASK).posterior_.q
    assert_agrees(draws, unconstrained[kept], np.ones(kept.sum()))
    assert ((gaps(draws) <= epsilon) == ball).all()
    if epsilon:
        assert 0.1 < draws[:, 0].argmax(axis=1).mean() < 0.9, "the best action must vary between draws"
    with pytest.raises(AssertionError):
        assert_agrees(draws, unconstrained, np.ones(len(unconstrained)))


def fitted(sampler, *models, log=LOG, task=TASK, prior=1.0, draws=20_000):
    agent = ConstrainedPosterior(sampler=sampler, prior=prior, draws=draws, behaviour_models=models)
    posterior = agent.fit(log, task).posterior_
    assert posterior.diagnostics.sampler == sampler
    return posterior


# Reweighting holds V fixed, which costs most on a model as small as this.
both_samplers = pytest.mark.parametrize(("sampler", "tolerance"), [("joint", 0.07), ("reweighted", 0.25)])


@both_samplers
def test_soft_likelihood_matches_importance_sampling(unconstrained, sampler, tolerance):
    draws, weights = fitted(sampler, Expert(0.1, 0.1, 0.05)).q, likelihood(unconstrained, 0.1, 0.1, 0.05)
    assert_agrees(draws, unconstrained, weights, tolerance)
    with pytest.raises(AssertionError):
        assert_agrees(unconstrained[:20_000], unconstrained, weights, tolerance)


@both_samplers
def test_a_learned_lapse_matches_importance_sampling(unconstrained, sampler, tolerance):
    weights = 2 * likelihood(unconstrained, 0, 0.1, 0.01) + likelihood(unconstrained, 0, 0.1, 0.5)
    assert_agrees(fitted(sampler, Expert(0, 0.1, lapses=(0.01, 0.5))).q, unconstrained, weights, tolerance)


@both_samplers
def test_behaviour_models_are_averaged_by_their_evidence(unconstrained, sampler, tolerance):
    expert, at_random = likelihood(unconstrained, 0, 0.3, 0.7), 0.5 ** len(LOG)
    posterior = fitted(sampler, Expert(0, 0.3, 0.7), Habit(concentrations=(np.inf,), lapses=()))
    probability = expert.mean() / (expert.mean() + at_random)
    assert 0.2 < probability < 0.8
    assert posterior.behaviour.probabilities["expert"] == pytest.approx(probability, abs=0.08)
    assert_agrees(posterior.q, unconstrained, expert + at_random, max(tolerance, 0.12))


def test_estimated_rewards_match_reweighted_independent_draws():
    task = TASK.replace(rewards=Rewards(REWARDS, np.array([0, 0.5, 0, 0]), errors=np.full((3, 2), 0.3)))
    plain = DirichletPosterior(prior=1.0, draws=60_000).fit(LOG, task).posterior_.q
    assert_agrees(fitted("joint", Expert(0, 0.3, 0), task=task).q, plain, likelihood(plain, 0, 0.3, 0))


def coverage(sampler, hard, worlds=60):
    """Return how often 80% intervals hold the true gaps, in worlds drawn from the prior, and their mean width."""
    covered, widths = [], []
    for seed in range(worlds):
        rng = np.random.default_rng(seed)
        mdp = FiniteMDP.from_arrays(rng.dirichlet(np.full(6, 0.3), (6, 2)), rng.random(6), discount=0.7)
        expert = itl_gym.epsilon_expert(mdp, 0, temperature=0 if hard else 0.02)
        log = itl_gym.sample_transitions(mdp, expert, size=24, states="uniform", seed=seed)
        settings = {"expert": expert, "epsilon": 0} if hard else {"behaviour_models": [Expert(0, 0.02, 0)]}
        agent = ConstrainedPosterior(sampler=sampler, prior=0.3, draws=100, seed=seed, **settings)
        q, truth = agent.fit(log, mdp.task).posterior_.q, itl_gym.solve(mdp).q
        low, high = np.quantile(q[..., 0] - q[..., 1], [0.1, 0.9], axis=0)
        covered.append((low <= truth[:, 0] - truth[:, 1]) & (truth[:, 0] - truth[:, 1] <= high))
        widths.append(high - low)
    return np.mean(covered), np.mean(widths)


@pytest.fixture(scope="module")
def width_without_behaviour():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reweighted.Reweighted, "_pool", lambda _, unweighted, __, rng, size: unweighted.draw(size, rng))
        return coverage("reweighted", hard=False)[1]


@pytest.mark.parametrize(
    ("sampler", "hard"),
    [
        ("reweighted", False),
        (Joint(checked_draws=400), False),
        (Joint(checked_draws=400), True),
        ("repair", True),
        ("rowwise", True),
    ],
    ids=["reweighted", "joint", "joint, hard", "repair", "rowwise"],
)
def test_intervals_cover_and_are_narrower_than_with_the_sampler_disabled(sampler, hard, width_without_behaviour):
    """Draws that ignore the behaviour cover too, so it is the width that shows a sampler at work."""
    covered, width = coverage(sampler, hard)
    assert 0.72 < covered < 0.88
    assert width < 0.85 * width_without_behaviour


def test_shared_outcomes_come_close_to_importance_sampling():
    """A corridor with walls, where each action has one distribution over left, stay and right."""
    successors = np.repeat(np.clip(np.arange(4)[:, None, None] + [-1, 0, 1], 0, 3), 2, axis=1)
    rewards = np.arange(4.0)[:, None] - [0, 0.2]
    task = Task(4, 2, rewards, discount=DISCOUNT, successors=successors, groups=np.tile([0, 1], (4, 1)))
    log = Dataset.from_arrays([0, 0, 1, 1, 2, 3, 3, 2], [1, 1, 1, 1, 1, 0, 0, 0], [0, 1, 2, 1, 3, 3, 2, 2])
    chances = np.random.default_rng(0).dirichlet(np.ones(3), (60_000, 2))
    models = np.einsum("nak,sakt->nsat", chances, np.eye(4)[successors])
    q, weights = optimal_q(models, rewards, DISCOUNT), models[:, log.states, log.actions, log.next_states].prod(axis=1)
    assert_agrees(DirichletPosterior(draws=3000).fit(log, task).posterior_.q, q, weights)
    posterior = fitted("reweighted", Expert(0, 0.3, 0), log=log, task=task, prior="learned", draws=3000)
    assert_agrees(posterior.q, q, weights * likelihood(q, 0, 0.3, 0, log), 0.5)


@pytest.fixture(scope="module")
def world():
    env = gym.make("itl_gym/RandomMDP-v0")
    return env, env.unwrapped.mdp


@pytest.mark.parametrize("dense", [True, False])
def test_reweighting_comes_close_to_the_exact_sampler(world, monkeypatch, dense):
    env, mdp = world
    data = itl_gym.record(env, itl_gym.epsilon_expert(mdp, 0, temperature=5), episodes=15, seed=0)
    settings = {"log": data, "task": mdp.task, "prior": 0.3, "draws": 1000}
    exact = gaps(fitted("joint", Expert(0, 5, 0), **settings).q[:, :15])
    ignoring = gaps(DirichletPosterior(0.3).fit(data, mdp.task).posterior_.q[:, :15])
    monkeypatch.setattr(rows, "MAX_DENSE_ENTRIES", 10_000 * dense)
    ours = gaps(fitted("reweighted", Expert(0, 5, 0), **settings).q[:, :15])
    ours_error, error_ignoring = (np.abs(each.mean(axis=0) - exact.mean(axis=0)).mean() for each in (ours, ignoring))
    assert ours_error < 0.25 * exact.std(axis=0).mean() < error_ignoring / 2
    assert ours.std(axis=0).mean() == pytest.approx(exact.std(axis=0).mean(), rel=0.25)


def test_only_a_sampler_that_was_named_may_fail_to_converge(world, monkeypatch):
    env, mdp = world
    expert = itl_gym.epsilon_expert(mdp, 4)
    data = itl_gym.record(env, expert, episodes=10, seed=0)
    monkeypatch.setattr(joint, "convergence", lambda *_: joint.Convergence(2.0, 3, 3, 0, 100))
    with pytest.raises(ValueError, match="joint sampler did not converge"):
        ConstrainedPosterior(expert, 4, "joint").fit(data, mdp.task)
    assert ConstrainedPosterior(expert, 4, draws=20).fit(data, mdp.task).posterior_.diagnostics.sampler == "repair"


def test_a_named_sampler_refuses_what_it_cannot_do():
    large = Task(2000, 2, np.zeros(2000))
    with pytest.raises(ValueError, match="too many for the joint sampler"):
        ConstrainedPosterior(sampler="joint").fit(LOG, large)
    with pytest.raises(ValueError, match="cannot meet hard constraints"):
        ConstrainedPosterior(TASK.policy([0, 0, 0]), sampler="reweighted").fit(LOG, TASK)


@pytest.mark.parametrize("epsilon", [0, 3, 4])
@pytest.mark.parametrize("sampler", ["joint", "repair", "rowwise"])
def test_every_draw_has_the_epsilon_ball_property(world, sampler, epsilon):
    env, mdp = world
    expert = itl_gym.epsilon_expert(mdp, epsilon)
    data = itl_gym.record(env, expert, episodes=15, seed=0)
    posterior = ConstrainedPosterior(expert, epsilon, sampler, draws=200).fit(data, mdp.task).posterior_
    q = optimal_q(np.array([model.to_dense() for model in posterior.models()]), mdp.expected_rewards, 0.95)
    assert len(q) == 200 and np.allclose(q, posterior.q, atol=1e-6)
    assert ((gaps(q) <= epsilon) == (expert.probabilities > 0)).all()


@pytest.mark.parametrize("structure", [{}, {"groups": None, "successors": None}])
def test_hard_constraints_hold_on_a_grid_with_ties(monkeypatch, structure):
    monkeypatch.setattr(rows, "MAX_DENSE_ENTRIES", 0)
    env = gym.make("itl_gym/RobotNavigation-v0", size=6, max_episode_steps=30)
    mdp = env.unwrapped.mdp
    expert = itl_gym.epsilon_expert(mdp, 0)
    posterior = (
        ConstrainedPosterior(expert, 0, "repair", draws=20)
        .fit(itl_gym.record(env, expert, episodes=5, seed=0), mdp.task.replace(**structure))
        .posterior_
    )
    q = optimal_q(np.array([model.to_dense() for model in posterior.models()]), mdp.expected_rewards, 0.99)
    assert (expert.probabilities > 0).sum(axis=1).max() > 1 and posterior.diagnostics.discount == 0.99
    assert (np.where(expert.probabilities > 0, gaps(q), np.inf).min(axis=2) < 1e-7).all()


@pytest.mark.parametrize("sampler", ["auto", "joint", Repair(rounds=5), "rowwise"])
def test_impossible_constraints_name_the_state_and_action(sampler):
    task = Task(2, 2, [[50, 0], [0, 100]], discount=0.1, state_labels=["well", "ill"], action_labels=["wait", "treat"])
    with pytest.raises(ValueError, match=r"state ill, action (wait|treat)"):
        ConstrainedPosterior(Policy([[1, 0], [1, 0]]), 0, sampler).fit(Dataset.from_arrays([0], [0], [1]), task)


@pytest.mark.parametrize("sampler", ["joint", "reweighted"])
@pytest.mark.parametrize("discount", [0.9, 1])
def test_draws_are_solved_correctly_with_masks_endings_and_arrival_rewards(discount, sampler):
    rng = np.random.default_rng(0)
    allowed = np.array([[1, 1, 0], [1, 0, 1], [1, 1, 1], [1, 1, 1]], bool)
    transitions, rewards = rng.dirichlet(np.ones(4), (4, 3)), -rng.random((4, 3, 4))
    mdp = FiniteMDP.from_arrays(transitions, rewards, discount=discount, terminal=[3], allowed=allowed)
    data = itl_gym.record(itl_gym.envs.TabularEnv(mdp), itl_gym.epsilon_expert(mdp, 0.2), episodes=20, seed=0)
    posterior = ConstrainedPosterior(sampler=sampler, draws=40).fit(data, mdp.task).posterior_
    assert posterior.diagnostics.sampler == sampler
    for draw, model in zip(posterior.q, posterior.models(), strict=True):
        assert np.allclose(draw, itl_gym.solve(model).q, rtol=1e-3)
