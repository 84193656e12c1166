"""Which column of a log plays which part, and which parts may safely be absent."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

from itl_gym.io.cells import Table
from itl_gym.io.header import no_column
from itl_gym.io.wording import listing, nearest, plain, quoted

Names: TypeAlias = str | Sequence[str] | None
Columns: TypeAlias = dict[str, list[str]]
"""The columns for each part."""

STEP_WEIGHT = "step_weight"
"""The column of weights that are taken as they are. One named `weight` is as likely to be a patient's."""

_OF_SEVERAL = ("episode", "state", "action", "next_state")
_NAMED_BY_DEFAULT = ("episode", "time", "action")
_ABSENCES = {
    "episode": "There is no episode column, so a new episode starts only where the rows show that one stopped.",
    "time": "There is no time column, so rows are taken in the order given.",
    "action": "There is no action column, so every step takes the same one action.",
    "next_state": "There is no next-state column, so each step leads to the next row of its episode.",
}


def requested(options: Mapping[str, Names], wide: bool) -> tuple[Columns, dict[str, str]]:
    """Return the columns that were asked for, and the default column of each other part."""
    asked, defaults = {}, {}
    for part, option in options.items():
        names = [part] if option is None else [option] if isinstance(option, str) else list(option)
        if part != "state" and (option is None or (names == [part] and part in _NAMED_BY_DEFAULT)):
            defaults[part] = STEP_WEIGHT if part == "weight" else part
        else:
            asked[part] = [str(name) for name in names if name != ""]
            if len(asked[part]) > 1 and part not in _OF_SEVERAL and not wide:
                raise ValueError(f"--{part} takes one column, unless --wide says that there is one for each period")
    if not asked["state"]:
        raise ValueError("a log needs a state column")
    if (n_next := len(asked.get("next_state", ()))) not in (0, len(asked["state"])):
        raise ValueError(f"state and next state need as many columns each, not {len(asked['state'])} and {n_next}")
    # A column that already plays one part is not taken for another, nor one next state for a state of several.
    taken = {plain(name) for names in asked.values() for name in names}
    taken |= {plain("next_state")} if len(asked["state"]) > 1 else set()
    taken |= {"time"} if wide else set()
    defaults = {part: name for part, name in defaults.items() if plain(name) not in taken}
    return {part: asked.get(part, []) for part in options}, defaults


def settle(table: Table, asked: Columns, defaults: dict[str, str], rows_are_episodes: bool) -> Columns:
    """Return the columns for every part, or raise if an absence could be an oversight."""
    columns = asked | {part: [name] for part, name in defaults.items() if name in table}
    for part in ("next_state", "reward", "propensity"):
        if part in defaults and part in table and table.frame[part].isna().all():
            columns[part] = []
            table.notes.append(f"Column {quoted(part)} is empty.")
    # Without a next state, a wrong guess about episodes or order would invent transitions.
    has_more = set(map(plain, table.unused)) - set(map(plain, asked)) or table.frame.index.nlevels > 1
    needed = ("episode", "time") if has_more and not (columns["next_state"] or rows_are_episodes) else ()
    for part in (part for part in defaults if not columns[part]):
        if part in needed or (part in ("action", "next_state", "terminated") and nearest(part, table.unused, 0.85)):
            more = ", 'file' if each file is one, or --horizon 1 if each row is" * (part == "episode")
            option = part.replace("_", "-")
            raise ValueError(
                f"{no_column(table.name, part, table.unused)}; give its name as --{option}, '' if there is none{more}"
            )
    used = "; ".join(f"{part.replace('_', ' ')} {listing(names)}" for part, names in columns.items() if names)
    table.notes.append(f"Columns used: {used}.")
    if table.unused:
        table.notes.append(f"Columns not used: {listing(table.unused, 12)}.")
    absent = ["action"] if rows_are_episodes else _ABSENCES
    table.notes.extend(_ABSENCES[part] for part in absent if not columns[part])
    return columns
