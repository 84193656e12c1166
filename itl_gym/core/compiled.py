"""The one way in which functions are compiled. Importing this module loads numba."""

import contextlib
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

int64 = cast(Callable[[Any], int], np.int64)
"""Kernels pass whole numbers through this, or numba compiles a callee again for each literal and each width."""
uint64 = cast(Callable[[Any], int], np.uint64)
"""An unsigned index spares a kernel the check for a negative one, so that its loop can vectorise."""

# Without reference counting (_nrt), passing a tuple of arrays to another kernel costs nothing.
_OPTIONS = {"error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz", "arcp"}, "_nrt": False}


def kernel(function: Function) -> Function:
    """Compile a function on first use. It works in arrays that it is given, and allocates none."""
    dispatcher = numba.njit(_stamped(function), nogil=True, no_cfunc_wrapper=True, **_OPTIONS)
    with contextlib.suppress(RuntimeError):  # no folder is writable: compile in each process
        dispatcher.enable_caching()
    return dispatcher


def inlined(function: Function) -> Function:
    """Compile a small step into the kernels that call it. Called from Python, it stays plain Python."""
    return register_jitable(forceinline=True, **_OPTIONS)(_stamped(function))


def helper(function: Function) -> Function:
    """Compile a larger step that only kernels call, which spares it the wrapper for calls from Python.

    A long sum here may round differently when fresh than when loaded from the cache. Such a step must be `inlined`.
    """
    return register_jitable(**_OPTIONS)(_stamped(function))


def _stamped(function: Any) -> Any:
    # numba's cache notices edits to a kernel's own file only. Its file names follow the qualified name,
    # so a stamp of all else that is baked into a kernel keeps the cache from going stale: the compile options in
    # this file, and the compiled functions and the constants that the kernel's module imports.
    imported = {
        value.source_stamp
        for value in function.__globals__.values()
        if callable(value) and hasattr(value, "source_stamp") and value.__module__ != function.__module__
    }
    constants = {name: value for name, value in function.__globals__.items() if isinstance(value, int | float | tuple)}
    source = b"".join(Path(file).read_bytes() for file in (__file__, function.__code__.co_filename))
    function.source_stamp = zlib.crc32(source + repr((sorted(imported), constants)).encode())
    function.__qualname__ += f"_{function.source_stamp:08x}"
    return function
