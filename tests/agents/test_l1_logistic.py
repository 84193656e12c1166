import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import softmax

from itl_gym import Dataset, FiniteMDP, Policy, Task, epsilon_expert, evaluate, record, sample_transitions, solve
from itl_gym.agents import MLE, L1Logistic
from itl_gym.envs import robot
from itl_gym.evaluation.metrics import average_reward, occupancy, policy_kl, transition_error, transition_kl

SOLVERS = ["liblinear", "exact", "unregularised"]


def random_steps(mdp, size, seed=0):
    return sample_transitions(mdp, mdp.task.policy(mdp.task.allowed), size=size, states="uniform", seed=seed)


@pytest.mark.parametrize("solver", SOLVERS)
def test_allowing_for_bounces_removes_the_papers_bias(solver):
    mdp = robot.build(3)
    data = random_steps(mdp, 200_000)
    ours, papers = (L1Logistic(solver, bounce=bounce).fit(data, mdp.task).model_ for bounce in (True, False))
    assert transition_error(mdp, ours) < 0.005
    assert transition_error(mdp, papers) > 0.1


def test_the_papers_estimator_counts_a_bounce_as_staying():
    mdp = robot.build(3)
    data = random_steps(mdp, 2000)
    model = L1Logistic("unregularised", bounce=False).fit(data, mdp.task).model_
    stays = [np.mean((data.states == data.next_states)[data.actions == action]) for action in range(4)]
    assert model.to_dense()[4, :, 4] == pytest.approx(stays, abs=1e-4)


def test_the_default_halves_the_papers_divergence_on_the_robot_once_bias_outweighs_noise():
    mdp = robot.build()
    expert = solve(mdp).policy
    weights, agents = occupancy(mdp, expert), (L1Logistic(), L1Logistic("exact", bounce=False, refit=False))
    datasets = [sample_transitions(mdp, expert, size=10_000, seed=seed) for seed in range(4)]
    ours, papers = (np.mean([transition_kl(mdp, a.fit(d, mdp.task).model_, weights) for d in datasets]) for a in agents)
    assert ours < 0.5 * papers


@pytest.mark.parametrize("name", ["itl_gym/RandomMDP-v0", "itl_gym/Garnet-v0", "FrozenLake-v1", "CliffWalking-v1"])
def test_the_default_features_beat_add_one_and_learn_the_behaviour(name):
    env = gym.make(name, max_episode_steps=50)
    mdp = FiniteMDP.from_env(env)
    behaviour = epsilon_expert(mdp, 0, lapse=0.3)
    data, weights = record(env, behaviour, episodes=200, seed=0), occupancy(mdp, behaviour)
    agent, rival = L1Logistic().fit(data, mdp.task), MLE().fit(data, mdp.task)
    assert transition_kl(mdp, agent.model_, weights) < transition_kl(mdp, rival.model_, weights)
    assert policy_kl(agent.policy_, weights) < 0.05


@pytest.mark.parametrize("solver", ["liblinear", "exact"])
@pytest.mark.parametrize(
    "dropped", ["groups", "coordinates", "groups coordinates", "groups successors", "groups successors coordinates"]
)
def test_it_converges_whatever_structure_is_declared(solver, dropped):
    mdp = robot.build(4)
    task = mdp.task.replace(**dict.fromkeys(dropped.split()), features=mdp.task.coordinates**2)
    assert transition_error(mdp, L1Logistic(solver).fit(random_steps(mdp, 100_000), task).model_) < 0.02


@pytest.mark.parametrize("kind", ["coordinates", "features"])
def test_a_description_of_the_states_carries_over_to_unseen_pairs(kind):
    mdp = robot.build(12)
    data, bare = random_steps(mdp, 300), Task(*mdp.task.shape, mdp.task.rewards)
    described = bare.replace(**{kind: mdp.task.coordinates})
    errors = [transition_error(mdp, L1Logistic().fit(data, task).model_) for task in (described, bare)]
    assert errors[0] < 0.5 * errors[1]


@pytest.mark.parametrize("solver", SOLVERS)
def test_it_recovers_the_weights_of_a_users_features(solver):
    rng = np.random.default_rng(0)
    psi, phi = rng.random((8, 3, 8, 4)), rng.random((8, 3, 3))
    xi, theta = [3, 0, 0, -2], [0, 2, 0]
    mdp = FiniteMDP.from_arrays(softmax(psi @ xi, axis=2), np.zeros(8))
    data = sample_transitions(mdp, Policy(softmax(phi @ theta, axis=1)), size=200_000, seed=0)
    agent = L1Logistic(solver, transition_features=psi, policy_features=sparse.csr_array(phi.reshape(24, 3)))
    agent.fit(data, mdp.task)
    assert agent.transition_weights_ == pytest.approx(xi, abs=0.06)
    assert agent.policy_weights_ == pytest.approx(theta, abs=0.06)


