import itertools
import json
from importlib.util import find_spec
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from numpy.testing import assert_allclose

from itl_gym import FiniteMDP, evaluate, solve
from itl_gym.envs import random_mdp
from itl_gym.evaluation.metrics import normalised_score
from itl_gym.inference.greedy import greedy_policy

needs_sepsis = pytest.mark.skipif(find_spec("icu_sepsis") is None, reason="needs the sepsis extra")
NAMES = [name for name in gym.registry if name.startswith("itl_gym/")]
every_env = pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[needs_sepsis] * ("Sepsis" in name)) for name in NAMES]
)


def model(name, **settings):
    return gym.make(f"itl_gym/{name}-v0", **settings).unwrapped.mdp


@every_env
@pytest.mark.parametrize("mode", [None, "ansi", "rgb_array"])
def test_gymnasium_finds_no_fault(name, mode):
    env = gym.make(name, render_mode=mode)
    check_env(env.unwrapped, skip_render_check=mode is None)
    assert json.loads(env.spec.to_json())["id"] == name


@every_env
def test_the_vector_form_is_native_and_keeps_the_time_limit(name):
    envs, limit = gym.make_vec(name, 3, render_mode="ansi"), gym.spec(name).max_episode_steps
    assert (type(envs).__name__, envs.max_episode_steps) == ("TabularVectorEnv", limit)
    assert envs.reset(seed=0)[0] in envs.observation_space
    assert envs.step(np.zeros(3, int))[0] in envs.observation_space
    assert [picture.count("@") for picture in envs.render()] == [1, 1, 1]


def test_each_has_a_page_on_the_same_outline():
    folder = Path(__file__).parents[2] / "envs"
    pages = [page.read_text("utf-8").splitlines() for page in folder.glob("*.md") if page.name != "README.md"]
    assert sorted(lines[0] for lines in pages) == sorted(f"# {name}" for name in NAMES)
    assert len({tuple(line for line in lines if line.startswith("## ")) for lines in pages}) == 1


@pytest.mark.parametrize(
    ("name", "optimal", "uniform", "values"),
    [
        ("DiseaseProgression", 1.187505148, 1.155300, {0: 23.808668, 220: 14.516040, 440: 2.987415}),
        ("RobotNavigation", 3.021185984, 0.110831, {0: 58.351307, 220: 20.135732}),
    ],
)
def test_the_grids_have_their_reference_values(name, optimal, uniform, values):
    env = gym.make(f"itl_gym/{name}-v0")
    mdp = env.unwrapped.mdp
    best = solve(mdp)
    assert best.value == pytest.approx(optimal, abs=1e-9)
    assert evaluate(mdp, best.policy).value == pytest.approx(optimal, abs=1e-9)
    assert evaluate(mdp, np.full((441, 4), 0.25)).value == pytest.approx(uniform, abs=1e-6)
    assert_allclose(solve(FiniteMDP.from_env(env, discount=0.95)).values[list(values)], [*values.values()], atol=1e-6)
    assert_allclose(mdp.task.initial, 1 / 441)
    assert env.spec.max_episode_steps == 1000


def test_the_greedy_gains():
    disease, robot = model("DiseaseProgression"), model("RobotNavigation")
    assert evaluate(disease, greedy_policy(disease)).value == pytest.approx(1.187400, abs=1e-6)
    assert 2.0 <= evaluate(robot, greedy_policy(robot)).value <= 2.9


def test_the_robot_moves_its_own_way_and_bounces_off_walls():
    mdp = model("RobotNavigation", size=5)
    assert mdp.task.action_labels == ("down", "right", "up", "left")
    assert mdp.to_dense()[5 * 2 + 2].argmax(axis=1).tolist() == [5 * 2 + 1, 5 * 3 + 2, 5 * 2 + 3, 5 * 1 + 2]
    assert_allclose(mdp.to_dense()[0, :, 0], [0.9, 0.15, 0.15, 0.9])


@needs_sepsis
def test_sepsis_has_its_published_survival():
    env = gym.make("itl_gym/ICUSepsis-v0").unwrapped
    found = [evaluate(env.mdp, policy).value for policy in (np.full((716, 25), 1 / 25), env.behaviour)]
    assert_allclose([*found, solve(env.mdp).value], [0.780071, 0.781845, 0.875142], atol=1e-6)


