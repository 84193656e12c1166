"""From a posterior to a policy."""

from typing import Literal

from itl_gym.core import Policy
from itl_gym.inference.posterior import Posterior

Decision = Literal["mean", "vote"]


def check_decision(decision: str) -> None:
    if decision not in ("mean", "vote"):
        raise ValueError(f"the decision must be 'mean' or 'vote', not {decision!r}")


def decide(posterior: Posterior, decision: Decision) -> Policy:
    """Return the policy that is greedy on the mean of Q or, for "vote", the mean of the draws' best policies."""
    if decision == "vote":
        return posterior.task.policy(posterior.probability_best)
    return posterior.task.policy(posterior.q.mean(axis=0).argmax(axis=1))
