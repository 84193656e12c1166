"""States, actions and episodes: from columns of labels to numbers, and from labels back to numbers."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd

from itl_gym.core.arrays import Array
from itl_gym.io.cells import MISSING, Table, as_text, spread, texts
from itl_gym.io.csv_files import NUMBER
from itl_gym.io.limits import check_size
from itl_gym.io.wording import listing, natural, quoted

Parts: TypeAlias = tuple[str, ...]
"""A label, with one text for each of its columns."""


def read_labels(table: Table, columns: Sequence[str], limit: int) -> tuple[Array, list[Parts]]:
    """Return each row's code, -1 if any of its cells is empty, and the label for each code."""
    read = [_without_missing(table, column, *texts(table, column)) for column in columns]
    codes = _combined([(codes, len(names)) for codes, names in read])
    check_size(f"column {listing(columns)} of {table.name}", codes.max() + 1, limit, "different labels")
    rows = np.zeros(codes.max() + 2, int)
    rows[codes] = np.arange(len(codes))
    return codes, list(zip(*(names[part[rows[:-1]]].tolist() for part, names in read), strict=True))


def _without_missing(table: Table, column: str, codes: Array, names: pd.Index) -> tuple[Array, pd.Index]:
    """Read a mark such as `NA` as missing among numbers. Among words it may be a label, so it is pointed out."""
    marks = names.str.lower().isin(set(MISSING) - {"none"})
    if table.request.missing is not None or not table.is_typed or not marks.any() or marks.all():
        return codes, names
    found = f"{quoted(names[marks][0])} in column {quoted(column)}"
    if "." in names or np.isnan([value(name) for name in names[~marks][:1000]]).any():
        table.cautions.append(
            f"{found} is read as a label. If it means that the value is missing, give it as --missing."
        )
        return codes, names
    table.notes.append(f"Among numbers, {found} is read as missing.")
    return renumber(codes, np.flatnonzero(~marks).tolist(), len(names)), names[~marks]


def read_episodes(table: Table, columns: Sequence[str]) -> Array:
    """Return each row's episode, numbered in an order that does not depend on that of the rows."""
    ranked = []
    for column in columns:
        codes, names = texts(table, column)
        table.check(column, codes < 0, "gives no episode, so the row cannot be put in order")
        if (alike := names.str.lower().duplicated(keep=False)).any():
            table.notes.append(
                f"Labels are kept as typed, so {listing(names[alike][:2].tolist())} are different episodes."
            )
        order = names.argsort()
        order = order[np.argsort(names.str.len().to_numpy()[order], kind="stable")]  # 9 before 10
        ranked.append((order.argsort()[codes], len(names)))
    return _combined(ranked) if ranked else np.zeros(len(table), int)


def _combined(columns: Sequence[tuple[Array, int]]) -> Array:
    codes, _ = columns[0]
    for part, size in columns[1:]:
        known = (codes >= 0) & (part >= 0)
        ranks, _ = pd.factorize((codes * size + part)[known], sort=True)
        codes = np.full(len(known), -1)
        codes[known] = ranks
    return codes


def joined(parts: Sequence[object]) -> str:
    """Return a label as one text. The parts of a label of several columns are joined by `|`."""
    if len(parts) == 1:
        return as_text(parts[0])
    return "|".join(as_text(part).replace("\\", "\\\\").replace("|", "\\|") for part in parts)


def value(text: str) -> float:
    """Return the number that a label spells, or NaN. `1,200` could spell two, and so spells none."""
    number = text if re.fullmatch(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}", text) else text.replace(",", ".")
    return float(number) if NUMBER.fullmatch(number) and np.isfinite(float(number)) else np.nan


def natural_order(labels: Sequence[Parts]) -> list[int]:
    """Return the positions of labels in order: numbers by value, then text, with `s2` before `s10`."""

    def key(text: str) -> tuple[object, ...]:
        if not np.isnan(number := value(text)):
            return 0, number, text
        return 1, natural(text), text

    return sorted(range(len(labels)), key=lambda i: tuple(map(key, labels[i])))


def renumber(codes: Array, kept: Sequence[int], size: int) -> Array:
    """Return positions in `kept` for codes below `size`, and -1 for the others."""
    positions = np.full(size, -1, np.int32)
    positions[list(kept)] = np.arange(len(kept))
    return spread(positions, codes, -1)


def look_up(names: Sequence[str], known: Sequence[str]) -> Array:
    """Return the position of each name in `known`, or -1.

    `1.0` finds `1`, since a column of whole numbers with a gap in it is often saved so. `01` does not.
    """
    exact = {name: position for position, name in enumerate(known)}
    if unmatched := set(names).difference(exact):
        spellings = Counter(map(_spelling, known))
        spellings.update(map(_spelling, unmatched))
        taken = set(names)
        loose = {_spelling(name): position for name, position in exact.items() if name not in taken}
        exact |= {name: loose.get(_spelling(name), -1) for name in unmatched if spellings[_spelling(name)] == 2}
    return np.array([exact.get(name, -1) for name in names], dtype=int)


def _spelling(name: str) -> str:
    name = unicodedata.normalize("NFC", name).replace("\xa0", " ")
    if name.lower() in ("true", "false"):
        return name.lower()
    return re.sub(r"(?<=[0-9])[.,]00?(?=\||$)", "", name).replace(",", ".")


def look_alikes(names: Iterable[str]) -> list[str]:
    """Return the first labels that differ only by letter case, spacing, a full stop or how a number is written."""
    seen: dict[object, str] = {}
    for name in names:
        words = unicodedata.normalize("NFKC", name).casefold().rstrip(". ").split()
        key = tuple(words) if np.isnan(number := value(name)) else number
        if seen.setdefault(key, name) != name:
            return [seen[key], name]
    return []


def check_discrete(table: Table, column: str) -> None:
    """Raise if a column looks like a measurement: numbers that seldom repeat and are not a plain numbering."""
    cells = table.frame[column].dropna()
    distinct = cells.unique()
    if len(distinct) <= max(20, len(cells) / 5):
        return
    sample = np.array([value(as_text(cell).strip()) for cell in distinct[:: len(distinct) // 1000 + 1]])
    if np.isnan(sample).mean() > 0.1:
        return
    sample = sample[~np.isnan(sample)]
    if (sample % 1 != 0).any():
        is_measured = len(distinct) > min(1000, len(cells) / 2)
    else:
        is_measured = len(distinct) > 1000 and np.ptp(sample) > 4 * len(distinct)
    if is_measured:
        raise ValueError(
            f"column {quoted(column)} of {table.name} looks continuous, with {len(distinct):,} different numbers"
            f" in {len(cells):,} rows; group them into a few bins first"
        )
