from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import itl_gym
from itl_gym import FiniteMDP, benchmark
from itl_gym.agents import MLE
from itl_gym.envs import TabularEnv
from itl_gym.workflows.benchmark import compare, summarise
from itl_gym.workflows.benchmark.summary import cvar

ROOT = Path(__file__).parents[2]
QUICK = {"episodes": 10, "datasets": 2, "jobs": 1}


class Always:
    def __init__(self, action=0):
        self.action = action

    def fit(self, dataset, task):
        self.policy_ = task.policy(np.full(task.n_states, self.action))


def test_measures_on_a_problem_with_a_closed_form():
    """In state 0, action 0 earns 1 and stays. Action 1 earns 0 and moves to state 1, which earns 4 a step."""
    transitions = np.array([[[1, 0], [0, 1]], [[0, 1], [0, 1]]])
    mdp = FiniteMDP.from_arrays(transitions, [[1, 0], [4, 4]], discount=0.5, initial=[1, 0])
    agents = {"stay": Always(0), "move": Always(1), "mle": MLE(smoothing=0)}
    results = benchmark(TabularEnv(mdp, 2), agents, behaviours="uniform", episodes=50, datasets=1, jobs=1)
    stay, move, mle = (row for _, row in results.iterrows())
    uniform = 10 / 3  # v = (1 + v/2)/2 + (8/2)/2
    assert (stay["rollout"], stay["exact"], stay["optimal_return"]) == (1.5, 1.5, 2)
    assert stay["behaviour_return"] == pytest.approx(0.5 * (1 + 0.25) + 0.5 * 2)
    assert stay[["value", "regret", "behaviour_value"]].tolist() == pytest.approx([2, 2, uniform])
    assert stay["score"] == pytest.approx((2 - uniform) / (4 - uniform))
    assert (stay["worse"], move["worse"], move["score"]) == (True, False, pytest.approx(1))
    assert stay[["model_error", "predicted", "transfer_regret"]].isna().all()
    assert mle[["model_error", "prediction_error", "transfer_regret"]].tolist() == pytest.approx([0, 0, 0])


def test_the_templates_run_unchanged():
    envs = [f"{ROOT}/envs/template.py:machine(levels=6)", "robot(size=4)", "FrozenLake-v1"]
    results = benchmark(envs, f"{ROOT}/agents/template.py:MyAgent", episodes=200, datasets=1, rollouts=200, jobs=1)
    assert results[["error", "warning"]].isna().all(axis=None)
    assert results["behaviour"][0] == "own"
    assert (results["score"] > 0.2).all()
    assert (results["exact"] <= results["optimal_return"] + 1e-9).all()
    assert ((results["rollout"] - results["exact"]).abs() < results["rollout_high"] - results["rollout_low"]).all()


def test_agents_get_the_same_log_and_the_expert_only_on_request():
    seen = []

    class Spy(Always):
        def __init__(self, expert=None, epsilon=None):
            super().__init__()
            self.told = expert, epsilon

        def fit(self, dataset, task):
            seen.append((dataset.actions.tolist(), type(task), self.told))
            super().fit(dataset, task)

    results = benchmark("random", [Spy, Spy], **QUICK)
    assert results["agent"].tolist() == ["Spy", "Spy #2"] * 2
    assert seen[0] == seen[1] != seen[2] == seen[3]
    assert seen[0][1:] == (itl_gym.Task, (None, None))
    assert not results["given_expert"].any()


def test_a_row_says_when_its_agent_was_given_the_expert(tmp_path):
    (file := tmp_path / "copy.py").write_text(
        "class Copy:\n"
        "    def __init__(self, expert, epsilon): self.policy_ = expert; assert epsilon == 4\n"
        "    def fit(self, dataset, task): pass\n"
    )
    results = benchmark("random", f"{file}:Copy(expert=True)", **QUICK)
    assert results["given_expert"].all()
    assert results["value"].tolist() == results["behaviour_value"].tolist()


def test_a_row_does_not_depend_on_the_rest_of_the_sweep():
    alone = benchmark("random", "spibb", **QUICK)
    among = benchmark(["robot(size=3)", "random"], ["mle", "spibb"], episodes=[3, 10], datasets=3, jobs=1)
    same = among.query("env == 'random' and agent == 'spibb' and episodes == 10 and dataset < 2")
    pd.testing.assert_frame_equal(
        *(frame.drop(columns="fit_seconds").reset_index(drop=True) for frame in (alone, same)), check_exact=True
    )
    assert benchmark("random", "spibb", seed=1, **QUICK)["value"].tolist() != alone["value"].tolist()


def test_an_unknown_model_is_scored_by_rollouts():
    lake = gym.wrappers.TransformReward(gym.make("FrozenLake-v1", desc=["SG"], is_slippery=False), lambda r: 5 * r)
    (row,) = benchmark(lake, "mle(smoothing=0)", episodes=30, datasets=1, rollouts=20, jobs=1).itertuples()
    assert row.value == row.rollout == 5
    assert row.predicted == pytest.approx(5)
    assert row.uniform_value < 5
    assert np.isnan([row.exact, row.score, row.model_error]).all()


