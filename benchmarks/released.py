"""Run an agent of the last release, in a process of its own, so that it can be measured beside today's."""

import atexit
import io
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from functools import cache
from pathlib import Path
from typing import Any

from joblib.externals.loky import ProcessPoolExecutor

COMMIT = "4758655"


def fit(agent: str, dataset: Any, task: Any, **settings: Any) -> tuple[Any, float]:
    """Return the policy of the released class of that name, and the processor seconds that its fit took."""
    return _process().submit(_fit, agent, dataset, task, settings).result()


@cache
def _process() -> ProcessPoolExecutor:
    folder = tempfile.mkdtemp(prefix="itl-gym-released-")
    atexit.register(shutil.rmtree, folder)
    archive = subprocess.check_output(["git", "archive", COMMIT, "itl_gym"], cwd=Path(__file__).parents[1])
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    return ProcessPoolExecutor(1, initializer=_use, initargs=(folder,))


def _use(folder: str) -> None:
    sys.path.insert(0, folder)
    os.chdir(folder)


def _fit(agent: str, dataset: Any, task: Any, settings: dict[str, Any]) -> tuple[Any, float]:
    from itl_gym import agents

    assert Path(agents.__file__).is_relative_to(sys.path[0])
    start = time.process_time()
    policy = getattr(agents, agent)(**settings).fit(dataset, task).policy_
    return policy, time.process_time() - start