def test_policy_features_are_given_the_estimated_model():
    mdp, models = robot.build(3), []
    agent = L1Logistic(policy_features=lambda model: models.append(model) or model.to_dense())
    assert agent.fit(random_steps(mdp, 50), mdp.task).policy_weights_.shape == (9,)
    assert models == [agent.model_]


def test_the_budgets_bound_the_weights():
    mdp = robot.build(3)
    agent = L1Logistic("exact", budgets=range(4)).fit(random_steps(mdp, 1000), mdp.task)
    assert np.abs(agent.transition_weights_).sum() == pytest.approx(3)


@given(st.integers(0, 10_000), st.sampled_from([0, 1, 2, 5, 40]), st.sampled_from(SOLVERS), st.booleans())
def test_any_small_task_gives_a_model_and_an_allowed_policy(seed, size, solver, bounce):
    rng = np.random.default_rng(seed)
    n_states, n_actions = shape = rng.integers(1, 6), rng.integers(1, 4)
    successors = rng.integers(n_states, size=(*shape, rng.integers(1, 4)))
    outcomes = [{}, {"successors": successors}, {"successors": successors, "groups": rng.integers(3, size=shape)}]
    task = Task(
        *shape,
        rng.normal(size=shape),
        allowed=(rng.random(shape) < 0.7) | (np.arange(n_actions) == 0),
        terminal=(rng.random(n_states) < 0.3) & (np.arange(n_states) > 0),
        coordinates=rng.integers(3, size=(n_states, 2)) if rng.random() < 0.5 else None,
        features=rng.integers(2, size=(n_states, 2)) if rng.random() < 0.5 else None,
        **outcomes[rng.integers(3)],
    )
    states, actions = np.divmod(rng.choice(np.flatnonzero(task.active), size), n_actions)
    data = Dataset.from_arrays(states, actions, successors[states, actions, -1], terminated=rng.random(size) < 0.1)
    agent = L1Logistic(solver, bounce=bounce).fit(data, task)
    assert np.isfinite(evaluate(agent.model_, agent.policy_).value)
    assert (agent.model_.transitions.expanded().toarray()[data.steps(task)] > 0).all()


@pytest.mark.parametrize("successors", [None, np.zeros((1, 1, 1))])
def test_it_learns_endings_and_rewards_from_the_log(successors):
    zeros = np.zeros(4000, int)
    data = Dataset.from_arrays(zeros, zeros, zeros, rewards=zeros + 2, terminated=np.arange(4000) % 4 == 0)
    model = L1Logistic().fit(data, Task(1, 1, discount=1, successors=successors)).model_
    assert solve(model).value == pytest.approx(8, rel=0.05)


def test_a_tiny_penalty_still_keeps_traps_out_of_the_policy():
    # The expert's choices are separable, so the least penalty wins, and a loose fit leaves stray weights.
    mdp = robot.build()
    data = sample_transitions(mdp, solve(mdp).policy, size=3000, seed=0)
    assert average_reward(mdp, L1Logistic().fit(data, mdp.task).policy_) > 2.9


def test_plan_serves_other_rewards():
    mdp = robot.build(5)
    other = mdp.with_rewards(np.arange(25) == 12)
    policy = L1Logistic().fit(random_steps(mdp, 5000), mdp.task).plan(other.rewards)
    assert evaluate(other, policy).value > 0.98 * solve(other).value


def test_a_seed_fixes_the_fit():
    mdp = robot.build(5)
    data = random_steps(mdp, 200)
    first, again, other = (L1Logistic(seed=seed).fit(data, mdp.task).policy_.probabilities for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_a_long_chain_stays_sparse():
    states = np.arange(0, 49_999, 10)
    data = Dataset.from_arrays(states, states % 20 // 10, states + 1)
    model = L1Logistic().fit(data, Task(50_000, 2, np.zeros(50_000))).model_
    assert model.transitions.matrix.nnz < 1_000_000


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"solver": "saga"}, "one of liblinear, exact, unregularised"),
        ({"held_out": 1}, "between 0 and 1"),
        ({"solver": "exact", "budgets": [-1]}, "each 0 or more"),
        ({"budgets": [1]}, "for the exact solver"),
        ({"policy_features": np.ones((9, 3, 1))}, r"shape \(9, 4, features\)"),
        ({"transition_features": np.full((9, 4, 5, 1), np.nan)}, r"transition_features\[0, 0, 0, 0\] is nan"),
    ],
)
def test_bad_settings_are_named(settings, message):
    mdp = robot.build(3)
    with pytest.raises(ValueError, match=message):
        L1Logistic(**settings).fit(random_steps(mdp, 10), mdp.task)


def test_too_large_a_model_is_refused():
    agent = L1Logistic(transition_features=sparse.coo_array((10**8, 1)))
    with pytest.raises(ValueError, match="100,000,000 options; the limit is 20,000,000"):
        agent.fit(Dataset.from_arrays([0], [0], [1]), Task(10_000, 1, np.zeros(10_000)))
