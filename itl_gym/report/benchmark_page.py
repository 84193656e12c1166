"""A benchmark's report."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from itl_gym.report.benchmark_tables import Maps, Section, agent_names, estimates, problems, sections
from itl_gym.report.maps import has_map, policy_maps, value_maps
from itl_gym.report.page import render_page
from itl_gym.report.plots import line_plot
from itl_gym.report.tables import percent

_REFERENCES = {"optimal_value": "the optimal policy", "behaviour_value": "the behaviour"}
_CURVES = {"value": "Value", "model_error": "Model error", "transfer_regret": "Transfer regret"}


def benchmark_page(
    results: pd.DataFrame, summary: pd.DataFrame, pairs: pd.DataFrame, maps: Mapping[tuple[str, str], Maps]
) -> str:
    """Return the page for a sweep's three tables, with `maps` for each environment and behaviour on a grid."""
    named = results.assign(agent=agent_names(results))
    names = dict(zip(results["agent"], named["agent"], strict=True))

    def part(section: Section) -> dict[str, Any]:
        grid = maps.get((section.env, section.behaviour))
        drawn = None
        if grid and has_map(grid.task):
            drawn = {
                "episodes": grid.episodes,
                "policies": policy_maps(grid.task, {names.get(name, name): x for name, x in grid.policies.items()}),
                "values": value_maps(grid.task, {names.get(name, name): x for name, x in grid.values.items()}),
            }
        return {
            "section": section,
            "curves": _curves(_within(named, section), list(names.values())),
            "pairs": _verdicts(_within(pairs, section), names),
            "maps": drawn,
        }

    return render_page(
        "benchmark.html",
        title="Benchmark of offline agents",
        parts=[part(section) for section in sections(summary)],
        results=results,
        problems=problems(named),
        formats={"worse than behaviour": percent, "fit (s)": "{:.3f}".format},
    )


def _within(frame: pd.DataFrame, section: Section) -> pd.DataFrame:
    return frame[(frame["env"] == section.env) & (frame["behaviour"] == section.behaviour)]


def _curves(results: pd.DataFrame, agents: list[str]) -> Figure:
    """Return the learning curves of one environment and behaviour."""
    keys = ["episodes", "agent"]
    sizes = results.drop_duplicates("episodes")
    references = [
        sizes.assign(agent=name, value=sizes[column])[[*keys, "value"]] for column, name in _REFERENCES.items()
    ]
    points = pd.concat([results, *references]).melt(keys, list(_CURVES), "measure", "mean").dropna()
    return line_plot(
        points.assign(measure=points["measure"].map(_CURVES)),
        x="episodes",
        y="mean",
        by="agent",
        panels="measure",
        series=agents,
        references=list(_REFERENCES.values()),
        log_x=True,
        x_label="episodes in the log",
        y_label="",
    )


def _verdicts(pairs: pd.DataFrame, names: Mapping[str, str]) -> pd.DataFrame:
    agent, rival = pairs["agent"].map(names), pairs["rival"].map(names)
    better = np.select([pairs["difference_low"] > 0, pairs["difference_high"] < 0], [agent, rival], "cannot tell")
    difference = estimates(pairs, "difference")
    return pairs[["episodes"]].assign(agent=agent, rival=rival, difference=difference, better=better)
