"""A DataFrame or files as a table, with one library call for each format."""

import io
import os
import struct
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

import pandas as pd
import pyarrow.dataset
import pyarrow.json

from itl_gym.io.atomic import PathLike
from itl_gym.io.cells import Table, as_text, stacked
from itl_gym.io.files import BINARY, partition, read_files
from itl_gym.io.header import HEADER_ROWS, Request
from itl_gym.io.limits import MAX_FILE_BYTES, MAX_ROWS, MAX_TABLE_BYTES, check_size, require_extra
from itl_gym.io.text import as_utf8, from_text
from itl_gym.io.wording import counted, listing, plain, quoted

Source: TypeAlias = PathLike | Sequence[PathLike] | pd.DataFrame

_EXACT = {pyarrow.int64(): pd.Int64Dtype(), pyarrow.uint64(): pd.UInt64Dtype()}  # or a gap would make them floats


def read_table(source: Source, request: Request, name: str) -> Table:
    """Return the rows that have something in a wanted column. `name` is for a DataFrame or several files."""
    if request.decimal not in (None, ".", ","):
        raise ValueError(f"the decimal mark must be '.' or ',', not {request.decimal!r}")
    if isinstance(source, pd.DataFrame):
        files = iter([_from_frame(name, source)])
    else:
        paths = [source] if isinstance(source, str | os.PathLike) else source
        files = (_from_file(*file, request) for file in read_files(paths))
    tables, n_rows = [], 0
    for file in files:
        check_size(file.name, n_rows := n_rows + len(file), MAX_ROWS, "rows")
        tables.append(_selected(file, request))
    if not tables:
        raise ValueError(f"there is no file in {source}")
    table = tables[0] if len(tables) == 1 else _joined(tables, name)
    filled = table.frame.notna().any(axis=1).to_numpy()
    if len(table.frame.columns) > 1 and not filled.all():  # in a table of one column, an empty row is a missing value
        table.notes.append(f"Skipped {counted(int((~filled).sum()), 'row')} with no value in the columns used.")
        table = table.rows(filled)
    if not len(table) or (len(table) == 1 and not filled.any() and len(table.frame.columns)):
        raise ValueError(f"{table.name} has a header but no rows")
    return table


def _selected(table: Table, request: Request) -> Table:
    """Return the table with the wanted columns set apart, under the names they were asked for."""
    header = [as_text(column) for column in table.frame.columns]
    positions = request.positions(table.name, header)
    marks = ["", *(request.missing or ())]
    figures = pd.to_numeric(pd.Series(marks), errors="coerce").dropna()
    frame = pd.DataFrame(index=table.frame.index)
    for name, position in positions.items():
        cells = table.frame.iloc[:, position]
        if not all(map(pd.api.types.is_hashable, cells[:1000])):
            raise ValueError(f"column {quoted(name)} of {table.name} holds lists, not single values")
        blank = cells.isin(marks if cells.dtype.kind in "OU" else figures)
        if table.is_typed and cells.dtype == "str":
            blank |= cells.str.isspace()
        frame[name] = cells.convert_dtypes().mask(blank) if blank.any() else cells
    if "file" in request.required and "file" not in frame:
        frame["file"] = table.name
    others = table.frame.iloc[:, [i for i, name in enumerate(header) if name and i not in positions.values()]]
    return replace(table, frame=frame, others=others.rename(columns=as_text), request=request)


def _joined(tables: list[Table], name: str) -> Table:
    first, names = tables[0], [table.name for table in tables]
    for table in tables:
        if odd := sorted(set(table.frame.columns) ^ set(first.frame.columns)):
            raise ValueError(f"only one of {first.name} and {table.name} has the column {quoted(odd[0])}")
    frame = stacked([table.frame for table in tables], names)
    others = stacked([table.others.loc[:, ~table.others.columns.duplicated()] for table in tables], names)
    notes = [f"Read {len(tables):,} files as one table: {listing(names)}.", *(n for each in tables for n in each.notes)]
    usual = first.usual_decimal if all(table.usual_decimal == first.usual_decimal for table in tables) else None
    is_typed = any(table.is_typed for table in tables)
    return Table(name, frame, first.unit, is_typed, usual, list(dict.fromkeys(notes)), others, first.request)


