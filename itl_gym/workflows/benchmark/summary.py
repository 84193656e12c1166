"""What the datasets of a sweep say together."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from itl_gym.core.arrays import Array
from itl_gym.evaluation.rollouts import mean_interval

SETTING = ["env", "behaviour", "episodes"]
_SHARED = [
    "given_expert",
    "horizon",
    "discount",
    "behaviour_return",
    "optimal_return",
    "behaviour_value",
    "uniform_value",
    "optimal_value",
]
_AVERAGED = ["transitions", "exact", "regret", "model_error", "transfer_regret"]


def summarise(results: pd.DataFrame) -> pd.DataFrame:
    """Return one row for each environment, behaviour, size and agent, over the datasets on which it gave a policy.

    The 95% intervals of `value` and `score` are over datasets. That of `rollout` is over the episodes run, for
    these very policies, so it should cover `exact`. `cvar_10` and `cvar_1` are the mean value in the worst 10%
    and 1% of datasets, and `prediction_error` is a mean absolute error.
    """
    rows = []
    for labels, every in results.groupby([*SETTING, "agent"], sort=False):
        scored = every[every["value"].notna()]
        values = scored["value"].to_numpy()
        rollout = scored["rollout"].mean()
        reach = np.linalg.norm(scored["rollout_high"] - scored["rollout"]) / len(scored) if len(scored) else np.nan
        rows.append(
            dict(zip([*SETTING, "agent"], labels, strict=True))
            | {"datasets": len(scored), "failed": len(every) - len(scored)}
            | {name: every[name].iloc[0] for name in _SHARED}
            | {"rollout": rollout, "rollout_low": rollout - reach, "rollout_high": rollout + reach}
            | _interval("value", values)
            | _interval("score", scored["score"].to_numpy())
            | {"chance_worse": scored["worse"].astype(float).mean()}
            | {"cvar_10": cvar(values, 0.1), "cvar_1": cvar(values, 0.01)}
            | {name: scored[name].mean() for name in _AVERAGED}
            | {"prediction_error": scored["prediction_error"].abs().mean()}
            | {"fit_seconds": scored["fit_seconds"].median()}  # a process's first fit also loads code
        )
    return pd.DataFrame(rows)


def compare(results: pd.DataFrame, measure: str = "value") -> pd.DataFrame:
    """Return `agent` minus `rival` for every two agents, with a 95% interval that pairs them dataset by dataset."""
    rows = []
    for labels, setting in results.groupby(SETTING, sort=False):
        table = setting.pivot(index="dataset", columns="agent", values=measure)
        for agent, rival in combinations(setting["agent"].unique(), 2):
            differences = (table[agent] - table[rival]).dropna().to_numpy()
            rows.append([*labels, agent, rival, len(differences), *_interval("", differences).values()])
    columns = [*SETTING, "agent", "rival", "datasets", "difference", "difference_low", "difference_high"]
    return pd.DataFrame(rows, columns=columns)


def cvar(values: Array, share: float) -> float:
    """Return the mean of the lowest `share` of `values`. A value at the edge counts in part."""
    weights = np.clip(share * len(values) - np.arange(len(values)), 0, 1)
    return float(np.average(np.sort(values), weights=weights)) if len(values) else np.nan


def _interval(name: str, samples: Array) -> dict[str, Any]:
    bounds = mean_interval(samples) if len(samples) else (np.nan,) * 3
    return dict(zip([name, f"{name}_low", f"{name}_high"], bounds, strict=True))
