"""The experiments of Benac et al. (2023): Tables 1 and 2 and Figure 1."""

from functools import cache, partial
from itertools import product
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import pandas as pd

from itl_gym import agents
from itl_gym.evaluation.metrics import accuracy, q_star_metric
from itl_gym.evaluation.recording import record
from itl_gym.inference.behaviour.expert import epsilon_expert
from itl_gym.io.atomic import PathLike, atomic_outputs
from itl_gym.io.csv_files import write_csv
from itl_gym.report.plots import box_plot, save_png
from itl_gym.report.tables import MISSING
from itl_gym.workflows.itl_published import CONSTRAINED, EXPERT, METRICS, MLE, POSTERIOR, PUBLISHED
from itl_gym.workflows.runs import Progress, run_all

EPSILONS, EPISODES = (0, 3, 4), (15, 300)
CLONING, DEFAULT = "behaviour cloning", "our default"
SETTING = ["epsilon", "episodes", "method"]


class Protocol(NamedTuple):
    """Datasets for each setting, the first so many of which the default agent also gets, and draws for each."""

    datasets: int
    default_datasets: int
    draws: int


QUICK, FULL = Protocol(50, 10, 1000), Protocol(1000, 50, 1000)


def reproduce_itl(
    out: PathLike, *, full: bool = False, jobs: int = -1, seed: int = 0, progress: Progress = None
) -> dict[str, pd.DataFrame]:
    """Run the experiments, write their CSV files and plot in the folder `out`, and return the tables by title.

    `full` is the paper's 1,000 datasets for each setting. `progress` is called with the datasets done and their total.
    """
    protocol = FULL if full else QUICK
    with atomic_outputs(out, ["runs.csv", "table1.csv", "table2.csv", "figure1.png"]) as folder:
        work = [partial(_run, *case, protocol, seed) for case in product(range(protocol.datasets), EPSILONS, EPISODES)]
        rows = [row for part in run_all(work, jobs, progress) for row in part]
        runs = pd.DataFrame(rows).sort_values(["epsilon", "episodes"], kind="stable")
        accuracies, metrics = _beside_published(runs, METRICS[:3]), _beside_published(runs, METRICS[3:])
        for name, frame in (("runs", runs), ("table1", accuracies), ("table2", metrics)):
            write_csv(frame, folder / f"{name}.csv")
        panels = runs.assign(
            setting=[f"ε = {e}, {n} episodes" for e, n in zip(runs.epsilon, runs.episodes, strict=True)]
        )
        figure = box_plot(panels, value="q_star", by="method", panels="setting", label="Q* metric (lower is better)")
        save_png(figure, folder / "figure1.png")
    return {
        "Table 1: accuracy in percent, mean ± standard deviation": _readable(accuracies, METRICS[:3], 0),
        "Table 2: Q* metric, mean ± standard deviation": _readable(metrics, METRICS[3:], 2),
    }


@cache
def _env() -> Any:
    return gym.make("itl_gym/RandomMDP-v0")


def _run(dataset: int, epsilon: int, episodes: int, protocol: Protocol, seed: int) -> list[dict[str, Any]]:
    """Return every method's scores on one dataset."""
    recording, fitting = np.random.SeedSequence([seed, epsilon, episodes, dataset]).spawn(2)
    mdp = _env().unwrapped.mdp
    expert = epsilon_expert(mdp, epsilon)
    data = record(_env(), expert, episodes=episodes, seed=recording)
    paper: dict[str, Any] = {"prior": 1.0, "draws": protocol.draws, "decision": "vote", "seed": fitting}
    methods: dict[str, Any] = {
        POSTERIOR: agents.DirichletPosterior(**paper),
        MLE: agents.MLE(),
        CONSTRAINED: agents.ConstrainedPosterior(expert, epsilon, "rowwise", **paper),
        CLONING: agents.BehaviourCloning(),
    }
    if dataset < protocol.default_datasets:
        methods[DEFAULT] = agents.ConstrainedPosterior(seed=fitting)
    policies = {EXPERT: expert} | {name: agent.fit(data, mdp.task).policy_ for name, agent in methods.items()}
    return [
        {"epsilon": epsilon, "episodes": episodes, "method": name, "dataset": dataset}
        | {metric: 100 * share for metric, share in accuracy(mdp, policy, epsilon)._asdict().items()}
        | {"q_star": q_star_metric(mdp, policy)}
        for name, policy in policies.items()
    ]


def _beside_published(runs: pd.DataFrame, metrics: tuple[str, ...]) -> pd.DataFrame:
    groups = runs.groupby(SETTING, sort=False)
    table = groups.size().to_frame("datasets")
    for metric in metrics:
        published = [PUBLISHED.get(setting, (None,) * len(METRICS))[METRICS.index(metric)] for setting in table.index]
        table[metric], table[f"{metric}_sd"] = groups[metric].mean(), groups[metric].std()
        table[[f"paper_{metric}", f"paper_{metric}_sd"]] = [figure or (np.nan, np.nan) for figure in published]
    return table.reset_index()


def _readable(table: pd.DataFrame, metrics: tuple[str, ...], decimals: int) -> pd.DataFrame:
    def cells(column: str) -> list[str]:
        pairs = zip(table[column], table[f"{column}_sd"], strict=True)
        return [MISSING if np.isnan(mean) else f"{mean:.{decimals}f} ± {sd:.{decimals}f}" for mean, sd in pairs]

    columns = [column for metric in metrics for column in (metric, f"paper_{metric}")]
    return table[[*SETTING, "datasets"]].assign(**{column.replace("_", " "): cells(column) for column in columns})
