"""The order of rows: spellings of time, ties, and skipped periods."""

import datetime

import numpy as np
import pandas as pd
import pytest

from itl_gym.io.logs import read_log

IN_ORDER = ["a none b", "b none c", "c none d cut"]


def timed(times, order=range(4)):
    times = times.split("|")
    return "time;state" + "".join(f" / {times[row]};{'abcd'[row]}" for row in order)


PLAIN = [
    "2023-W51|2023-W52|2024-W01|2024-W02",
    "2023-W52-6|2023-W52-7|2024-W01-1|2024-W01-2",
    "2023Q3|2023Q4|2024Q1|2024Q2",
    "Q3 2023|Q4 2023|Q1 2024|Q2 2024",
    "2023-12-30 00:00:00 UTC|2023-12-31 00:00:00 UTC|2024-01-01 00:00:00 UTC|2024-01-02 00:00:00 UTC",
    "20231230|20231231|20240101|20240102",
    "202311|202312|202401|202402",
    "11/2023|12/2023|1/2024|2/2024",
    "Nov 2023|December 2023|Jan 2024|Feb 2024",
    "30DEC2023:10:00:00|31DEC2023:10:00:00|01JAN2024:10:00:00|02JAN2024:10:00:00",
    "12/31/2023 10:00 PM|12/31/2023 11:00 PM|1/1/2024|1/1/2024 1:00 AM",
    "30/12/23|31/12/23|01/01/24|02/01/24",
    "23:00:00|24:00:00|25:00:00|26:00:00",
    "0 days 23:00:00|1 days 00:00:00|1 days 01:00:00|1 days 02:00:00",
    "-0,5|0|0,5|1",
    "45290|45291|45292|45293",
]


@pytest.mark.parametrize("times", PLAIN)
@pytest.mark.parametrize("order", [range(4), [2, 0, 3, 1]])
def test_times_are_read_in_any_order_of_rows(read, steps, times, order):
    log = read(timed(times, order))
    assert steps(log) == IN_ORDER
    assert not log.account.cautions


@pytest.mark.parametrize(
    "times",
    [
        "11.2023|12.2023|01.2024|02.2024",
        "2023.9|2023.10|2023.11|2023.12",
        "30122023|31122023|1012024|2012024",
        "1.8|1.9|1.10|1.11",
        "112023|122023|12024|22024",
    ],
)
def test_dates_that_look_like_numbers_keep_their_order(read, steps, times):
    assert steps(read(timed(times))) == IN_ORDER


@pytest.mark.parametrize(
    "times",
    [
        "24/01/30|24/01/31|24/02/01|24/02/02",
        "23/11/01|23/12/01|24/01/01|24/02/01",
        "301223|311223|010124|020124",
        "22:00|23:00|00:00|01:00",
        "10:00 PM|11:00 PM|12:00 AM|1:00 AM",
        "11|12|1|2",
        "2200|2300|0000|0100",
    ],
)
def test_rows_that_may_be_in_order_are_not_moved_without_asking(read, steps, times):
    try:
        assert steps(read(timed(times))) == IN_ORDER
    except ValueError as error:
        assert "--time-format" in str(error)
        assert steps(read(timed(times), time="")) == IN_ORDER


def test_a_format_settles_the_order(read, steps):
    assert steps(read(timed("24/01/30|24/01/31|24/02/01|24/02/02"), time_format="%y/%m/%d")) == IN_ORDER
    assert steps(read(timed("1|2|11|12", [2, 3, 0, 1]), time_format="number", period="visit")) == IN_ORDER
    assert steps(read(timed("00:00|01:00|02:00|03:00", [2, 3, 0, 1]), time_format="%H:%M")) == IN_ORDER


DAYS = pd.Series(pd.date_range("2023-12-30", periods=4))
TYPED = {
    "date32": DAYS.astype("date32[pyarrow]"),
    "date": DAYS.dt.date,
    "zoned": DAYS.dt.tz_localize("Europe/Oslo"),
    "period": pd.Series(pd.period_range("2023-11", periods=4, freq="M")),
    "levels": pd.Series(pd.Categorical.from_codes(range(4), ["screen", "base", "mid", "end"], ordered=True)),
    "duration": DAYS - DAYS[0],
    "nanoseconds": pd.Series(2**60 + np.arange(4)),
}


