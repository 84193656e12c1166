"""Reading a table from a DataFrame or from a text, Parquet or Excel file."""

import warnings
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from itl_gym.io.atomic import PathLike
from itl_gym.io.delimited import read_delimited
from itl_gym.io.limits import MAX_FILE_BYTES, MAX_ROWS, check_size, require_extra
from itl_gym.io.table import HEADER_ROWS, Request, Table, other_columns
from itl_gym.io.wording import counted, listing, quoted

Source: TypeAlias = PathLike | pd.DataFrame


def read_table(source: Source, request: Request, name: str) -> Table:
    """Return the rows that have something in a wanted column. `name` is what messages call a DataFrame."""
    if request.decimal not in (None, ".", ","):
        raise ValueError(f"the decimal mark must be '.' or ',', not {request.decimal!r}")
    table = _from_frame(source, request, name) if isinstance(source, pd.DataFrame) else _from_file(source, request)
    filled = table.frame.notna().any(axis=1).to_numpy()
    if len(table.frame.columns) > 1:  # in a table of one column, an empty row is a missing value
        if not filled.all():
            table.notes.append(f"Skipped {counted(int((~filled).sum()), 'row')} with no value in the columns used.")
        table = table.rows(filled)
    if not len(table):
        raise ValueError(f"{table.name} has a header but no rows")
    return replace(table, decimal=request.decimal)


def _from_file(source: PathLike, request: Request) -> Table:
    path = Path(source)
    readers = {".parquet": _from_parquet, ".pq": _from_parquet, ".xlsx": _from_xlsx, ".xlsm": _from_xlsx}
    try:
        if path.exists() and not path.is_file():
            raise ValueError(f"cannot read {path}: it is not a file")
        if not (size := path.stat().st_size):
            raise ValueError(f"{path.name} is empty")
        check_size(path.name, size, MAX_FILE_BYTES, "bytes")
        return readers.get(path.suffix.lower(), read_delimited)(path, request)
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror or 'it is damaged'}") from error


def _from_frame(frame: pd.DataFrame, request: Request, name: str) -> Table:
    check_size(name, len(frame), MAX_ROWS, "rows")
    levels = [level for level in frame.index.names if level is not None and level not in frame.columns]
    frame = (frame.reset_index(levels) if levels else frame).reset_index(drop=True)
    header = [str(column) for column in frame.columns]
    positions = request.positions(name, header)
    columns = {column: _without_blanks(frame.iloc[:, position]) for column, position in positions.items()}
    return Table(name, pd.DataFrame(columns, frame.index, copy=False), other_columns(header, positions))


def _without_blanks(column: pd.Series) -> pd.Series:
    return column.mask(column.isin([""])) if column.dtype.kind in "OU" else column


def _from_parquet(path: Path, request: Request) -> Table:
    require_extra("parquet", "pyarrow")
    import pyarrow
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            check_size(path.name, file.metadata.num_rows, MAX_ROWS, "rows")
            header = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
            positions = request.positions(path.name, header)
            columns = file.read(sorted({header[position] for position in positions.values()}))
        frame = columns.to_pandas(ignore_metadata=True, date_as_object=False)
    except pyarrow.ArrowException as error:
        raise ValueError(f"{path.name} is cut short, damaged, or not a Parquet file") from error
    return replace(_from_frame(frame, request, path.name), unused=other_columns(header, positions))


def _from_xlsx(path: Path, request: Request) -> Table:
    require_extra("xlsx", "python_calamine")
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        check_size(path.name, unpacked, MAX_FILE_BYTES, "bytes once unpacked")
        # Recent releases warn of a new default for merged cells, which are not used here.
        with (
            warnings.catch_warnings(action="ignore", category=DeprecationWarning),
            CalamineWorkbook.from_path(path) as book,
        ):
            if request.sheet is not None and request.sheet not in book.sheet_names:
                raise ValueError(f"{path.name} has no sheet {quoted(request.sheet)}, only {listing(book.sheet_names)}")
            sheets = {name: book.get_sheet_by_name(name) for name in book.sheet_names if request.sheet in (None, name)}
    except (zipfile.BadZipFile, CalamineError) as error:
        raise ValueError(f"{path.name} is cut short, damaged, or not an xlsx file") from error

    headers = {
        name: request.find_header(sheet.to_python(skip_empty_area=False, nrows=HEADER_ROWS))
        for name, sheet in sheets.items()
    }
    best = max(headers, key=lambda name: headers[name][0])
    (n_names, _), title_rows = headers[best]
    if n_names and len(alike := [name for name in headers if headers[name][0][0] == n_names]) > 1:
        raise ValueError(f"{path.name} has the columns on the sheets {listing(alike)}; give the sheet to read")
    header, *rows = sheets[best].to_python(skip_empty_area=False)[title_rows:] or [[]]
    table = _from_frame(pd.DataFrame(rows, columns=header, dtype=object), request, path.name)
    table.frame.index += title_rows + 2
    return replace(
        table, is_typed=True, notes=[f"Read the sheet {quoted(best)}, with its header in row {title_rows + 1}."]
    )
