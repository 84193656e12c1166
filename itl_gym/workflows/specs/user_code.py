"""A user's own class or function, named as `path/to/file.py:Name` or `module:Name`."""

import ast
import hashlib
import sys
import traceback
from collections.abc import Iterable, Mapping
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from itl_gym.workflows.specs.syntax import Spec, unknown


def is_user_code(name: str) -> bool:
    """Whether a name points into a file or module. Gymnasium's `module:Id-v0` does not."""
    place, _, attribute = name.rpartition(":")
    return name.endswith(".py") or place.endswith(".py") or (bool(place) and attribute.isidentifier())


def user_spec(name: str, settings: Mapping[str, Any]) -> Spec:
    """Return the spec of a user's own code, after running it once to see that it is there."""
    if name.endswith(".py"):
        raise ValueError(f"say which class or function of {name} to use, as in {name}:Name")
    place, _, attribute = name.rpartition(":")
    if place.endswith(".py"):
        path = Path(place).expanduser().resolve()
        if not path.is_file():
            raise ValueError(f"there is no file {place}")
        # The text travels with the spec, so every worker runs the same code, even one on another machine.
        source = path.read_bytes()
        module = partial(_run_file, path, source)
    else:
        module = partial(_import, place, Path.cwd())
    try:
        names = [each for each, value in vars(module()).items() if callable(value)]
    except Exception as error:
        raise ValueError(f"cannot load {place}: {described(error)}") from error
    if not callable(getattr(module(), attribute, None)):
        raise unknown(f"class or function in {place}", attribute, names)
    version = _file_digest(path, source) if place.endswith(".py") else package_digest(place)
    return Spec.named(attribute, f"{version}:{attribute}", lambda: getattr(module(), attribute), settings)


def described(error: BaseException) -> str:
    """Return an exception as one line, with the last place that it passed in a user's own file."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in _files_run]
    place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return " ".join(f"{type(error).__name__}: {error}{place}".split())


@cache
def package_digest(module: str) -> str:
    """Return a digest of the source of an imported module's whole package, or of a module outside one."""
    top = sys.modules[module.partition(".")[0]]
    if hasattr(top, "__path__"):
        return files_digest(file for folder in top.__path__ for file in sorted(Path(folder).rglob("*.py")))
    path = Path(getattr(top, "__file__", None) or "")
    return _file_digest(path, path.read_bytes()) if path.suffix == ".py" and path.is_file() else module


def files_digest(files: Iterable[Path]) -> str:
    return hashlib.sha256(b"\0".join(map(_as_imported, files))).hexdigest()


_files_run: set[str] = set()


@cache
def _run_file(path: Path, source: bytes) -> ModuleType:
    module = ModuleType(f"{path.stem}_{hashlib.sha256(source).hexdigest()[:12]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # where dataclasses and pickle look for it
    _files_run.add(str(path))
    _search_too(path.parent)
    exec(compile(source, path, "exec"), vars(module))
    return module


def _import(name: str, folder: Path) -> ModuleType:
    _search_too(folder)
    module = import_module(name)
    _files_run.add(getattr(module, "__file__", ""))
    return module


def _search_too(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def _file_digest(path: Path, source: bytes) -> str:
    """Return a digest of a file's text and of the neighbours that it imports, directly or not."""
    neighbours: list[Path] = []
    texts = [source]
    for text in texts:
        for name in _imported_names(text):
            for file in [path.with_name(f"{name}.py"), *sorted(path.with_name(name).rglob("*.py"))]:
                if file.is_file() and file not in neighbours:
                    neighbours.append(file)
                    texts.append(_as_imported(file))
    return hashlib.sha256(b"\0".join(texts)).hexdigest()


def _imported_names(source: bytes) -> list[str]:
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except SyntaxError:  # a file that cannot run imports nothing
        return []
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.module]
    return [name.partition(".")[0] for name in names]


@cache
def _as_imported(file: Path) -> bytes:
    """Return a file as it was first seen, since a process goes on running the code that it first imported."""
    return file.read_bytes()