def test_the_default_random_world_is_the_first_with_the_papers_stochastic_states():
    def stochastic_states(mdp):
        transitions, q = mdp.to_dense(), np.zeros((16, 6))
        for _ in range(500):
            q = mdp.expected_rewards + 0.95 * transitions @ q.max(axis=1)
        second, best = np.sort(q[:15]).T[-2:]
        return [np.sum(best - second <= epsilon) for epsilon in (0, 3, 4)]

    first = next(seed for seed in range(100) if stochastic_states(random_mdp.build(world_seed=seed)) == [0, 3, 6])
    env = gym.make("itl_gym/RandomMDP-v0")
    env.reset(seed=first + 1)
    np.testing.assert_array_equal(env.unwrapped.mdp.to_dense(), random_mdp.build(world_seed=first).to_dense())
    task = env.unwrapped.mdp.task
    assert (task.discount, np.flatnonzero(task.terminal).tolist(), env.spec.max_episode_steps) == (0.95, [15], 20)


def test_a_garnets_goal_is_the_hardest_state_to_reach():
    mdp, endless = (model("Garnet", size=8, actions=2, successors=3, goal=goal) for goal in (True, False))
    transitions, worth = endless.to_dense(), {}
    assert ((transitions > 0).sum(axis=2) == 3).all()
    for goal in range(1, 8):
        values = np.zeros(8)
        for _ in range(600):
            values = (transitions @ np.where(np.arange(8) == goal, 1, 0.95 * values)).max(axis=1)
        worth[goal] = values[0]
    hardest = min((goal for goal in worth if worth[goal]), key=worth.get)
    assert np.flatnonzero(mdp.task.terminal).tolist() == [hardest]
    assert solve(mdp).value == pytest.approx(worth[hardest])


@pytest.mark.parametrize(
    ("name", "size"), list(itertools.product(["RandomMDP", "RobotNavigation", "Garnet"], [0, 10**7]))
)
def test_sizes_past_the_limits_are_refused(name, size):
    with pytest.raises(ValueError, match=f"not {size}"):
        model(name, size=size)


@pytest.mark.parametrize(
    ("name", "values"),
    [("WetChicken", [43.080025, 29.750174, 20.659782]), ("Maze", [0.597742, 0.402250, 0.052216])],
)
def test_the_safe_improvement_worlds_have_their_published_values(name, values):
    env = gym.make(f"itl_gym/{name}-v0").unwrapped
    policies = solve(env.mdp).policy, env.behaviour, env.mdp.task.policy(env.mdp.task.allowed)
    assert_allclose([evaluate(env.mdp, policy).value for policy in policies], values, atol=1e-6)


def test_the_sepsis_simulator_has_the_values_of_its_published_rules():
    mdp = model("SepsisSimulator")
    policies = solve(mdp).policy, mdp.task.policy(mdp.task.allowed)
    assert_allclose([evaluate(mdp, policy).value for policy in policies], [0.741765, -0.768233], atol=1e-6)
    assert mdp.task.initial @ mdp.task.coordinates[:, 0] == pytest.approx(0.2)


@pytest.mark.parametrize(("name", "file"), [("WetChicken", "wet_chicken.npz"), ("Maze", "maze.npz")])
def test_the_safe_improvement_worlds_match_their_authors_arrays(shared_data, name, file):
    mdp, theirs = model(name), dict(np.load(shared_data / file))
    live = ~theirs["terminal"]
    assert_allclose(mdp.to_dense()[live], theirs["transitions"][live], atol=1e-12)
    assert_allclose(mdp.expected_rewards[live], (theirs["transitions"] * theirs["rewards"]).sum(axis=2)[live])


@pytest.mark.parametrize("ratio", [0, 0.3, 0.9, 1])
def test_a_garnets_behaviour_has_its_performance_ratio(ratio):
    env = gym.make("itl_gym/Garnet-v0", size=20, ratio=ratio, world_seed=3).unwrapped
    assert normalised_score(env.mdp, env.behaviour) == pytest.approx(ratio, abs=0.02)


def test_a_garnets_behaviour_does_not_know_of_the_second_goal():
    one, two = (gym.make("itl_gym/Garnet-v0", size=20, ratio=0.6, second_goal=each).unwrapped for each in (False, True))
    assert_allclose(one.behaviour.probabilities, two.behaviour.probabilities)
    assert two.mdp.task.terminal.sum() == 2 and two.mdp.task.terminal[one.mdp.task.terminal].all()
