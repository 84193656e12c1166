"""A user's table, whatever its format: finding its header and columns, and naming its rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import pandas as pd

from itl_gym.core.arrays import Array
from itl_gym.io.wording import listing, nearest, plain, quoted

HEADER_ROWS = 50
"""How far down the header may be."""


@dataclass(frozen=True)
class Request:
    """The columns to read, and the settings for reading them. `numeric` columns never hold labels."""

    required: Sequence[str] = ()
    optional: Sequence[str] = ()
    numeric: Sequence[str] = ()
    encoding: str | None = None
    decimal: str | None = None
    sheet: str | None = None

    def find_header(self, rows: Sequence[Sequence[object]]) -> tuple[tuple[int, int], int]:
        """Return the score and position of the row with the most wanted names, and then the most cells."""
        wanted = {plain(name) for name in (*self.required, *self.optional)}
        cells = [[name for name in map(plain, row) if name] for row in rows[:HEADER_ROWS]]
        scores = [(len(wanted.intersection(names)), len(names)) for names in cells] or [(0, 0)]
        return max(scores), scores.index(max(scores))

    def positions(self, source: str, header: Sequence[str]) -> dict[str, int]:
        """Return where each wanted column is. Raises if a required one is missing, or any is there twice."""
        if not any(header):
            raise ValueError(f"{source} is empty")
        found = {}
        for name in (*self.required, *self.optional):
            matches = [i for i, cell in enumerate(header) if cell == name]
            matches = matches or [i for i, cell in enumerate(header) if plain(cell) == plain(name)]
            if len(matches) > 1:
                raise ValueError(f"{source} has {len(matches)} columns named {quoted(name)}; rename the others")
            if matches:
                found[name] = matches[0]
            elif name in self.required:
                parts = [plain(part) for part in name.split(",")]
                several = len(parts) > 1 and set(parts) <= set(map(plain, header))
                advice = "; name each column by itself" if several else "; name the state column" * (name == "state")
                raise ValueError(no_column(source, name, header) + advice)
        return found


@dataclass(frozen=True)
class Table:
    """The wanted columns of a table, under the names they were asked for.

    Attributes:
        frame: Indexed by line of a text file, row of a sheet, or else position from 0. Empty cells are NA.
        unused: The names of the other columns.
        unit: What the index counts: "line" or "row".
        is_typed: Whether people may have typed the cells, which are then trimmed and unescaped.
        separator: That of a text file.
        decimal: The decimal mark, if the user gave it.
        notes: What was assumed in reading.
    """

    name: str
    frame: pd.DataFrame
    unused: list[str]
    unit: str = "row"
    is_typed: bool = False
    separator: str | None = None
    decimal: str | None = None
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.frame)

    def __contains__(self, column: str) -> bool:
        return column in self.frame.columns

    def rows(self, mask: Array) -> "Table":
        return self if mask.all() else replace(self, frame=self.frame[mask])

    def place(self, *rows: int) -> str:
        """Name one or two rows, given by position, for a message."""
        numbers = " and ".join(map(str, sorted(self.frame.index[list(rows)])))
        return f"{self.name}, {self.unit}{'s' * (len(rows) > 1)} {numbers}"

    def check(self, column: str, bad: Array, problem: str) -> None:
        """Raise at the first cell of a column that is `bad`."""
        if bad.any():
            row = int(bad.argmax())
            cell = self.frame[column].iloc[row]
            shown = "the empty cell" if pd.isna(cell) else quoted(cell)
            raise ValueError(f"{self.place(row)}: {shown} in column {quoted(column)} {problem}")


def no_column(source: str, name: str, header: Sequence[str]) -> str:
    if 3 < len(header) <= 12 and not nearest(name, header, 0.6):
        return f"{source} has no column {quoted(name)}; the choices are {listing(header, 12)}"
    names = nearest(name, header)
    return f"{source} has no column {quoted(name)}" + (f"; the nearest are {listing(names)}" if names else "")


def other_columns(header: Sequence[str], positions: dict[str, int]) -> list[str]:
    return [name for i, name in enumerate(header) if name and i not in positions.values()]