def _from_file(name: str, suffix: str, data: bytes, request: Request) -> Table:
    if not data.lstrip(b"\xef\xbb\xbf\xfe\xff"):
        raise ValueError(f"{name} is empty")
    folders = partition(name)
    within = replace(request, required=[name for name in request.required if plain(name) not in map(plain, folders)])
    try:
        if suffix in (".jsonl", ".ndjson", ".json"):
            records = pyarrow.json.read_json(pyarrow.py_buffer(as_utf8(name, data, request.encoding)[0]))
            table = _from_frame(name, records.to_pandas(types_mapper=_EXACT.get))
        elif suffix.startswith(".xls") and suffix in BINARY:
            table = _from_workbook(name, data, within)
        else:
            table = _from_columns(name, suffix, data) if suffix in BINARY else from_text(name, data, within)
    except (pyarrow.ArrowException, OSError) as error:
        raise ValueError(f"{name} is cut short, damaged, or not a {suffix} file: {str(error)[:200]!r}") from error
    return replace(table, frame=table.frame.assign(**{key: folders[key] for key in folders if key not in table}))


def _from_frame(name: str, frame: pd.DataFrame) -> Table:
    levels = [level for level in frame.index.names if level is not None and level not in frame.columns]
    return Table(name, (frame.reset_index(levels) if levels else frame).reset_index(drop=True))


def _from_columns(name: str, suffix: str, data: bytes) -> Table:
    if suffix == ".dta":
        try:
            return _from_frame(name, pd.read_stata(io.BytesIO(data)))
        except (ValueError, LookupError, struct.error) as error:
            raise OSError(error) from error
    kind = pyarrow.dataset.ParquetFileFormat() if suffix in (".parquet", ".pq") else pyarrow.dataset.IpcFileFormat()
    file, batches, size = kind.make_fragment(pyarrow.py_buffer(data)), [], 0
    check_size(name, file.count_rows(), MAX_ROWS, "rows")
    for batch in file.to_batches(use_threads=False):
        check_size(name, size := size + batch.nbytes, MAX_TABLE_BYTES, "bytes or more once unpacked")
        batches.append(batch)
    columns = pyarrow.Table.from_batches(batches, file.physical_schema)
    return _from_frame(name, columns.to_pandas(types_mapper=_EXACT.get, date_as_object=False))


def _from_workbook(name: str, data: bytes, request: Request) -> Table:
    require_extra("xlsx", "python_calamine")
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        members = zipfile.ZipFile(io.BytesIO(data)).filelist if data.startswith(b"PK") else []
        check_size(name, sum(member.file_size for member in members), MAX_FILE_BYTES, "bytes once unpacked")
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        titles = [title for title in book.sheet_names if request.sheet in (None, title)]
        sheets = {title: book.get_sheet_by_name(title, load_merged_cells=True) for title in titles}
    except (zipfile.BadZipFile, CalamineError) as error:
        raise ValueError(f"{name} is cut short, damaged, or not a workbook") from error
    if not sheets:
        raise ValueError(f"{name} has no sheet {quoted(request.sheet)}, only {listing(book.sheet_names)}")
    tops = {title: sheet.to_python(False, HEADER_ROWS) for title, sheet in sheets.items()}
    headers = {title: request.find_header([[*map(as_text, row)] for row in top]) for title, top in tops.items()}
    best = max(headers, key=lambda title: headers[title][0])
    (n_names, _), above = headers[best]
    if n_names and len(alike := [title for title in headers if headers[title][0][0] == n_names]) > 1:
        raise ValueError(f"{name} has the columns on the sheets {listing(alike)}; give the --sheet to read")
    cells = pd.DataFrame(sheets[best].to_python(False) or [[]], dtype=object).to_numpy(copy=True)
    for (top, left), (bottom, _) in sheets[best].merged_cell_ranges:
        cells[top : bottom + 1, left : left + 1] = cells[top : top + 1, left : left + 1]
    frame = pd.DataFrame(cells[above + 1 :], range(above + 2, len(cells) + 1), cells[above], dtype=object)
    notes = [f"Read the sheet {quoted(best)}, with its header in row {above + 1}."]
    return Table(name, frame.mask(frame == "").infer_objects(), is_typed=True, notes=notes)
