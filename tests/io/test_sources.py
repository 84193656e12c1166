"""Several files, folders, standard input, packed files and binary formats."""

import gzip
import io
import zipfile

import pandas as pd
import pyarrow
import pyarrow.parquet
import pytest

from itl_gym.cli import main
from itl_gym.io.logs import read_log

FRAME = pd.DataFrame({"episode": ["007", "007", "7", "7"], "time": [0, 1, 0, 1], "state": list("abba")})
STEPS = ["b none a cut", "a none b cut"]


def test_an_episode_may_span_files_of_different_formats(tmp_path, steps):
    FRAME[::2].to_csv(first := tmp_path / "a.csv.gz", sep=";", index=False)
    FRAME[1::2].to_parquet(second := tmp_path / "b.parquet", index=False)
    (tmp_path / "_SUCCESS").touch()
    assert steps(read_log([second, first])) == steps(read_log(tmp_path)) == STEPS


@pytest.mark.parametrize("column", ["episode", "time", "state"])
def test_folders_stand_for_columns(tmp_path, steps, column):
    FRAME.to_parquet(tmp_path / "log", partition_cols=[column], index=False)
    assert steps(read_log(tmp_path / "log")) == STEPS


def test_files_may_be_episodes_and_are_named_in_the_account(write, steps):
    paths = [write("state,action / a,x / b,x", "1.csv"), write("action,state / x,c / ,d", "2.csv")]
    with pytest.raises(ValueError, match="'file' if each file is one"):
        read_log(paths)
    log = read_log(paths, episode="file", time="")
    assert steps(log) == ["a x b cut", "c x d cut"]
    assert log.account.dropped[["file", "line"]].to_numpy().tolist() == [[str(paths[0]), 3]]


def test_files_that_disagree_are_named(write):
    first = write("episode,time,state,reward / 1,0,a,1", "1.csv")
    with pytest.raises(ValueError, match=r"only one of .*1\.csv and .*2\.csv has the column 'reward'"):
        read_log([first, write("episode,time,state / 1,1,a", "2.csv")])
    with pytest.raises(ValueError, match=r"3\.csv, line 2: 'much'"):
        read_log([first, write("episode,time,state,reward / 1,1,a,much", "3.csv")])


def test_standard_input_keeps_its_other_columns(monkeypatch, steps):
    text = FRAME.assign(age=[1, 2, 3, 4]).to_csv(index=False)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode("utf-16"))))
    assert steps(log := read_log("-")) == STEPS
    assert log.other_columns["age"].tolist() == [3, 1]


def test_the_command_takes_several_files_and_never_writes_among_them(write, tmp_path, capsys):
    paths = [str(write("id,y1,y2,n / 1,a,b,3", name)) for name in ("1.csv", "dropped.csv")]

    def fit(*arguments):
        with pytest.raises(SystemExit):
            main(["fit", *arguments, "--wide", "--state", "y1", "--state", "y2", "--weight", "n"])
        return "".join(capsys.readouterr())

    assert "would overwrite the input" in fit(*paths, "--out", str(tmp_path))
    assert "would become part of the input" in fit(str(tmp_path), "--out", str(tmp_path / "out"))
    assert "6 transitions in 6 episodes" in fit(*paths, "--out", str(tmp_path / "out"))


def test_large_whole_labels_beside_a_gap_stay_apart(tmp_path):
    labels = [2**60 + 1, 2**60 + 2, None]
    pyarrow.parquet.write_table(pyarrow.table({"state": labels}), tmp_path / "log.parquet")
    (tmp_path / "log.jsonl").write_text("".join(f'{{"state": {label or "null"}}}\n' for label in labels))
    for name in ("log.parquet", "log.jsonl"):
        assert read_log(tmp_path / name).task.state_labels == tuple(map(str, labels[:2]))


def test_a_named_range_index_is_a_column_in_parquet(tmp_path, steps):
    pd.DataFrame({"state": ["b", "a"]}, pd.RangeIndex(1, -1, -1, name="time")).to_parquet(tmp_path / "log.parquet")
    assert steps(read_log(tmp_path / "log.parquet")) == ["a none b cut"]


