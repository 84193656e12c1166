"""Running several chains until they agree."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from itl_gym.core import Task
from itl_gym.core.arrays import Array
from itl_gym.inference.diagnostics import Mixing, mixing
from itl_gym.inference.likelihood import HARD_WEIGHT, Evidence, Expert, impossible, warm_up_weights
from itl_gym.inference.samplers.draws import Draws, joined
from itl_gym.planning.bellman import Plan

WORK = 3e10
"""Roughly the arithmetic that one round of sampling may use. It is not a time, so results are reproducible."""
MAX_THINNING = 64
WEIGHTS = (1.0, 0.2, 0.04)
"""Where chains do not mix, the logged actions are counted for less, which gives a wider and easier posterior."""


class Chain(Protocol):
    warm_up_sweeps: int
    sweep_cost: int
    plan: Plan
    expert: Expert

    def warm_up(self, weights: Array) -> None: ...

    def sample(self, draws: int, thin: int, weight: float, of_total: int) -> Draws: ...


def run_chains(
    chains: Sequence[Chain], evidence: Evidence, task: Task, draws: int
) -> tuple[Draws, Mixing, float] | None:
    """Return at least `draws` draws from mixed chains, with the weight that the logged actions were given.

    Returns None if they do not mix at any weight. Under hard constraints that raises instead.
    """
    each = -(-draws // len(chains))
    most = int(np.clip(WORK / (chains[0].sweep_cost * draws), 2, MAX_THINNING))
    for weight in (HARD_WEIGHT,) if evidence.hard else WEIGHTS:
        for chain in chains:
            _warm_up(chain, evidence, task, weight)
        thin = 1
        for _ in range(8):
            result = joined([chain.sample(each, thin, weight, each * len(chains)) for chain in chains])
            quality = mixing(result.q, task, len(chains))
            if quality.adequate:
                return result, quality, 1.0 if evidence.hard else weight
            del result
            if thin == most:
                break
            thin = min(int(np.ceil(thin * np.clip(1.5 * quality.shortfall, 2, 8))), most)
    if evidence.hard:
        raise ValueError(
            f"the chains did not mix under these hard constraints (R-hat {quality.r_hat:.2f} at "
            f"{task.place(quality.slowest)}); leave out the expert to learn the behaviour from the log"
        )
    return None


def _warm_up(chain: Chain, evidence: Evidence, task: Task, weight: float) -> None:
    for patience in (1, 3, 9):
        chain.warm_up(warm_up_weights(evidence, weight, patience * chain.warm_up_sweeps))
        if not evidence.hard or not chain.expert.scores.any():
            return
    raise impossible(evidence, chain.expert, chain.plan.q, task)
