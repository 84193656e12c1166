"""Text files as tables: one library call decodes the bytes, and another splits them into cells."""

import csv
import io
import re
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow.csv
from bs4.dammit import UnicodeDammit

from itl_gym.io.cells import Table
from itl_gym.io.csv_files import unescape
from itl_gym.io.header import HEADER_ROWS, Request

SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_WELL_QUOTED = r'(?:[^"]++|(?<![^{0}\r\n])"(?:[^"]++|"")*+"(?= *(?:[{0}\r\n]|\Z))|(?<=[^{0}\r\n])")*+'


def as_utf8(name: str, data: bytes, encoding: str | None) -> tuple[bytes, str]:
    """Return the text in UTF-8, and the encoding that it had."""
    if encoding:
        try:
            text = data.decode(encoding).removeprefix("\ufeff")
        except (LookupError, UnicodeError):
            raise ValueError(f"{name} is not {encoding} text; give its --encoding") from None
    else:
        decoded = UnicodeDammit(data, user_encodings=["utf-8", "cp1252", "latin-1"])  # any bytes at all are Latin-1
        text, encoding = str(decoded.unicode_markup), str(decoded.original_encoding)
        if encoding == "latin-1" and "\0" not in text:
            raise ValueError(f"{name} is not UTF-8, UTF-16 or Windows-1252 text; give its --encoding")
    if (at := text.find("\0")) >= 0:
        line = text.count("\n", 0, at) + 1
        raise ValueError(f"{name}, line {line}: a NUL byte; give the file its format's suffix, or give its --encoding")
    return text.encode(), encoding


def from_text(name: str, data: bytes, request: Request) -> Table:
    """Return every column under the header, as text."""
    data, encoding = as_utf8(name, data, request.encoding)
    top = io.StringIO(data[: csv.field_size_limit()].decode(errors="ignore"), newline="")
    lines = list(islice(top, 2 * HEADER_ROWS))
    splits = {mark: list(csv.reader(lines, delimiter=mark, skipinitialspace=True)) for mark in SEPARATORS}
    mark = max(splits, key=lambda mark: request.find_header(splits[mark])[0])
    reader = csv.reader(lines, delimiter=mark, skipinitialspace=True)
    header = [unescape(cell) for cell in next(islice(reader, request.find_header(splits[mark])[1], None), [])]
    request.positions(name, header)
    above, heading = reader.line_num, lines[reader.line_num - 1]
    data = data[len("".join(lines[:above]).encode()) :] or b"\n"
    if f"{mark} " in heading:  # a space after each separator must not hide the quotes
        data = data.replace(f'{mark} "'.encode(), f'{mark}"'.encode())

    def fault(offset: int, problem: str) -> ValueError:
        return ValueError(f"{name}, line {above + len(data[: offset + 1].splitlines())}: {problem}")

    def note_long_row(row: pyarrow.csv.InvalidRow) -> str:
        faults.append(fault(data.find(row.text.encode()), f"{row.actual_columns} {too_long}"))
        return "error"

    sound = re.match(_WELL_QUOTED.format(mark).encode(), data) if b'"' in data else None
    if sound and sound.end() < len(data):
        raise fault(sound.end(), "a quotation mark is not closed at the end of its cell")
    last = data[max(data.rfind(b"\n"), data.rfind(b"\r")) + 1 :]
    if b'"' not in last and 0 < last.count(mark.encode()) < len(header) - 1:
        raise fault(len(data), "the file stops in the middle of this line; it may be cut short")
    is_from_r = request.missing is None and heading.startswith('"') and b"NA" in data
    too_long = f"cells under {len(header)} column names; a value that contains {mark!r} needs quotation marks"
    faults = [ValueError(f"{name} has a line of over 16 MB")]
    columns = dict.fromkeys(map(str, range(max(map(len, splits[mark])))), pyarrow.large_string())
    try:
        frame = pyarrow.csv.read_csv(
            pyarrow.py_buffer(data),
            pyarrow.csv.ReadOptions(column_names=list(columns), use_threads=False, block_size=2**24),
            pyarrow.csv.ParseOptions(
                delimiter=mark,
                newlines_in_values=True,
                ignore_empty_lines=False,
                pad_short_rows=True,
                invalid_row_handler=note_long_row,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=columns,
                null_values=["", "NA"] if is_from_r else [""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        ).to_pandas()
    except pyarrow.ArrowInvalid as error:
        raise faults[-1] from error
    frame.index += above + 1
    for _, cells in frame.items() if sound else ():
        if cells.str.contains("\n", regex=False).any():
            frame.index += np.append(0, cells.str.count("\n").fillna(0).to_numpy(int).cumsum()[:-1])
    if (outside := frame.iloc[:, len(header) :].apply(lambda cells: cells.str.strip() > "").any(axis=1)).any():
        raise ValueError(f"{name}, line {outside.idxmax()}: too many {too_long}")
    notes = [f"Read as {encoding} text separated by {SEPARATORS[mark]}, with its header on line {above}."]
    notes += ["The header is quoted, as R writes it, so an NA without quotes is missing."] * is_from_r
    frame = frame.iloc[:, : len(header)].set_axis(pd.Index(header), axis=1)
    return Table(name, frame, "line", is_typed=True, usual_decimal={",": ".", ";": ","}.get(mark), notes=notes)
