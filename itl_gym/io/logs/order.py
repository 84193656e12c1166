"""Putting rows in order of episode and time, and finding the ties and skipped periods among them."""

import numpy as np
import pandas as pd

from itl_gym.core.arrays import Array
from itl_gym.io.cells import Table
from itl_gym.io.logs.times import CLOCK, NUMBER, as_floats, read_times
from itl_gym.io.wording import counted, quoted

JITTER = 0.2
"""How far from a whole number of periods, in periods, a gap on a regular calendar may be."""

_FILE_ORDER = "--time '' to keep the file's order"


def order_rows(table: Table, episodes: Array, column: str, time_format: str | None) -> tuple[Array, Array]:
    """Return the positions of the rows by episode and time, and each row's time. Raises if the order is in doubt."""
    grouped = np.argsort(episodes, kind="stable")
    within = np.diff(episodes[grouped]) == 0
    readings = read_times(table, column, time_format)
    falls = {form: np.flatnonzero(within & (np.diff(times[grouped]) < 0)) for form, times in readings.items()}
    # A date is seldom meant as a plain number, or with a short year first: those are rivals only if rows must move.
    usual = [form for form in readings if form != NUMBER and not form.startswith("%y")]
    if any(not len(falls[form]) for form in usual):
        readings = {form: times for form, times in readings.items() if form in usual or not len(falls[form])}
    for form in [form for form in readings if usual and form.startswith("%y") and len(falls[form])]:
        if np.ptp(as_floats(readings[form])) > 3653:  # days of the month, read as years
            del readings[form]
    orders = {form: np.lexsort((times, episodes)) if len(falls[form]) else grouped for form, times in readings.items()}
    form, *rivals = readings
    for rival in rivals:
        table.check(
            column,
            orders[rival].argsort() != orders[form].argsort(),
            f"may have the day or the month first, or be spelled otherwise: {form!r} and {rival!r} both fit, and order"
            f" the rows differently; give the --time-format, such as '%d/%m/%Y' or 'number', or {_FILE_ORDER}",
        )
    if rivals and within.any():  # the order is the same, so take the most even calendar
        gaps = {form: as_floats(np.diff(times[orders[form]])[within]) for form, times in readings.items()}
        form = min(gaps, key=lambda form: round(gaps[form].std() / (gaps[form].mean() or 1), 1))
    if "%" in form:
        table.notes.append(f"Dates were read as {form!r}.")
    times, before, after = readings[form], grouped[falls[form]], grouped[falls[form] + 1]
    if len(after) and not time_format:
        is_cycle = form == NUMBER and times.min() in (0, 1) and times.max() >= 7 and 2 * len(after) < within.sum()
        if form == CLOCK or (is_cycle and (times[before] - times[after] == np.ptp(times)).all()):
            raise ValueError(
                f"{table.place(after[0])}: the time goes back to {quoted(table.frame[column].iloc[after[0]])}, as a"
                f" clock or a calendar does when it starts again; give {_FILE_ORDER}, or a --time-format such as"
                " '%H:%M' or 'number' to sort the rows"
            )
    return orders[form], times


def without_repeats(table: Table, column: str, order: Array, episodes: Array, times: Array) -> Array:
    """Return the order without exact repeats of a row. Other ties keep the file's order, unless most rows tie."""

    def ties(rows: Array) -> Array:
        same = (np.diff(episodes[rows]) == 0) & (np.diff(times[rows]) == 0)
        return np.append(same, False) | np.append(False, same)

    if not len(tied := order[ties(order)]):
        return order
    cells = pd.concat([table.frame.iloc[tied], table.others.iloc[tied]], axis=1, ignore_index=True).astype(str)
    kept = order[~np.isin(order, tied[cells.duplicated().to_numpy()])]
    left = kept[ties(kept)]
    if 2 * len(left) > len(kept) or 2 * len(kept) < len(order):
        raise ValueError(
            f"{table.place(*tied[:2])}: duplicate time {quoted(table.frame[column].iloc[tied[0]])} in one episode, as"
            f" on most rows; name every --episode column ('file' tells files apart), or give {_FILE_ORDER}"
        )
    if len(left):
        is_sorted = (np.diff(order) > 0)[np.diff(episodes[order]) == 0].all()
        (table.notes if is_sorted else table.cautions).append(
            f"{counted(len(left), 'row')} share their time with another of their episode, and were kept in the file's"
            f" order (first: {table.place(*left[:2])})."
        )
    return kept


def skipped_periods(table: Table, episodes: Array, times: Array, period: float | str | None) -> Array:
    """Return how many periods are skipped after each of some ordered rows. Irregular visits skip none."""
    skipped, gaps = np.zeros(len(times), np.int32), as_floats(np.diff(times))
    rows = np.flatnonzero((np.diff(episodes) == 0) & (gaps > 0))
    if not len(gaps := gaps[rows]) or (np.ptp(gaps) == 0 and not isinstance(period, float)):
        return skipped
    length = period if isinstance(period, float) else np.quantile(gaps, 0.125, method="lower")
    if not isinstance(period, float):
        length = gaps[np.abs(gaps / length - 1) <= JITTER].mean()
        if times.dtype.kind == "M" and abs(length - 1) < JITTER:
            gaps = _working_days(times, rows, gaps)
    if isinstance(period, float) or (period is None and _is_regular(gaps / length, episodes[rows])):
        skipped[rows] = np.clip(np.rint(gaps / length) - 1, 0, 10**6)
        if skipped.any():
            table.notes.append(f"The calendar has a period of {length:.3g}{' days' * (times.dtype.kind in 'mM')}.")
    elif np.abs(gaps / length - 1).max() > JITTER:
        table.cautions.append(
            "The time between rows varies, so the results are for each visit, and not for a set period. If one step"
            " has a set length, give it as --period."
        )
    return skipped


def _working_days(times: Array, rows: Array, gaps: Array) -> Array:
    """Return daily gaps without the weekend: a day or two of the week on which a fortnight or more has no row."""
    days = np.rint(as_floats(times - times[0])).astype(int)
    is_worked = np.bincount(days % 7, minlength=7) > 0
    if np.ptp(days) < 14 or is_worked.sum() not in (5, 6):
        return gaps
    return np.diff(days // 7 * is_worked.sum() + is_worked.cumsum()[days % 7])[rows]


def _is_regular(gaps: Array, episodes: Array) -> bool:
    """Whether gaps, in periods, are whole numbers of which 1 is the commonest, and not a schedule of visits."""
    whole = np.rint(gaps)
    single, long = np.sum(whole == 1), whole > 1
    if np.mean((np.abs(gaps - whole) <= JITTER) & (whole > 0)) < 0.9 or single < max(2, len(gaps) / 4):
        return False
    if long.mean() < 0.2:
        return True
    visits = pd.DataFrame({"visit": pd.Series(episodes).groupby(episodes).cumcount(), "gap": whole})
    alike, together = (visits.groupby(keys)["gap"].transform("size")[long] for keys in (["visit", "gap"], "visit"))
    is_schedule = np.mean((alike >= 3) & (alike > 0.7 * together)) > 0.5
    return not is_schedule and single >= max(visits["gap"][long].value_counts().max(), min(20, len(gaps) / 2))
