"""Array types and the checks that the core values share."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Array: TypeAlias = NDArray[Any]
Seed: TypeAlias = int | np.random.SeedSequence | np.random.Generator | None

SUM_TOLERANCE = 1e-5
"""How far from 1 a distribution may sum. Rows stored as float32 pass."""


def frozen(values: ArrayLike, dtype: DTypeLike = float) -> Array:
    """Return a read-only copy."""
    array = np.array(values, dtype=dtype, order="C")
    array.flags.writeable = False
    return array


def assign(value: object, **fields: object) -> None:
    """Set fields of a frozen dataclass while it is being built."""
    for name, field in fields.items():
        object.__setattr__(value, name, field)


def shaped(values: Array, shape: tuple[int, ...], name: str) -> Array:
    """Return `values`, or raise if their shape is another."""
    if values.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, not {values.shape}")
    return values


def indices(values: ArrayLike, name: str, size: int | None = None) -> Array:
    """Return read-only whole numbers from 0 up to `size`, or raise naming the first that is not."""
    array = np.asarray(values)
    if array.size and array.dtype.kind not in "iuf":
        raise ValueError(f"{name} must be whole numbers, not {array.dtype} values such as {array.flat[0]!r}")
    bad = ~((array >= 0) & (array < (np.inf if size is None else size)))
    if array.dtype.kind == "f":
        bad |= array != np.floor(array)
    if bad.any():
        at = int(bad.argmax())
        wanted = "0 or more" if size is None else f"from 0 to {size - 1}"
        raise ValueError(f"{name}[{at}] is {array.flat[at]}; it must be a whole number, {wanted}")
    return frozen(array, np.int64)


def entry_rows(matrix: Any) -> Array:
    """Return the row of each entry of anything that is stored by compressed rows."""
    return np.repeat(np.arange(len(matrix.indptr) - 1), np.diff(matrix.indptr))


def row_sums(rows: Array, probabilities: Array, needed: Array, place: Callable[[int], str]) -> Array:
    """Return each row's total probability, or raise at the first `needed` row that is no distribution."""
    bad = ~(probabilities >= 0)
    if bad.any():
        at = bad.argmax()
        raise ValueError(f"{place(rows[at])} has the probability {probabilities[at]:g}")
    sums = np.bincount(rows, probabilities, minlength=len(needed))
    bad = needed & ~(np.abs(sums - 1) <= SUM_TOLERANCE)
    if bad.any():
        row = int(bad.argmax())
        raise ValueError(f"the probabilities of {place(row)} sum to {sums[row]:g}, not 1")
    return sums


def distributions(table: Array, place: Callable[[int], str]) -> Array:
    """Return a read-only `[rows, outcomes]` table of checked distributions that sum to 1."""
    rows = np.repeat(np.arange(len(table)), table.shape[1])
    sums = row_sums(rows, table.ravel(), np.ones(len(table), bool), place)
    return frozen(table / exact_divisors(sums)[:, None])


def exact_divisors(sums: Array) -> Array:
    """Return what to divide rows by. Rows within rounding of 1 stay as they are, so copies are exact."""
    return np.where(np.abs(sums - 1) > 1e-13, sums, 1.0)


def generator(seed: Seed) -> np.random.Generator:
    """Return the random stream for a seed. NumPy's global state is never used."""
    return seed if isinstance(seed, np.random.Generator) else np.random.Generator(np.random.SFC64(seed))
