"""From a posterior to a policy."""

from typing import Literal

import numpy as np

from itl_gym.core import Policy
from itl_gym.core.arrays import Array
from itl_gym.inference.posterior import Posterior
from itl_gym.inference.samplers.draws import known, sampling_discount, solve_draw

Decision = Literal["mean", "vote"]

MODELS_COMPARED = 48
STANDARD_ERRORS, SHARE_OF_REGRET = 3.0, 0.25
"""How far another policy must beat the first choice: in standard errors, and as a share of its expected regret."""


def check_decision(decision: str) -> None:
    if decision not in ("mean", "vote"):
        raise ValueError(f"the decision must be 'mean' or 'vote', not {decision!r}")


def decide(posterior: Posterior, decision: Decision) -> Policy:
    """Return the policy that is greedy on the mean of Q or, for "vote", the mean of the draws' best policies.

    The mean of Q assumes that the model will be known after one step. That can favour stalling, or an untried
    action that may turn out to loop for ever. So the plan on the mean model, and both policies kept to logged
    actions, are evaluated on the drawn models too, and one that is worth far more is returned instead. A large
    model has too few draws for a precise mean of Q, so there only the two plans compete.

    In a state that the log never visits, one fixed action may be a loop. So the policy draws its action there by
    the probability of being best, if that is worth more on the drawn models.
    """
    task = posterior.task
    if decision == "vote":
        return task.policy(posterior.probability_best)
    mean_q, logged = posterior.q.mean(axis=0), task.policy(posterior.visits).probabilities > 0
    correction = _correction(posterior, mean_q)
    options = [solve_draw(each, posterior.mean, correction).actions for each in (task, task.replace(allowed=logged))]
    if not posterior.mean.n_bases:
        options = [mean_q.argmax(axis=1), np.where(logged, mean_q, -np.inf).argmax(axis=1), *options]
    policies = [task.policy(actions) for actions in {actions.tobytes(): actions for actions in options}.values()]
    choice = _clearly_best(posterior, policies, SHARE_OF_REGRET)
    known_states = posterior.visits.any(axis=1, keepdims=True) | task.terminal[:, None]
    if known_states.all():
        return choice
    hedged = task.policy(np.where(known_states, choice.probabilities, posterior.probability_best))
    return _clearly_best(posterior, [choice, hedged], 0)


def _clearly_best(posterior: Posterior, policies: list[Policy], share_of_regret: float) -> Policy:
    """Return the first policy, unless the drawn models show that another is better."""
    draws, starts = posterior.kept[:: -(-len(posterior.kept) // MODELS_COMPARED)], posterior.task.initial
    if len(draws) < 2 or len(policies) == 1:
        return policies[0]
    values = np.array([posterior.values_of(policy, draws) @ starts for policy in policies])
    gains, regret = values - values[0], np.mean(posterior.q[draws].max(axis=2) @ starts - values[0])
    needed = np.maximum(STANDARD_ERRORS * gains.std(axis=1, ddof=1) / len(draws) ** 0.5, share_of_regret * regret)
    return policies[int(np.argmax(np.where(gains.mean(axis=1) > needed, gains.mean(axis=1), 0)))]


def _correction(posterior: Posterior, mean_q: Array) -> Array:
    """Return what to add to the rewards of the mean model, `[S, A]`, for what the logged actions say."""
    task, mean = posterior.task, posterior.mean
    if posterior.draws.experts is None:
        return np.zeros(task.shape)
    if not mean.n_bases:  # they have shaped the mean model, which leaves only the errors of estimated rewards
        return sum((noise for _, noise in posterior.draws.models.values()), np.zeros(task.shape)) / len(posterior.kept)
    ahead = mean.expect(np.append(posterior.q.max(axis=2).mean(axis=0), 0))
    shift = np.where(task.active, mean_q, 0) - known(task)[0].expected(mean) - sampling_discount(task) * ahead
    return shift * posterior.visits.any(axis=1, keepdims=True)  # elsewhere it is only noise, which a plan would exploit
