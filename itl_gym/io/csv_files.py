"""CSV files in which text stays text when a spreadsheet opens them."""

import re

import pandas as pd

from itl_gym.io.atomic import PathLike, atomic_file

NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
_FORMULA_STARTS = tuple("=+-@＝＋－＠")


def write_csv(frame: pd.DataFrame, path: PathLike) -> None:
    """Write a table as UTF-8, atomically and without its index, escaping its header and its text."""
    safe, line_end = frame.rename(columns=_escape_cell), "\n"
    for position, (_, column) in enumerate(frame.items()):
        texts = [cell for cell in column.unique() if isinstance(cell, str)] if column.dtype.kind == "O" else []
        if any(map(_is_fragile, texts)):
            safe.isetitem(position, column.astype(object).map(_escape_cell).array)
        if any("\r" in text for text in texts):
            line_end = "\r\n"  # Python 3.11 quotes a carriage return only if lines end with one
    with atomic_file(path) as temporary:
        safe.to_csv(temporary, index=False, encoding="utf-8", lineterminator=line_end, compression=None)


def escape(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run or a reader would trim."""
    return "'" + text if _is_fragile(text) else text


def unescape(cell: str) -> str:
    """Return the text that `escape` was given. A cell that is not escaped loses the spaces around it."""
    return cell[1:] if cell.startswith("'") and _is_fragile(cell) else cell.strip()


def _is_fragile(text: str) -> bool:
    # Looking past apostrophes means that text which looks escaped is escaped again, so nothing is ambiguous.
    bare = text.lstrip("'")
    return bare != bare.strip() or (bare.startswith(_FORMULA_STARTS) and not NUMBER.fullmatch(bare))


def _escape_cell(cell: object) -> object:
    return escape(cell) if isinstance(cell, str) else cell
