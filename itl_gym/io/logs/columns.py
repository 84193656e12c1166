"""Which column of a log plays which part, and which parts may safely be absent."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

from itl_gym.io.cells import Table
from itl_gym.io.header import no_column
from itl_gym.io.wording import listing, nearest, plain, quoted

Names: TypeAlias = str | Sequence[str] | None
Columns: TypeAlias = dict[str, list[str]]
"""The columns for each part."""

_PARTS = ("episode", "time", "state", "action", "next_state", "reward", "terminated", "truncated")
_NAMED_BY_DEFAULT = ("episode", "time", "action")
_ABSENCES = {
    "episode": "There is no episode column, so a new episode starts only where the rows show that one stopped.",
    "time": "There is no time column, so rows are taken in the order given.",
    "action": "There is no action column, so every step takes the same one action.",
    "next_state": "There is no next-state column, so each step leads to the next row of its episode.",
}


def requested(options: Mapping[str, Names]) -> tuple[Columns, list[str]]:
    """Return the columns that were asked for, and the parts left to a column of their own name."""
    asked, defaults = {}, []
    for part, option in options.items():
        names = [part] if option is None else [option] if isinstance(option, str) else list(option)
        if part != "state" and (option is None or (names == [part] and part in _NAMED_BY_DEFAULT)):
            defaults.append(part)
        else:
            asked[part] = [str(name) for name in names if name != ""]
    if not asked["state"]:
        raise ValueError("a log needs a state column")
    if (n_next := len(asked.get("next_state", ()))) not in (0, len(asked["state"])):
        raise ValueError(f"state and next state need as many columns each, not {len(asked['state'])} and {n_next}")
    # A column that already plays one part is not taken for another, nor one next state for a state of several.
    taken = {plain(name) for names in asked.values() for name in names}
    taken |= {plain("next_state")} if len(asked["state"]) > 1 else set()
    asked |= {part: [] for part in defaults if plain(part) in taken}
    return asked, [part for part in defaults if part not in asked]


def settle(table: Table, asked: Columns, defaults: Sequence[str]) -> tuple[Table, Columns]:
    """Return the table and the columns for every part, or raise if an absence could be an oversight."""
    for part in ("next_state", "reward"):
        if part in defaults and part in table and table.frame[part].isna().all():
            table = replace(table, frame=table.frame.drop(columns=part))
            table.notes.append(f"Column {quoted(part)} is empty.")
    columns = asked | {part: [part] if part in table else [] for part in defaults}
    for part in defaults:
        if not columns[part] and _could_be_elsewhere(part, columns, table.unused):
            raise ValueError(
                f"{no_column(table.name, part, table.unused)}; name the {part} column, or give '' if there is none"
            )
    columns = {part: columns[part] for part in _PARTS}
    used = "; ".join(f"{part.replace('_', ' ')} {listing(names)}" for part, names in columns.items() if names)
    table.notes.append(f"Columns used: {used}.")
    if table.unused:
        table.notes.append(f"Columns not used: {listing(table.unused, 12)}.")
    table.notes.extend(note for part, note in _ABSENCES.items() if not columns[part])
    return table, columns


def _could_be_elsewhere(part: str, columns: Columns, unused: Sequence[str]) -> bool:
    # Without a next state, a wrong guess about episodes or order would invent transitions.
    if part in ("episode", "time") and not columns["next_state"]:
        return bool(unused)
    return part in ("action", "next_state", "terminated") and bool(nearest(part, unused, cutoff=0.85))
