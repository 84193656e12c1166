"""Planning on the maximum-likelihood model."""

from dataclasses import dataclass

import numpy as np

from itl_gym.agents.base import CountingAgent
from itl_gym.core import FiniteMDP, Policy
from itl_gym.core.arrays import Array
from itl_gym.inference.behaviour.expert import TIE
from itl_gym.planning import solve


@dataclass
class MLE(CountingAgent):
    """Plan on the logged frequencies of next states.

    Args:
        smoothing: Added to every count. 1 is the estimate of Benac et al.; 0 gives raw frequencies.
        seen_only: In states that the log visits, choose among the actions taken there. Always so when
            `smoothing` is 0.
    """

    smoothing: float = 1.0
    seen_only: bool = False

    def _policy(self, model: FiniteMDP, visits: Array) -> Policy:
        return best_among(model, visits > 0 if self.seen_only or self.smoothing == 0 else model.task.allowed, visits)


def best_among(model: FiniteMDP, choices: Array, visits: Array) -> Policy:
    """Return the best policy that keeps to the `[S, A]` mask `choices`, in states where that has any.

    In a state with no `visits`, tied actions share the probability: any fixed one of them could be a trap.
    """
    allowed = model.task.policy(choices).probabilities > 0
    best = solve(FiniteMDP(model.task.replace(allowed=allowed), model.transitions))
    highest = best.q.max(axis=1, keepdims=True)
    tied = np.isclose(best.q, highest, rtol=TIE, atol=0) & allowed
    return model.task.policy(np.where(visits.any(axis=1, keepdims=True), best.policy.probabilities, tied))
