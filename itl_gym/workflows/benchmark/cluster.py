"""Running jobs on a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import Any

from itl_gym.io.limits import require_extra
from itl_gym.workflows.benchmark.parallel import Job, Result
from itl_gym.workflows.benchmark.store import code_version

SECONDS_TO_CONNECT = 10
SECONDS_FOR_A_WORKER = 60
IN_FLIGHT = 2000


def on_cluster(
    function: Callable[[Job], Result], jobs: Sequence[Job], address: str
) -> Iterator[tuple[Job, Result | None]]:
    """Yield each job with its result as it finishes, or with None if it kills one worker after another."""
    require_extra("dask", "distributed")
    from distributed import KilledWorker, as_completed

    waiting, running = enumerate(jobs), {}
    with _connected(address) as client:
        finished = as_completed(loop=client.loop)

        def submit(count: int) -> None:
            for number, job in islice(waiting, count):
                future = client.submit(partial(function, job), pure=False, priority=-number)
                running[future] = job
                finished.add(future)

        submit(IN_FLIGHT)
        for future in finished:
            try:
                result = future.result()
            except KilledWorker:
                result = None
            submit(1)
            yield running.pop(future), result


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    """Yield a client whose workers have this very code, since a result must not depend on who ran it."""
    from distributed import Client

    try:
        client = Client(address, timeout=SECONDS_TO_CONNECT, set_as_default=False)
    except OSError as error:
        raise ConnectionError(f"no Dask scheduler answers at {address}") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=SECONDS_FOR_A_WORKER)
        except TimeoutError as error:
            raise ConnectionError(f"the Dask scheduler at {address} has no workers") from error
        for worker, theirs in client.run(code_version, on_error="return").items():
            if theirs != code_version():
                raise ValueError(f"the Dask worker {worker} lacks this version of itl-gym or of its dependencies")
        yield client
