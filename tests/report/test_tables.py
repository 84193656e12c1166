import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console

from itl_gym.report.tables import Estimate, html_table, number, percent, terminal_table


def printed(frame, **options):
    console = Console(file=io.StringIO(), width=200)
    console.print(terminal_table(frame, **options))
    return console.file.getvalue()


@pytest.mark.parametrize(
    ("value", "text"),
    [(0.0, "0"), (-0.0, "0"), (1234567.8, "1,234,568"), (0.99999, "1.000"), (-3e-9, "-3e-09"), (-np.inf, "-∞")],
)
def test_numbers(value, text):
    assert number(value) == text


@given(st.floats(1e-4, 1e11))
def test_a_number_keeps_four_digits(value):
    assert float(number(value).replace(",", "")) == pytest.approx(value, rel=5e-4)


@pytest.mark.parametrize(
    ("estimate", "text"),
    [
        (Estimate(112.34, 110.2, 114.48), "112.3 ± 2.1"),
        (Estimate(1158.84, 1158.06, 1159.62), "1,158.8 ± 0.8"),
        (Estimate(1, 0.5, 3), "1.0 [0.5, 3.0]"),
        (Estimate(2, 2, 2), "2.000"),
        (Estimate(2, -np.inf, np.inf), "2.000"),
    ],
)
def test_estimates(estimate, text):
    assert str(estimate) == text


def test_text_is_never_markup():
    frame = pd.DataFrame({"[bold]<b>": ["[/red] :smile: <script>", "\x1b[2J"]})
    text = printed(frame, title="[/title]", caption="[/caption]")
    for literal in ("[bold]<b>", "[/red] :smile: <script>", "[/title]", "\\x1b[2J"):
        assert literal in text
    page = html_table(frame, caption="<i>")
    assert "&lt;script&gt;" in page
    assert not any(tag in page for tag in ("<script>", "<b>", "<i>"))


def test_both_forms_show_the_same_cells():
    frame = pd.DataFrame({"size": [1000, 1000], "share": [0.25, np.nan], "ok": [True, False]})
    options = {"formats": {"share": percent}, "groups": 1}
    assert [line.split() for line in printed(frame, **options).splitlines()[2:]] == [
        ["1,000", "25%", "yes"],
        ["–", "no"],
    ]
    page = html_table(frame, **options)
    assert [page.count(f">{cell}<") for cell in ("1,000", "25%", "yes", "–", "no")] == [1] * 5