def test_merged_cells_fill_their_rows(tmp_path, steps):
    FRAME.set_index(["episode", "time"]).to_excel(tmp_path / "log.xlsx")
    assert steps(read_log(tmp_path / "log.xlsx")) == STEPS


def test_a_number_in_a_sheet_has_no_thousands_mark(tmp_path):
    pd.DataFrame({"state": "a", "next_state": "a", "reward": [1.194, "2,5"]}).to_excel(tmp_path / "log.xlsx")
    assert read_log(tmp_path / "log.xlsx").dataset.rewards.tolist() == [1.194, 2.5]


def test_unpacking_stops_at_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr("itl_gym.io.files.MAX_FILE_BYTES", 5000)
    monkeypatch.setattr("itl_gym.io.files.CHUNK_BYTES", 1000)
    text = b"state\n" + b"a" * 10**6
    (tmp_path / "log.csv.gz").write_bytes(gzip.compress(text)[:-20])  # reading to the end would find the damage
    with zipfile.ZipFile(tmp_path / "log.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("log.csv", text)
    for name in ("log.csv.gz", "log.zip"):
        with pytest.raises(ValueError, match="once unpacked; the limit is 5,000"):
            read_log(tmp_path / name)


@pytest.mark.parametrize("limit", ["MAX_ROWS", "MAX_TABLE_BYTES"])
def test_limits_apply_to_packed_columns(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(f"itl_gym.io.tables.{limit}", 3)
    FRAME.to_feather(tmp_path / "log.feather", compression="zstd")
    with pytest.raises(ValueError, match="the limit is 3"):
        read_log(tmp_path / "log.feather")


@pytest.mark.parametrize("suffix", ["csv.gz", "csv.bz2", "csv.xz", "csv.zst", "zip", "dta", "feather", "jsonl", "xls"])
def test_a_file_that_is_not_what_its_name_says(write, suffix):
    with pytest.raises(ValueError, match=rf"log\.{suffix}.* damaged"):
        read_log(write("state / a / b", f"log.{suffix}"))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("$81.11|($12.50)|$1,200.00|-$3", [81.11, -12.5, 1200, -3]),
        ("1.200,50 €|3,00 €|12,50- €", [1200.5, 3, -12.5]),
        ("CHF", "not a plain number"),
        ("$1|€2", "line 3: '€2'"),
        ("581|1.194|76", "line 3: '1.194' .* decimals or thousands"),
        ("581|1,194|76", "decimals or thousands"),
        ("581|1.194|0.125", [581, 1.194, 0.125]),
    ],
)
def test_money_and_thousands(read, cells, expected):
    text = "state\tnext_state\treward" + "".join(f" / a\ta\t{cell}" for cell in cells.split("|"))
    if isinstance(expected, list):
        assert read(text).dataset.rewards.tolist() == expected
    else:
        with pytest.raises(ValueError, match=expected):
            read(text)


def test_points_in_a_file_with_commas_are_decimals_unless_they_are_padded(read):
    assert read("state,next_state,reward / a,a,581 / a,a,1.194").dataset.rewards.tolist() == [581, 1.194]
    with pytest.raises(ValueError, match="decimals or thousands"):
        read("state,next_state,reward / a,a,581 / a,a,1.500")


def test_quotes_after_a_space_and_inside_a_cell(read):
    assert read('time, state / 0, "a, b" / 1, 5" pipe').task.state_labels == ('5" pipe', "a, b")
    with pytest.raises(ValueError, match="line 2: a quotation mark"):
        read('time,state / 0,"a / 1,b / 2,"c / 3,d')


def test_years_may_name_the_columns_of_a_sheet(tmp_path, steps):
    pd.DataFrame({2023: ["a"], 2024: ["b"]}).to_excel(tmp_path / "log.xlsx", index=False)
    assert steps(read_log(tmp_path / "log.xlsx", wide=True, state=["2023", "2024"])) == ["a none b cut"]


def test_lists_are_no_labels(write):
    with pytest.raises(ValueError, match=r"column 'state' of log\.jsonl holds lists"):
        read_log(write('{"state": [1, 2]} / {"state": [3, 4]}', "log.jsonl"))
