import csv
import unicodedata

import pandas as pd
from hypothesis import example, given
from hypothesis import strategies as st

from itl_gym.io.csv_files import escape, unescape, write_csv
from itl_gym.io.logs import read_log

TRICKY = st.text("'=+-@1.e \t\r\n\",;|a", min_size=1, max_size=5)
ANY = st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1)


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    labels = ["=1+1", "@x", "+cmd", "-1+1", " =1", "-1", "+2.5e-3", "<script>", "'tis"]
    write_csv(pd.DataFrame({"=name": labels, "kind": pd.Categorical(labels), "value": -1.5}), tmp_path / "t.csv")
    header, *rows = csv.reader((tmp_path / "t.csv").read_text("utf-8").splitlines())
    assert header == ["'=name", "kind", "value"]
    assert rows == [[cell, cell, "-1.5"] for cell in ["'" + label for label in labels[:5]] + labels[5:]]


@given(TRICKY | ANY)
def test_the_escape_is_undone_exactly(text):
    assert unescape(escape(text)) == text


@given(st.lists((TRICKY | ANY).map(lambda text: unicodedata.normalize("NFC", text)), min_size=1, unique=True))
@example(["a\rb", "'=1", "=1", " ", "a ", "a", "'", "NA", "Ã©"])
def test_any_label_comes_back_from_a_file(tmp_path_factory, labels):
    path = tmp_path_factory.getbasetemp() / "labels.csv"
    write_csv(pd.DataFrame({"time": range(len(labels)), "state": labels, "next_state": labels}), path)
    log = read_log(path)
    assert [log.task.state_name(state) for state in log.dataset.states] == labels
