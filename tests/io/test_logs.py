"""What the rows of a log mean."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from itl_gym.core import Dataset, Task
from itl_gym.io.csv_files import write_csv
from itl_gym.io.logs import dataset_frame, read_log

HEAD = "episode,time,state,action"


def dropped(log):
    return list(log.account.dropped.itertuples(index=False, name=None))


def test_one_step_is_one_transition(read, steps):
    assert steps(read(f"{HEAD} / 1,0,s0,go / 1,1,s1,")) == ["s0 go s1 cut"]


def test_no_transition_crosses_episodes_whatever_the_order_of_rows(read, steps):
    log = read(f"{HEAD} / 2,10,d,x / 1,1,b,x / 2,9,c,y / 1,0,a,x")
    assert steps(log) == ["a x b cut", "c y d cut"]
    assert log.task.initial.tolist() == [0.5, 0, 0.5, 0]
    assert [line for line, _ in dropped(log)] == [2, 3]


def test_a_missing_state_breaks_the_chain_and_is_reported(read, steps):
    log = read(f"{HEAD} / 1,0,a,x / 1,1,b,x / 1,2,,x / 1,3,a,x / 1,4,a,")
    assert steps(log) == ["a x b cut", "a x a cut"]
    assert dropped(log) == [(3, "no next state"), (4, "no state")]
    assert (log.account.rows_read, log.account.transitions, log.account.final_rows) == (5, 2, 1)


def test_a_row_with_no_action_still_shows_where_the_step_before_led(read, steps):
    log = read(f"{HEAD} / 1,0,a,x / 1,1,b, / 1,2,c,x / 1,3,d,")
    assert steps(log) == ["a x b cut", "c x d cut"]
    assert log.account.reasons == {"no action": 1}


def test_labels_stay_as_typed_in_natural_order(read):
    states = ["s10", "NA", "10", "007", "None", "7", "s2", "-1", "2.5"]
    log = read(HEAD + "".join(f" / 1,{t},{state},{[0, 2, 3][t % 3]}" for t, state in enumerate(states)))
    assert log.task.state_labels == ("-1", "2.5", "007", "7", "10", "NA", "None", "s2", "s10")
    assert log.task.action_labels == ("0", "2", "3")
    assert log.task.coordinates is None
    assert "'007' and '7' are different states" in str(log.account)
    assert "'007' and '7'" in log.account.cautions[-1]


def test_episode_and_state_span_columns(read, steps):
    text = "site,id,time,x,y,action / A,1,0,10,1,n / A,1,1,2,1,n / B,1,0,2,1,s / B,1,1,2,0,"
    log = read(text, episode=["site", "id"], state=["x", "y"], terminal=[(2, 0)])
    assert steps(log) == ["10|1 n 2|1 cut", "2|1 s 2|0 end"]
    assert log.task.coordinates.tolist() == [[2, 0], [2, 1], [10, 1]]


def test_joined_labels_never_collide(read):
    log = read("time,x,y / 0,a|b,c / 1,a,b|c", state=["x", "y"])
    assert log.task.n_states == 2


@pytest.mark.parametrize(
    ("rows", "options", "expected"),
    [
        ("1,0,a,x,0,0 / 1,1,b,y,1,1", {}, ["a x b 0", "b y b 1 end"]),
        ("1,0,a,x,,0 / 1,1,b,y,1,1", {}, ["a x b 0", "b y b 1 end"]),
        ("1,0,a,x,2,0 / 1,1,b,,1,1", {}, ["a x b 3 end"]),
        ("1,0,a,x,,0 / 1,1,b,,1,1", {}, ["a x b 1 end"]),
        ("1,0,a,x,2,1 / 1,1,b,,,0", {}, ["a x b 2 end"]),
        ("1,0,a,x,2,0 / 1,1,,,1,1", {}, ["a x a 3 end"]),
        ("1,0,a,x,2,0 / 1,1,b,x,1,0", {"terminal": "b"}, ["a x b 3 end"]),
        ("1,0,a,x,2,0 / 1,1,b,,1,0", {}, ["a x b 3 cut"]),
        ("1,0,a,x,2,0 / 1,1,b,x,1,0", {}, ["a x b 2 cut"]),
        ("1,0,a,x,,0 / 1,1,b,x,5,0 / 1,2,c,,7,1", {}, ["a x b 5", "b x c 7 end"]),
    ],
)
def test_the_last_row_keeps_its_ending_and_reward(read, steps, rows, options, expected):
    assert steps(read(f"{HEAD},reward,done / {rows}", terminated="done", **options)) == expected


def test_an_ending_without_a_next_state_is_counted_into_the_sink(read):
    log = read(f"{HEAD},reward,terminated / 1,0,s0,x,1,true")
    assert log.dataset.counts(log.task).toarray().tolist() == [[0, 1]]


def test_a_state_only_ever_entered_by_endings_is_terminal(read):
    log = read("state,action,next_state,terminated / a,x,b,0 / b,x,c,1 / a,x,b,1")
    assert log.task.terminal.tolist() == [False, False, True]
    assert log.account.episodes == 2


def test_a_lost_reward_is_reported_and_losing_all_is_refused(read):
    assert "reward on 1 dropped row was left out" in str(read(f"{HEAD},reward / 1,0,a,x,2 / 1,1,b,x,1").account)
    with pytest.raises(ValueError, match="line 3: every reward is on a last row"):
        read(f"{HEAD},reward / 1,0,a,x,0 / 1,1,b,x,1")


def test_padding_after_the_end_is_dropped_with_its_labels(read, steps):
    log = read(f"{HEAD} / 1,0,a,x / 1,1,dead,- / 1,2,pad,- / 2,0,a,x / 2,1,a,", terminal=["dead"])
    assert steps(log) == ["a x dead end", "a x a cut"]
    assert dropped(log) == [(4, "after the end of its episode")]
    assert (log.task.state_labels, log.task.action_labels) == (("a", "dead"), ("x",))


def test_flags_tell_episodes_apart_when_no_column_does(read, steps):
    log = read("state,action,terminated,truncated / a,x,0,0 / b,x,1,0 / a,x,0,0 / c,x,0,1 / b,x,0,0 / a,,0,0")
    assert steps(log) == ["a x b", "b x b end", "a x c cut", "b x a cut"]


def test_a_next_state_saved_as_a_float_is_the_same_state(read):
    log = read(f"{HEAD},next_state / 1,0,1,x,2.0 / 1,1,2,x,1.0 / 1,2,1,x,")
    assert log.task.state_labels == ("1", "2")
    assert dropped(log) == [(4, "no next state")]


def test_states_alone_give_a_transition_model(read, steps):
    log = read("state / a / b /  / a / a")
    assert steps(log) == ["a none b cut", "a none a cut"]
    assert (log.has_actions, log.has_rewards) == (False, False)
    assert "no action column" in str(log.account)


def test_an_absence_that_could_be_an_oversight_must_be_stated(read, steps):
    text = "patient,month,state / p,2,a / q,1,b / p,1,c"
    with pytest.raises(ValueError, match=r"no column 'episode'.*'patient'"):
        read(text)
    with pytest.raises(ValueError, match=r"no column 'time'.*'month'"):
        read(text, episode="patient")
    assert steps(read(text, episode="patient", time="")) == ["a none c cut"]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (f"{HEAD} / 1,0,a,x / 2,0,a,x / 1,0,b,x", {}, "lines 2 and 4: duplicate time '0'"),
        (f"{HEAD} / 1,0,a,x", {"state": "stat"}, "no column 'stat'; the nearest are 'state'"),
        (f"{HEAD} / 1,0,a,x", {"reward": "reward"}, "no column 'reward'"),
        ("episode,time,state,actions / 1,0,a,x", {}, "no column 'action'; the nearest are 'actions'"),
        (f"{HEAD},state / 1,0,a,x,b", {}, "2 columns named 'state'"),
        (f"{HEAD} / 1,0,a,x / 1,1,dead,", {"terminal": ["Dead"]}, "'Dead' is not in log.csv; the nearest are 'dead'"),
        (f"{HEAD} / 1,0,a,x / ,1,b,x", {}, "line 3: .* gives no episode"),
        (f"{HEAD} / 1,0,a,x / 1,,b,x", {}, "line 3: .* gives no time"),
        (f"{HEAD} / 1,0,a,x / 2,0,b,x", {}, "no transition.*cut off"),
        (f"{HEAD},terminated / 1,0,a,x,maybe", {}, "line 2: 'maybe' .* neither true nor false"),
        (f"{HEAD},terminated / 1,0,a,x,1 / 1,1,b,x,1 / 2,0,a,x,0", {}, "line 2: .* set on every row"),
        (f"{HEAD},reward / 1,0,a,x, / 1,1,a,x,1 / 1,2,a,x, / 1,3,a,,", {}, "line 2: the reward is empty"),
        (f"{HEAD},reward / 1,0,a,x,inf / 1,1,a,x,1", {}, "line 2: 'inf' .* not a finite number"),
        (HEAD + "".join(f" / 1,{t},{t * 0.37:.2f},x" for t in range(30)), {}, "'state' .* looks continuous"),
        (HEAD, {"reward": "r", "rewards": "r.csv"}, "not both"),
    ],
)
def test_bad_logs_get_one_line(read, text, options, message):
    with pytest.raises(ValueError, match=message) as caught:
        read(text, **options)
    assert "\n" not in str(caught.value)


def test_a_long_chain_of_numbered_states_is_not_taken_for_continuous():
    assert read_log(pd.DataFrame({"state": np.arange(5000)})).task.n_states == 5000


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ("files.MAX_FILE_BYTES", "bytes .*; the limit is 1"),
        ("files.MAX_ROWS", "2 lines or more; the limit is 1"),
        ("logs.rows.MAX_STATES", "2 different labels; the limit is 1"),
        ("limits.MAX_PAIRS", "2 pairs .* the limit is 1"),
    ],
)
def test_input_past_a_limit_is_refused(read, monkeypatch, limit, message):
    monkeypatch.setattr(f"itl_gym.io.{limit}", 1)
    with pytest.raises(ValueError, match=message):
        read(f"{HEAD} / 1,0,a,x / 1,1,b,x")


ROW = st.tuples(st.sampled_from(["a", "b", "end", None]), st.sampled_from(["x", "y", None]))


@given(st.lists(st.lists(ROW, min_size=1, max_size=6), max_size=5), st.randoms())
def test_shuffled_rows_agree_with_a_plain_loop(steps, episodes, random):
    episodes = [[("a", "x"), ("end", None)], *episodes]
    expected = []
    for episode in episodes:
        for (state, action), (following, _) in itertools.pairwise(episode):
            if state == "end":
                break
            if state and action and following:
                expected.append(f"{state} {action} {following}" + " end" * (following == "end"))
    rows = [(e, t, *row) for e, episode in enumerate(episodes) for t, row in enumerate(episode)]
    random.shuffle(rows)
    log = read_log(pd.DataFrame(rows, columns=HEAD.split(",")), terminal=["end"])
    assert [step.removesuffix(" cut") for step in steps(log)] == expected
    finals = sum(
        bool(state and action and following) and state != "end" and "end" not in [s for s, _ in episode[:t]]
        for episode in episodes
        for t, ((state, action), (following, then)) in enumerate(itertools.pairwise(episode))
        if following == "end" or (then is None and t == len(episode) - 2)
    )
    assert (log.account.rows_read, log.account.final_rows) == (len(rows), finals)


def test_a_dataset_comes_back_from_its_table(tmp_path):
    data = Dataset.from_arrays(
        [0, 1, 0, 1, 1],
        [1, 0, 0, 1, 0],
        [1, 2, 1, 1, 1],
        rewards=[0.1, -1 / 3, 0, 1e-300, 2],
        terminated=[0, 1, 0, 0, 1],
        truncated=[0, 0, 0, 1, 1],
    )
    task = Task(3, 2, state_labels=["=1+1", "NA", "z, z"], action_labels=["-1", "007"])
    write_csv(frame := dataset_frame(data, task), tmp_path / "log.csv")
    for source in (frame, tmp_path / "log.csv"):
        log = read_log(source)
        assert (log.task.state_labels, log.task.action_labels) == (task.state_labels, task.action_labels)
        for name, column in vars(data).items():
            if column is None:
                continue
            np.testing.assert_allclose(getattr(log.dataset, name), column, rtol=1e-15)


def test_bus_engines(shared_data):
    options = {"episode": "bus_id", "time": "month", "action": "replace"}
    log = read_log(shared_data / "rust_bus.csv", rewards=shared_data / "rust_bus_rewards.csv", **options)
    account, data = log.account, log.dataset
    assert (account.rows_read, account.episodes, account.transitions, log.task.n_states) == (15568, 162, 15406, 78)
    assert data.next_states[data.actions == 1].tolist() == [0] * 124
    assert data.counts(log.task).toarray()[0, :3].tolist() == [283, 185, 11]
    assert log.task.rewards.pair[1].tolist() == [-0.002293, -10.075]
    with pytest.raises(ValueError, match="looks continuous"):
        read_log(shared_data / "rust_bus.csv", state="mileage", **options)


@pytest.mark.parametrize("terminal", [(), [127]])
def test_mouse_maze(shared_data, terminal):
    path = shared_data / "mouse_maze.csv"
    log = read_log(path, episode=["session", "bout"], time="step", state="node", terminal=terminal)
    account, data = log.account, log.dataset
    assert (account.rows_read, account.episodes, account.transitions, log.task.n_states) == (9594, 116, 9478, 128)
    back = np.where(data.states == 0, 127, (data.states - 1) // 2)
    assert (data.next_states == np.where(data.actions == 0, back, 2 * data.states + data.actions)).all()
    assert np.count_nonzero(data.visits(log.task)) == 253
    assert data.rewards.sum() == pd.read_csv(path)["reward"].sum()
    assert data.terminated.sum() == np.sum(data.next_states == 127) == 116


def test_a_short_extract_does_not_overcount_endings():
    """Of 400 customers a quarter leave each month, for two months."""
    first = pd.DataFrame({"episode": range(400), "time": 0, "terminated": np.arange(400) < 100})
    second = pd.DataFrame({"episode": range(100, 400), "time": 1, "terminated": np.arange(300) < 75})
    log = read_log(pd.concat([first, second]).assign(state="customer", action="bill"))
    assert log.dataset.terminated.mean() == 0.25
    assert sorted(log.account.reasons.values()) == [75, 225]


def test_blank_actions_are_refused_or_put_beside_the_verdict():
    log = pd.DataFrame({"episode": 1, "time": range(100), "state": "s"})
    with pytest.raises(ValueError, match="the action is empty, as it is on most rows"):
        read_log(log.assign(action=["call", None, None, None] * 25))
    (caution,) = read_log(log.assign(action=[None, "call", "call", "call"] * 25)).account.cautions
    assert caution.startswith("25% of the rows have no action")


def test_a_forgotten_flag_is_pointed_out():
    log = pd.DataFrame({"episode": 1, "time": [0, 1], "state": "s", "action": "a", "Churned": ["no", "yes"]})
    assert read_log(log).account.cautions[0].startswith("No episode ends")
    assert not read_log(log, terminated="Churned").account.cautions
    with pytest.raises(ValueError, match="is a column, not a state"):
        read_log(log, terminal=["Churned"])
