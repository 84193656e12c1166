"""Finding a table's header, and its columns, by the names that were asked for."""

from collections.abc import Sequence
from dataclasses import dataclass

from itl_gym.io.wording import listing, nearest, plain, quoted

HEADER_ROWS = 50
"""How far down the header may be."""


@dataclass(frozen=True)
class Request:
    """The columns to read, and the settings of `read_log` for reading them."""

    required: Sequence[str] = ()
    optional: Sequence[str] = ()
    encoding: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    missing: Sequence[str] | None = ()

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
            elif name in self.required and name != "file":  # which `read_table` supplies
                advice = "; name the state column, or give --wide and one for each period" * (name == "state")
                if set(map(plain, name.split(","))) <= set(map(plain, header)):
                    advice = "; name each column by itself"
                raise ValueError(no_column(source, name, header) + advice)
        return found


def no_column(source: str, name: str, header: Sequence[str]) -> str:
    if 3 < len(header) <= 12 and not nearest(name, header, 0.6):
        return f"{source} has no column {quoted(name)}; the choices are {listing(header, 12)}"
    names = nearest(name, header)
    return f"{source} has no column {quoted(name)}" + (f"; the nearest are {listing(names)}" if names else "")
