"""Logs with two readings, and the options that give a log its shape."""

import pickle

import numpy as np
import pandas as pd
import pytest

from itl_gym.core import Dataset
from itl_gym.io.csv_files import write_csv
from itl_gym.io.logs import dataset_frame, read_log

HEAD = "episode,time,state,action,reward"


def panel(lengths, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        [(e, t) for e, length in enumerate(lengths) for t in range(length)], columns=["episode", "time"]
    )
    size = len(frame)
    return frame.assign(
        state=rng.choice(["x", "y"], size), action=rng.choice(["p", "q"], size), reward=rng.normal(size=size)
    )


def last_rows(frame):
    return ~frame["episode"].duplicated(keep="last")


def test_blank_rewards_need_a_meaning():
    frame = panel([20] * 20).assign(reward=[6, np.nan, 6, 6] * 100)
    with pytest.raises(ValueError, match=r"row 1: the reward is empty on 100 steps.*--blank-reward"):
        read_log(frame)
    assert read_log(frame, blank_reward=0).dataset.rewards.mean() == pytest.approx(6 * 280 / 380)
    assert read_log(frame, blank_reward="drop").dataset.rewards.tolist() == [6] * 280


def test_a_few_blank_rewards_are_dropped_unless_one_action_has_them():
    frame = panel([20] * 50)
    frame.loc[[3, 203, 403], "reward"] = np.nan
    assert read_log(frame).account.reasons["no reward"] == 3
    frame.loc[[3, 203, 403, 404], "action"] = "rare"
    with pytest.raises(ValueError, match="--blank-reward"):
        read_log(frame)


@pytest.mark.parametrize("outcome", [-100, 8])
def test_rewards_that_only_last_rows_have_need_a_meaning(outcome):
    frame = panel([5, 9, 12] * 20)
    frame.loc[last_rows(frame) & (frame["time"] < 11), "reward"] = outcome
    with pytest.raises(ValueError, match=r"row 4: 4\d last rows have rewards unlike the rest.*--last-rows"):
        read_log(frame)
    for answer, endings in (("ended", 60), ("early", 40), ("cut", 0)):
        data = read_log(frame, last_rows=answer).dataset
        assert (data.terminated.sum(), np.sum(data.rewards == outcome)) == (endings, min(endings, 40))


@pytest.mark.parametrize("seed", range(10))
def test_noise_windfalls_and_trends_raise_no_question(seed):
    frame, rng = panel([24] * 300, seed), np.random.default_rng(seed)
    size = len(frame)
    for rewards in (rng.lognormal(0, 2, size), -500.0 * (rng.random(size) < 0.01), frame["time"] / 5 + frame["reward"]):
        assert len(read_log(frame.assign(reward=rewards)).dataset) == 23 * 300


def test_a_state_where_episodes_stop_may_be_terminal():
    frame = panel([5, 9, 12] * 10)
    frame.loc[last_rows(frame) & (frame["time"] < 11), ["state", "action", "reward"]] = ["churned", None, np.nan]
    with pytest.raises(ValueError, match=r"row 4: episodes stop in the state 'churned'.*--terminal"):
        read_log(frame)
    assert read_log(frame, terminal="churned").dataset.terminated.sum() == 20
    assert not read_log(frame, last_rows="cut").dataset.terminated.any()

    everyone = read_log(frame[frame["episode"] % 3 < 2])
    assert everyone.task.terminal.tolist() == [True, False, False]
    assert "every episode stops there" in str(everyone.account)


def test_a_last_stage_is_not_taken_for_a_terminal_state():
    frame = panel([2] * 40).assign(state=["first", "second"] * 40)
    with pytest.raises(ValueError, match="stop in the state 'second'"):
        read_log(frame)
    assert len(read_log(frame, horizon=2).dataset) == 80


TALLY = "state,next_state,{} / ok,ok,19 / ok,late,1 / late,ok,3 / late,late,7 / gone,ok,0 / Total,,30"


@pytest.mark.parametrize("name", ["count", "Freq", "loans"])
def test_a_tally_is_asked_about_and_repeats_its_rows(read, name):
    with pytest.raises(ValueError, match=f"--weight '{name}'"):
        read(TALLY.format(name))
    assert len(read(TALLY.format(name), weight="").dataset) == 5
    log = read(TALLY.format(name), weight=name)
    assert log.dataset.counts(log.task).toarray().tolist() == [[7, 3, 0], [1, 19, 0]]
    assert (log.dataset.n_episodes, log.dataset.weights) == (30, None)
    assert log.task.initial == pytest.approx([1 / 3, 2 / 3])
    assert (log.account.reasons, log.account.final_rows) == ({"a weight of 0": 1, "not a row of the log": 1}, 0)
    assert "is a tally" in str(log.account)


