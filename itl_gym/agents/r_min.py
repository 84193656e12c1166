"""R-min (Scholl et al. 2022), the pessimistic counterpart of R-max."""

from dataclasses import dataclass

from itl_gym.agents.base import CountingAgent, check_not_negative
from itl_gym.agents.mle import best_among
from itl_gym.agents.pessimism import worst_where
from itl_gym.core import FiniteMDP, Policy
from itl_gym.core.arrays import Array


@dataclass
class RMin(CountingAgent):
    """Plan on the logged frequencies, taking every rarely seen pair to be worth the least possible.

    Args:
        threshold: Pairs seen at most this often are rare.
    """

    threshold: int = 3

    def _policy(self, model: FiniteMDP, visits: Array) -> Policy:
        check_not_negative(threshold=self.threshold)
        trusted = visits > self.threshold
        return best_among(worst_where(model, ~trusted), trusted, visits * trusted)