@pytest.mark.parametrize("name", TYPED)
def test_typed_times(tmp_path, steps, name):
    frame = pd.DataFrame({"time": TYPED[name], "state": list("abcd")}).iloc[[2, 0, 3, 1]]
    frame.to_parquet(tmp_path / "log.parquet")
    assert steps(read_log(frame)) == steps(read_log(tmp_path / "log.parquet")) == IN_ORDER


def test_durations_of_a_day_or_more_in_a_sheet(tmp_path, steps):
    import openpyxl

    book = openpyxl.Workbook()
    book.active.append(["time", "state"])
    for state, time in zip("cadb", [24, datetime.time(0), 36, datetime.time(12)], strict=True):
        book.active.append([datetime.timedelta(hours=time) if isinstance(time, int) else time, state])
    book.save(tmp_path / "log.xlsx")
    assert steps(log := read_log(tmp_path / "log.xlsx")) == IN_ORDER
    assert log.times.tolist() == [0, 0.5, 1]


def test_an_exact_repeat_is_dropped_and_a_few_ties_keep_their_order(read, steps):
    log = read("episode,time,state / k,1,A / k,2,B / k,2,B / m,1,A / m,2,C / m,2,B")
    assert steps(log) == ["A none B cut", "A none C", "C none B cut"]
    assert log.account.dropped.to_numpy().tolist() == [[4, "an exact repeat of another row"]]
    assert "kept in the file's order (first: log.csv, lines 6 and 7)" in str(log.account)


def test_rows_that_differ_in_an_unused_column_are_no_repeat(read):
    assert len(read("episode,time,state,by / k,0,A,x / k,1,A,x / k,2,B,x / k,2,B,y / k,3,A,x").dataset) == 4


def test_a_coarse_time_is_refused_though_most_ties_are_repeats():
    with pytest.raises(ValueError, match="duplicate time"):
        read_log(pd.DataFrame({"episode": 1, "time": np.arange(30) // 10, "state": "a"}))


def test_steps_that_stand_alone_may_be_alike(read):
    assert len(read("time,state,next_state" + " / 1,a,b" * 3).dataset) == 3
    assert len(read("time,state,action,reward" + " / 1,a,x,1" * 3, horizon=1).dataset) == 3


def test_skipped_days_give_the_chance_for_one_day():
    rng = np.random.default_rng(0)
    flips = (rng.random((100, 200)) < 0.1).cumsum(axis=1) % 2
    days = (
        pd.DataFrame(flips).stack().rename_axis(["episode", "time"]).to_frame("state").sample(frac=0.4, random_state=0)
    )
    log, visits = read_log(days), read_log(days, period="visit")
    assert np.mean(log.dataset.states != log.dataset.next_states) == pytest.approx(0.1, abs=0.015)
    assert "cross skipped periods" in log.account.cautions[0]
    assert np.mean(visits.dataset.states != visits.dataset.next_states) > 0.17
    assert "for each visit" in visits.account.cautions[0]


@pytest.mark.parametrize("freq", ["D", "B", "W", "MS", "ME", "QE", "YS", "h"])
@pytest.mark.parametrize("form", [None, "%m/%d/%Y %H:%M"])
def test_only_the_step_across_a_missing_period_is_dropped(freq, form):
    times = pd.date_range("2023-03-14", periods=30, freq=freq, tz="Europe/Oslo").delete(20)
    log = read_log(pd.DataFrame({"time": times.strftime(form) if form else times, "state": "s"}))
    assert log.account.dropped["line"].tolist() == [19]
    assert log.stages.tolist() == [*range(19), *range(21, 29)]


def test_irregular_visits_and_schedules_count_each_visit():
    gaps = np.random.default_rng(0).geometric(1 / 30, 400)
    irregular = pd.DataFrame({"episode": np.arange(400) // 8, "time": gaps.cumsum()})
    schedule = pd.DataFrame(
        [(e, e + week) for e in range(50) for week in (0, 4, 8, 12, 24, 48)], columns=["episode", "time"]
    )
    for frame in (irregular, schedule):
        log = read_log(frame.assign(state="s"))
        assert len(log.dataset) == len(frame) - 50
        assert "for each visit" in log.account.cautions[0]
    assert len(read_log(schedule.assign(state="s"), period=4).dataset) == 150


def test_a_step_across_a_gap_does_not_reach_the_ending(read, steps):
    log = read("time,state,action,reward,terminated / 0,a,x,1,0 / 1,a,x,2,0 / 2,a,x,3,0 / 5,b,,,1")
    assert steps(log) == ["a x a 1", "a x a 2 cut"]
    assert log.unfinished.rewards.tolist() == [3]
