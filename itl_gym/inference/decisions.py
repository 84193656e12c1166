"""From a posterior to a policy."""

from typing import Literal

import numpy as np

from itl_gym.core import Policy
from itl_gym.core.arrays import Array
from itl_gym.inference.posterior import Posterior
from itl_gym.inference.samplers.draws import known, sampling_discount, solve_draw

Decision = Literal["mean", "vote"]

MODELS_COMPARED = 48
CLEARLY = 3.0
"""Standard errors by which the plan on the mean model must win."""


def check_decision(decision: str) -> None:
    if decision not in ("mean", "vote"):
        raise ValueError(f"the decision must be 'mean' or 'vote', not {decision!r}")


def decide(posterior: Posterior, decision: Decision) -> Policy:
    """Return the policy that is greedy on the mean of Q or, for "vote", the mean of the draws' best policies.

    The mean of Q assumes that the model will be known after one step. That can favour stalling, or heading for
    states where little is known. So where the best policy of the mean model is clearly worth more over the
    drawn models, it is returned instead.
    """
    task = posterior.task
    if decision == "vote":
        return task.policy(posterior.probability_best)
    mean_q = posterior.q.mean(axis=0)
    greedy, planned = task.policy(mean_q.argmax(axis=1)), task.policy(_plan_on_mean(posterior, mean_q))
    draws = posterior.kept[:: -(-len(posterior.kept) // MODELS_COMPARED)]
    if len(draws) < 2 or np.array_equal(greedy.probabilities, planned.probabilities):
        return greedy
    gains = (posterior.values_of(planned, draws) - posterior.values_of(greedy, draws)) @ task.initial
    return planned if gains.mean() > CLEARLY * gains.std(ddof=1) / len(gains) ** 0.5 else greedy


def _plan_on_mean(posterior: Posterior, mean_q: Array) -> Array:
    task, mean = posterior.task, posterior.mean
    noise = np.mean([noise for _, noise in posterior.draws.models.values()], axis=0)
    if posterior.diagnostics.sampler == "local":  # its mean model leaves out what the actions say; Q has that
        ahead = mean.expect(np.append(posterior.q.max(axis=2).mean(axis=0), 0))
        noise = np.where(task.active, mean_q, 0) - known(task)[0].expected(mean) - sampling_discount(task) * ahead
    return solve_draw(task, mean, noise).actions
