"""Putting rows in order of episode and time, where time is a number or a date in any usual spelling."""

import re
from itertools import product

import numpy as np
import pandas as pd

from itl_gym.core.arrays import Array
from itl_gym.io.cells import _NUMBERS, Table, numbers, spread, texts
from itl_gym.io.wording import counted, quoted

# Dates are matched with a space for each run of punctuation.
_PUNCTUATION = r"[-/., ]+"
_DAYS = (
    *("%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%Y %m %d", "%m %Y", ""),
    *("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%b %Y", "%B %Y", "%d%b%Y"),
)
_CLOCKS = ("", "%H:%M", "%H:%M:%S", "%H:%M:%S %f", "%I:%M %p", "%I:%M:%S %p")
_NO_TIME = "gives no time, so the row cannot be put in order"


def order_rows(table: Table, episodes: Array, column: str | None, time_format: str | None) -> tuple[Array, Array]:
    """Return the positions of the rows, by episode and then by time or else file order; and which are the latest."""
    if column is None:
        return np.argsort(episodes, kind="stable"), np.zeros(len(episodes), bool)
    table.check(column, table.frame[column].isna().to_numpy(), _NO_TIME)
    times, *others = _readings(table, column, time_format)
    order = _order(episodes, times)
    within, gaps = np.diff(episodes[order]) == 0, np.diff(times[order])
    if (twice := within & (gaps == 0)).any():
        first, second = order[twice.argmax() :][:2]
        raise ValueError(
            f"{table.place(first, second)}: duplicate time {quoted(table.frame[column].iloc[first])} in one"
            " episode; remove a row, or name every column that tells episodes apart"
        )
    for other in others:
        table.check(
            column,
            _order(episodes, other).argsort() != order.argsort(),
            "may have the day or the month first, which changes the order; write dates as 2024-01-31, or give"
            " the time format",
        )
    if within.any():
        usual = np.median(gaps[within])
        if (late := within & (gaps > 1.5 * usual)).any():
            place = table.place(order[late.argmax() + 1])
            table.notes.append(
                f"Time moves on by more than usual at {counted(int(late.sum()), 'row')} (first: {place})."
                " Rows that follow each other still count as one step."
            )
    return order, (times == times.max())[order]


def _order(episodes: Array, times: Array) -> Array:
    distinct, ranks = np.unique(times, return_inverse=True)
    return np.argsort(episodes * len(distinct) + ranks)


def _readings(table: Table, column: str, time_format: str | None) -> list[Array]:
    """Return the times as numbers, once for each way in which every one of them can be read."""
    cells = table.frame[column]
    if cells.dtype.kind in "iumM":
        return [cells.astype(np.int64).to_numpy()]
    first = str(cells.iloc[0]).strip()
    if not time_format and (cells.dtype.kind == "f" or any(re.fullmatch(_NUMBERS[m], first) for m in ".,")):
        times = numbers(table, column)
        table.check(column, np.isnan(times), _NO_TIME)
        return [times]

    if isinstance(cells.dtype, pd.StringDtype) and not time_format:
        dates = _dates(cells, "ISO8601") if re.match(r"[0-9]{4}-", first) else None
        if dates is not None and not dates.hasnans:  # the usual case, which may have no value twice
            return [dates.astype(np.int64).to_numpy()]
    codes, names = texts(table, column)
    table.check(column, codes < 0, _NO_TIME)
    if time_format:
        readings = [_dates(names, time_format)]
    else:
        readings = [_dates(names, "ISO8601")]
        if readings[0].hasnans:
            spaced = names.str.replace(_PUNCTUATION, " ", regex=True).str.strip()
            days = (*_DAYS, "%y %m %d") if "-" in first else _DAYS
            formats = [f"{day} {clock}".strip() for day, clock in product(days, _CLOCKS) if day or clock]
            readings += [_dates(spaced, form) for form in formats if not _dates(spaced[:1], form).hasnans]
    best = min(readings, key=lambda dates: np.sum(dates.isna()))
    table.check(
        column, spread(np.asarray(best.isna()), codes, True), "is not a number, nor a date spelled like the others"
    )
    return [dates.astype(np.int64).to_numpy()[codes] for dates in readings if not dates.hasnans]


def _dates(names: pd.Index | pd.Series, form: str) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(pd.to_datetime(names, format=form, errors="coerce", utc=True, cache=False))