def test_a_patients_weight_and_a_row_number_are_no_tally(read):
    assert read("episode,time,state,weight / 1,0,a,70 / 1,1,b,72").dataset.weights is None
    assert len(read("id,state,next_state / 1,a,b / 2,b,a / 3,a,a").dataset) == 3


def test_one_tally_throughout_copies_the_episode(read):
    log = read(
        f"{HEAD},n,by / 1,0,a,x,1,2,p / 1,1,b,x,2,2,q / 1,2,a,x,3,2,r / 2,0,a,x,4,2,s / 2,1,b,x,5,1,t / 2,2,a,,,,u",
        weight="n",
    )
    assert log.dataset.rewards.tolist() == [1, 2, 1, 2, 4, 4, 5]
    assert log.dataset.episodes.tolist() == [0, 0, 1, 1, 2, 2, 2]
    assert log.stages.tolist() == log.times.tolist() == [0, 1, 0, 1, 0, 0, 1]
    assert "".join(log.other_columns["by"]) == "pqpqsst"
    assert log.unfinished.episodes.tolist() == [0, 1]


def test_sampling_weights_sum_to_the_effective_sample_size(read):
    log = read("state,next_state,w / a,b,0.5 / b,a,1.5 / a,a,1", weight="w")
    assert log.dataset.weights == pytest.approx(np.array([0.5, 1.5, 1]) * 3 / 3.5)
    assert "sampling weights" in str(log.account)


def test_propensities_and_weights_come_back_from_a_table(tmp_path):
    data = Dataset.from_arrays([0, 1], [0, 1], [1, 0], propensities=[0.25, 1], weights=[2, 3])
    write_csv(dataset_frame(data), tmp_path / "log.csv")
    back = read_log(tmp_path / "log.csv").dataset
    assert (back.propensities.tolist(), back.weights.tolist()) == ([0.25, 1], [2, 3])


def test_a_horizon_ends_episodes_and_shorter_ones_were_cut_off(read, steps):
    log = read(
        f"{HEAD} / 1,0,a,x,1 / 1,1,b,y,2 / 2,0,b,y,3 / 3,0,a,x,4 / 3,1,b,y,5 / 3,2,c,, / 4,0,,x,6 / 4,1,b,x,7",
        horizon=2,
    )
    assert steps(log) == ["a x b 1", "b y b 2 end", "a x b 4", "b y c 5 end", "b x b 7 end"]
    assert (log.horizon, log.stages.tolist(), log.dataset.episodes.tolist()) == (2, [0, 1, 0, 1, 1], [0, 0, 1, 1, 2])
    assert {name: values.tolist() for name, values in vars(log.unfinished).items()} == {
        "states": [1],
        "actions": [1],
        "rewards": [3],
        "episodes": [3],
        "stages": [0],
    }


def test_one_step_logs_need_no_episode_column(read, steps):
    log = read("state,action,reward,p,age / a,x,1,0.5,30 / b,y,0,0.25,41", horizon=1, propensity="p")
    assert steps(log) == ["a x a 1 end", "b y b 0 end"]
    assert (log.dataset.episodes.tolist(), log.dataset.propensities.tolist()) == ([0, 1], [0.5, 0.25])
    assert log.unfinished is log.times is None


def test_the_endings_of_a_last_stage_are_kept():
    frame = panel([2] * 100).assign(terminated=[0, 1, 0, 0] * 50)
    assert read_log(frame, horizon=2).dataset.terminated.sum() == 100
    staged = read_log(frame.assign(state=["first", "second"] * 100))
    assert (staged.horizon, len(staged.dataset)) == (2, 200)


def test_a_column_for_each_period(read, steps):
    text = "id,y1,y2,y3,site / 1,a,a,b,n / 2,,b,a,s / 3,b,,a,e / 4,a,b,,w"
    with pytest.raises(ValueError, match="--wide"):
        read(text)
    log = read(text, wide=True, state=["y1", "y2", "y3"], episode="id")
    assert steps(log) == ["a none a", "a none b cut", "b none a cut", "a none b cut"]
    assert log.times.tolist() == [0, 1, 1, 0]
    assert log.other_columns.to_dict("list") == {"site": ["n", "n", "s", "w"]}
    assert set(log.account.dropped["line"]) == {4}


def test_columns_for_each_stage(read, steps):
    text = "sex,s1,a1,r1,s2,a2,r2,y / f,hi,A,1,lo,C,2,9 / m,lo,B,3,,,,8"
    options = {"wide": True, "state": ["sex,s1", "sex,s2"], "action": ["a1", "a2"]}
    assert steps(read(text, reward=["r1", "r2"], horizon=2, **options)) == ["f|hi A f|lo 1", "f|lo C f|lo 2 end"]
    outcome = ["f|hi A f|lo 0", "f|lo C f|lo 9 end", "m|lo B m|lo 8 end"]
    assert steps(read(text, reward="y", last_rows="ended", **options)) == outcome


