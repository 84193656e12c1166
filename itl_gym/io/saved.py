"""Saved datasets, policies and models: a zip of one JSON header and plain `.npy` arrays, with no pickle."""

import json
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeAlias, TypeGuard

import numpy as np
from scipy import sparse

from itl_gym.core import Dataset, FiniteMDP, Policy, Rewards, Task, Transitions
from itl_gym.core.arrays import Array
from itl_gym.io.atomic import PathLike, atomic_file
from itl_gym.io.wording import labels_of

Saved: TypeAlias = Dataset | Policy | FiniteMDP

FORMAT = 2
HEADER = "itl-gym.json"
SUFFIXES = (".itl", ".npz")
MAX_BYTES = 4 * 2**30
"""The most that a file may hold once unpacked."""

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, TypeError, AttributeError, RuntimeError)


def save(x: Saved, path: PathLike, *, task: Task | None = None, origin: str | None = None) -> None:
    """Write a dataset, policy or model to exactly `path`, atomically.

    A policy saved with its `task` keeps the labels, by which `itl-gym evaluate` fits it to another log. Its `origin`
    is `fit`'s note of how it was chosen.
    """
    kind, parts = _take_apart(x)
    labels: dict[str, Any] = {"origin": origin} if origin else {}
    if task is not None and isinstance(x, Policy):
        task.table(x)
        labels["labels"] = labels_of(task)
    arrays = {name: _narrow(part) for name, part in parts.items() if isinstance(part, np.ndarray)}
    settings = {name: part for name, part in parts.items() if name not in arrays}
    _check_size(sum(array.nbytes for array in arrays.values()))
    with (
        atomic_file(path) as temporary,
        zipfile.ZipFile(temporary, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        with archive.open(HEADER, "w") as member:
            header = {"format": FORMAT, "kind": kind, "settings": settings, "arrays": list(arrays)}
            member.write(json.dumps(header | labels).encode())
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def load(path: PathLike) -> Saved:
    """Return the dataset, policy or model that `save` wrote, checked as if it were built anew."""
    with _opened(path) as archive:
        return _put_together(*_read(archive))


def load_policy(path: PathLike) -> tuple[Policy, tuple[list[str], list[str]] | None, str | None]:
    """Return a saved policy, the labels of its states and actions if it was saved with its task, and any origin."""
    with _opened(path) as archive:
        if not isinstance(policy := _put_together(*_read(archive)), Policy):
            raise ValueError(f"it holds a {type(policy).__name__}, not a policy")
        header = json.loads(archive.read(HEADER))
        origin = str(header["origin"]) if "origin" in header else None
        if header.get("labels") is None:
            return policy, None, origin
        states, actions = header["labels"]
        return policy, labels_of(Task(*policy.probabilities.shape, state_labels=states, action_labels=actions)), origin


def is_saved(source: object) -> TypeGuard[PathLike]:
    """Whether a source is a path with the name of a saved file, and so is not a table."""
    return isinstance(source, str | os.PathLike) and Path(source).suffix.lower() in SUFFIXES


@contextmanager
def _opened(path: PathLike) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (*_DAMAGE, MemoryError) as error:
        raise ValueError(f"cannot load {path}: it is cut short, damaged, or not saved by itl-gym") from error
    except OSError as error:
        raise ValueError(f"cannot load {path}: {error.strerror or error}") from error
    except ValueError as error:
        raise ValueError(f"cannot load {path}: {str(error).splitlines()[0]}") from error


def _read(archive: zipfile.ZipFile) -> tuple[str, dict[str, Any]]:
    _check_size(sum(member.file_size for member in archive.infolist()))
    header = json.loads(archive.read(HEADER))
    if header["format"] > FORMAT:
        raise ValueError(f"it has format {header['format']} and this release reads {FORMAT}; upgrade itl-gym")
    parts = dict(header["settings"])
    for name in header["arrays"]:
        with archive.open(f"{name}.npy") as member:
            parts[name] = np.lib.format.read_array(member, allow_pickle=False)
    return header["kind"], parts


def _take_apart(x: Saved) -> tuple[str, dict[str, Any]]:
    if isinstance(x, Dataset):
        return "dataset", _parts(x)
    if isinstance(x, Policy):
        return "policy", _parts(x) | {"seed": int(x.seed) if isinstance(x.seed, int | np.integer) else None}
    if isinstance(x, FiniteMDP):
        withheld = {} if x.rewards is x.task.rewards else _parts(x.rewards, "rewards/")
        return "model", _parts(x.task, "task/") | _parts(x.transitions, "transitions/") | withheld
    raise ValueError(f"only a Dataset, Policy or FiniteMDP can be saved, not a {type(x).__name__}")


def _parts(value: Any, prefix: str = "") -> dict[str, Any]:
    """Return the fields of a core value that are set, by names such as `task/rewards/pair`."""
    parts: dict[str, Any] = {}
    for field in fields(value):
        if isinstance(part := getattr(value, field.name), Rewards):
            parts |= _parts(part, f"{prefix}{field.name}/")
        elif isinstance(part, tuple):  # offsets may be NumPy integers, which JSON refuses
            parts[prefix + field.name] = [item if isinstance(item, str) else int(item) for item in part]
        elif part is not None:
            parts[prefix + field.name] = part
    return parts


def _put_together(kind: str, parts: dict[str, Any]) -> Saved:
    if kind == "dataset":
        return Dataset.from_arrays(**parts)
    if kind == "policy":
        observation, action = map(int, parts.pop("offsets"))
        return Policy(**parts, offsets=(observation, action))
    if kind != "model":
        raise ValueError(f"it holds a {kind!r}, not a dataset, policy or model")
    public, withheld = _under(parts, "task/rewards"), _under(parts, "rewards")
    task = Task(**_under(parts, "task"), rewards=Rewards(**public) if public else None)
    return FiniteMDP(task, _transitions(**_under(parts, "transitions")), Rewards(**withheld) if withheld else None)


def _under(parts: dict[str, Any], folder: str) -> dict[str, Any]:
    return {name.rpartition("/")[2]: part for name, part in parts.items() if name.rpartition("/")[0] == folder}


def _transitions(n_states: int, n_actions: int, indptr: Array, indices: Array, data: Array) -> Transitions:
    n_bases = len(indptr) - 1 - n_states * n_actions
    if n_bases < 0:
        raise ValueError("some rows of its transitions are missing")
    matrix = sparse.csr_array((data, indices, indptr), shape=(len(indptr) - 1, n_states + 1 + n_bases))
    matrix.check_format(full_check=True)  # compiled code trusts these indices
    return Transitions.from_sparse(matrix, n_states, n_actions)


def _narrow(array: Array) -> Array:
    """Return the same values in the smallest type that holds them exactly, which also compresses faster."""
    if array.dtype.kind == "i":
        return array.astype(np.min_scalar_type(array.max(initial=0)))  # every whole number here is an index
    if array.dtype.kind == "f":
        with np.errstate(over="ignore"):
            single = array.astype(np.float32)
        return single if np.array_equal(single, array) else array
    return array


def _check_size(n_bytes: int) -> None:
    if n_bytes > MAX_BYTES:
        raise ValueError(f"{n_bytes:,} bytes of arrays is past the limit of {MAX_BYTES:,} for a saved file")
