"""The benchmark itself."""

from collections.abc import Callable, Generator
from contextlib import closing
from pathlib import Path
from typing import Any

import pandas as pd
from numba.core.event import install_recorder

from itl_gym.io.atomic import PathLike
from itl_gym.workflows.benchmark.cells import Cell, Outcome, Trial, run_cell
from itl_gym.workflows.benchmark.cluster import on_cluster
from itl_gym.workflows.benchmark.outputs import results_frame, write_outputs
from itl_gym.workflows.benchmark.parallel import alone, on_cores
from itl_gym.workflows.benchmark.plan import plan_cells
from itl_gym.workflows.benchmark.store import Store
from itl_gym.workflows.specs import is_built_in


def benchmark(
    envs: Any = ("random", "disease", "robot"),
    agents: Any = ("mle", "dirichlet", "constrained", "l1-logistic", "l1-logistic(planning=True)"),
    *,
    behaviours: Any = None,
    episodes: Any = None,
    datasets: int = 3,
    rollouts: int | None = None,
    transfer: bool = True,
    seed: int = 0,
    jobs: int | None = None,
    scheduler: str | None = None,
    out: PathLike | None = None,
    resume: bool = True,
    progress: Callable[[int, int], None] | None = None,
) -> pd.DataFrame:
    """Fit every agent on the same logs, and return one row for each environment, behaviour, size, log and agent.

    Each of `envs`, `agents` and `behaviours` is one item, a list, or a mapping from labels to items. An item is
    text, as on the command line, or an object: an `Env` or `FiniteMDP`, an unfitted agent, or a `Policy`.
    `attrs["reused"]` of the result counts the rows taken from an earlier run.

    Args:
        behaviours: The policies that make the logs. By default, one that suits each environment.
        episodes: The sizes of the logs. By default, a few that suit each environment.
        datasets: How many logs of each size.
        rollouts: Episodes run to score a policy: 1,000, or 100 in another project's environment of known model.
        transfer: Also measure `agent.plan` on random new rewards.
        jobs: Worker processes; by default one for each core.
        scheduler: The address of a Dask scheduler, to run there instead.
        out: A folder for `results.csv`, `summary.csv`, `pairs.csv` and `report.html`.
        resume: Reuse the cells in `out` that were finished with the same settings and code.
        progress: Called with the number of cells done and their total.
    """
    with alone(), install_recorder("numba:compile") as compilations:
        cells = plan_cells(
            envs, agents, behaviours, episodes, datasets=datasets, rollouts=rollouts, transfer=transfer, seed=seed
        )
    store = None if out is None else Store(Path(out) / "cells.jsonl")
    outcomes = store.read([cell.identity for cell in cells]) if store and resume else {}
    checksums = {cell.trial: outcomes[cell.identity]["checksum"] for cell in cells if cell.identity in outcomes}
    reused = sum(cell.identity in outcomes for cell in cells)
    pending = list(dict.fromkeys(cell for cell in cells if cell.identity not in outcomes))

    report = progress or (lambda done, total: None)
    report(len(cells) - len(pending), len(cells))
    with closing(_run(pending, jobs, scheduler, first_run=bool(compilations.buffer))) as finished:
        for done, (cell, outcome) in enumerate(finished, len(cells) - len(pending) + 1):
            outcomes[cell.identity] = outcome or {"error": "its process died, perhaps for lack of memory"}
            if outcome and "error" not in outcome:  # a failure may be the machine's, so it is not kept
                _check_same_log(cell.trial, outcome["checksum"], checksums)
                if store:
                    store.add(cell.identity, outcome)
            report(done, len(cells))

    results = results_frame(cells, outcomes)
    results.attrs["reused"] = reused
    if out is not None:
        write_outputs(results, cells, outcomes, out)
    return results


def _run(
    cells: list[Cell], jobs: int | None, scheduler: str | None, *, first_run: bool
) -> Generator[tuple[Cell, Outcome | None], None, None]:
    """Yield each cell with its outcome. On a first run, our agents compile here once, and workers load that."""
    if scheduler and cells:
        yield from on_cluster(run_cell, cells, scheduler)
        return
    firsts = {cell.agent: cell for cell in reversed(cells) if first_run and is_built_in(cell.agent)}
    for cell in firsts.values():
        yield cell, run_cell(cell)
    yield from on_cores(run_cell, [cell for cell in cells if cell is not firsts.get(cell.agent)], jobs)


def _check_same_log(trial: Trial, checksum: int, checksums: dict[Trial, int]) -> None:
    if checksums.setdefault(trial, checksum) != checksum:
        raise ValueError(
            f"{trial.arena.env.label} gave two different logs from one seed, so agents cannot be compared; "
            "it must draw only from self.np_random, seeded by super().reset(seed=seed)"
        )
