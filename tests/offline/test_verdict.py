"""The verdict and the statuses where the state does hold all that matters."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import itl_gym
from itl_gym.inference import SymmetricPrior
from itl_gym.offline.evidence import Evidence
from itl_gym.offline.panel import Panel


def trial(*arms, state="s"):
    """Return a one-step log with (successes, failures) for each action."""
    rows = [(state, action, won) for action, arm in enumerate(arms) for won in np.repeat([1, 0], arm)]
    return pd.DataFrame(rows, columns=["state", "action", "reward"]).sample(frac=1, random_state=0)


def fit(table, **options):
    return itl_gym.fit_log(table, horizon=1, **options)


def judge(action, table, **options):
    return itl_gym.judge_policy({"s": action}, table, horizon=1, **options).verdict


def test_a_large_trial_gives_the_textbook_interval():
    findings = fit(trial((500, 500), (700, 300)))
    verdict, reach = findings.verdict, stats.norm.ppf(0.95) * np.sqrt((0.25 + 0.21) / 1000) / 2
    assert verdict.outcome == "better" and not verdict.failed and verdict.thin_gain == 0 and not verdict.is_fixed
    for gain in (verdict.gain, verdict.posterior_gain):
        assert tuple(gain) == pytest.approx((0.1, 0.1 - reach, 0.1 + reach), abs=0.006)
    assert tuple(verdict.held_out_gain) == pytest.approx((0.1, 0.1 - 1.3 * reach, 0.1 + 1.3 * reach), abs=0.003)
    assert (verdict.value.mean, verdict.logged_return.mean) == pytest.approx((0.7, 0.6), abs=0.01)


def test_the_level_and_the_threshold_are_options():
    table = trial((50, 50), (64, 36))
    narrow, wide = (fit(table, level=level).verdict.held_out_gain for level in (0.6, 0.99))
    assert wide.low < narrow.low < narrow.high < wide.high and "99% interval" in str(wide)
    assert len(fit(table, threshold=0.5).changes) == 1 and fit(table, threshold=0.999).changes.empty
    with pytest.raises(ValueError, match="level must be"):
        fit(table, level=95)


def test_a_bad_policy_is_called_worse_and_taken_as_fixed():
    verdict = judge(1, trial((70, 30), (30, 70)))
    assert verdict.outcome == "worse" and verdict.is_fixed and "taken as fixed" in str(verdict)


def test_a_lucky_handful_cannot_tell():
    verdict = judge(1, trial((30, 20), (2, 0)))
    assert verdict.outcome == "cannot tell" and str(verdict).startswith("Cannot tell") and verdict.reason
    assert verdict.thin_decisions > 0.9 and verdict.thin_gain == 1


def test_an_action_never_logged_in_its_state_is_neither_advised_nor_called_better():
    table = pd.concat([trial((10, 90), (0, 0)), *(trial((1, 9), (10, 0), state=f"t{i}") for i in range(10))])
    assert fit(table).policy_table.query("state == 's'")["probability"].tolist() == [1, 0]
    assert judge(1, table).outcome == "cannot tell"


def test_each_status_says_what_is_so():
    arms = {
        "change": [(200, 200), (300, 100)],
        "no difference": [(2500, 2500), (2500, 2500)],
        "practice is best": [(9000, 1000), (1, 19)],
        "too little data": [(4, 4), (4, 4)],
    }
    findings = fit(pd.concat(trial(*counts, state=status) for status, counts in arms.items()))
    assert findings.policy_table["status"].tolist() == findings.policy_table["state"].tolist()
    one_rule = fit(pd.concat([trial((50, 50), (0, 0)), trial((0, 0), (90, 10), state="t")]))
    assert set(one_rule.policy_table["status"]) == {"never tried"} and one_rule.verdict.outcome == "cannot tell"


def test_practice_that_rests_on_expertise_says_so():
    rng = np.random.default_rng(0)
    mdp = itl_gym.FiniteMDP.from_arrays(rng.dirichlet(np.full(25, 0.1), (25, 2)), rng.random(25))
    # An expert who explores in two states of three, and never in the others.
    explores = (np.arange(25) % 3 > 0)[:, None]
    behaviour = itl_gym.Policy(
        np.where(explores, *(itl_gym.epsilon_expert(mdp, 0, lapse=x).probabilities for x in (0.3, 0)))
    )
    table = itl_gym.fit_log(
        itl_gym.sample_transitions(mdp, behaviour, size=5000, states="uniform", seed=0)
    ).policy_table
    assert table.loc[table["usual_probability"] == 1, "status"].mode()[0] == "best only if the behaviour is expert"


def test_a_policy_that_changes_nothing_gains_exactly_nothing():
    table = trial((30, 20), (2, 1))
    usual = pd.DataFrame({"state": "s", "action": [0, 1], "probability": [50 / 53, 3 / 53]})
    assert tuple(itl_gym.judge_policy(usual, table, horizon=1).verdict.gain) == (0, 0, 0)


@pytest.mark.parametrize("agent", ["constrained", "mle"])
def test_choosing_the_luckiest_of_many_equal_actions_is_no_gain(agent):
    claims = 0
    for seed in range(15):
        rng = np.random.default_rng(seed)
        table = pd.DataFrame({name: rng.integers(8, size=500) for name in ("state", "action")})
        claims += fit(table.assign(reward=rng.normal(size=500)), agent=agent).verdict.outcome == "better"
    assert claims <= 1


def test_one_windfall_in_a_thin_pair_is_not_taken_for_an_effect():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"state": rng.integers(4, size=1500), "action": rng.integers(2, size=1500)})
    table["reward"] = rng.normal(size=1500) + 500 * (rng.random(1500) < 0.02)
    table.loc[0] = [0, 2, 500]
    assert "2" not in fit(table.astype({"state": int, "action": int})).changes["action"].tolist()


def test_logged_propensities_undo_a_cause_that_the_log_does_not_show():
    rng = np.random.default_rng(0)
    is_well = rng.random(6000) < 0.5
    chance = np.where(is_well, 0.8, 0.2)
    treated = rng.random(6000) < chance
    table = pd.DataFrame(
        {"state": "s", "action": 1 * treated, "reward": is_well - 0.2 * treated + rng.normal(0, 0.3, 6000)}
    )
    assert fit(table).verdict.outcome == "better"
    verdict = fit(table.assign(propensity=np.where(treated, chance, 1 - chance))).verdict
    assert verdict.held_out_gain.low < -0.1 < verdict.held_out_gain.high < 0
    assert verdict.outcome != "better" and verdict.gain.low < -0.1


def test_the_sensitivity_is_that_of_the_closed_form():
    # Those who did not take action 1 could have succeeded with odds Γ times lower than 0.7 / 0.3, by the model's bound.
    def gain(ratio):
        return 0.5 * (max(0.7 / ratio, 1 - 0.3 * ratio) - 0.5)

    found = fit(trial((2500, 2500), (3500, 1500))).verdict.sensitivity
    assert found.estimate == pytest.approx(optimize.brentq(gain, 1, 10), rel=0.03)
    assert 1 < found.interval < found.estimate and "new at each step" in str(found)


@pytest.mark.parametrize("name", ["policy.csv", "policy.itl"])
def test_evaluate_cannot_undo_the_care_of_a_fit_with_other_settings(tmp_path, name):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({name: rng.integers(6, size=400) for name in ("state", "action")})
    table["reward"] = rng.normal(size=400)
    findings = fit(table, agent="mle(smoothing=0)", seed=3, threshold=0.5, out=tmp_path)
    assert itl_gym.judge_policy(tmp_path / name, table, horizon=1).verdict == findings.verdict
    assert itl_gym.judge_policy(tmp_path / name, table[1:], horizon=1).verdict.is_fixed


def test_a_policy_file_cannot_name_code_to_run(tmp_path):
    table = trial((50, 50), (80, 20))
    (tmp_path / "trap.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    policy = fit(table).policy_table
    policy["origin"] = policy["origin"].str.replace("constrained", f"{tmp_path}/trap.py:Agent")
    with pytest.raises(ValueError, match="give that agent as --agent"):
        itl_gym.judge_policy(policy, table, horizon=1)
    assert not (tmp_path / "ran").exists()


def test_steps_that_were_cut_off_keep_their_rewards():
    rng = np.random.default_rng(0)
    rows = []
    for episode in range(400):
        rows.append((episode, 0, rng.integers(2), 1 + rng.normal(0, 0.1), 0))
        rows += [(episode, 1, rng.integers(2), 1, 1)] if episode % 2 else [(episode, 1, rng.integers(2), 3, 0)]
    table = pd.DataFrame(rows, columns=["episode", "time", "action", "reward", "terminated"]).assign(state="s")
    findings = itl_gym.fit_log(table[table["episode"] < 50], discount=0, last_rows="cut")
    assert findings.verdict.practice.mean == pytest.approx(table["reward"].mean(), abs=0.1)


@pytest.mark.parametrize(("name", "rate"), [("obd_men_random", 0.0046), ("obd_men_bts", 0.0069)])
def test_a_real_click_rate_is_kept(shared_data, name, rate):
    table = pd.read_csv(shared_data / f"{name}.csv").assign(terminated=True)
    practice = itl_gym.fit_log(
        table, state="position", action="item_id", reward="click", episode="", time=""
    ).verdict.practice
    assert practice.low < rate < practice.high and practice.mean == pytest.approx(rate, rel=0.05)


def test_a_rounded_copy_of_the_advice_is_still_known_to_come_from_the_log():
    table = pd.concat([trial((50, 50), (80, 20)), trial((4, 4), (3, 3), state="t")])
    findings = fit(table)
    rounded = findings.policy_table[["state", "action", "probability"]].round(2)
    assert itl_gym.judge_policy(rounded, table, horizon=1).verdict == findings.verdict


def test_the_value_of_practice_is_right_even_if_the_prior_is_not():
    lives = np.random.default_rng(0).random(400) < 0.9
    data = itl_gym.Dataset.from_arrays(0 * lives, np.arange(400) % 2, 1 + lives, rewards=1.0 * lives)
    panel = Panel(data, itl_gym.Task(3, 2, terminal=[1, 2], discount=1), 0 * lives)
    evidence = Evidence(panel, prior=SymmetricPrior(15))
    assert abs(itl_gym.evaluate(evidence.agent.model_, evidence.practice.policy).value - lives.mean()) > 0.015
    verdict = evidence.verdict(evidence.practice.policy.probabilities, is_fixed=True)
    assert verdict.practice.mean == pytest.approx(lives.mean(), abs=0.005)
