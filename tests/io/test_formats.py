"""One log, as people save it."""

import io
import unicodedata

import pandas as pd
import pytest

from itl_gym.io.logs import read_log

CLEAN = """episode,time,state,action,reward
007,2024-02-03,très bas,wait,1200.5
007,2024-03-01,high,treat,-0.25
007,2024-01-31,high,wait,2
7,2024-01-15,high,treat,0
7,2023-12-20,très bas,treat,0.5
"""
EXPECTED = ["très bas treat high 0.5 cut", "high wait très bas 2", "très bas wait high 1200.5 cut"]
HEADER, BODY = CLEAN.split("\n", 1)


def frame():
    return pd.read_csv(io.StringIO(CLEAN), dtype={"episode": str}, parse_dates=["time"])


SPELLINGS = {
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands points": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "thousands commas": CLEAN.replace("1200.5", '"1,200.5"'),
    "minus sign": CLEAN.replace("-0.25", "−0.25"),
    "header case": " Episode ,TIME,State , Action,Reward\n" + BODY,
    "spaces": CLEAN.replace(",", " , "),
    "split accent": CLEAN.replace("très", unicodedata.normalize("NFD", "très"), 1),
    "empty rows": HEADER + "\n\n" + BODY.replace("\n", "\n,,,,\n  \n"),
    "title": 'Visits, by state\n"Exported\ntoday";1\n\n' + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "trailing separators": HEADER + "\n" + BODY.replace("\n", ",,,\n"),
    "total": CLEAN + "Total,,,,1202.75\n",
    "two exports joined": CLEAN.replace("\n7,2024", f"\n{HEADER}\n7,2024"),
} | {
    form: frame().to_csv(index=False, date_format=form)
    for form in ("%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y %H:%M", "%Y/%m/%d", "%b %d, %Y", "%d-%b-%y", "%Y%m%d")
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_gives_the_same_steps(tmp_path, steps, name):
    text = SPELLINGS[name]
    (tmp_path / "log.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    assert steps(read_log(tmp_path / "log.csv")) == EXPECTED


def test_frames_parquet_and_sheets_give_the_same_steps(tmp_path, steps):
    frame().to_parquet(tmp_path / "log.parquet")
    with pd.ExcelWriter(tmp_path / "log.XLSX", engine="openpyxl") as book:
        pd.DataFrame({"About": ["Visits"]}).to_excel(book, sheet_name="cover")
        frame().to_excel(book, sheet_name="visits", index=False, startrow=2, startcol=1)
    indexed = frame().set_index(["episode", "time"]).astype({"state": "category"})
    for source in (frame(), indexed, tmp_path / "log.parquet", tmp_path / "log.XLSX"):
        assert steps(log := read_log(source)) == EXPECTED
    assert log.account.dropped["line"].tolist() == [5, 7]


def test_two_sheets_that_fit_need_a_choice(tmp_path):
    with pd.ExcelWriter(tmp_path / "log.xlsx") as book:
        frame().to_excel(book, sheet_name="all")
        frame()[:3].to_excel(book, sheet_name="some")
    with pytest.raises(ValueError, match="sheets 'all', 'some'"):
        read_log(tmp_path / "log.xlsx")
    assert len(read_log(tmp_path / "log.xlsx", sheet="some").dataset) == 2


def test_whole_floats_in_a_frame_are_whole_labels():
    log = read_log(pd.DataFrame({"state": [1.0, 2.5, 1.0], "action": [3, 4, None]}))
    assert (log.task.state_labels, log.task.action_labels) == (("1", "2.5"), ("3", "4"))


def test_line_numbers_are_those_of_the_file(read):
    log = read('Title /  / time,state,action / 0,"two / lines",x /  / 1,b, / 2,c,x')
    assert log.account.dropped["line"].tolist() == [7, 8]


def test_dates_are_refused_only_where_day_and_month_change_the_order(read, steps):
    assert steps(read("time,state / 01/03/2024,b / 01/02/2024,a")) == ["a none b cut"]
    unclear = "time,state / 01/02/2024,b / 02/01/2024,a"
    with pytest.raises(ValueError, match=r"line 2: '01/02/2024' .* day or the month first"):
        read(unclear)
    assert steps(read(unclear, time_format="%d/%m/%Y")) == ["a none b cut"]


def test_time_zones_are_compared_as_instants(read, steps):
    assert steps(read("time,state / 2024-01-01T10:00Z,b / 2024-01-01T11:00+02:00,a")) == ["a none b cut"]


def test_a_mark_that_may_be_for_thousands_needs_a_choice(read):
    text = "state;next_state;reward / a;b;1.200 / b;a;500"
    with pytest.raises(ValueError, match=r"line 2: '1\.200' .* decimals or thousands"):
        read(text)
    assert read(text, decimal=",").dataset.rewards.tolist() == [1200, 500]
    assert read(text, decimal=".").dataset.rewards.tolist() == [1.2, 500]
    assert read('state,next_state,reward / a,b,"1,200" / b,a,5', decimal=",").dataset.rewards.tolist() == [1.2, 5]


def test_other_encodings_can_be_named(write):
    path = write("state / низко / высоко", encoding="cp1251")
    assert read_log(path, encoding="cp1251").task.state_labels == ("высоко", "низко")
    with pytest.raises(ValueError, match="not utf-8 text"):
        read_log(path, encoding="utf-8")


def test_one_decimal_comma_settles_its_column(read):
    rows = "state\tnext_state\treward / 07\t7\t1.200 / 7\t07\t1 /  /  / 7\t7\t2,5"
    assert read(rows).dataset.rewards.tolist() == [1200, 1, 2.5]


@pytest.mark.parametrize("extra", [",5", ",5,6,7", ",,,5"])
@pytest.mark.parametrize("rows", [1, 149])
def test_a_row_with_too_many_cells_is_refused_anywhere(read, rows, extra):
    with pytest.raises(ValueError, match=f"line {rows + 2}: .* cells under 2 column names"):
        read("state,reward" + " / a,1" * rows + f" / a,1{extra} / a,1")


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("log.csv", b"", "is empty"),
        ("log.csv", b"\n \n", "is empty"),
        ("log.csv", HEADER.encode(), "no rows"),
        ("log.csv", CLEAN.encode()[:-14], "cut short"),
        ("log.csv", CLEAN.replace("high,wait", '"high,wait').encode(), "line 4: a quotation mark"),
        ("log.csv", CLEAN.encode("utf-16-le"), "NUL"),
        ("log.csv", CLEAN.replace("2024-03-01", "soon").encode(), "line 3: 'soon'"),
        ("log.csv", CLEAN.replace("-0.25", "#DIV/0!").encode(), "line 3: '#DIV/0!'"),
        ("log.parquet", frame().to_parquet()[:-20], "damaged"),
        ("log.xlsx", CLEAN.encode(), "not a workbook"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_get_one_line(tmp_path, name, data, message):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(ValueError, match=message) as caught:
        read_log(tmp_path / name)
    assert "\n" not in str(caught.value)


def test_a_missing_file_or_extra_is_named(tmp_path, write, monkeypatch):
    with pytest.raises(ValueError, match=r"cannot read .*absent\.csv"):
        read_log(tmp_path / "absent.csv")
    monkeypatch.setattr("itl_gym.io.limits.find_spec", lambda _: None)
    with pytest.raises(ValueError, match=r"pip install \"\.\[xlsx\]"):
        read_log(write("x", "log.xlsx"))
