"""Columns as text, numbers or flags. Each distinct value is read once, however many rows hold it."""

import datetime
import unicodedata

import numpy as np
import pandas as pd

from itl_gym.core.arrays import Array
from itl_gym.io.csv_files import unescape
from itl_gym.io.table import Table
from itl_gym.io.wording import quoted

MISSING = ("", "na", "n/a", "#n/a", "nan", "nat", "null", "none")
"""What stands for no value among numbers, times and flags. Among labels these are labels."""

TRUE = ("1", "1.0", "1,0", "true", "t", "yes", "y")
FALSE = ("0", "0.0", "0,0", "false", "f", "no", "n")


def texts(table: Table, column: str) -> tuple[Array, pd.Index]:
    """Return each row's code, and the text for each code. Empty cells have the code -1."""
    try:
        codes, values = pd.factorize(table.frame[column])
    except TypeError:
        raise ValueError(f"column {quoted(column)} of {table.name} holds lists, not single values") from None
    if isinstance(values.dtype, pd.StringDtype) or values.dtype.kind in "iu":
        names = pd.Series(values.astype("str"))
    else:
        names = pd.Series([as_text(value) for value in values.to_numpy()], dtype="str")
    if table.is_typed and (odd := names.str.contains(r"^[' ]| $|[^ -~]")).any():
        names[odd] = [unicodedata.normalize("NFC", unescape(name)) for name in names[odd]]
    elif isinstance(values.dtype, pd.StringDtype):
        return codes, values
    merged, distinct = pd.factorize(names.mask(names == ""))
    return spread(merged, codes, -1), distinct


def as_text(value: object) -> str:
    """Return the text that a spreadsheet shows: 7 for 7.0, and a date without a time of midnight."""
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime.datetime | np.datetime64):
        return str(pd.Timestamp(value)).removesuffix(" 00:00:00")
    return str(value)


def spread(values: Array, codes: Array, empty: object) -> Array:
    """Return `values[codes]`, with `empty` for the code -1."""
    return np.append(values, np.array(empty, values.dtype))[codes]


def flags(table: Table, column: str) -> Array:
    """Return a column of true and false. An empty cell is false."""
    codes, names = texts(table, column)
    words = names.str.strip().str.lower()
    table.check(
        column, spread(~words.isin(TRUE + FALSE + MISSING), codes, False), "is neither true nor false; write yes or no"
    )
    return spread(words.isin(TRUE), codes, False)


def numbers(table: Table, column: str) -> Array:
    """Return a column of finite numbers, with NaN for empty cells."""
    cells = table.frame[column]
    values = cells.to_numpy(float, na_value=np.nan) if cells.dtype.kind in "biuf" else _parsed(table, column)
    table.check(column, np.isinf(values), "is not a finite number")
    return values


def number_pattern(decimal: str) -> str:
    """Return the regular expression for numbers with this decimal mark, and perhaps thousands set apart."""
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{_other(decimal)} '][0-9]{{3}})+)"
    return rf"[+-]?(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][+-]?[0-9]+)?"


def usual_decimal(separator: str | None) -> str:
    return "," if separator == ";" else "."


def _other(decimal: str) -> str:
    return "," if decimal == "." else "."


def _parsed(table: Table, column: str) -> Array:
    codes, names = texts(table, column)
    names = names.str.normalize("NFKC").str.strip().str.replace("−", "-")
    missing = names.str.lower().isin(MISSING)
    marks = table.decimal or ".,"
    fits = {mark: np.asarray(names.str.fullmatch(number_pattern(mark))) | missing for mark in marks}
    decimal = max(marks, key=lambda mark: fits[mark].sum())
    problem = (
        "is not a number like the others"
        if (fits[decimal] & ~missing).any()
        else "is not a plain number; remove any unit"
    )
    table.check(column, spread(~fits[decimal], codes, False), problem)
    if len(marks) == 2 and fits[_other(decimal)].all():
        decimal = usual_decimal(table.separator)  # every mark here could be either
        unclear = np.asarray(names.str.contains(_other(decimal), regex=False))
        table.check(
            column,
            spread(unclear, codes, False),
            "may have decimals or thousands; give the decimal mark, or save the numbers with two decimals",
        )
    if decimal == "," and names.str.contains(",", regex=False).any():
        table.notes.append(f"Column {quoted(column)} of {table.name} has decimal commas.")
    digits = names.str.replace(f"[{_other(decimal)} ']", "", regex=True).str.replace(",", ".")
    return spread(digits.where(~missing, "nan").to_numpy(object).astype(float), codes, np.nan)
