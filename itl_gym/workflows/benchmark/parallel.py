"""Running jobs on this machine's cores or on a Dask cluster, with the same results either way."""

import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, TypeVar

from joblib import Parallel, delayed, effective_n_jobs, parallel_config
from joblib.externals.loky import BrokenProcessPool
from threadpoolctl import ThreadpoolController

from itl_gym.io.limits import require_extra
from itl_gym.workflows.benchmark.store import code_version

Job = TypeVar("Job")
Result = TypeVar("Result")

CONNECTION_SECONDS = 10

_turn = threading.RLock()


def run_all(
    function: Callable[[Job], Result], jobs: Sequence[Job], workers: int | None
) -> Iterator[tuple[Job, Result]]:
    """Yield each job with its result as it finishes, on joblib's current back end; by default on all cores."""
    if not jobs:
        return
    results = Parallel(
        n_jobs=min(effective_n_jobs(workers or -1), max(len(jobs), 2)),
        return_as="generator_unordered",
        batch_size=1,  # jobs range from milliseconds to minutes, so past ones say nothing about the next
        max_nbytes=None,
        initializer=signal.signal,  # Ctrl-C is for the main process, which then stops the workers
        initargs=(signal.SIGINT, signal.SIG_IGN),
    )(delayed(_numbered)(function, number, job) for number, job in enumerate(jobs))
    try:
        for number, result in results:
            yield jobs[number], result
    except BrokenProcessPool as error:
        raise ChildProcessError(
            "a worker process died, perhaps for lack of memory; the same command continues from here"
        ) from error
    finally:
        with warnings.catch_warnings(action="ignore"):  # that the remaining jobs are cancelled
            results.close()


@contextmanager
def cluster(address: str) -> Iterator[None]:
    """Send joblib's jobs to the Dask scheduler at `address`, whose workers must have this very code."""
    require_extra("dask", "distributed")
    from distributed import Client

    try:
        client = Client(address, timeout=CONNECTION_SECONDS, set_as_default=False)
    except OSError as error:
        raise ConnectionError(f"no Dask scheduler answers at {address}") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=6 * CONNECTION_SECONDS)
        except TimeoutError as error:
            raise ConnectionError(f"the Dask scheduler at {address} has no workers") from error
        for worker, theirs in client.run(code_version, on_error="return").items():
            if theirs != code_version():
                raise ValueError(f"the Dask worker {worker} lacks this version of itl-gym or of its dependencies")
        with parallel_config(backend="dask", client=client):
            yield


@contextmanager
def alone() -> Iterator[None]:
    """Compute on one thread, since sums differ with the number of threads and liblinear's generator is global."""
    with _turn, _thread_pools(len(sys.modules)).limit(limits=1):
        yield


@lru_cache(maxsize=1)
def _thread_pools(_modules: int) -> Any:
    """Finding the pools is slow, and new ones come only with new imports."""
    return ThreadpoolController()


def _numbered(function: Callable[[Job], Result], number: int, job: Job) -> tuple[int, Result]:
    return number, function(job)
