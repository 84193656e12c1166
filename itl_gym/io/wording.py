"""Users' names and labels inside one-line messages."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence

from itl_gym.core import Task


def labels_of(task: Task) -> tuple[list[str], list[str]]:
    """Return the names of a task's states and actions: its labels, or else the environment's own numbers."""
    states, actions = (
        [str(label) for label in labels or range(first, first + size)]
        for labels, first, size in zip((task.state_labels, task.action_labels), task.offsets, task.shape, strict=True)
    )
    return states, actions


def quoted(value: object) -> str:
    """Return a value in quotes, shortened, with line breaks and control characters spelled out."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listing(values: Sequence[object], most: int = 5) -> str:
    more = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(quoted, values[:most])) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def plain(name: object) -> str:
    """Return a name without what people vary freely: letter case, spaces, hyphens and underscores."""
    text = unicodedata.normalize("NFKC", str(name)).casefold()
    return "".join(text.replace("_", " ").replace("-", " ").split())


def natural(text: str) -> str:
    """Return a key that sorts `s2` before `s10`."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), text.casefold())


def nearest(name: str, names: Iterable[str], cutoff: float = 0.0) -> list[str]:
    """Return up to three of `names`, the most like `name` first."""
    by_spelling = {plain(other): other for other in names if other}
    return [by_spelling[match] for match in difflib.get_close_matches(plain(name), by_spelling, 3, cutoff)]
