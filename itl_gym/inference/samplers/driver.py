"""Running several chains until they agree."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from itl_gym.core import Task
from itl_gym.core.arrays import Array
from itl_gym.inference.diagnostics import Mixing, mixing
from itl_gym.inference.likelihood import Evidence, Expert, full_weight, impossible, warm_up_weights
from itl_gym.inference.samplers.draws import Draws, joined
from itl_gym.planning.bellman import Plan

WORK = 3e10
"""Roughly the arithmetic that one round of sampling may use. It is not a time, so results are reproducible."""
MAX_THINNING = 64


class Chain(Protocol):
    warm_up_sweeps: int
    sweep_cost: int
    plan: Plan
    expert: Expert

    @property
    def approximation(self) -> str | None: ...

    def warm_up(self, weights: Array) -> None: ...

    def sample(self, draws: int, thin: int, weight: float, of_total: int) -> Draws: ...


def run_chains(chains: Sequence[Chain], evidence: Evidence, task: Task, draws: int) -> tuple[Draws, Mixing]:
    """Return at least `draws` draws and how well they mixed, thinning more until that is adequate or too costly.

    Each round that falls short serves as warm-up for the next.
    """
    each, weight = -(-draws // len(chains)), full_weight(evidence)
    most = int(np.clip(WORK / (chains[0].sweep_cost * draws), 2, MAX_THINNING))
    thin = 1
    while True:  # `thin` at least doubles until it is `most`
        result = joined([chain.sample(each, thin, weight, each * len(chains)) for chain in chains])
        quality = mixing(result.q, task, len(chains))
        hopeless = thin > 1 and thin * quality.shortfall > 2 * most  # a first round may still be warming up
        if quality.adequate or hopeless or thin == most:
            return result, quality
        del result
        thin = min(int(np.ceil(thin * np.clip(1.2 * quality.shortfall, 2, 6))), most)


def warmed_up(chain: Chain, evidence: Evidence, task: Task) -> Chain:
    """Return a chain after tempering it towards the posterior. Raises if hard constraints cannot be met."""
    for patience in (1, 3, 9):
        chain.warm_up(warm_up_weights(evidence, patience * chain.warm_up_sweeps))
        if not evidence.hard or not chain.expert.scores.any():
            return chain
    raise impossible(evidence, chain.expert, chain.plan.q, task)
