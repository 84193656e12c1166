import re

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium.utils.env_checker import check_env

import itl_gym
from itl_gym.envs import TabularEnv
from itl_gym.io.minari import to_minari
from itl_gym.workflows.evaluate_policy import score_policy


def toy(repeats=40):
    """Pushing leads to `up` and resting to `down`. Only `up` pays, and practice tosses a coin."""
    steps = [("down", "rest", "down", 0), ("down", "push", "up", 0), ("up", "push", "up", 1), ("up", "rest", "down", 1)]
    return pd.DataFrame(steps * repeats, columns=["state", "action", "next_state", "reward"])


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    out = tmp_path_factory.mktemp("fit")
    return itl_gym.fit_log(toy(), discount=0.9, out=out), out


def test_it_finds_the_policy_and_the_gain_of_the_closed_form(fitted):
    findings, _ = fitted
    chosen = findings.policy_table.query("probability > 0")
    assert chosen[["state", "action", "status", "usual_probability", "count"]].to_numpy().tolist() == [
        ["down", "push", "change", 0.5, 40],
        ["up", "push", "change", 0.5, 40],
    ]
    assert findings.verdict.outcome == "better"
    assert findings.verdict.gain.low < 0.9 / 0.1 / 2 < findings.verdict.gain.high
    assert chosen["advantage"].to_numpy() == pytest.approx(0.9 / 2, abs=0.05)


def test_the_saved_model_is_an_environment(fitted):
    _, out = fitted
    env = TabularEnv(itl_gym.load(out / "model.itl"), max_episode_steps=10)
    check_env(env, skip_render_check=True)
    assert itl_gym.rollout(env, itl_gym.load(out / "policy.itl"), episodes=200, seed=0).mean == pytest.approx(
        9, abs=0.5
    )


@pytest.mark.parametrize("name", ["policy.csv", "policy.itl"])
def test_judging_its_own_policy_repeats_the_verdict(fitted, name):
    findings, out = fitted
    assert itl_gym.judge_policy(out / name, toy(), discount=0.9).verdict == findings.verdict


def test_a_saved_policy_is_matched_by_label_and_not_by_number(fitted):
    other = toy().replace({"down": "way down", "rest": "idle"})  # both orders are reversed
    judged = itl_gym.judge_policy(fitted[1] / "policy.itl", other)
    assert (judged.task.state_labels, judged.task.action_labels) == (("up", "way down"), ("idle", "push"))
    assert judged.policy.probabilities.tolist() == [[0, 1], [0.5, 0.5]]
    assert judged.notes == (
        "The policy follows current practice in the 1 state left out: 'way down'.",
        "The policy names 1 state that the log lacks: 'down'.",
    )


def test_a_bad_policy_is_worse_though_the_log_names_its_state_as_one_of_our_columns(fitted):
    table = fitted[0].policy_table.assign(probability=lambda rows: 1 - rows["probability"])
    log = toy().rename(columns={"state": "status"})
    assert itl_gym.judge_policy(table, log, state="status").verdict.outcome == "worse"


def test_a_policy_may_use_the_logs_several_columns():
    log, names = toy().assign(site="a", next_site="a", force="1"), {"state": ["site", "state"]}
    names |= {"next_state": ["next_site", "next_state"], "action": ["action", "force"]}
    apart = pd.DataFrame({"site": "a", "state": ["down", "up"], "action": "push", "force": 1})
    together = pd.DataFrame({"state": ["a|down", "a|up"], "action": "push|1"})
    for table in (apart, together):
        assert itl_gym.judge_policy(table, log, **names).policy.probabilities.tolist() == [[1, 0], [1, 0]]


def test_four_steps_cannot_tell():
    assert str(itl_gym.fit_log(toy(1))).startswith("Cannot tell")


def test_another_agent_proposes_and_the_evidence_still_decides(fitted):
    class Idle:
        def fit(self, dataset, task):
            self.policy_ = task.policy([1, 1])

    findings = itl_gym.fit_log(toy(), discount=0.9, agent=Idle)
    assert findings.policy.probabilities.tolist() == [[0.5, 0.5]] * 2
    assert findings.transition_table.equals(fitted[0].transition_table)
    raw = itl_gym.fit_log(toy(), discount=0.9, agent="mle(smoothing=0)")
    assert raw.transition_table["probability"].tolist() == [1] * 4
    assert raw.verdict == fitted[0].verdict


