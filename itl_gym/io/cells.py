"""A user's table, and its columns as text, numbers or flags."""

import datetime
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from itl_gym.core.arrays import Array
from itl_gym.io.csv_files import unescape
from itl_gym.io.header import Request
from itl_gym.io.wording import quoted

MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "\\n", "none", ".")
"""What stands for no value among numbers and flags."""

TRUE = ("1", "1.0", "1,0", "true", "t", "yes", "y")
FALSE = ("0", "0.0", "0,0", "false", "f", "no", "n")
_CURRENCY = "[$¢-¥₠-⃀]"
_NUMBERS = {
    mark: rf"[+-]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{other} '’][0-9]{{3}})+)(?:[{mark}][0-9]*)?|[{mark}][0-9]+)"
    r"(?:[eE][+-]?[0-9]+)?"
    for mark, other in (".,", ",.")
}


@dataclass(frozen=True)
class Table:
    """The wanted columns of a table, under the names they were asked for, and the `others` as they came.

    Attributes:
        frame: Indexed by the file if there are several, and by line, row of a sheet, or else position from 0.
        is_typed: Whether people may have typed the cells, which are then trimmed and unescaped.
        usual_decimal: The decimal mark that goes with the file's separator, if one does.
        notes, cautions: For the account.
    """

    name: str
    frame: pd.DataFrame
    unit: str = "row"
    is_typed: bool = False
    usual_decimal: str | None = "."
    notes: list[str] = field(default_factory=list)
    others: pd.DataFrame = field(default_factory=pd.DataFrame)
    request: Request = field(default_factory=Request)
    cautions: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.frame)

    def __contains__(self, column: str) -> bool:
        return column in self.frame.columns

    @property
    def unused(self) -> list[str]:
        return list(self.others.columns)

    def rows(self, mask: Array) -> "Table":
        return self if mask.all() else replace(self, frame=self.frame[mask], others=self.others[mask])

    def place(self, *rows: int) -> str:
        """Name one or two rows, given by position, for a message."""
        lines = self.frame.index[sorted(rows)]
        if lines.nlevels > 1:
            return " and ".join(f"{file}, {self.unit} {line}" for file, line in lines)
        return f"{self.name}, {self.unit}{'s' * (len(rows) > 1)} {' and '.join(map(str, lines))}"

    def check(self, column: str, bad: Array, problem: str) -> None:
        """Raise at the first cell of a column that is `bad`."""
        if bad.any():
            cell = self.frame[column].iloc[row := int(bad.argmax())]
            shown = "the empty cell" if pd.isna(cell) else quoted(cell)
            raise ValueError(f"{self.place(row)}: {shown} in column {quoted(column)} {problem}")


def stacked(frames: Sequence[pd.DataFrame], keys: Sequence[object]) -> pd.DataFrame:
    """Return frames one under another. A column whose type differs between them keeps each value exactly."""
    kinds = pd.DataFrame([frame.dtypes.astype(str) for frame in frames]).nunique()
    mixed = kinds.index[kinds > 1]
    return pd.concat(
        [frame.astype(dict.fromkeys(mixed.intersection(frame.columns), object)) for frame in frames], keys=keys
    )


def texts(table: Table, column: str) -> tuple[Array, pd.Index]:
    """Return each row's code, and the text for each code. Empty cells have the code -1."""
    codes, values = pd.factorize(table.frame[column])
    if isinstance(values.dtype, pd.StringDtype) or values.dtype.kind in "iu":
        names = pd.Series(values.astype("str"))
    else:
        names = pd.Series([as_text(value) for value in values.to_numpy()], dtype="str")
    if not (odd := names.str.contains(r"^[' ]| $|[^ -~]|^$")).any() and values.dtype != object:
        return codes, pd.Index(names)
    if table.is_typed:
        names[odd] = [unicodedata.normalize("NFC", unescape(name)) for name in names[odd]]
    spaced = names.str.replace("[\xa0\u2007\u202f]", " ", regex=True)
    if (twins := (spaced != names) & spaced.isin(names)).any():
        table.notes.append(f"In column {quoted(column)}, {quoted(names[twins].iloc[0])} was read with a plain space.")
    merged, distinct = pd.factorize(names.mask(twins, spaced).mask(names == ""))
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
    unknown = ~words.isin(TRUE + FALSE + MISSING)
    table.check(column, spread(unknown, codes, False), "is neither true nor false; write yes or no")
    return spread(words.isin(TRUE), codes, False)


def numbers(table: Table, column: str) -> Array:
    """Return a column of finite numbers, with NaN for empty cells."""
    cells = table.frame[column]
    if cells.dtype.kind in "biuf":
        values = cells.to_numpy(float, na_value=np.nan)
    elif cells.dtype == object:  # in a sheet, say, where only some numbers are stored as text
        stored = cells.map(pd.api.types.is_number).to_numpy(bool)
        values = _parsed(replace(table, frame=table.frame[[column]].mask(stored[:, None])), column)
        values[stored] = cells[stored]
    else:
        values = _parsed(table, column)
    table.check(column, np.isinf(values), "is not a finite number")
    return values


def _parsed(table: Table, column: str) -> Array:
    cells, given = table.frame[column], table.request.decimal
    if cells.dtype == "str" and given != ",":
        could_be_thousands = cells[:1000].dropna().str.fullmatch(_NUMBERS[","]).all()
        if not could_be_thousands or not cells.str.contains(".", regex=False).any():
            with suppress(ValueError):  # plain numbers need none of the work below
                return _floats(cells)
    codes, names = texts(table, column)
    names = names.str.normalize("NFKC").str.strip().str.replace("−", "-")
    if symbol := re.search(_CURRENCY, "".join(names[names.str.contains(_CURRENCY)][:1])):
        names = names.str.replace(f" ?[{symbol[0]}] ?", "", regex=True)  # any other currency is left to be refused
    names = names.str.replace(r"^\(([^-]+)\)$|^([^-]+)-$", r"-\1\2", regex=True)
    missing = names.str.lower().isin(MISSING)
    fits = {mark: np.asarray(names.str.fullmatch(_NUMBERS[mark])) | missing for mark in given or ".,"}
    decimal = max(fits, key=lambda mark: fits[mark].sum())
    problem = "a number like the others" if (fits[decimal] & ~missing).any() else "a plain number; remove any unit"
    table.check(column, spread(~fits[decimal], codes, False), f"is not {problem}")
    if not given and all(fit.all() for fit in fits.values()):  # every mark here could be either
        marked = np.asarray(names.str.contains("[.,]")) & ~missing
        # Decimals beside a whole number would have their zeros trimmed, and so not always three digits.
        is_grouped = (~marked & ~missing).any() and (marked.sum() > 2 or names[marked].str.endswith("0").any())
        decimal = table.usual_decimal or "."
        unclear = marked & (is_grouped or not table.usual_decimal or ~names.str.contains(decimal, regex=False))
        table.check(column, spread(unclear, codes, False), "may have decimals or thousands; give the --decimal mark")
    if decimal == "," and names.str.contains(",", regex=False).any():
        table.notes.append(f"Column {quoted(column)} of {table.name} has decimal commas.")
    digits = names.str.replace(f"[^0-9eE{decimal}+-]", "", regex=True).str.replace(",", ".")
    return spread(_floats(digits.where(~missing)), codes, np.nan)


def _floats(cells: pd.Series | pd.Index) -> Array:
    return cells.astype("float64[pyarrow]").to_numpy(float, na_value=np.nan, copy=True)
