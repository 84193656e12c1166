"""A log saved in any format and spelling gives the transitions of the clean one, or a message that names the cause."""

import csv

import numpy as np
import pandas as pd
import pyarrow
import pytest

from itl_gym.io.logs import read_log

STATES = ["très bas", "007", "7", "a, b", 'say "hi"', "x;y", "None"]
DATES = ["%Y-%m-%d", "%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M:%S UTC", "%Y/%m/%d", "%Y%m%d", "%d %b %Y", "%B %d, %Y"]
DATES += ["%d-%b-%y", "%G-W%V-%u", "%d%b%Y", "%y/%m/%d", "%y%m%d"]
UNCLEAR_DATES = ["%d/%m/%Y", "%m/%d/%Y %I:%M %p", "%d.%m.%y", "%m-%d-%y", "%d%m%Y", "%m%d%Y", "%d%m%y"]
MONTHS = ["%m.%Y", "%m/%Y", "%Y-%m", "%Y%m", "%m%Y", "%b %Y", "%Y.%m"]
SWAP = str.maketrans(",.", ".,")
NUMBERS = [
    str,
    "{:,.2f}".format,
    "{:,.0f}".format,
    "{:e}".format,
    lambda x: f"{x:,.2f}".translate(SWAP),
    lambda x: f"{x:,.0f}".translate(SWAP),
    lambda x: f"{x:,.1f} €".replace(",", "\u202f").replace(".", ","),
    lambda x: f"(${-x:,.2f})" if x < 0 else f"${x:,.2f}",
    lambda x: f"{-x:.0f}-" if x < 0 else f"{x:.0f}",
]
TEXT = ["csv", "tsv", "csv.gz", "csv.bz2", "csv.xz", "csv.zst", "zip"]
WRITERS = {
    "parquet": lambda frame, path: frame.to_parquet(path, index=False),
    "feather": lambda frame, path: frame.reset_index(drop=True).to_feather(path),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True, date_format="iso"),
    "jsonl.gz": lambda frame, path: frame.to_json(path, orient="records", lines=True, date_format="iso"),
    "dta": lambda frame, path: frame.to_stata(path, write_index=False, version=118),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False, startrow=2),
}


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def clean_log(rng, freq):
    calendar = pd.date_range(pd.Timestamp("2009") + pd.Timedelta(days=rng.integers(6000)), periods=40, freq=freq)
    starts = rng.integers(25, size=rng.integers(1, 6))
    rows = [(f"0{e}", day) for e, start in enumerate(starts) for day in calendar[start : start + rng.integers(4, 15)]]
    frame = pd.DataFrame(rows, columns=["episode", "time"])
    size = len(frame)
    rewards = rng.integers(-3000, 3000, size).astype(float)
    rewards[:4] = 581, 1194, -2023, 2999  # without them, 1.194 in a file with commas could only be a fraction
    return frame.assign(state=rng.choice(STATES, size), action=rng.choice(["go", "stop"], size), reward=rewards)


def save(rng, frame, path, suffix):
    if suffix in WRITERS:
        return WRITERS[suffix](frame, path)
    style = {"sep": pick(rng, ",;\t|"), "encoding": pick(rng, ["utf-8", "utf-8-sig", "utf-16"]), "index": False}
    style |= {
        "quoting": pick(rng, [csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        "lineterminator": pick(rng, ["\n", "\r\n", "\r"]),
    }
    if suffix in ("csv.bz2", "csv.xz"):  # Python writes no byte-order mark into these
        style["encoding"] = "utf-8"
    if suffix != "csv.zst":
        return frame.to_csv(path, **style)
    with pyarrow.output_stream(path, compression="zstd") as stream:
        return stream.write(frame.to_csv(**style).encode(style["encoding"]))


@pytest.mark.parametrize("seed", range(120))
def test_any_spelling_gives_the_same_steps_or_names_the_option_that_does(tmp_path, steps, seed):
    rng = np.random.default_rng(seed)
    frame = clean_log(rng, freq := pick(rng, ["D", "7D", "MS"]))
    expected = steps(read_log(frame))
    assert len(expected) == len(frame) - frame["episode"].nunique()

    dates, number = pick(rng, [None, *DATES, *UNCLEAR_DATES, *MONTHS * (freq == "MS")]), pick(rng, [None, *NUMBERS])
    frame["time"] = frame["time"].dt.strftime(dates) if dates else frame["time"]
    frame["reward"] = frame["reward"].map(number) if number else frame["reward"]
    frame = frame.sample(frac=1, random_state=seed) if rng.random() < 0.5 else frame
    frame = frame[rng.permutation(frame.columns)].rename(columns=pick(rng, [str, str.title, str.upper]))
    suffix, cuts = pick(rng, [*TEXT, *WRITERS]), pick(rng, [[0, None], [0, 2, None]])
    paths = [tmp_path / f"{part}.{suffix}" for part in range(len(cuts) - 1)]
    for part, path in enumerate(paths):
        save(rng, frame[cuts[part] : cuts[part + 1]], path, suffix)

    answers = {"--time-format": {"time_format": dates}, "--decimal": {"decimal": "," if number is NUMBERS[5] else "."}}
    options = {}
    for _ in answers:
        try:
            read_log(paths, **options)
        except ValueError as error:
            (asked,) = (option for option in answers if option in str(error))
            assert asked == "--decimal" or dates not in DATES[:7]
            options |= answers[asked]
    assert steps(read_log(pick(rng, [paths, tmp_path]), **options)) == expected
