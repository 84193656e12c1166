"""From the outcomes of cells to the table of results and the files of a run."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from itl_gym.core import Policy
from itl_gym.io.atomic import PathLike, atomic_outputs
from itl_gym.io.csv_files import write_csv
from itl_gym.planning import solve
from itl_gym.report.benchmark_tables import Maps
from itl_gym.workflows.benchmark.arena import worth
from itl_gym.workflows.benchmark.cells import Cell, Outcome
from itl_gym.workflows.benchmark.summary import compare, summarise
from itl_gym.workflows.specs import is_given_expert

COLUMNS = (
    *("env", "behaviour", "episodes", "dataset", "agent", "given_expert", "transitions", "horizon", "discount"),
    *("rollout", "rollout_low", "rollout_high", "exact", "behaviour_return", "optimal_return"),
    *("value", "behaviour_value", "uniform_value", "optimal_value"),
    *("score", "regret", "worse", "model_error", "predicted", "prediction_error", "transfer_regret", "fit_seconds"),
    *("warning", "error"),
)
ROUNDING = 1e-9
"""Values this close, as a share of their size, count as equal."""


def results_frame(cells: list[Cell], outcomes: Mapping[str, Outcome]) -> pd.DataFrame:
    """Return one row for each cell."""
    given_expert = {agent: is_given_expert(agent) for agent in {cell.agent for cell in cells}}
    rows = [
        {
            "env": cell.trial.arena.env.label,
            "behaviour": cell.trial.arena.behaviour.label,
            "episodes": cell.trial.episodes,
            "dataset": cell.trial.number,
            "agent": cell.agent.label,
            "given_expert": given_expert[cell.agent],
            "horizon": cell.trial.arena.world.horizon,
            "discount": cell.trial.arena.world.discount,
            **cell.trial.arena.references,
            **outcomes[cell.identity],
        }
        for cell in cells
    ]
    results = pd.DataFrame(rows).reindex(columns=COLUMNS).astype({"warning": "str", "error": "str"})
    value, behaviour = results["value"], results["behaviour_value"]
    optimal, uniform = results["optimal_value"], results["uniform_value"]
    return results.assign(
        score=((value - uniform) / (optimal - uniform)).where(optimal - uniform > ROUNDING * optimal.abs()),
        regret=optimal - value,
        worse=(value < behaviour - ROUNDING * behaviour.abs()).astype("boolean").mask(value.isna()),
        prediction_error=results["predicted"] - value,
    )


def write_outputs(results: pd.DataFrame, cells: list[Cell], outcomes: Mapping[str, Outcome], out: PathLike) -> None:
    """Write the three tables and the report, all or none."""
    # Imported here, so that a sweep that writes nothing never loads matplotlib.
    from itl_gym.report.benchmark_page import benchmark_page
    from itl_gym.report.page import write_page

    tables = {"results.csv": results, "summary.csv": summarise(results), "pairs.csv": compare(results)}
    with atomic_outputs(out, [*tables, "report.html"]) as folder:
        for name, frame in tables.items():
            write_csv(frame, folder / name)
        page = benchmark_page(results, tables["summary.csv"], tables["pairs.csv"], _maps(cells, outcomes))
        write_page(page, folder / "report.html")


def _maps(cells: list[Cell], outcomes: Mapping[str, Outcome]) -> dict[tuple[str, str], Maps]:
    """Return, for each environment and behaviour with coordinates, what was learned from its largest log."""
    drawn: dict[tuple[str, str], dict[int, list[Cell]]] = {}
    for cell in cells:
        if "policy" in outcomes[cell.identity]:
            labels = cell.trial.arena.env.label, cell.trial.arena.behaviour.label
            drawn.setdefault(labels, {}).setdefault(cell.trial.episodes, []).append(cell)
    maps = {}
    for labels, by_size in drawn.items():
        largest = by_size[max(by_size)]
        arena = largest[0].trial.arena
        world = arena.world
        assert world.mdp is not None
        policies = {"the optimal policy": solve(world.mdp).policy, "the behaviour": arena.behaviour.policy}
        policies |= {cell.agent.label: Policy(np.array(outcomes[cell.identity]["policy"])) for cell in largest}
        values = {name: worth(world, world.mdp, policy).values for name, policy in policies.items()}
        maps[labels] = Maps(world.task, max(by_size), policies, values)
    return maps
