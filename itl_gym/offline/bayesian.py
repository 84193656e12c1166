"""Bayesian model-based off-policy evaluation: a policy and current practice, evaluated exactly in drawn models."""

import numpy as np
from scipy.special import ndtri

from itl_gym.core.arrays import Array
from itl_gym.inference.draws import ROUGH, solve_draw
from itl_gym.inference.posterior import Posterior
from itl_gym.inference.samplers.reweighted import Reweighted
from itl_gym.inference.samplers.run import Target
from itl_gym.offline.following import Following
from itl_gym.offline.practice import Practice, departs
from itl_gym.offline.recommendation import UNBIASED

MODELS = 200
# Sceptical draws would tilt every comparison towards a state's commonest action. Held-out data does their job here.
SAMPLER = Reweighted(sceptical_share=0)


def without_behaviour(posterior: Posterior, rng: np.random.Generator) -> Posterior:
    """Return fresh draws given the outcomes alone, so that none of them helped to choose a policy."""
    size, unweighted = min(MODELS, posterior.diagnostics.draws), posterior.unweighted
    return Posterior(unweighted, SAMPLER.sample(Target(unweighted), size, rng))


def drawn_values(posterior: Posterior, table: Array, practice: Practice, rng: np.random.Generator) -> Array:
    """Return `[2, models]`: the values of a policy and of practice, which share a draw where it keeps practice."""
    task, values, plan = posterior.task, [], None
    changed = departs(table, practice.policy.probabilities, task)[:, None]
    for draw in posterior.kept[:: -(-len(posterior.kept) // MODELS)]:
        model, usual = posterior.draws.models[draw], practice.draw(rng).probabilities
        ours = plan = solve_draw(task, *model, plan, following=usual, precision=ROUGH)
        if changed.any():
            ours = solve_draw(task, *model, plan, following=np.where(changed, table, usual), precision=ROUGH)
        values.append([task.initial @ each.values[: task.n_states] for each in (ours, plan)])
    return np.transpose(values)


def prior_error(posterior: Posterior, ours: Following, usual: Following) -> float:
    """Return how much more a policy gains, to first order, once the prior has been checked on the backups."""
    corrections = UNBIASED.corrections(posterior, usual.values[:-1])
    return float(ours.visits @ ((ours.table - usual.table) * corrections).sum(axis=1))


def actions_matter(posterior: Posterior, practice: Array) -> bool:
    """Return whether some logged action differs from practice by more than chance gives one log in a thousand."""
    q, logged = np.where(posterior.task.allowed, posterior.q, 0), (posterior.visits > 0) & (practice < 1)
    gaps = (q - (q * practice).sum(axis=2, keepdims=True))[:, logged]
    bar = -ndtri(0.001 / 2 / max(logged.sum(), 1))
    return bool((np.abs(gaps.mean(axis=0)) > bar * gaps.std(axis=0) + 1e-9 * np.abs(q).max()).any())
