"""Logs whose episodes have a set length."""

import numpy as np
import pandas as pd
import pytest

import itl_gym
from itl_gym.workflows.specs import AGENTS

WEEKS = 4
# Raising the dose costs 0.5, and a high dose then pays 0.3 a week. So it pays only with two weeks or more to come.
MDP = itl_gym.FiniteMDP.from_arrays(np.eye(2)[[[0, 1], [1, 1]]], [[0, -0.5], [0.3, -0.2]], discount=1, initial=[1, 0])
HABIT = itl_gym.Policy([[0.7, 0.3], [0.7, 0.3]])


@pytest.fixture(scope="module")
def table():
    data = itl_gym.record(itl_gym.envs.TabularEnv(MDP, WEEKS), HABIT, episodes=500, seed=0)
    rewards = data.rewards + np.random.default_rng(0).normal(0, 0.1, len(data))
    columns = {"episode": data.episodes, "time": np.arange(len(data)) % WEEKS, "reward": rewards}
    return pd.DataFrame(columns | {"state": np.array(["low", "high"])[data.states], "action": data.actions})


@pytest.fixture(scope="module")
def fitted(table, tmp_path_factory):
    out = tmp_path_factory.mktemp("stages")
    return itl_gym.fit_log(table, horizon=WEEKS, discount=1, out=out), out


def test_the_advice_and_the_gain_are_those_of_backward_induction(fitted):
    findings, best = fitted[0], itl_gym.solve(MDP, horizon=WEEKS)
    advice = findings.changes.query("state == 'low'").sort_values("stage")
    assert advice["action"].astype(int).tolist() == [policy(0) for policy in best.policies] == [1, 1, 0, 0]
    gain = best.value - itl_gym.evaluate(MDP, HABIT, horizon=WEEKS).value
    assert findings.verdict.gain.mean == pytest.approx(gain, abs=0.04) and not findings.verdict.failed


def test_flags_that_end_every_episode_at_one_step_give_the_horizon(table, fitted):
    flagged = itl_gym.fit_log(table.assign(terminated=table["time"] == WEEKS - 1), discount=1)
    assert flagged.log.horizon == WEEKS and flagged.verdict == fitted[0].verdict


def test_equal_lengths_alone_are_a_question_at_discount_one_and_else_a_note(table):
    with pytest.raises(ValueError, match="give --horizon"):
        itl_gym.fit_log(table, discount=1)
    log = itl_gym.read_log(table)
    assert log.horizon is None and "give --horizon 4" in str(log.account)


def test_endings_by_chance_give_no_horizon():
    rng = np.random.default_rng(0)
    lengths = np.minimum(rng.geometric(0.3, 3000), 7)
    table = pd.DataFrame({"episode": np.repeat(np.arange(3000), lengths), "state": "s", "action": 0, "reward": 1})
    table["time"] = table.groupby("episode").cumcount()
    last = table["time"] == lengths[table["episode"]] - 1
    table["terminated"] = last & ((table["time"] < 6) | (rng.random(len(table)) < 0.3))
    assert itl_gym.read_log(table).horizon is None


@pytest.mark.parametrize("name", ["policy.csv", "policy.itl"])
def test_evaluate_reads_the_stages_back(table, fitted, name):
    assert itl_gym.judge_policy(fitted[1] / name, table, horizon=WEEKS, discount=1).verdict == fitted[0].verdict


def test_a_policy_without_stages_holds_at_each(table):
    verdict = itl_gym.judge_policy({"low": 0, "high": 0}, table, horizon=WEEKS, discount=1).verdict
    assert verdict.value.mean == pytest.approx(0, abs=0.03)


def test_an_action_is_offered_only_at_stages_where_it_occurs_and_values_stay_possible():
    rng = np.random.default_rng(0)
    actions = np.column_stack([rng.choice(["A", "B"], 40), rng.choice(["C", "D"], 40)]).ravel()
    table = pd.DataFrame({"episode": np.arange(80) // 2, "time": np.arange(80) % 2, "action": actions})
    findings = itl_gym.fit_log(
        table.assign(state=["start", "later"] * 40, reward=rng.random(80)), horizon=2, discount=1
    )
    assert findings.policy_table[["state", "action"]].sum(axis=1).tolist() == ["laterC", "laterD", "startA", "startB"]
    assert findings.verdict.value.low >= 0 and findings.verdict.value.high <= 2
    assert itl_gym.solve(findings.model).value < 2


def test_a_horizon_that_no_episode_reaches_is_refused(table):
    with pytest.raises(ValueError, match="no logged episode goes past step 3"):
        itl_gym.fit_log(table, horizon=9)


@pytest.mark.parametrize("agent", AGENTS)
def test_every_agent_can_propose(table, agent):
    assert itl_gym.fit_log(table.head(200), horizon=WEEKS, discount=1, agent=agent).verdict.outcome != "worse"


def test_a_state_column_may_itself_be_called_stage(table, tmp_path):
    log, options = table.assign(stage=np.where(table["episode"] % 2, "I", "II")), {"state": ["stage", "state"]}
    findings = itl_gym.fit_log(log, horizon=WEEKS, out=tmp_path, **options)
    assert itl_gym.judge_policy(tmp_path / "policy.csv", log, horizon=WEEKS, **options).verdict == findings.verdict
    mine = pd.DataFrame({"stage": ["I", "II"], "state": "high", "action": 1})
    assert itl_gym.judge_policy(mine, log, horizon=WEEKS, **options).verdict.outcome == "worse"
    with pytest.raises(ValueError, match="give the --horizon"):
        itl_gym.judge_policy(tmp_path / "policy.csv", log, **options)
