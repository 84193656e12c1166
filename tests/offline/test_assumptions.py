"""Logs whose state leaves something out. In each, always treating looks good and does harm."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import itl_gym
from itl_gym import Dataset, Task
from itl_gym.offline.context.model import ContextModel
from itl_gym.offline.context.steps import Steps
from itl_gym.offline.dependence import Dependence
from itl_gym.offline.panel import Panel


def favoured(rng, time, kind, previous):
    treated = rng.random(len(kind)) < 0.2 + 0.6 * kind
    return treated, 2 * kind - 0.3 * treated


def delayed(rng, time, kind, previous):
    treated = rng.random(len(kind)) < 0.5
    return treated, treated - 1.3 / 0.95 * previous


def trend(rng, time, kind, previous):
    treated = rng.random(len(kind)) < 0.1 + 0.8 * (time >= 10)
    return treated, 2.0 * (time >= 10) - 0.3 * treated


def column(rng, time, kind, previous):
    load = rng.random(len(kind)) < 0.5
    treated = rng.random(len(kind)) < 0.2 + 0.6 * load
    return treated, 2 * load - 0.3 * treated, {"load": load, "noise": rng.random(len(kind))}


# Each treatment costs 0.3 in all, so always treating loses that for every discounted step in which practice waits.
@pytest.mark.parametrize(
    ("step", "causes", "words", "waits"),
    [
        (favoured, {"unit"}, "units differ", 10),
        (delayed, {"history"}, "the previous action", 10),
        (trend, {"step", "calendar"}, "trend", 20 * (0.9 - 0.8 * 0.95**10)),
        (column, {"unused columns"}, "column 'load' predicts", 10),
    ],
)
def test_the_cause_is_named_and_the_harmful_policy_is_neither_advised_nor_called_better(
    panel, step, causes, words, waits
):
    table = panel(step)
    verdict = itl_gym.judge_policy(dict.fromkeys(range(3), "treat"), table).verdict
    assert verdict.posterior_gain.low > 0 and verdict.held_out_gain.low > 0
    assert verdict.gain.low < -0.3 * waits < verdict.gain.high and verdict.outcome != "better"
    assert (
        verdict.checks[0].name in causes and words in verdict.checks[0].sentence and "--" in verdict.checks[0].sentence
    )

    findings = itl_gym.fit_log(table)
    assert "treat" not in findings.changes["action"].tolist()
    assert findings.verdict.outcome == "cannot tell"  # never treating is better, but only the context shows that


def test_adding_the_column_to_the_state_mends_it(panel):
    table = panel(column, units=800).drop(columns="next_state")
    findings = itl_gym.fit_log(table, state=["state", "load"])
    assert not findings.verdict.failed and findings.verdict.outcome == "better"
    assert set(findings.changes["action"]) == {"wait"}


def test_a_column_that_records_the_result_is_no_cause(panel):
    def step(rng, time, kind, previous):
        return (treated := rng.random(len(kind)) < 0.5), 1.0 * treated

    table = panel(step)
    copies = table.assign(cost=-100 * table["reward"], later=table["next_state"] + 10, dose=table["action"] == "treat")
    assert not itl_gym.fit_log(copies).verdict.failed
    rough = table.assign(rating=table["reward"] + np.random.default_rng(1).normal(size=len(table)))
    assert [check.name for check in itl_gym.fit_log(rough).verdict.failed] == ["unused columns"]
    assert itl_gym.fit_log(rough, ignore="Rating").verdict.outcome == "better"
    with pytest.raises(ValueError, match="'ratin' is not one of the log's unused columns; the nearest are 'rating'"):
        itl_gym.fit_log(rough, ignore="ratin")


def test_markov_logs_seldom_raise_an_alarm(panel):
    def step(rng, time, kind, previous):
        return (treated := rng.random(len(kind)) < 0.3), 0.5 * treated + 20 * (rng.random(len(kind)) < 0.01)

    assert sum(bool(itl_gym.fit_log(panel(step, units=40, seed=seed)).verdict.failed) for seed in range(15)) <= 2


def test_the_test_keeps_its_level_where_groups_are_small_and_hold_their_own_history():
    """Centring on each group's whole mean would reject nearly always here."""
    rng, groups, p_values = np.random.default_rng(0), np.arange(2000) // 4, []
    for _ in range(200):
        outcome = rng.normal(size=2000)
        p_values.append(np.exp(Dependence([outcome], groups).test([("lag", np.roll(outcome, 1))]).log_p))
    assert stats.kstest(p_values, "uniform").pvalue > 0.01


def test_the_likelihood_is_the_sum_over_every_path_of_contexts():
    rng = np.random.default_rng(0)
    states = rng.integers(2, size=9)
    data = Dataset.from_arrays(states[:-1], rng.integers(2, size=8), states[1:], rewards=rng.integers(2, size=8))
    steps = Steps(Panel(data, Task(2, 2), np.arange(8)), np.array([0.0, 1, 0]))
    model = ContextModel(steps, np.arange(8) // 4).improve(2)
    emitted = model.choices.probabilities[steps.choice_of] * model.outcomes.probabilities[steps.outcome_of]
    total = sum(
        np.prod(model.moves[steps.move_into, path, (0, *path[:-1])] * emitted[np.arange(8), path])
        for path in np.ndindex(*[2] * 8)
    )
    assert model.log_likelihood == pytest.approx(np.log(total))


def test_a_file_that_was_sorted_by_its_outcomes_passes(panel):
    table = panel(lambda rng, time, kind, previous: (rng.random(len(kind)) < 0.5, 0), units=400, length=3)
    ranks = table.groupby("episode")["reward"].sum().rank().astype(int)
    assert not itl_gym.fit_log(table.assign(episode=table["episode"].map(ranks))).verdict.failed
    tallies = pd.DataFrame({"state": "s", "action": [0, 0, 1, 1], "reward": [0, 1, 0, 1], "n": [900, 100, 800, 200]})
    assert not itl_gym.fit_log(tallies, horizon=1, weight="n").verdict.failed
