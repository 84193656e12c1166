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
"""Standard errors by which another policy must beat the one that is greedy on the mean of Q."""


def check_decision(decision: str) -> None:
    if decision not in ("mean", "vote"):
        raise ValueError(f"the decision must be 'mean' or 'vote', not {decision!r}")


def decide(posterior: Posterior, decision: Decision) -> Policy:
    """Return the policy that is greedy on the mean of Q or, for "vote", the mean of the draws' best policies.

    The mean of Q assumes that the model will be known after one step. That can favour stalling, or an untried
    action that may turn out to loop for ever. So three more policies are evaluated on the drawn models, and the best
    is returned instead if it is clearly worth more: the plan on the mean model, and both kept to logged actions.
    """
    task = posterior.task
    if decision == "vote":
        return task.policy(posterior.probability_best)
    mean_q, logged = posterior.q.mean(axis=0), task.policy(posterior.visits).probabilities > 0
    correction = _correction(posterior, mean_q)
    options = [mean_q.argmax(axis=1), np.where(logged, mean_q, -np.inf).argmax(axis=1)]
    options += [solve_draw(each, posterior.mean, correction).actions for each in (task, task.replace(allowed=logged))]
    policies = [task.policy(actions) for actions in {actions.tobytes(): actions for actions in options}.values()]
    draws = posterior.kept[:: -(-len(posterior.kept) // MODELS_COMPARED)]
    if len(draws) < 2 or len(policies) == 1:
        return policies[0]
    values = np.array([posterior.values_of(policy, draws) @ task.initial for policy in policies])
    gains = values - values[0]
    clear = gains.mean(axis=1) > CLEARLY * gains.std(axis=1, ddof=1) / len(draws) ** 0.5
    return policies[int(np.argmax(clear * gains.mean(axis=1)))]


def _correction(posterior: Posterior, mean_q: Array) -> Array:
    """Return what to add to the rewards of the mean model, `[S, A]`."""
    task, mean = posterior.task, posterior.mean
    if posterior.diagnostics.sampler != "local":
        used_actions = posterior.draws.experts is not None  # or the errors of the rewards average to 0
        return used_actions * sum(noise for _, noise in posterior.draws.models.values()) / len(posterior.kept)
    # That sampler's mean model leaves out what the logged actions say, and Q has it.
    ahead = mean.expect(np.append(posterior.q.max(axis=2).mean(axis=0), 0))
    return np.where(task.active, mean_q, 0) - known(task)[0].expected(mean) - sampling_discount(task) * ahead
