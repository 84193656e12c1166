"""The same results from any number of workers, from a cluster that loses one, and after an interruption."""

import contextlib
import os
import signal
import subprocess
import sys
import time

import pandas as pd
import pytest

from itl_gym import benchmark
from itl_gym.workflows.benchmark.parallel import on_cores

# A random agent that, while the file `gate` exists, says so and waits in the fits of the larger logs.
AGENT = """
import os, pathlib, time
import numpy as np

class Gated:
    def __init__(self, seed):
        self.seed = seed

    def fit(self, dataset, task):
        gate = pathlib.Path(__file__).with_name("gate")
        for _ in range(6000):
            if dataset.n_episodes < 20 or not gate.exists():
                break
            gate.with_name(f"waiting-{os.getpid()}").touch()
            time.sleep(0.02)
        self.policy_ = task.policy(np.random.default_rng(self.seed).random(task.shape) + dataset.visits(task))
"""


@pytest.fixture
def sweep(tmp_path):
    (tmp_path / "gated.py").write_text(AGENT)
    agents = ["mle", "dirichlet(draws=20)", f"{tmp_path}/gated.py:Gated"]
    return {"envs": ["random", "FrozenLake-v1"], "agents": agents, "episodes": [5, 20], "datasets": 2, "rollouts": 20}


def assert_same(results, sweep):
    expected = benchmark(**sweep, jobs=1)
    assert expected["error"].isna().all()
    pd.testing.assert_frame_equal(
        *(frame.drop(columns="fit_seconds") for frame in (results, expected)), check_exact=True
    )


def waiting_process(folder, after=lambda: True):
    for _ in range(6000):
        for file in folder.glob("waiting-*") if after() else ():
            return int(file.name.partition("-")[2])
        time.sleep(0.02)
    pytest.fail("no fit reached the gate")


@contextlib.contextmanager
def running(*arguments):
    command = [sys.executable, "-m", *map(str, arguments)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def test_two_jobs(sweep):
    assert_same(benchmark(**sweep, jobs=2), sweep)


def test_a_job_that_kills_its_process_is_singled_out():
    results = dict(on_cores(lambda job: os._exit(1) if job == 2 else -job, range(9), 2))
    assert results == {job: None if job == 2 else -job for job in range(9)}


@pytest.mark.skipif(os.name != "posix", reason="needs process groups")
@pytest.mark.parametrize("stop", ["SIGKILL", "SIGINT"])
def test_a_run_that_is_stopped_and_resumed(sweep, tmp_path, stop):
    options = [f"--{name.removesuffix('s')}={item}" for name in ("envs", "agents") for item in sweep[name]]
    options += ["--episodes=5", "--episodes=20", "--datasets=2", "--rollouts=20", "--jobs=2"]
    store = tmp_path / "out" / "cells.jsonl"
    (tmp_path / "gate").touch()
    with running("itl_gym", "benchmark", *options, "--out", tmp_path / "out") as process:
        waiting_process(tmp_path, after=lambda: store.exists() and store.stat().st_size)
        os.killpg(process.pid, signal.Signals[stop])
        complaints = process.communicate(timeout=60)[1]
    assert process.returncode == {"SIGKILL": -9, "SIGINT": 130}[stop]
    assert "Traceback" not in complaints
    assert list(store.parent.iterdir()) == [store]

    (tmp_path / "gate").unlink()
    results = benchmark(**sweep, jobs=1, out=tmp_path / "out")
    assert 0 < results.attrs["reused"] < len(results)
    assert_same(results, sweep)


@pytest.mark.skipif(os.name != "posix", reason="needs process groups")
def test_a_dask_cluster_that_loses_a_worker(sweep, tmp_path):
    distributed = pytest.importorskip("distributed")
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    stopped = []

    def stop_a_busy_worker(done, total):
        if done == 6:
            stopped.append(waiting_process(tmp_path))
            next(worker for worker in workers if worker.pid == stopped[0]).kill()
            (tmp_path / "gate").unlink()

    (tmp_path / "gate").touch()
    with distributed.LocalCluster(n_workers=0, **loopback) as cluster, contextlib.ExitStack() as stack:
        command = ["distributed.cli.dask_worker", cluster.scheduler_address, "--nthreads=1", "--host=127.0.0.1"]
        command += ["--no-nanny", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
        workers = [stack.enter_context(running(*command)) for _ in range(2)]
        cluster.wait_for_workers(2, timeout=120)
        results = benchmark(**sweep, scheduler=cluster.scheduler_address, progress=stop_a_busy_worker)
        assert sorted(worker.poll() or 0 for worker in workers) == [-9, 0]
    assert_same(results, sweep)
