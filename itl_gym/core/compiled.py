"""The one way in which functions are compiled. Importing this module loads numba."""

import contextlib
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.extending import is_jitted

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It works in arrays that it is given and allocates none."""
    return _compile(function)


def inlined(function: Function) -> Function:
    """Compile a small step of a hot loop into the kernels that call it."""
    return _compile(function, forceinline=True)


def _compile(function: Any, **options: bool) -> Any:
    # numba's cache notices edits to a kernel's own file only. Its file names follow the qualified name,
    # so a stamp of this file and of the kernels that it imports keeps the cache from going stale.
    imported = sorted(
        value.__qualname__
        for value in function.__globals__.values()
        if is_jitted(value) and value.__module__ != function.__module__
    )
    stamp = zlib.crc32(Path(function.__code__.co_filename).read_bytes() + "".join(imported).encode())
    function.__qualname__ += f"_{stamp:08x}"
    # Without reference counting (_nrt), passing a tuple of arrays to another kernel costs nothing.
    dispatcher = numba.njit(
        function,
        nogil=True,
        error_model="numpy",
        fastmath={"reassoc", "contract", "nsz", "arcp"},
        no_cfunc_wrapper=True,
        _nrt=False,
        **options,
    )
    with contextlib.suppress(RuntimeError):  # no folder is writable: compile in each process
        dispatcher.enable_caching()
    return dispatcher
