"""The experiments of Xu et al. (2020): Figures 1 to 4, the regret bound and the sample complexity."""

from collections import defaultdict
from functools import partial
from itertools import product
from typing import NamedTuple, get_args

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from itl_gym.io.atomic import PathLike, atomic_outputs
from itl_gym.io.csv_files import write_csv
from itl_gym.report.plots import line_plot, save_png
from itl_gym.workflows.l1_grids import (
    CONSTRAINED,
    DEFAULT,
    GRIDS,
    HORIZON,
    PAPER,
    UNREGULARISED,
    Sampling,
    bounce_run,
    grid_run,
    reference_rows,
)
from itl_gym.workflows.l1_sparse import TARGET_KL, irrelevant_run, recovery_run
from itl_gym.workflows.runs import Progress, run_all

METHODS = (PAPER, UNREGULARISED, DEFAULT, CONSTRAINED)
TABLES = ("runs", "references", "bounds", "bounce", "irrelevant", "recovery")
FIGURES = ("figure1", "figure2", "figure3", "figure4", "irrelevant")


class Protocol(NamedTuple):
    """Sample sizes and numbers of runs. The constrained posterior is slower, so it has its own."""

    sizes: tuple[int, ...]
    runs: int
    constrained_sizes: tuple[int, ...]
    constrained_runs: int
    bounce_runs: int
    irrelevant: tuple[int, ...]


QUICK = Protocol((50, 100, 300, 1000), 5, (100, 1000), 3, 20, (4, 16, 64, 256))
FULL = Protocol((50, 100, 200, 400, 1000, 3000), 10, (100, 400, 1000), 10, 200, (4, 16, 64, 256, 1024))


def reproduce_l1(
    out: PathLike, *, full: bool = False, jobs: int = -1, seed: int = 0, progress: Progress = None
) -> dict[str, pd.DataFrame]:
    """Run the experiments, write their CSV files and plots in the folder `out`, and return summaries by title.

    `full` is the paper's ten runs at every size. `progress` is called with the runs done and their total.
    """
    names = [f"{name}.csv" for name in TABLES] + [f"{name}.png" for name in FIGURES]
    with atomic_outputs(out, names) as folder:
        frames = _run(FULL if full else QUICK, jobs, seed, progress)
        for name in TABLES:
            write_csv(frames[name], folder / f"{name}.csv")
        for name, figure in zip(FIGURES, _figures(frames), strict=True):
            save_png(figure, folder / f"{name}.png")
        return _summaries(frames)


def _run(protocol: Protocol, jobs: int, seed: int, progress: Progress) -> dict[str, pd.DataFrame]:
    work, runs = [], range(protocol.runs)
    for grid, sampling, size, run in product(GRIDS, get_args(Sampling), protocol.sizes, runs):
        everyone = size in protocol.constrained_sizes and run < protocol.constrained_runs
        work.append(partial(grid_run, grid, sampling, size, run, METHODS if everyone else METHODS[:-1]))
    work += [partial(bounce_run, 1000, run) for run in range(protocol.bounce_runs)]
    work += [partial(bounce_run, 10_000, run) for run in runs]
    work += [partial(irrelevant_run, *case) for case in product(protocol.irrelevant, runs)]
    work += [partial(recovery_run, *case) for case in product((100, 1000, 10_000, 100_000), runs)]

    seeds = np.random.SeedSequence(seed).spawn(len(work))
    results = run_all([partial(job, own) for job, own in zip(work, seeds, strict=True)], jobs, progress)
    rows = defaultdict(list, references=[row for grid in GRIDS for row in reference_rows(grid)])
    for tables in results:
        for name, part in tables.items():
            rows[name] += part
    return {name: pd.DataFrame(part) for name, part in rows.items()}


def _figures(frames: dict[str, pd.DataFrame]) -> list[Figure]:
    runs, references = frames["runs"], ["optimal", "greedy", "uniform"]
    levels = runs[["grid", "sampling", "samples"]].drop_duplicates().merge(frames["references"])
    curves = pd.concat([runs, levels]).assign(panel=lambda frame: frame.sampling + " sampling")
    plot = partial(line_plot, by="method", series=METHODS, log_x=True)
    panels = partial(plot, x="samples", panels="panel", share_y=True)
    return [
        *(
            panels(
                curves[curves.grid == grid],
                y="reward",
                references=references,
                title=f"Figure {number}: reward on the {grid} grid",
                y_label=f"mean reward over {HORIZON:,} steps",
            )
            for number, grid in enumerate(GRIDS, 1)
        ),
        *(
            panels(
                curves[(curves.grid == grid) & ~curves.method.isin(references)],
                y="transition_kl",
                log_y=True,
                title=f"Figure {number}: error of the transitions on the {grid} grid",
                y_label="KL divergence (nats)",
            )
            for number, grid in enumerate(GRIDS, 3)
        ),
        plot(
            frames["irrelevant"],
            x="irrelevant",
            y="samples_needed",
            title=f"Samples needed for a policy KL divergence of {TARGET_KL}",
            x_label="irrelevant features",
            y_label="samples",
        ),
    ]


def _summaries(frames: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    runs, bounds, cell = frames["runs"], frames["bounds"], ["grid", "sampling", "method"]
    checks = bounds.assign(
        regret=bounds.regret.abs(),
        fits=1,
        holds=bounds.regret.abs() <= bounds.bound,
        vacuous=bounds.verdict == "vacuous",
        infinite=bounds.verdict == "infinite",
    ).groupby(["grid", "condition"], sort=False)
    counted = checks[["fits", "holds", "vacuous", "infinite"]].sum()
    medians = checks[["regret", "kappa", "bound"]].median().add_prefix("median ")
    lemmas = [
        {"model": kind, "largest difference": (bounds[f"{kind}_loss_gap"] - bounds[f"{kind}_kl"]).abs().max()}
        for kind in ("policy", "transition")
    ]
    return {
        f"Figures 1 and 2: mean normalised score over {HORIZON:,} steps, by samples": _means(runs, cell, "score"),
        f"Reference policies: reward over {HORIZON:,} steps, long-run gain and score": frames["references"],
        "Figures 3 and 4: mean transition KL divergence, by samples": _means(runs, cell, "transition_kl"),
        "From the paper's estimator to ours: mean transition KL divergence on the robot, by samples": _means(
            frames["bounce"], ["method"], "transition_kl"
        ),
        "Theorem 5.3: the regret bound": counted.join(medians).reset_index(),
        "Lemma 4.1 and Corollary 4.2: excess log loss against KL divergence": pd.DataFrame(lemmas),
        "Theorem 4.3: mean samples needed, by irrelevant features": _means(
            frames["irrelevant"], ["method"], "samples_needed", across="irrelevant"
        ),
        "Recovery of sparse weights: mean largest error, by samples": _means(frames["recovery"], ["solver"], "error"),
    }


def _means(frame: pd.DataFrame, rows: list[str], value: str, across: str = "samples") -> pd.DataFrame:
    table = frame.pivot_table(value, rows, across, sort=False).reindex(frame.set_index(rows).index.unique())
    return table.rename(columns="{:,}".format).rename_axis(columns=None).reset_index()
