"""Studies of the verdict, through `fit_log` on bare tables. They have the form of those in `studies.py`."""

import os
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import combinations_with_replacement
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd
from fooling import World
from safety import STANDARD, Family, Tables
from scipy.special import ndtri
from studies import grid

import itl_gym
from itl_gym.inference.decision import Cautious

Worlds = dict[str, Callable[[np.random.Generator], World]]


def in_full_view(families: dict[str, Family]) -> Worlds:
    """Return the worlds of `safety.py`, with states that the log shows by their numbers."""

    def world(name: str, rng: np.random.Generator) -> World:
        mdp, behaviour = families[name](rng)
        return World(mdp, behaviour, np.arange(mdp.task.n_states), length=50 if name in STANDARD else 20)

    return {name: partial(world, name) for name in families}


def icu_sepsis(_: np.random.Generator) -> World:
    env: Any = gym.make("itl_gym/ICUSepsis-v0").unwrapped
    return World(env.mdp, env.behaviour, np.arange(env.mdp.task.n_states), length=500)


class Verdicts:
    """What the verdict says beside the truth, for logs of so many units."""

    def __init__(self, families: Worlds, units: tuple[int, ...] = (30, 300), datasets: int = 20) -> None:
        self.families, self.datasets, self.cells = families, datasets, grid(family=tuple(families), units=units)

    def run(self, seed: int, family: str, units: int) -> dict[str, Any]:
        world = self.families[family](np.random.default_rng([seed, units]))
        if family == "wet chicken":  # it never ends, so its log is one episode
            world, units = replace(world, length=round(200 * units / 3)), 1
        table, start = world.log(units, seed), time.process_time()
        findings = itl_gym.fit_log(table, discount=world.mdp.task.discount, seed=seed)
        seconds, verdict, truth = time.process_time() - start, findings.verdict, world.gain(findings.changes)
        row = {
            "truth": truth,
            "estimate": verdict.gain.mean,
            "width": verdict.gain.high - verdict.gain.low,
            "covered": verdict.gain.low - 1e-9 <= truth <= verdict.gain.high + 1e-9,
            "better": verdict.outcome == "better",
            "alarm": bool(verdict.failed),
            "first failed": verdict.failed[0].name if verdict.failed else "",
            "error of the value": abs(verdict.value.mean - truth - itl_gym.evaluate(world.mdp, world.behaviour).value),
            "seconds": seconds,
        }
        if world.causes:
            return row | {"named": row["first failed"] in world.causes, "reference": _best_visible_gain(world)}
        # The agent's own policy, in the states that the log visits, where its actions are possible.
        rows = findings.policy_table.assign(
            probability=Cautious().decide(findings.posterior).probabilities[findings.task.active]
        )
        return row | {"reference": world.gain(rows[(rows["probability"] > 0) & (rows["count"] > 0)])}

    def summarise(self, runs: pd.DataFrame) -> Tables:
        by_cell = runs.groupby(["family", "units"], sort=False).apply(_figures).reset_index()
        by_family = runs.groupby("family", sort=False).apply(_figures).reset_index()
        by_family["width over need"] = by_cell.groupby("family", sort=False)["width over need"].median().to_numpy()
        overall = _figures(runs).drop(["gain", "gain kept", "width"])
        overall["width over need"] = by_cell["width over need"].median()
        return {"by size": by_cell, "by family": by_family, "overall": overall.to_frame().T}


class ShuffledClicks:
    """How often real click logs, in the folder `ITL_GYM_TEST_DATA`, show a gain once their clicks are shuffled."""

    datasets = 20
    cells = grid(log=("obd_men_random", "obd_men_bts"), propensity=("", "propensity_score"))

    def run(self, seed: int, log: str, propensity: str) -> dict[str, Any]:
        table = pd.read_csv(Path(os.environ["ITL_GYM_TEST_DATA"], f"{log}.csv"))
        table["click"] = np.random.default_rng([seed, len(propensity)]).permutation(table["click"])
        columns = {"state": "position", "action": "item_id", "reward": "click", "propensity": propensity}
        verdict = itl_gym.fit_log(table, horizon=1, seed=seed, **columns).verdict
        return {"better": verdict.outcome == "better", "covered": verdict.gain.low <= 0 <= verdict.gain.high}

    def summarise(self, runs: pd.DataFrame) -> Tables:
        return {"shares": runs.groupby("log")[["better", "covered"]].mean().reset_index()}


def _figures(runs: pd.DataFrame) -> pd.Series:
    """Return the figures of some runs. The width needed is that of a Gaussian interval with the errors' spread."""
    errors = (runs.estimate - runs.truth)[runs.width > 0]
    needed = 2 * ndtri(0.95) * np.sqrt(np.mean(errors**2))
    return pd.Series(
        {
            "logs": len(runs),
            "no gain": np.sum(runs.truth <= 0),
            "better": runs.better.mean(),
            "wrongly": np.mean(runs.better & (runs.truth <= 0)),
            "covered": runs.covered.mean(),
            "width": runs.width.median(),
            "width over need": np.sqrt(np.mean(runs.width[runs.width > 0] ** 2)) / needed,
            "alarm": runs.alarm.mean(),
            "named": runs.named.astype(float).mean() if "named" in runs else np.nan,
            "gain": runs.truth.mean(),
            "gain kept": runs.truth.sum() / (runs.reference.sum() or np.nan),
            "seconds": runs.seconds.median(),
        }
    )


def _best_visible_gain(world: World) -> float:
    """Return the best gain among rules that run a machine, then service it, and then replace it as it wears."""
    states = np.unique(world.visible)
    rules = (np.digitize(states, limits) for limits in combinations_with_replacement(range(len(states) + 1), 2))
    return max(world.gain(pd.DataFrame({"state": states, "action": rule, "probability": 1.0})) for rule in rules)
