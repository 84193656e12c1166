"""Costs that have no peer: effective draws, start-up, two cores, and growth with the size of the input."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import released
from learning_races import expert_log, numpy_draws
from racing import Entrant, duration

import itl_gym
from itl_gym.agents import ConstrainedPosterior
from itl_gym.envs import TabularEnv, garnet
from itl_gym.inference.convergence import r_hat_and_size
from itl_gym.workflows.specs import make_agent
from itl_gym.workflows.specs.agents import AGENTS


def sampler():
    """The joint sampler at 16 × 6, ε = 4 and 15 episodes, with its warm-up: medians over 20 worlds."""
    rows = []
    for seed in range(7000, 7020):
        mdp, data = expert_log(seed)
        task, expert = mdp.task, itl_gym.epsilon_expert(mdp, 4)
        unit, agent = _best(numpy_draws(mdp, data, 1000)) / 1000, ConstrainedPosterior(expert, 4, "joint", draws=4000)
        seconds, chains = _fit(agent, data, task), agent.posterior_.diagnostics.chains
        q = agent.posterior_.q[:, task.active]
        costs = seconds / r_hat_and_size(q.reshape(chains, -1, q.shape[1]))[1] / unit
        rows.append(
            {
                "An effective draw of the median Q-value, in NumPy draws": np.median(costs),
                "An effective draw of the slowest Q-value, in NumPy draws": costs.max(),
                "A default fit from the log alone, in seconds": _fit(ConstrainedPosterior(), data, task),
                "A default fit with the expert given, in seconds": _fit(ConstrainedPosterior(expert, 4), data, task),
            }
        )
    return pd.DataFrame(rows).agg(["median", "max"]).T.rename_axis("cost").reset_index()


def default_fit():
    """A default fit beside one of the last release's `DirichletPosterior`, in processor seconds, on Garnet worlds."""
    rows = []
    for states, actions, episodes in ((16, 6, 15), (50, 4, 100), (5, 300, 300), (50, 50, 500), (1000, 4, 2000)):
        mdp = garnet.build(size=states, actions=actions, successors=3, world_seed=7000)
        behaviour = itl_gym.epsilon_expert(mdp, 0, lapse=0.3)
        data = itl_gym.record(TabularEnv(mdp, 20), behaviour, episodes=episodes, seed=7000)
        theirs = min(released.fit("DirichletPosterior", data, mdp.task)[1] for _ in range(3))
        ours = min(_fit(ConstrainedPosterior(), data, mdp.task, time.process_time) for _ in range(3))
        rows.append([states, actions, len(data), ours, theirs, ours / theirs])
    return pd.DataFrame(rows, columns=["states", "actions", "steps", "ours", "released", "ratio"])


def start_up():
    """Whole processes."""
    imports = [[_python("-c", f"import {name}")[0] for name in ("itl_gym", "gymnasium")] for _ in range(10)]
    ours, theirs = np.min(imports, axis=0)
    rows = {"import itl_gym, over import gymnasium": ours / theirs, "itl-gym --help, in seconds": _command("--help")[0]}
    with tempfile.TemporaryDirectory() as folder:
        _command(f"record --env random --episodes 15 --out {folder}/log.csv")
        cold, warm = (_command(f"fit {folder}/log.csv --out {folder}", NUMBA_CACHE_DIR=folder)[0] for _ in range(2))
        rows["Compiling for a first fit, in seconds"] = cold - warm
        sweep, cache = f"benchmark --fresh --out {folder}", f"{folder}/empty"
        cold, warm = (_command(sweep, NUMBA_CACHE_DIR=cache)[0] for _ in range(2))
        rows |= {"itl-gym benchmark, in seconds": warm, "The same on a first run": cold}
        one, two = (_command(f"{sweep} --env random --datasets 25 --jobs {jobs}")[0] for jobs in (1, 2))
        rows["A sweep of 200 fits: one core's time over two cores'"] = one / two
    return pd.DataFrame(rows.items(), columns=["measure", "value"])


def agents():
    """A fit at the usual size, with ten times the log, and with ten times the states and the log."""
    sizes = {
        "random": [({}, 15), ({}, 150), ({"size": 150}, 150)],
        "robot": [({}, 1), ({}, 10), ({"size": 66}, 10)],
    }
    rows = []
    for world, name in (("random", "RandomMDP"), ("robot", "RobotNavigation")):
        logs = []
        for settings, episodes in sizes[world]:
            env = gym.make(f"itl_gym/{name}-v0", **settings)
            behaviour = itl_gym.epsilon_expert(env.unwrapped.mdp, 0, lapse=0.3)
            logs.append((itl_gym.record(env, behaviour, episodes=episodes, seed=7000), env.unwrapped.mdp.task))
        for agent in AGENTS:
            make_agent(agent).fit(*logs[0])
            rows.append([world, agent, *(duration(_fit(make_agent(agent), *log)) for log in logs)])
    return pd.DataFrame(rows, columns=["world", "agent", "usual", "10 × log", "10 × states and log"])


def commands():
    """Seconds and peak megabytes of whole processes, at the usual size and at ten times that."""
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for size in (1, 10):
            log, out, table = f"{folder}/log.csv", f"{folder}/{size}", Path(folder, "long.csv")
            count = f"import itl_gym; log = itl_gym.read_log({str(table)!r}); log.dataset.counts(log.task)"
            _write_long_log(table, size * 1_000_000)
            costs = {
                "record, 5,000 episodes of ICU-Sepsis": f"record --env sepsis --episodes {size * 5000} --out {log}",
                "fit of that log": f"fit {log} --discount 1 --out {out}",
                "evaluate against that log": f"evaluate {out}/policy.csv --log {log} --discount 1",
                "evaluate, 10,000 rollouts": f"evaluate {out}/policy.csv --env sepsis --rollouts {size * 10_000}",
                "benchmark, 3 datasets of the random MDP": f"benchmark --env random --datasets {size * 3} --out {out}",
            }
            measured = {job: _command(line) for job, line in costs.items()}
            measured["Read and count 1,000,000 rows"] = _python("-c", count)
            rows.append({job: f"{seconds:.1f} s, {peak:,.0f} MB" for job, (seconds, peak) in measured.items()})
    return pd.DataFrame(rows, index=["usual", "10 ×"]).T.rename_axis("job").reset_index()


def _write_long_log(path, size):
    rng, steps = np.random.default_rng(0), np.arange(size)
    columns = {"episode": steps // 50, "time": steps % 50, "state": rng.integers(500, size=size)}
    columns |= {"action": rng.choice(["wait", "treat", "refer"], size), "reward": rng.random(size).round(2)}
    pd.DataFrame(columns).to_csv(path, index=False)


def _best(entrant: Entrant):
    for _ in range(3):
        entrant.lap()
    return min(entrant.times)


def _fit(agent, data, task, clock=time.perf_counter):
    start = clock()
    agent.fit(data, task)
    return clock() - start


def _command(line, **variables):
    return _python("-m", "itl_gym", *line.split(), **variables)


def _python(*arguments, **variables):
    """Return the seconds and peak megabytes of a process, which a small parent starts so that it inherits none."""
    parent = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    line = [sys.executable, "-c", parent, sys.executable, *arguments]
    seconds, peak = subprocess.check_output(line, env=os.environ | variables).split()
    return float(seconds), int(peak) / (1e6 if sys.platform == "darwin" else 1e3)
