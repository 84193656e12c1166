import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv
from hypothesis import given
from hypothesis import strategies as st

import itl_gym
from itl_gym.agents import SPIBB
from itl_gym.workflows.specs import AGENTS, agent_spec, make_agent, make_behaviour, make_world
from itl_gym.workflows.specs.syntax import parse, written

LITERALS = st.none() | st.booleans() | st.integers() | st.floats(-1e9, 1e9) | st.text()


@given(st.dictionaries(st.sampled_from(["a", "size", "map_name"]), LITERALS | st.lists(LITERALS)))
def test_what_is_written_reads_back(settings):
    assert parse(written("name", settings)) == ("name", settings)


def test_bare_words_and_paths_with_brackets():
    assert parse("a(x=vote, y=false)") == ("a", {"x": "vote", "y": False})
    assert parse("my files (old)/a.py:B(c=1)") == ("my files (old)/a.py:B", {"c": 1})


@pytest.mark.parametrize("text", ["", "a(3)", "a(x=print(1))", "a(x=1", "a(**{})", "a(x=1)(y=2)", "a(x=1, x=2)"])
def test_only_literals_are_read(text):
    with pytest.raises(ValueError, match="cannot read"):
        parse(text)


@pytest.mark.parametrize(
    ("build", "text", "message"),
    [
        (make_agent, "spib", "did you mean spibb"),
        (make_agent, "spibb(treshold=3)", "did you mean threshold"),
        (make_agent, "absent.py:Agent", "no file absent.py"),
        (make_agent, "mine.py", "which class"),
        (make_agent, "constrained(expert=True)", "not known here"),
        (make_world, "frozenlake-v1", "did you mean FrozenLake-v1"),
        (make_world, "garnet(sise=3)", "did you mean size"),
        (make_world, "garnet(size=1)", "2 or more states"),
        (make_world, "CartPole-v1", "must be Discrete"),
        (lambda text: make_behaviour(text, make_world("random")), "boltzman", "did you mean boltzmann"),
        (lambda text: make_behaviour(text, make_world("random")), "own", "no behaviour of its own"),
        (lambda text: make_behaviour(text, make_world("random")), "expert(lapse=lots)", "must be a number"),
    ],
)
def test_mistakes_are_named(build, text, message):
    with pytest.raises(ValueError, match=message):
        build(text)


@pytest.mark.parametrize("name", AGENTS)
def test_every_name_is_an_agent(name):
    assert type(make_agent(name, seed=3)).__name__ == AGENTS[name]


def test_an_agent_gets_only_what_it_asks_for():
    expert = itl_gym.Policy(np.eye(2))
    offered = {"seed": 7, "expert": expert, "epsilon": 4}
    assert make_agent("spibb(threshold=20)", **offered) == SPIBB(threshold=20)
    default, told = make_agent("constrained", **offered), make_agent("constrained(expert=True, seed=1)", **offered)
    assert (default.seed, default.expert, default.epsilon) == (7, None, None)
    assert (told.seed, told.expert, told.epsilon) == (1, expert, 4)


def test_a_users_module_and_neighbours(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", [*sys.path])
    source = "from specs_neighbour import SIZE\nclass Agent:\n    size = SIZE\n"
    identities = set()
    for folder, size in ((tmp_path, 1), (tmp_path / "edited", 2)):
        folder.mkdir(exist_ok=True)
        (folder / "specs_neighbour.py").write_text(f"SIZE = {size}")
        (folder / "specs_mine.py").write_text(source)
        identities.add(agent_spec(f"{folder}/specs_mine.py:Agent").identity)
    assert len(identities) == 2
    assert make_agent("specs_mine:Agent").size == 1
    (tmp_path / "broken.py").write_text("\n1 / 0")
    with pytest.raises(ValueError, match=r"ZeroDivisionError.*broken.py, line 2"):
        make_agent("broken.py:Agent")


def test_settings_of_any_environment():
    world = make_world("FrozenLake-v1(is_slippery=False, discount=0.5, max_episode_steps=300)")
    assert world.horizon == 300
    assert itl_gym.solve(world.mdp).value == pytest.approx(0.5**5)


def test_a_model_is_used_only_if_it_describes_the_environment():
    class Windy(FrozenLakeEnv):
        def step(self, action):
            return super().step(0)

    assert make_world(gym.make("FrozenLake-v1")).mdp is not None
    for env in (Windy(), gym.wrappers.TransformReward(gym.make("itl_gym/RandomMDP-v0"), lambda reward: -reward)):
        world = make_world(env)
        assert world.mdp is None
        assert world.task.rewards is None
        assert make_behaviour(None, world).label == "uniform"


def test_behaviours(tmp_path):
    world = make_world("random")
    default = make_behaviour(None, world)
    assert default.epsilon == 4
    np.testing.assert_array_equal(default.policy.probabilities, itl_gym.epsilon_expert(world.mdp, 4).probabilities)
    assert make_behaviour("expert(epsilon=4, lapse=0.1)", world).epsilon is None
    assert make_behaviour(None, make_world("garnet(goal=False)")).label == "expert(lapse=0.3)"

    itl_gym.save(default.policy, path := tmp_path / "policy (1).npz")
    np.testing.assert_array_equal(make_behaviour(str(path), world).policy.probabilities, default.policy.probabilities)
    with pytest.raises(ValueError, match="does not fit FrozenLake-v1"):
        make_behaviour(str(path), make_world("FrozenLake-v1"))
