"""Studies of the default agent where its assumptions do not hold. They have the form of those in `studies.py`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import released
import textbook
from studies import FAMILIES, default_fit, grid, q_coverage, standard_error, world

import itl_gym
from itl_gym import Dataset, FiniteMDP, Policy, Task
from itl_gym.agents import DUIPI, MLE, SPIBB, PessimisticVI, RaMDP, RMin, SoftSPIBB
from itl_gym.agents.base import Agent
from itl_gym.envs import TabularEnv, garnet, maze, wet_chicken
from itl_gym.evaluation.metrics import q_star_metric

Family = Callable[[np.random.Generator], textbook.Problem]
Tables = dict[str, pd.DataFrame]

REGRET_FLOOR = 0.003
"""Added to both sides of a ratio of regrets, so that cells which every agent solves do not dominate."""


def _garnet(ratio: float, rng: np.random.Generator) -> textbook.Problem:
    seed = int(rng.integers(2**31))
    return garnet.build(world_seed=seed), garnet.behaviour(ratio, world_seed=seed)


STANDARD: dict[str, Family] = {
    "wet chicken": lambda _: (wet_chicken.build(), wet_chicken.behaviour()),
    "maze": lambda _: (maze.build(), maze.behaviour()),
    **{f"garnet {ratio}": partial(_garnet, ratio) for ratio in (0.3, 0.6, 0.9)},
}


def logged(family: str, problem: textbook.Problem, size: int, seed: int) -> Dataset:
    """Return `size` episodes: of 50 steps where the literature has that, and else of 20. Wet Chicken's are joined."""
    mdp, behaviour = problem
    if family == "wet chicken":
        return itl_gym.record(TabularEnv(mdp, 20 * size), behaviour, episodes=1, seed=seed)
    return itl_gym.record(TabularEnv(mdp, 50 if family in STANDARD else 20), behaviour, episodes=size, seed=seed)


def scorer(mdp: FiniteMDP, behaviour: Policy) -> Callable[[Policy], float]:
    """Return the function that scores a policy: 0 for the behaviour, and 1 for an optimal one."""
    lowest, highest = itl_gym.evaluate(mdp, behaviour).value, itl_gym.solve(mdp).value
    return lambda policy: (itl_gym.evaluate(mdp, policy).value - lowest) / (highest - lowest)


def rivals(mdp: FiniteMDP, behaviour: Policy) -> dict[str, Agent]:
    """Return 13 rivals. Those that can use it are given the true behaviour."""
    unit = np.ptp(mdp.rewards.to_dense()[mdp.task.active])
    return {
        **{f"SPIBB {threshold}": SPIBB(threshold, behaviour=behaviour) for threshold in (3, 10)},
        "Soft-SPIBB 1": SoftSPIBB(1, behaviour=behaviour),
        **{f"Lower {epsilon}": SoftSPIBB(epsilon, lower=True, behaviour=behaviour) for epsilon in (0.5, 1, 2)},
        **{f"RaMDP {share}": RaMDP(share * unit) for share in (0.005, 0.05, 0.5)},
        "R-min 3": RMin(3),
        "DUIPI 0.1": DUIPI(0.1),
        "pessimistic VI": PessimisticVI(),
        "MLE": MLE(0),
    }


def geometric_mean(values: pd.Series) -> float:
    return float(np.exp(np.log(values).mean()))


class SafeImprovement:
    """The score against the behaviour and the best rival in hindsight, and the coverage of 90% intervals on Q."""

    datasets = 20

    def __init__(self, families: dict[str, Family]) -> None:
        self.families, self.cells = families, grid(family=tuple(families), episodes=(10, 100, 1000))

    def run(self, seed: int, family: str, episodes: int) -> dict[str, float]:
        mdp, behaviour = problem = self.families[family](np.random.default_rng(seed))
        data, score = logged(family, problem, episodes, seed), scorer(*problem)
        row = {
            f"rival {name}": score(rival.fit(data, mdp.task).policy_) for name, rival in rivals(mdp, behaviour).items()
        }
        tasks = {"without": mdp.task.replace(coordinates=None), "with": mdp.task}
        for name, task in list(tasks.items())[: 1 + (mdp.task.coordinates is not None)]:
            agent = default_fit(data, task, seed)[0]
            row |= {name: score(agent.policy_), f"coverage {name}": q_coverage(agent.posterior_, mdp)}
        return row

    def summarise(self, runs: pd.DataFrame) -> Tables:
        groups, kinds = runs.groupby(["family", "episodes"], sort=False), ["without", "with"]
        means = groups.mean()
        others = means.filter(like="rival")
        best = others.max(axis=1)
        ratios = (1 + REGRET_FLOOR - means[kinds]).div(1 + REGRET_FLOOR - best, axis=0)
        cells = means[kinds].assign(**{"best rival": best, "which": others.idxmax(axis=1).str.removeprefix("rival ")})
        overall = {
            "regret over the best rival's": ratios.agg(geometric_mean),
            "share of logs below -0.1": (runs[kinds] < -0.1).sum() / runs[kinds].count(),
            "lowest mean of a cell": means[kinds].min(),
            "the same, in standard errors": (means[kinds] / groups[kinds].agg(standard_error)).min(),
        }
        by_family = ratios.groupby("family", sort=False).agg(geometric_mean).add_prefix("regret ratio ")
        return {
            "score, without and with coordinates": cells.reset_index(),
            "by family": by_family.join(means.filter(like="coverage").groupby("family").mean()).reset_index(),
            "overall": pd.DataFrame(overall).T.rename_axis("measure").reset_index(),
        }