def test_failures_and_warnings_are_recorded_and_the_rest_go_on(tmp_path):
    (file := tmp_path / "faulty.py").write_text(
        "import warnings\n"
        "class Raises:\n"
        "    def fit(self, dataset, task): raise KeyError('<script>')\n"
        "class Warns:\n"
        "    def fit(self, dataset, task): warnings.warn('unmixed'); self.policy_ = task.policy(task.allowed)\n"
    )
    agents = {"=raises": f"{file}:Raises", "<i>warns": f"{file}:Warns", "mle": "mle"}
    results = benchmark("robot(size=3)", agents, out=tmp_path, **QUICK)
    assert results["error"][0] == "KeyError: '<script>' (faulty.py, line 3)"
    assert results["warning"][1] == "unmixed"
    assert results["value"].notna().tolist() == [False, True, True] * 2
    assert pd.read_csv(tmp_path / "summary.csv")["failed"].tolist() == [2, 0, 0]
    assert pd.read_csv(tmp_path / "results.csv")["agent"][0] == "'=raises"
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.count('<img src="data:image/png') == 3
    assert "&lt;script&gt;" in page
    assert not any(text in page for text in ("<script", "<i>", "http://", "https://"))


def test_resuming_never_mixes_settings(tmp_path, monkeypatch):
    monkeypatch.setattr("itl_gym.workflows.benchmark.sweep.write_outputs", lambda *_: None)
    source = "class Mine:\n    def fit(self, dataset, task): self.policy_ = task.policy([{}] * task.n_states)\n"
    (file := tmp_path / "mine.py").write_text(source.format(0))

    def reused(**changes):
        settings = {"envs": "random", "agents": ["mle", f"{file}:Mine"], "out": tmp_path / "out"} | QUICK
        return benchmark(**settings | changes).attrs["reused"]

    assert [reused(), reused(), reused(datasets=3), reused(envs="itl_gym/RandomMDP-v0")] == [0, 4, 4, 4]
    with (tmp_path / "out" / "cells.jsonl").open("a") as store:
        store.write('\n["cut short')
    for change in (
        {"seed": 1},
        {"rollouts": 5},
        {"transfer": False},
        {"behaviours": "uniform"},
        {"envs": "random(world_seed=1)"},
        {"agents": "mle(smoothing=2)"},
    ):
        assert reused(**change) == 0
        assert reused(**change) > 0
    assert [reused(resume=False), reused(agents=MLE()), reused(agents=MLE())] == [0, 0, 0]
    file.write_text(source.format(1))
    assert reused() == 2
    monkeypatch.setattr("itl_gym.workflows.benchmark.store.code_version", lambda: "another")
    assert reused() == 0


def test_an_environment_that_ignores_its_seed_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("itl_gym.workflows.benchmark.sweep.write_outputs", lambda *_: None)
    (file := tmp_path / "loose.py").write_text(
        "import gymnasium as gym, random\n"
        "class Loose(gym.Env):\n"
        "    observation_space = action_space = gym.spaces.Discrete(9)\n"
        "    def reset(self, seed=None): return random.randrange(9), {}\n"
        "    def step(self, action): return 0, 0.0, True, False, {}\n"
    )
    settings = {"episodes": 50, "datasets": 2, "rollouts": 2, "jobs": 1, "out": tmp_path}
    benchmark(f"{file}:Loose", "cloning", **settings)
    with pytest.raises(ValueError, match="two different logs"):
        benchmark(f"{file}:Loose", ["cloning", "mle"], **settings)


def test_an_environment_that_is_built_at_random_is_refused():
    rewards = iter(range(1, 9))
    with pytest.raises(ValueError, match="different model each time"):
        benchmark(lambda: FiniteMDP.from_arrays([[[1]]], [next(rewards)]), "mle", **QUICK)


@pytest.mark.parametrize("change", [{"datasets": 0}, {"episodes": [2.5]}, {"agents": []}, {"datasets": 10**7}])
def test_impossible_sweeps_are_refused(change):
    with pytest.raises(ValueError, match=r"at least 1|is empty|at most"):
        benchmark(**{"envs": "random", "agents": "mle"} | change)


def test_intervals_agree_with_scipy():
    results = benchmark("random", ["mle", "cloning"], episodes=5, datasets=12, jobs=1)
    mle, cloning = (results["value"][results["agent"] == name].to_numpy() for name in ("mle", "cloning"))
    (pair,) = compare(results).itertuples()
    assert (pair.difference_low, pair.difference_high) == pytest.approx(
        stats.ttest_rel(mle, cloning).confidence_interval()
    )
    row = summarise(results).iloc[1]
    assert (row["value_low"], row["value_high"]) == pytest.approx(stats.ttest_1samp(cloning, 0).confidence_interval())
    assert row["chance_worse"] == np.mean(cloning < row["behaviour_value"])
    assert row["cvar_1"] == pytest.approx(cloning.min())


def test_cvar():
    values = np.array([4.0, 1, 3, 2])
    assert [cvar(values, share) for share in (0.1, 0.5, 0.375, 1)] == pytest.approx([1, 1.5, 4 / 3, 2.5])
