"""Independent runs of an experiment, on several cores."""

from collections.abc import Callable, Sequence
from typing import TypeAlias, TypeVar

from joblib import Parallel, delayed

Progress: TypeAlias = Callable[[int, int], object] | None
Result = TypeVar("Result")


def run_all(work: Sequence[Callable[[], Result]], jobs: int, progress: Progress) -> list[Result]:
    """Return each run's result, in order. `progress` is called with the runs done and their total."""
    results = []
    for result in Parallel(jobs, return_as="generator")(delayed(run)() for run in work):
        results.append(result)
        if progress:
            progress(len(results), len(work))
    return results
