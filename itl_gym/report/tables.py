"""The one path from a DataFrame to a table, in a terminal or on a page. Text is never read as markup."""

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from markupsafe import Markup
from rich import box
from rich.table import Table
from rich.text import Text

Formats: TypeAlias = Mapping[str, Callable[[Any], str]]

MISSING = "–"


class Estimate(NamedTuple):
    """A cell that holds a value and its interval."""

    mean: float
    low: float
    high: float

    def __str__(self) -> str:
        reach = (self.high - self.low) / 2
        if not 5e-5 * abs(self.mean) < reach < math.inf:
            return number(self.mean)
        # Two digits of the uncertainty, or one where it is small beside the mean.
        decimals = max(0, int(reach > 1e-3 * abs(self.mean)) - math.floor(math.log10(reach)))
        mean, low, high, half = (f"{value:z,.{decimals}f}" for value in (*self, reach))
        return f"{mean} ± {half}" if math.isclose(self.low + reach, self.mean) else f"{mean} [{low}, {high}]"


def number(value: float, digits: int = 4) -> str:
    """Return a number to so many significant digits, with an exponent only if it is tiny or huge."""
    if math.isnan(value):
        return MISSING
    if value == 0 or not 1e-4 <= abs(value) < 1e12:
        return f"{value:z.{min(digits, 2)}g}".replace("inf", "∞")
    magnitude = int(f"{value:.{digits - 1}e}".partition("e")[2])
    return f"{value:,.{max(0, digits - 1 - magnitude)}f}"


def percent(share: float) -> str:
    return f"{share:z.0%}"


def terminal_table(
    frame: pd.DataFrame,
    *,
    title: str | None = None,
    caption: str | None = None,
    formats: Formats | None = None,
    groups: int = 0,
) -> Table:
    """Return a frame, without its index, as a table for a rich console.

    Args:
        formats: For some columns, a function from a value to its text.
        groups: In this many leading columns, a value is shown only where it changes.
    """
    table = Table(
        title=title and Text(visible(title), style="bold"),
        caption=caption and Text(visible(caption), style="dim"),
        title_justify="left",
        caption_justify="left",
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
        collapse_padding=True,
    )
    for name, numeric in zip(frame.columns, _numeric(frame), strict=True):
        table.add_column(Text(visible(name)), justify="right" if numeric else "left", overflow="fold")
    for starts_group, cells in _rows(frame, formats or {}, groups):
        if starts_group:
            table.add_section()
        table.add_row(*map(Text, cells))
    return table


def html_table(
    frame: pd.DataFrame, *, caption: str | None = None, formats: Formats | None = None, groups: int = 0
) -> Markup:
    """Return the same table as `terminal_table`, as escaped HTML."""
    kinds = ["number" if numeric else "text" for numeric in _numeric(frame)]

    def row(tag: str, cells: list[str], starts_group: bool = False) -> Markup:
        cell = Markup('<{0} class="{1}">{2}</{0}>')
        inside = Markup().join(cell.format(tag, kind, text) for kind, text in zip(kinds, cells, strict=True))
        return Markup('<tr class="group">{}</tr>\n' if starts_group else "<tr>{}</tr>\n").format(inside)

    return Markup('<div class="table"><table>{}<thead>{}</thead><tbody>\n{}</tbody></table></div>').format(
        Markup("<caption>{}</caption>").format(caption) if caption else "",
        row("th", list(map(visible, frame.columns))),
        Markup().join(row("td", cells, starts) for starts, cells in _rows(frame, formats or {}, groups)),
    )


def visible(text: object) -> str:
    """Return text with its control characters spelled out, so that it cannot steer a terminal."""
    return "".join(mark if mark.isprintable() else repr(mark)[1:-1] for mark in str(text))


def _numeric(frame: pd.DataFrame) -> list[bool]:
    return [
        column.dtype.kind in "iuf" or any(isinstance(value, Estimate) for value in column)
        for _, column in frame.items()
    ]


def _rows(frame: pd.DataFrame, formats: Formats, groups: int) -> list[tuple[bool, list[str]]]:
    """Return each row's text, and whether it starts a new group."""
    rows: list[tuple[bool, list[str]]] = []
    above: list[str] = []
    for values in frame.itertuples(index=False, name=None):
        cells = [_cell(value, formats.get(name)) for name, value in zip(frame.columns, values, strict=True)]
        repeats = sum(cells[:width] == above[:width] for width in range(1, groups + 1))
        rows.append((bool(above) and repeats < groups, [""] * repeats + cells[repeats:]))
        above = cells
    return rows


def _cell(value: Any, format_: Callable[[Any], str] | None) -> str:
    if pd.isna(value) is True:
        return MISSING
    if format_ is not None:
        return visible(format_(value))
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return f"{value:,}"
    return number(float(value)) if isinstance(value, Real) else visible(value)
