import gymnasium as gym
import numpy as np
import pytest

import itl_gym
from itl_gym import Dataset, Policy, Task
from itl_gym.agents import MLE, ConstrainedPosterior, DirichletPosterior
from itl_gym.evaluation.metrics import normalised_score, q_star_metric
from itl_gym.inference import draws
from itl_gym.inference.priors import rows


@pytest.fixture(scope="module")
def world():
    env = gym.make("itl_gym/RandomMDP-v0")
    return env, env.unwrapped.mdp


@pytest.fixture(scope="module")
def fitted(world):
    env, mdp = world
    data = itl_gym.record(env, itl_gym.epsilon_expert(mdp, 4), episodes=100, seed=0)
    return data, ConstrainedPosterior().fit(data, mdp.task)


def test_from_the_log_alone_it_beats_the_expert_and_mle(world, fitted):
    (_, mdp), (data, agent) = world, fitted
    rivals = itl_gym.epsilon_expert(mdp, 4), MLE().fit(data, mdp.task).policy_
    assert q_star_metric(mdp, agent.policy_) < min(q_star_metric(mdp, policy) for policy in rivals)
    diagnostics, behaviour = agent.posterior_.diagnostics, agent.posterior_.behaviour
    assert (diagnostics.sampler, diagnostics.chains) == ("reweighted", 0) and diagnostics.median_ess >= 200
    assert behaviour.uninformative < 0.01 and behaviour.lapse[2] < 0.01 and "close to optimal" in str(behaviour)


def test_the_ranking_agrees_with_the_draws(fitted):
    posterior = fitted[1].posterior_
    ranking = posterior.ranking()
    assert len(ranking) == 90 and np.allclose(ranking.groupby("state").probability_best.sum(), 1)
    first = ranking[ranking["rank"] == 1]
    assert list(first.action) == list(posterior.q.mean(axis=0).argmax(axis=1)[:15])
    row = ranking.iloc[7]
    advantages = posterior.q[:, int(row.state), int(row.action)] - posterior.q[:, int(row.state)].max(axis=1)
    assert [row.advantage_low, row.advantage_high] == pytest.approx(np.quantile(advantages, [0.05, 0.95]))


def test_new_rewards_are_solved_in_the_same_models(fitted):
    agent, rewards = fitted[1], np.random.default_rng(0).random((16, 6))
    changed = agent.posterior_.for_rewards(rewards)
    assert np.allclose(changed.q[3], itl_gym.solve(agent.posterior_.model(3).with_rewards(rewards)).q)
    assert agent.plan(np.eye(6)[[2] * 16] - 1).probabilities[:15, 2].all()


@pytest.mark.parametrize("name", ["RandomMDP", "Maze"])
@pytest.mark.parametrize("dense", [True, False])
def test_the_model_and_the_plan_reflect_the_logged_actions(monkeypatch, name, dense):
    monkeypatch.setattr(rows, "MAX_DENSE_ENTRIES", 10_000 * dense)
    env = gym.make(f"itl_gym/{name}-v0")
    mdp = env.unwrapped.mdp
    data = itl_gym.record(env, itl_gym.epsilon_expert(mdp, 0), episodes=30, seed=0)
    agent, plain = ConstrainedPosterior().fit(data, mdp.task), DirichletPosterior().fit(data, mdp.task)
    assert np.array_equal(agent.plan(mdp.rewards).probabilities, agent.policy_.probabilities)
    solved = (itl_gym.solve(each.model_) for each in (agent, plain))
    ours, theirs = (np.mean(each.values[data.states] - each.q[data.states, data.actions]) for each in solved)
    assert ours < (0.6 if name == "RandomMDP" else 1) * theirs


def test_a_short_sighted_habit_is_recognised(world):
    env, mdp = world
    greedy = mdp.task.policy(np.eye(6)[mdp.expected_rewards.argmax(axis=1)] + 0.05)
    posterior = ConstrainedPosterior().fit(itl_gym.record(env, greedy, episodes=30, seed=0), mdp.task).posterior_
    assert posterior.behaviour.probabilities["short-sighted"] > 0.9


def test_a_log_of_one_action_in_each_state_is_said_to_be_no_test_of_expertise(world):
    env, mdp = world
    data = itl_gym.record(env, itl_gym.solve(mdp).policy, episodes=10, seed=0)
    assert "cannot tell expertise from habit" in str(ConstrainedPosterior().fit(data, mdp.task).posterior_.behaviour)


@pytest.mark.parametrize(("name", "episodes", "least"), [("WetChicken", 5, 0.3), ("Maze", 30, 0.85)])
@pytest.mark.parametrize("without", [{}, {"coordinates": None}, {"rewards": None}])
def test_it_improves_safely_on_the_fields_standard_worlds(name, episodes, least, without):
    env = gym.make(f"itl_gym/{name}-v0")
    mdp, behaviour, values = env.unwrapped.mdp, env.unwrapped.behaviour, []
    for seed in range(4):
        data = itl_gym.record(env, behaviour, episodes=episodes, seed=seed)
        values.append(
            itl_gym.evaluate(mdp, ConstrainedPosterior().fit(data, mdp.task.replace(**without)).policy_).value
        )
    usual = itl_gym.evaluate(mdp, behaviour).value
    assert (np.mean(values) - usual) / (itl_gym.solve(mdp).value - usual) > least