def test_other_columns_and_times_follow_the_transitions(read):
    log = read(
        'episode,time,state,Dose mg,note,cost / 2,1970-01-03,a,1.5,007x,"$1,200.50"'
        " / 1,1970-01-02,b,9,z,$9 / 1,1970-01-01,a,NA,,$2 / 2,1970-01-04,a,9,z,$9"
    )
    others = pickle.loads(pickle.dumps(log)).other_columns
    expected = {"Dose mg": [np.nan, 1.5], "note": pd.Categorical([None, "007x"]), "cost": [2, 1200.5]}
    pd.testing.assert_frame_equal(others, pd.DataFrame(expected))
    assert log.times.tolist() == [0, 2]
    assert read("state / a / b / a").other_columns.shape == (2, 0)


def test_other_columns_of_any_type():
    frame = pd.DataFrame(
        {"state": "a", "next_state": "a", 7: [[1], [2]], "flag": [True, False], "day": pd.Timestamp(0)}
    )
    assert read_log(frame).other_columns.dtypes.astype(str).to_dict() == dict.fromkeys(["7", "flag", "day"], "category")


@pytest.mark.parametrize(
    ("text", "options", "labels"),
    [
        ('"time","state" / 0,"low" / 1,NA / 2,"NA" / 3,"low"', {}, ("low", "NA")),
        ('"time","state" / 0,"low" / 1,NA / 2,"high" / 3,"low"', {}, ("high", "low")),
        ("time,state / 0,1 / 1,NA / 2,2 / 3,1", {}, ("1", "2")),
        ("time,state / 0,1 / 1,NULL / 2,2 / 3,1", {}, ("1", "2")),
        ("time,state / 0,1 / 1,NA / 2,2 / 3,1", {"missing": ""}, ("1", "2", "NA")),
        ("time,state / 0,1 / 1,None / 2,2 / 3,1", {}, ("1", "2", "None")),
        ("time,state / 0,EU / 1,-99 / 2,NA / 3,EU", {"missing": [-99]}, ("EU", "NA")),
    ],
)
def test_marks_for_a_missing_value(read, text, options, labels):
    assert read(text, **options).task.state_labels == labels


def test_na_among_words_is_a_label_with_a_caution(read):
    log = read("state / EU / NA / EU")
    assert log.task.state_labels == ("EU", "NA")
    assert "--missing" in log.account.cautions[0]


def test_a_no_break_space_does_not_split_an_episode(read):
    log = read("episode,time,state / Ann Lee,0,a / Ann\xa0Lee,1,b / Ann Lee,2,a")
    assert (len(log.dataset), log.account.episodes) == (2, 1)
    assert "plain space" in str(log.account)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (f"{HEAD} / k,0,a,x,1 / k,1,a,x,1 / k,2,a,x,1", {"horizon": 2}, "line 4: episode 'k' has more steps"),
        (HEAD, {"horizon": 0}, "horizon must be"),
        (HEAD, {"blank_reward": "nan"}, "must be 'drop' or a number"),
        (HEAD, {"period": 0}, "must be 'visit' or a number above 0"),
        (HEAD, {"last_rows": "yes"}, "must be 'ended'"),
        (HEAD, {"reward": ["a", "b"]}, "takes one column"),
        ("state,next_state,w / a,b,1 / a,b,-1", {"weight": "w"}, "line 3: -1 in column 'w' is not a weight"),
        ("state,next_state,w / a,b,1 / a,b,", {"weight": "w"}, "line 3: nan in column 'w'"),
        ("state,next_state,w / a,a,1e30", {"weight": "w"}, "once its tallies are counted; the limit"),
        ("state,next_state,propensity / a,b,0", {}, "line 2: 0 in column 'propensity'"),
        ("a,b,c,d / 1,2,3,4", {"wide": True, "state": ["a,b", "c"]}, "--state does not fit"),
    ],
)
def test_bad_options_and_values_get_one_line(read, text, options, message):
    with pytest.raises(ValueError, match=message):
        read(text, **options)


def test_click_logs(shared_data):
    names = {"state": "position", "action": "item_id", "reward": "click", "propensity": "propensity_score"}
    data = read_log(shared_data / "obd_men_bts.csv", horizon=1, **names).dataset
    assert (len(data), data.n_episodes, data.terminated.all()) == (10_000, 10_000, True)
    assert np.mean(data.rewards / 34 / data.propensities) == pytest.approx(0.003009, abs=1e-6)
