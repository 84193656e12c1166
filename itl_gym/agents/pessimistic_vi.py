"""Pessimistic value iteration (Rashidinejad et al. 2021; Li et al. 2022)."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from itl_gym.agents.base import CountingAgent, check_not_negative
from itl_gym.agents.pessimism import least_value
from itl_gym.core import FiniteMDP, Policy
from itl_gym.core.arrays import Array
from itl_gym.inference.draws import sampling_discount

MAX_SWEEPS = 5000
TOLERANCE = 1e-7


@dataclass
class PessimisticVI(CountingAgent):
    """Iterate on the logged frequencies, with each backup lowered by a confidence bound.

    With R the range of the values of arriving in a state, and σ² their variance under a pair's n logged steps, the
    bound is R·√(c / n) for "hoeffding", and √(c·σ² / n) + c·R / n for "bernstein". An unseen pair is worth the least
    possible.

    Args:
        bound: "bernstein" or "hoeffding".
        scale: c. The theory's value, many times log(SA / δ), makes every pair worth the least possible.
    """

    bound: Literal["bernstein", "hoeffding"] = "bernstein"
    scale: float = 0.1

    def _policy(self, model: FiniteMDP, visits: Array) -> Policy:
        check_not_negative(scale=self.scale)
        if self.bound not in ("bernstein", "hoeffding"):
            raise ValueError(f"the bound must be 'bernstein' or 'hoeffding', not {self.bound!r}")
        task, expect, arrival = model.task, model.transitions.expect, model.rewards.arrival
        least, discount, seen = least_value(model), sampling_discount(task), visits > 0
        rewards, widths = model.expected_rewards - expect(arrival), self.scale / np.where(seen, visits, 1)
        values = np.zeros(task.n_states)
        for _ in range(MAX_SWEEPS):
            targets = arrival + discount * np.append(values, 0)
            means, span = expect(targets), np.ptp(targets if model.transitions.can_end else targets[:-1])
            if self.bound == "hoeffding":
                bonuses = span * np.sqrt(widths)
            else:
                bonuses = np.sqrt(widths * np.maximum(expect(targets**2) - means**2, 0)) + span * widths
            q = np.where(seen, np.maximum(rewards + means - bonuses, least), least)
            previous, values = values, np.where(task.terminal, 0, q.max(axis=1))
            if np.abs(values - previous).max() <= TOLERANCE * np.abs(values).max():
                break
        # Where every action is worth the least possible, the log's own choices break the tie.
        best = q >= q.max(axis=1, keepdims=True)
        return task.policy(best * visits)
