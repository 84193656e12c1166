"""A benchmark's findings, arranged for reading in a terminal or on a page."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import pandas as pd

from itl_gym.core import Policy, Task
from itl_gym.core.arrays import Array
from itl_gym.report.tables import Estimate


class Maps(NamedTuple):
    """Policies learned from one log of so many episodes, and their true `[S]` values."""

    task: Task
    episodes: int
    policies: Mapping[str, Policy]
    values: Mapping[str, Array]


class Section(NamedTuple):
    """The part of a summary that is about one environment and behaviour."""

    env: str
    behaviour: str
    summary: pd.DataFrame

    @property
    def title(self) -> str:
        return f"{self.env} · behaviour: {self.behaviour}"

    @property
    def is_exact(self) -> bool:
        return bool(self.summary["optimal_value"].notna().any())

    @property
    def caption(self) -> str:
        first = self.summary.iloc[0]
        discount = "undiscounted" if first["discount"] == 1 else f"at discount {first['discount']:g}"
        datasets = first["datasets"] + first["failed"]
        if not self.is_exact:
            note = " The model is not known, so every figure comes from rollouts."
        else:
            note = " The score is for the task itself, which has no time limit." if first["discount"] < 1 else ""
        return (
            f"Return of up to {first['horizon']:,} steps, {discount}; "
            f"{'one dataset' if datasets == 1 else f'mean of {datasets:,} datasets'}.{note}"
        )

    def returns(self) -> pd.DataFrame:
        """Return each agent's rollout beside the exact value, the behaviour's and the optimum."""
        return self._table(
            rollout=estimates(self.summary, "rollout"),
            exact=self.summary["exact"],
            behaviour=self.summary["behaviour_return"],
            optimum=self.summary["optimal_return"],
            score=estimates(self.summary, "score"),
            failed=self.summary["failed"] if self.summary["failed"].any() else None,
        )

    def details(self) -> pd.DataFrame:
        """Return the value, and the measures of risk, of the learned model and of cost."""
        names = {
            "regret": "regret",
            "chance_worse": "worse than behaviour",
            "cvar_10": "worst 10%",
            "model_error": "model error",
            "prediction_error": "prediction error",
            "transfer_regret": "transfer regret",
            "fit_seconds": "fit (s)",
        }
        columns = {name: self.summary[column] for column, name in names.items()}
        return self._table(value=estimates(self.summary, "value"), **columns)

    def _table(self, **columns: pd.Series | None) -> pd.DataFrame:
        table = pd.DataFrame({"episodes": self.summary["episodes"], "agent": agent_names(self.summary), **columns})
        return table.dropna(axis="columns", how="all")


def sections(summary: pd.DataFrame) -> Iterator[Section]:
    for (env, behaviour), part in summary.groupby(["env", "behaviour"], sort=False):
        yield Section(str(env), str(behaviour), part)


def agent_names(frame: pd.DataFrame) -> pd.Series:
    """Return the agents' labels, which say so if an agent knew more than the log and the task."""
    return frame["agent"].mask(frame["given_expert"], frame["agent"] + ", given the expert")


def estimates(frame: pd.DataFrame, name: str) -> pd.Series:
    """Return a column together with its `_low` and `_high`, as cells of a table."""
    rows = frame[[name, f"{name}_low", f"{name}_high"]].itertuples(index=False)
    return pd.Series([Estimate(*row) for row in rows], frame.index).where(frame[name].notna())


def problems(results: pd.DataFrame) -> pd.DataFrame:
    """Return, for each environment and agent, how many fits gave an error or a warning, and the first message."""
    messages = results.melt(["env", "agent"], ["error", "warning"], "kind", "message").dropna()
    groups = messages.groupby(["kind", "env", "agent"], sort=False, as_index=False)
    return groups.agg(fits=("message", "size"), first=("message", "first"))
