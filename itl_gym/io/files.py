"""The unpacked bytes of the files that a user names: one or several, a folder, or standard input."""

import bz2
import gzip
import lzma
import sys
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

import pyarrow

from itl_gym.io.atomic import PathLike
from itl_gym.io.limits import MAX_FILE_BYTES, MAX_ROWS, check_size
from itl_gym.io.wording import natural

BINARY = (".parquet", ".pq", ".feather", ".arrow", ".dta", ".xlsx", ".xlsm", ".xlsb", ".xls")
CHUNK_BYTES = 2**24
_UNPACKERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_UNPACKERS[".zst"] = partial(pyarrow.input_stream, compression="zstd")


def read_files(sources: Sequence[PathLike]) -> Iterator[tuple[str, str, bytes]]:
    """Yield each file's name, the suffix that gives its format, and its bytes. The limits are for all together."""
    size = lines = 0
    for source in sources:
        try:
            for name, suffix, stream in _streams(source, Path(source).name if len(sources) == 1 else str(source)):
                chunks = []
                while chunk := stream.read(CHUNK_BYTES):
                    chunks.append(chunk)
                    size, lines = size + len(chunk), lines + (0 if suffix in BINARY else chunk.count(b"\n"))
                    check_size(source, size, MAX_FILE_BYTES, "bytes or more once unpacked")
                    check_size(source, lines - 1, MAX_ROWS, "lines or more")
                chunks = [b"".join(chunks)]
                yield name, suffix, chunks.pop()
        except (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
            cause = getattr(error, "strerror", None) or "it is cut short, damaged, locked, or not packed as named"
            raise ValueError(f"cannot read {getattr(error, 'filename', None) or source}: {cause}") from error


def partition(name: str) -> dict[str, str | None]:
    """Return the columns that a file's folders stand for, as in `site=north/part-0.parquet`."""
    pairs = [map(unquote, folder.split("=", 1)) for folder in Path(name).parent.parts if "=" in folder]
    return {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs}


def _streams(source: PathLike, name: str) -> Iterator[tuple[str, str, IO[bytes]]]:
    path = Path(source)
    if source == "-":
        yield "standard input", "", sys.stdin.buffer
    elif path.is_dir():
        for member in _shown([str(file.relative_to(path)) for file in path.rglob("*") if file.is_file()]):
            yield from _streams(path / member, str(Path(name, member)))
    elif path.exists() and not path.is_file():
        raise ValueError(f"cannot read {path}: it is not a file; give - to read standard input")
    elif (suffix := path.suffix.lower()) == ".zip":
        with zipfile.ZipFile(path) as archive:
            check_size(name, sum(file.file_size for file in archive.filelist), MAX_FILE_BYTES, "bytes once unpacked")
            for member in _shown([file.filename for file in archive.filelist if not file.is_dir()]):
                with archive.open(member) as stream:
                    yield f"{name}/{member}", Path(member).suffix.lower(), stream
    else:
        with _UNPACKERS[suffix](path) if suffix in _UNPACKERS else path.open("rb") as stream:
            yield name, Path(path.stem).suffix.lower() if suffix in _UNPACKERS else suffix, stream


def _shown(members: list[str]) -> list[str]:
    """Return the names in order, without hidden files and markers such as `_SUCCESS`."""
    shown = [name for name in members if not any(part.startswith((".", "_", "~$")) for part in Path(name).parts)]
    return sorted(shown, key=natural)
