"""Running jobs on this machine's cores, with the same results however many there are."""

import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import islice
from typing import Any, TypeVar

from joblib import Parallel, delayed, effective_n_jobs
from joblib.externals.loky import BrokenProcessPool
from threadpoolctl import ThreadpoolController

Job = TypeVar("Job")
Result = TypeVar("Result")

_turn = threading.RLock()


def on_cores(
    function: Callable[[Job], Result], jobs: Sequence[Job], workers: int | None
) -> Iterator[tuple[Job, Result | None]]:
    """Yield each job with its result as it finishes, or with None if it kills its process.

    They run on joblib's current back end, and by default on all cores.
    """
    workers = min(effective_n_jobs(workers or -1), max(len(jobs), 2))
    left, suspects = dict(enumerate(jobs)), 0
    while left:
        # A crash does not say which job caused it, so those that were under way are tried one at a time.
        batch = dict(islice(left.items(), 1 if suspects else None))
        suspects = max(suspects - 1, 0)
        try:
            with _started(function, batch, workers) as results:
                for number, result in results:
                    yield left.pop(number), result
        except BrokenProcessPool:
            suspects = 0 if len(batch) == 1 else 2 * workers
            if len(batch) == 1:
                yield left.pop(*batch), None


@contextmanager
def alone() -> Iterator[None]:
    """Compute on one thread, since sums differ with the number of threads and liblinear's generator is global."""
    with _turn, _thread_pools(len(sys.modules)).limit(limits=1):
        yield


@contextmanager
def _started(function: Callable[[Job], Result], jobs: Mapping[int, Job], workers: int) -> Iterator[Any]:
    results = Parallel(
        n_jobs=workers,
        return_as="generator_unordered",
        batch_size=1,  # jobs range from milliseconds to minutes, so past ones say nothing about the next
        max_nbytes=None,
        initializer=signal.signal,  # Ctrl-C is for the main process, which then stops the workers
        initargs=(signal.SIGINT, signal.SIG_IGN),
    )(delayed(_numbered)(function, number, job) for number, job in jobs.items())
    try:
        yield results
    finally:
        with warnings.catch_warnings(action="ignore"):  # that the remaining jobs are cancelled
            results.close()


def _numbered(function: Callable[[Job], Result], number: int, job: Job) -> tuple[int, Result]:
    return number, function(job)


@lru_cache(maxsize=1)
def _thread_pools(_modules: int) -> Any:
    """Finding the pools is slow, and new ones come only with new imports."""
    return ThreadpoolController()