def test_an_action_that_a_state_always_avoids_is_not_credited_with_its_reward_elsewhere():
    """Selling pays 5 and then costs 3, and holding pays 1. State 4 never sells, as if it had nothing to sell."""
    steps = [(state, 0, 5, 5) for state in range(4)] + [(state, 1, 6, 1) for state in range(5)] + [(5, 1, 6, -3)]
    states, actions, successors, rewards = np.repeat(steps, 40, axis=0).T
    data = Dataset.from_arrays(states, actions, successors, rewards=rewards + states / 100)
    task = Task(7, 2, terminal=[6], allowed=[[1, 1]] * 5 + [[0, 1]] * 2)
    assert ConstrainedPosterior().fit(data, task).policy_.probabilities[:5].argmax(axis=1).tolist() == [0, 0, 0, 0, 1]


def test_the_plain_decisions_are_what_their_names_say(world, fitted):
    for decision in ("mean", "vote"):
        agent = ConstrainedPosterior(decision=decision).fit(fitted[0], world[1].task)
        q = agent.posterior_.q[:, :15]
        expected = (
            np.eye(6)[q.mean(axis=0).argmax(axis=1)] if decision == "mean" else np.eye(6)[q.argmax(axis=2)].mean(0)
        )
        assert np.allclose(agent.policy_.probabilities[:15], expected)


def test_random_actions_carry_no_information(world):
    env, mdp = world
    data = itl_gym.record(env, mdp.task.policy(mdp.task.allowed), episodes=50, seed=0)
    assert "carry no information" in str(ConstrainedPosterior().fit(data, mdp.task).posterior_.behaviour)


@pytest.mark.parametrize("settings", [{}, {"epsilon": 0}, {"lapse": 0.1}, {"sampler": "joint"}])
def test_a_strong_habit_is_not_mistaken_for_expertise(world, settings):
    env, mdp = world
    habit = Policy(np.random.default_rng(0).dirichlet(np.full(6, 1.5), 16))
    agent = ConstrainedPosterior(**settings).fit(itl_gym.record(env, habit, episodes=2000, seed=0), mdp.task)
    assert agent.posterior_.behaviour.probabilities["habit"] > 0.95
    assert normalised_score(mdp, agent.policy_) > 0.9 > 0.5 > normalised_score(mdp, habit)


@pytest.mark.parametrize("name", ["DiseaseProgression", "RobotNavigation"])
def test_a_hundred_samples_are_enough_on_the_grids(name):
    mdp = gym.make(f"itl_gym/{name}-v0").unwrapped.mdp
    data = itl_gym.sample_transitions(mdp, itl_gym.epsilon_expert(mdp, 0), size=100, seed=0)
    assert normalised_score(mdp, ConstrainedPosterior().fit(data, mdp.task).policy_, horizon=1000) > 0.9


def test_it_does_not_stall_for_knowledge_that_will_never_come():
    """State 0 can wait, or take either of two gambles. The mean of Q prefers to wait for ever."""
    successors = np.array([[[0, 0], [1, 2], [1, 2]], [[1, 1]] * 3, [[2, 2]] * 3])
    task = Task(
        3, 3, itl_gym.Rewards(np.zeros((3, 3)), np.eye(4)[1]), discount=0.99, terminal=[1, 2], successors=successors
    )
    agent = DirichletPosterior().fit(Dataset.from_arrays([0], [0], [0]), task)
    assert agent.posterior_.q.mean(axis=0)[0].argmax() == 0
    assert agent.policy_.probabilities[0, 0] == 0


def test_models_are_thinned_to_fit_in_memory(world, fitted, monkeypatch):
    monkeypatch.setattr(draws, "MODEL_MEMORY", 200_000)
    posterior = DirichletPosterior(draws=100).fit(fitted[0], world[1].task).posterior_
    assert len(posterior.q) == 100 and 10 < len(posterior.kept) <= 18
    for draw, model in zip(posterior.kept, posterior.models(), strict=True):
        assert np.allclose(itl_gym.solve(model).q, posterior.q[draw])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sampler": "rowwise"}, "needs both"),
        ({"sampler": "hmc"}, "sampler must be"),
        ({"prior": 0}, "positive number"),
        ({"prior": "flat"}, "prior must be"),
        ({"decision": "best"}, "decision must be"),
        ({"draws": 0}, "draws must be"),
        ({"lapse": 2}, "lapse must be"),
        ({"expert": Policy(np.eye(2)), "temperature": 1}, "one or the other"),
        ({"expert": Policy(np.eye(3)), "epsilon": 0}, "shape"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        ConstrainedPosterior(**settings).fit(Dataset.from_arrays([0], [0], [1]), Task(2, 2, [0, 1]))