def habit(name: str, mdp: FiniteMDP, rng: np.random.Generator) -> Policy:
    """Return a behaviour that knows nothing of the dynamics. The first two act at random one time in five."""
    n_states, n_actions = mdp.task.shape
    favourites = {
        "short-sighted": (mdp.expected_rewards + 1e-9 * rng.random(mdp.task.shape)).argmax(axis=1),
        "arbitrary": rng.integers(n_actions, size=n_states),
        "one in each state": rng.integers(n_actions, size=n_states),
        "one everywhere": np.full(n_states, rng.integers(n_actions)),
    }[name]
    lapse = 0 if name.startswith("one") else 0.2
    return mdp.task.policy((1 - lapse) * np.eye(n_actions)[favourites] + lapse / n_actions)


class Habits:
    """The Q* metric on logs of habits, against the last release's `DirichletPosterior`, and the coverage on Q."""

    datasets = 30
    cells = grid(
        behaviour=("short-sighted", "arbitrary", "one in each state", "one everywhere"),
        family=tuple(FAMILIES),
        episodes=(5, 30, 300),
    )

    def run(self, seed: int, behaviour: str, family: str, episodes: int) -> dict[str, float]:
        env = world(family, seed)
        mdp = env.unwrapped.mdp
        data = itl_gym.record(env, habit(behaviour, mdp, np.random.default_rng(seed)), episodes=episodes, seed=seed)
        agent, theirs = default_fit(data, mdp.task, seed)[0], released.fit("DirichletPosterior", data, mdp.task)[0]
        row = {"ours": q_star_metric(mdp, agent.policy_), "released": q_star_metric(mdp, theirs)}
        return row | {"coverage": q_coverage(agent.posterior_, mdp)}

    def summarise(self, runs: pd.DataFrame) -> Tables:
        means = runs.groupby(["behaviour", "family", "episodes"], sort=False).mean()
        ratios = (means.ours / means.released).groupby(["behaviour", "episodes"], sort=False).agg(geometric_mean)
        coverage = means.coverage.groupby(["behaviour", "family"], sort=False).mean()
        return {
            "loss over the release's, by episodes": ratios.unstack(sort=False).reset_index(),
            "coverage": coverage.unstack(sort=False).reset_index(),
        }


class Naming:
    """What the score loses when the states are renumbered, or given coordinates that are random numbers."""

    datasets = 20
    families = STANDARD | textbook.TUNED_ON
    cells = grid(family=tuple(families), episodes=(10, 100))

    def run(self, seed: int, family: str, episodes: int) -> dict[str, float]:
        rng = np.random.default_rng(seed)
        mdp, _ = problem = self.families[family](rng)
        data, score, task = logged(family, problem, episodes, seed), scorer(*problem), mdp.task
        plain, order = task.replace(coordinates=None), rng.permutation(task.n_states)
        meaningless = task.replace(coordinates=rng.permutation(task.n_states))
        renumbered = default_fit(*_renumbered(data, plain, order), seed)[0].policy_.probabilities[order]
        policies = {
            "another seed": default_fit(data, plain, seed + 1)[0].policy_,
            "renumbered": task.policy(renumbered),
            "meaningless coordinates": default_fit(data, meaningless, seed)[0].policy_,
        }
        usual = score(default_fit(data, plain, seed)[0].policy_)
        return {name: score(policy) - usual for name, policy in policies.items()}

    def summarise(self, runs: pd.DataFrame) -> Tables:
        changes = runs.drop(columns=["family", "episodes"])
        table = {"mean": changes.mean(), "standard error": changes.sem(), "mean size": changes.abs().mean()}
        return {"change in the score": pd.DataFrame(table).rename_axis("change").reset_index()}


def _renumbered(data: Dataset, task: Task, order: Any) -> tuple[Dataset, Task]:
    """Return the log and the task in which state s is called `order[s]`."""
    old = np.argsort(order)
    rewards = None if task.rewards is None else task.rewards.to_dense()[old][:, :, old]
    columns = {"rewards": data.rewards, "terminated": data.terminated, "truncated": data.truncated}
    return (
        Dataset.from_arrays(order[data.states], data.actions, order[data.next_states], **columns),
        Task(
            *task.shape,
            rewards=rewards,
            discount=task.discount,
            initial=task.initial[old],
            terminal=task.terminal[old],
            allowed=task.allowed[old],
        ),
    )


class RareRewards:
    """How often the 90% interval on current practice holds its true value, in one-step logs."""

    datasets = 30
    cells = grid(kind=("rare gain", "rare loss", "lognormal"), shape=((3, 2), (20, 5), (5, 40)), steps=(1000, 20_000))

    def run(self, seed: int, kind: str, shape: tuple[int, int], steps: int) -> dict[str, float]:
        rng = np.random.default_rng(seed)
        states, actions = (rng.integers(size, size=steps) for size in shape)
        factors = rng.lognormal(0, 0.4, shape)
        rewards, means = {
            "rare gain": (1.0 * (rng.random(steps) < 0.005 * factors[states, actions]), 0.005 * factors),
            "rare loss": (1 - 100.0 * (rng.random(steps) < 0.005 * factors[states, actions]), 1 - 0.5 * factors),
            "lognormal": (factors[states, actions] * rng.lognormal(0, 1.5, steps), factors * np.exp(1.5**2 / 2)),
        }[kind]
        table = pd.DataFrame({"state": states, "action": actions, "reward": rewards})
        practice = itl_gym.fit_log(table, horizon=1, seed=seed).verdict.practice
        return {"covered": practice.low <= means.mean() <= practice.high}

    def summarise(self, runs: pd.DataFrame) -> Tables:
        return {"coverage, by steps": runs.pivot_table("covered", "kind", "steps", sort=False).reset_index()}
