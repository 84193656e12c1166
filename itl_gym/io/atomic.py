"""Writing files so that a failed or interrupted run leaves the earlier ones whole."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeAlias

from filelock import FileLock

PathLike: TypeAlias = str | os.PathLike[str]


@contextmanager
def atomic_file(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path with the same name, which replaces `path` if the block succeeds."""
    target = Path(path).resolve()
    _check_target(target, ())
    with _staging(target.parent, target.name) as staged:
        yield staged / target.name
        _move(staged / target.name, target)


@contextmanager
def atomic_outputs(folder: PathLike, names: Iterable[str], *, inputs: Iterable[object] = ()) -> Iterator[Path]:
    """Yield a staging folder whose files move into `folder`, all or none, if the block succeeds.

    An earlier file among `names` that the block does not write is removed, so that the folder never mixes
    two runs. Other files are left alone. Raises at once if an output is one of `inputs`, of which anything
    but a path or a list of them (None, a DataFrame) is ignored.
    """
    folder, names, sources = Path(folder), set(names), _paths(inputs)
    check_outputs(folder, names, inputs=sources)
    with _staging(folder) as staged:
        (earlier := staged.with_name("earlier")).mkdir()
        yield staged
        with ExitStack() as undo:
            for name in sorted(names | {file.name for file in staged.iterdir()}):
                target = folder / name
                _check_target(target, sources)
                if target.exists():
                    shutil.copy2(target, earlier / name, follow_symlinks=False)
                undo.callback(_restore, earlier / name, target)
                if (staged / name).exists():
                    _move(staged / name, target)
                else:
                    target.unlink(missing_ok=True)
            undo.pop_all()


def check_outputs(folder: PathLike, names: Iterable[str], *, inputs: Iterable[object] = ()) -> None:
    """Raise now, before any long work, if `atomic_outputs` would."""
    sources = _paths(inputs)
    for name in names:
        _check_target(Path(folder, name), sources)
    with _staging(Path(folder)):
        pass


def _paths(inputs: Iterable[object]) -> list[Path]:
    sources = [each for source in inputs for each in (source if isinstance(source, list | tuple) else [source])]
    return [Path(source) for source in sources if isinstance(source, str | os.PathLike)]


def _check_target(target: Path, sources: Iterable[Path]) -> None:
    if target.is_dir():
        raise ValueError(f"cannot write {target}: it is a folder")
    for source in sources:
        if source.is_dir() and source.resolve() in target.resolve().parents:
            raise ValueError(f"{target} would become part of the input {source}; choose another folder")
        if target.exists() and source.exists() and target.samefile(source):
            raise ValueError(f"writing {target} would overwrite the input {source}; choose another folder")


@contextmanager
def _staging(folder: Path, name: str = "") -> Iterator[Path]:
    """Yield a hidden folder inside `folder`, since a rename is atomic only within one file system."""
    is_new = not folder.exists()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        scratch = TemporaryDirectory(prefix=".itl-gym-", dir=folder, ignore_cleanup_errors=True)
    except OSError as error:
        cause = "it is a file" if folder.is_file() else error.strerror
        raise ValueError(f"cannot write in {folder}: {cause}") from error
    for other in list(folder.glob(".itl-gym-*/new")):  # a live run holds its lock, and a killed one cannot
        with suppress(OSError), FileLock(other.with_name("lock"), timeout=0):
            shutil.rmtree(other.parent)
    try:
        with scratch, FileLock(Path(scratch.name, "lock"), timeout=10):
            (staged := Path(scratch.name, "new")).mkdir()
            yield staged
    except OSError as error:
        if error.errno and Path(scratch.name).name in str(error.filename or scratch.name):
            error.filename = str(folder / Path(error.filename or name).name)  # the path that the user knows
        raise
    finally:
        if is_new:
            with suppress(OSError):  # it holds the output
                folder.rmdir()


def _move(source: Path, target: Path) -> None:
    with source.open("rb+") as file:
        os.fsync(file.fileno())
    if target.exists():
        shutil.copymode(target, source)  # a file that was made private stays so
    source.replace(target)


def _restore(earlier: Path, target: Path) -> None:
    if os.path.lexists(earlier):
        earlier.replace(target)
    else:
        target.unlink(missing_ok=True)