@pytest.mark.parametrize("missing", ["reward", "action"])
def test_a_log_without_rewards_or_actions_gives_its_transitions(tmp_path, missing):
    (tmp_path / "policy.csv").write_text("from an earlier run")
    findings = itl_gym.fit_log(toy().drop(columns=missing), out=tmp_path)
    assert findings.verdict is findings.policy is findings.policy_table is None
    assert {file.name for file in tmp_path.iterdir()} == {"report.html", "transitions.csv", "dropped.csv", "model.itl"}
    assert f"the log has no {missing}s" in (tmp_path / "report.html").read_text()
    logged = pd.read_csv(tmp_path / "transitions.csv").query("count > 0")
    assert logged["count"].tolist() == [40] * 4
    assert logged["probability"].to_numpy() == pytest.approx(1 if missing == "reward" else 0.5, abs=0.05)
    with pytest.raises(ValueError, match=f"no {missing}s"):
        itl_gym.judge_policy(tmp_path / "unread.csv", toy().drop(columns=missing))


def test_saved_and_minari_datasets_are_logs(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    data = itl_gym.Dataset.from_arrays([0, 2, 0], [0, 1, 1], [2, 2, 0], rewards=[0, 1, 0], terminated=[0, 1, 0])
    itl_gym.save(data, tmp_path / "steps.npz")
    to_minari(data, "toy/steps-v0", itl_gym.Task(3, 2))
    for source in (data, tmp_path / "steps.npz", "toy/steps-v0", tmp_path / "toy" / "steps-v0"):
        logged = itl_gym.fit_log(source).transition_table.query("count > 0")
        assert logged.iloc[:, :3].to_numpy().tolist() == [
            ["0", "0", "2"],
            ["0", "1", "0"],
            ["2", "1", "(end of episode)"],
        ]


def test_discount_one_needs_endings():
    with pytest.raises(ValueError, match="no episode in the log ends"):
        itl_gym.fit_log(toy(), discount=1)
    log = pd.DataFrame({"state": "s", "action": ["good", "bad"] * 30, "next_state": "end", "reward": [1, 0] * 30})
    gain = itl_gym.fit_log(log, terminal=["end"], discount=1).verdict.gain
    assert gain.low < 0.5 < gain.high


@pytest.mark.parametrize("rewards", [{"reward": 1}, {}])
def test_too_many_pairs_are_refused(rewards):
    states = np.arange(1100)
    log = pd.DataFrame({"state": states, "action": states % 1000, "next_state": 0} | rewards)
    with pytest.raises(ValueError, match="limited to 1,000,000 state-action pairs"):
        itl_gym.fit_log(log)


def test_the_report_caps_its_tables(tmp_path, monkeypatch):
    monkeypatch.setattr("itl_gym.report.fit_page.MAX_ROWS", 1)
    itl_gym.fit_log(pd.concat([toy(), toy(5).query("state == 'up'")]), out=tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert re.findall(r'<tr><td class="text">(up|down)<', page) == ["up"]
    assert "1 commonest of 2 states" in page


def test_a_policy_table_runs_in_an_environment_by_label():
    mdp = gym.make("itl_gym/RobotNavigation-v0", size=3).unwrapped.mdp
    task, best = mdp.task, itl_gym.solve(mdp).policy
    actions = best.probabilities.argmax(axis=1)
    table = pd.DataFrame([(task.state_name(s), task.action_name(a)) for s, a in enumerate(actions)])
    score = score_policy(table.set_axis(["state", "action"], axis=1)[::-1], "robot(size=3)")
    assert score.exact == pytest.approx(itl_gym.evaluate(mdp, task.policy(actions), horizon=1000).value)
    assert score.rollout.mean == pytest.approx(score.exact, abs=score.rollout.high - score.rollout.low)
    assert not score.notes


def test_a_policy_may_be_a_mapping(fitted):
    assert itl_gym.judge_policy({"down": "push", "up": "push"}, toy(), discount=0.9).verdict == fitted[0].verdict


def test_the_fitted_model_runs_in_the_benchmark(fitted):
    results = itl_gym.benchmark(f"{fitted[1] / 'model.itl'}(max_episode_steps=5)", "mle", episodes=20, jobs=1)
    assert results["score"].tolist() == pytest.approx([1, 1, 1])


def test_the_changes_that_alter_most_decisions_come_first():
    log = pd.concat([toy(), toy(20).query("state == 'up' and action == 'rest'")])
    changes = itl_gym.fit_log(log, discount=0.9).changes
    assert changes[["state", "action"]].to_numpy().tolist() == [["up", "push"], ["down", "push"]]
