"""Finished cells on disk, so that an interrupted sweep continues where it stopped."""

import hashlib
import json
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import itl_gym
from itl_gym.workflows.specs.user_code import files_digest

_PACKAGES = ("itl-gym", "gymnasium", "numba", "numpy", "scikit-learn", "scipy")
_LAYERS = ("core", "planning", "inference", "envs", "agents", "evaluation", "workflows/specs", "workflows/benchmark")


class Store:
    """One line of JSON for each cell, under a digest of everything that its result depends on."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        except OSError as error:  # better now than after the first long fit
            raise ValueError(f"cannot write in {path.parent}: {error.strerror}") from error

    def read(self, identities: list[str]) -> dict[str, Any]:
        """Return the latest outcome of each of `identities` that has one."""
        wanted = {_key(identity): identity for identity in identities}
        found = {}
        with self.path.open("rb") as lines:
            for line in lines:
                with suppress(ValueError, LookupError, TypeError):  # another sweep's, or cut short by a kill
                    key, outcome = json.loads(line)
                    found[wanted[key]] = outcome
        return found

    def add(self, identity: str, outcome: Any) -> None:
        with self.path.open("ab") as file:
            # The line break comes first, to end a line that an earlier run left unfinished.
            file.write(b"\n" + json.dumps([_key(identity), outcome]).encode())


@cache
def code_version() -> str:
    """Return the versions of what computes a cell. Ours includes its source, which changes between releases."""
    root = Path(itl_gym.__file__).parent
    source = files_digest(file for layer in _LAYERS for file in sorted((root / layer).rglob("*.py")))
    return " ".join([source, *map(version, _PACKAGES)])


def _key(identity: str) -> str:
    return hashlib.sha256(f"{code_version()} {identity}".encode()).hexdigest()
