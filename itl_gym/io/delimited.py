"""CSV and TSV files as people save them: any usual encoding and separator, perhaps under a title."""

import codecs
import csv
import io
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import charset_normalizer
import numpy as np
import pandas as pd

from itl_gym.io.cells import usual_decimal
from itl_gym.io.csv_files import unescape
from itl_gym.io.limits import MAX_ROWS, check_size
from itl_gym.io.table import HEADER_ROWS, Request, Table, other_columns
from itl_gym.io.wording import counted

ENCODINGS = ("utf_8", "utf_16", "cp1252")
SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
CHUNK_ROWS = 250_000


def read_delimited(path: Path, request: Request) -> Table:
    """Return the wanted columns, as text unless a numeric one holds only plain numbers."""
    data, encoding = _as_utf8(path, request.encoding)
    top = data[: csv.field_size_limit()]
    lines = list(islice(io.StringIO(top.decode(errors="ignore"), newline=""), 2 * HEADER_ROWS))
    splits = {mark: list(csv.reader(lines, delimiter=mark, skipinitialspace=True)) for mark in SEPARATORS}
    separator = max(splits, key=lambda mark: request.find_header(splits[mark])[0])
    _, title_rows = request.find_header(splits[separator])
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    header = [unescape(cell) for cell in next(islice(reader, title_rows, None), [])]
    positions = request.positions(path.name, header)

    decimal = request.decimal or usual_decimal(separator)
    body = _Body(path.name, data, "".join(lines[: reader.line_num]), separator, decimal, len(header))
    n_lines = body.count_lines()
    check_size(path.name, n_lines, MAX_ROWS, "lines")
    body.check_last_line()
    numeric = positions.keys() & request.numeric
    frame = body.parse(positions, numeric, max(map(len, splits[separator])))

    notes = [f"Read as {encoding} text separated by {SEPARATORS[separator]}."]
    if decimal == "," and numeric:
        notes.append("A comma in a number is taken as the decimal mark, unless its column shows otherwise.")
    if title_rows:
        notes.append(f"The header is on line {reader.line_num}; what is above it was skipped.")
    if len(frame) == n_lines:
        frame.index += reader.line_num + 1
    else:
        frame.index = pd.Index(np.fromiter((line for line, _ in body.records()), int))
        notes.append(f"Line breaks inside quotes were read as text, on {counted(n_lines - len(frame), 'line')}.")
    return Table(path.name, frame, other_columns(header, positions), "line", True, separator, notes=notes)


def _as_utf8(path: Path, encoding: str | None) -> tuple[bytes, str]:
    data, possible = path.read_bytes(), set()
    if encoding is None:
        # Any label is a good label, so no reading is too messy, and the first that decodes is taken.
        matches = charset_normalizer.from_bytes(
            data, cp_isolation=list(ENCODINGS), threshold=np.inf, preemptive_behaviour=False
        )
        possible = {name for match in matches for name in match.could_be_from_charset}
        encoding = next((name for name in ENCODINGS if name in possible), "utf_8")
        del matches  # each holds the decoded file
    try:
        data = (data if "utf_8" in possible else data.decode(encoding).encode()).removeprefix(codecs.BOM_UTF8)
    except LookupError:
        raise ValueError(f"there is no encoding {encoding!r}") from None
    except UnicodeError:
        raise ValueError(f"{path.name} is not {encoding} text; give its encoding") from None
    if b"\0" in data:
        line = data.count(b"\n", 0, data.index(b"\0")) + 1
        raise ValueError(f"{path.name}, line {line}: a NUL byte; the file is not text, or needs its encoding given")
    return data, encoding.replace("_", "-")


class _Body:
    """The lines under the header."""

    def __init__(self, name: str, data: bytes, above: str, separator: str, decimal: str, width: int) -> None:
        self.name, self.data, self.separator, self.decimal, self.width = name, data, separator, decimal, width
        self.start = len(above.encode())
        self.first_line = len(data[: self.start].splitlines()) + 1

    def count_lines(self) -> int:
        feeds, returns, both = (self.data.count(end, self.start) for end in (b"\n", b"\r", b"\r\n"))
        return feeds + returns - both + self._ends_midline()

    def check_last_line(self) -> None:
        if self._ends_midline():
            last = self.data[max(self.data.rfind(b"\n"), self.data.rfind(b"\r")) + 1 :]
            if b'"' not in last and 1 < last.count(self.separator.encode()) + 1 < self.width:
                raise ValueError(f"{self.name} stops in the middle of its last line; it may be cut short")

    def parse(self, positions: dict[str, int], numeric: set[str], widest: int) -> pd.DataFrame:
        """Return the wanted columns, with one row for each record, empty ones included."""
        # Other columns are cut to one byte, not left out, or pandas would accept rows with too many cells.
        types: dict[int, str] = dict.fromkeys(range(widest + 1), "S1")
        for name in numeric:
            types.pop(positions[name], None)
        types |= {position: "str" for name, position in positions.items() if name not in numeric}
        chunks = []
        try:
            with pd.read_csv(
                self._stream(),
                sep=self.separator,
                decimal=self.decimal,
                names=range(widest + 1),
                index_col=False,
                dtype=types,
                keep_default_na=False,
                na_values=[""],
                skipinitialspace=True,
                skip_blank_lines=False,
                chunksize=CHUNK_ROWS,
                low_memory=False,
            ) as reader:
                for chunk in reader:
                    if (chunk.iloc[:, self.width :].to_numpy() != b"").any():
                        self._check_widths()
                    chunks.append(pd.DataFrame({name: chunk[i] for name, i in positions.items()}, chunk.index))
                    if texts := {name for name in numeric if chunks[-1][name].dtype.kind not in "if"}:
                        return self.parse(positions, numeric - texts, widest)
        except pd.errors.ParserError:
            return self.parse(positions, numeric, self._check_widths(wider_than=widest))
        return pd.concat(chunks)

    def records(self) -> Iterator[tuple[int, list[str]]]:
        """Yield each record with the line it starts on. Too slow for every file, but exact."""
        text = io.TextIOWrapper(self._stream(), "utf-8", newline="")
        reader = csv.reader(text, delimiter=self.separator, skipinitialspace=True, strict=True)
        line = self.first_line
        try:
            for cells in reader:
                yield line, cells
                line = self.first_line + reader.line_num
        except csv.Error:
            raise ValueError(f"{self.name}, line {line}: a quotation mark is not closed") from None

    def _check_widths(self, wider_than: int = 0) -> int:
        """Return the most cells in a row. Raises at the first that has a value outside the header."""
        widest = 0
        for line, cells in self.records():
            if any(cells[self.width :]):
                raise ValueError(
                    f"{self.name}, line {line}: {len(cells)} cells under {self.width} column names;"
                    f" a value that contains {self.separator!r} needs quotation marks"
                )
            widest = max(widest, len(cells))
        if widest <= wider_than:
            raise ValueError(f"{self.name} cannot be read as a table")
        return widest

    def _ends_midline(self) -> bool:
        return len(self.data) > self.start and not self.data.endswith((b"\n", b"\r"))

    def _stream(self) -> io.BytesIO:
        stream = io.BytesIO(self.data)
        stream.seek(self.start)
        return stream
