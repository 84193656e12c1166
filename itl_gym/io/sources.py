"""A log from any of the forms that one comes in."""

import os
import re
from pathlib import Path
from typing import Any, TypeAlias

from itl_gym.core import Dataset
from itl_gym.io.logs import Log, dataset_frame, read_log
from itl_gym.io.minari import from_minari
from itl_gym.io.saved import is_saved, load
from itl_gym.io.tables import Source

LogSource: TypeAlias = Source | Log | Dataset


def as_log(source: LogSource, **options: Any) -> Log:
    """Return the log in a table, a dataset, a saved dataset, or a Minari dataset's id or folder.

    A dataset is read as its table, so its numbers become labels and the `options` of `read_log` apply.
    """
    if isinstance(source, Log):
        if options:
            raise ValueError(f"this log has been read already, so give {next(iter(options))} to read_log instead")
        return source
    if is_saved(source):
        if not isinstance(saved := load(source), Dataset):
            raise ValueError(f"{source} holds a {type(saved).__name__}, not a dataset")
        source = saved
    if isinstance(source, Dataset):
        source = dataset_frame(source)
    elif isinstance(source, str | os.PathLike) and _is_minari(Path(source)):
        source = dataset_frame(*from_minari(source))
    return read_log(source, **options)


def _is_minari(path: Path) -> bool:
    if path.exists():
        return (path / "metadata.json").is_file() or (path / "data" / "metadata.json").is_file()
    return re.fullmatch(r"[-\w]+-v[0-9]+", path.name) is not None
