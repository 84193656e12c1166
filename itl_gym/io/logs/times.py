"""Every way in which a column can be read as times: as numbers, dates, clock times or durations."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from itl_gym.core.arrays import Array
from itl_gym.io.cells import Table, as_text, numbers, spread, texts
from itl_gym.io.header import Request

NUMBER, CLOCK = "number", "clock"

_NO_TIME = "gives no time, so the row cannot be put in order"
_FIELD_ORDERS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%Y %m", "%m %Y", "%d %m %y", "%m %d %y", "%y %m %d")
_DATE_IN_DIGITS = r"\d{5,8}|\d\d?[.,]\d{4}|\d{4}[.,]\d\d?"
_TIME_OF_DAY = r"[ ,:]*\b(\d\d?:\d\d.*)$"


def read_times(table: Table, column: str, time_format: str | None) -> dict[str, Array]:
    """Return the times under each format that fits them all."""
    cells = table.frame[column]
    table.check(column, cells.isna().to_numpy(), _NO_TIME)
    if isinstance(cells.dtype, pd.CategoricalDtype) and cells.dtype.ordered and not time_format:
        return {"levels": cells.cat.codes.to_numpy(int)}
    if isinstance(cells.dtype, pd.PeriodDtype):
        return {"periods": cells.dt.start_time.to_numpy()}
    if cells.dtype.kind in "mM":
        return {"dates": _dates(cells) if cells.dtype.kind == "M" else cells.to_numpy("m8[ns]")}
    first, readings = as_text(cells.iloc[0]).strip(), {}
    is_number = re.fullmatch(r"[+−-]?(\d[\d,' ]*\.?|\d[\d.' ]*,|[.,])\d*([eE][+-]?\d+)?", first) and ", " not in first
    if time_format == NUMBER or (is_number and not time_format):
        may_be_date = not time_format and re.fullmatch(_DATE_IN_DIGITS, first)
        source = replace(table, request=Request()) if may_be_date else table  # a date's point is no thousands mark
        readings[NUMBER] = cells.to_numpy(np.int64) if cells.dtype.kind == "i" else numbers(source, column)
        table.check(column, np.isnan(readings[NUMBER]), _NO_TIME)
        is_dotted = (
            not time_format and "." in first and cells.dtype == "str" and cells.str.fullmatch(r"\d+\.\d\d?").all()
        )
        if is_dotted and cells.str.endswith(".9").any() and cells.str.endswith(".10").any():
            readings["two counters"] = cells.str.split(".", expand=True).astype(int).to_numpy() @ [100, 1]
        if not may_be_date:
            return readings
        if all(np.isnat(times).any() for times in _spellings(pd.Index(cells[:100].map(as_text), dtype="str")).values()):
            return readings
    if cells.dtype == "str" and not time_format and re.match(r"\d{4}-\d\d", first):
        parts = (cells[start : start + 2**18].str.removesuffix(" UTC") for start in range(0, len(cells), 2**18))
        if not np.isnat(dates := np.concatenate([_dates(part) for part in parts])).any():
            return {"ISO 8601": dates}  # the usual case, which may have no value twice

    codes, names = texts(table, column)
    tried = {time_format: _dates(names, time_format)} if time_format else _spellings(names.str.strip().str.upper())
    fitting = {form: times[codes] for form, times in tried.items() if not np.isnat(times).any()}
    if not (fitting or readings) or (codes < 0).any():
        best = min(map(np.isnat, tried.values()), key=np.sum)
        problem = "is not a number, nor a date spelled like the others; correct it, or give the --time-format"
        table.check(column, spread(best, codes, True), problem)
    if any("%Y" in form for form in fitting):  # 201011 is hardly the 20th of October 2011
        fitting = {form: times for form, times in fitting.items() if not form.endswith("%y")}
    return fitting | readings


def _spellings(names: pd.Index) -> dict[str, Array]:
    """Return the times under each format that suits the first of them, with NaT where it does not fit."""
    if re.match(r"\d{4}-?W\d", names[0]):
        weeks = names.str.replace(r"^(\d{4})-?W(\d\d?)$", r"\1-W\2-1", regex=True)
        return {"ISO weeks": _dates(weeks, "%G-W%V-%u")}
    if re.fullmatch(r"\d+ DAYS?.*|\d+:\d\d[:.\d]*", names[0]):
        spans = pd.to_timedelta(names.str.lower().str.replace(r"^(\d+:\d\d)$", r"\1:00", regex=True), errors="coerce")
        return {CLOCK if spans.max() < pd.Timedelta(days=1) else "durations": spans.to_numpy()}
    for quarter, month in enumerate(("JAN", "APR", "JUL", "OCT") if "Q" in names[0] else (), 1):
        names = names.str.replace(f"Q{quarter}", month)
    names = names.str.replace(r"(\d)T(\d)", r"\1 \2", regex=True)
    day_codes, days = pd.factorize(names.str.replace(_TIME_OF_DAY, "", regex=True))
    clock_codes, clocks = pd.factorize(names.str.replace(f"^.*?(?:{_TIME_OF_DAY}|$)", r"\1", regex=True))
    into_day = (_dates("1970-01-01 " + clocks, "mixed") - np.datetime64("1970-01-01"))[clock_codes]
    if not any(days):
        return {CLOCK: into_day}
    days = days.str.replace(r"([A-Z]{3})[A-Z]*", r" \1 ", regex=True).str.replace(r"[-/., ]+", " ", regex=True)
    days, month = days.str.strip(), "%b" if re.search("[A-Z]", days[0]) else "%m"
    forms = [form.replace("%m", month) for form in _FIELD_ORDERS]
    if days.str.isdigit().all():  # a spreadsheet drops a leading zero
        days = days.str.zfill(width := 8 if days.str.len().max() > 6 else 6 if days.str.len().max() == 6 else 0)
        forms = [form.replace(" ", "") for form in forms if 2 * form.count("%") + 2 * ("Y" in form) == width]
    tried = {form: _dates(days, form) for form in forms or ["%Y%m%d"]}
    for dates in tried.values():
        dates[(dates < np.datetime64("1700")) | (dates > np.datetime64("2200"))] = np.datetime64("NaT")
    return {form: dates[day_codes] + into_day for form, dates in tried.items()}


def _dates(cells: pd.Index | pd.Series, form: str = "ISO8601") -> Array:
    dates = pd.DatetimeIndex(pd.to_datetime(cells, format=form, errors="coerce", utc=True, cache=False))
    return dates.tz_localize(None).to_numpy(copy=True)


def as_floats(times: Array) -> Array:
    """Return numbers as they are, durations in days, and dates in days since 1970."""
    if times.dtype.kind not in "mM":
        return times.astype(float, copy=False)
    return (times - np.datetime64(0, "D") if times.dtype.kind == "M" else times) / np.timedelta64(1, "D")
