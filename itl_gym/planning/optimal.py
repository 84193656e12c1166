"""Optimal policies."""

from dataclasses import dataclass

import numpy as np

from itl_gym.core import FiniteMDP, Policy, Transitions
from itl_gym.planning.bellman import Model, Plan, adopt, backup, kernel_model, new_plan
from itl_gym.planning.chains import Chain
from itl_gym.planning.elimination import new_band, policy_iteration, suits_elimination
from itl_gym.planning.iteration import iterate
from itl_gym.planning.values import (
    NEAR_ONE,
    PRECISION,
    Values,
    check_horizon,
    episodes_end,
    evaluate,
    relative_values,
    summarise,
)

MAX_IMPROVEMENTS = 10_000


@dataclass(frozen=True, eq=False)
class Solution(Values):
    """An optimal deterministic policy and its values.

    Attributes:
        policies: With a horizon, the policy for each step. `policy`, `values` and `q` are then the first step's.
    """

    policy: Policy
    policies: tuple[Policy, ...] = ()


def solve(mdp: FiniteMDP, *, horizon: int | None = None, tolerance: float | None = None) -> Solution:
    """Return an optimal policy with its values, under the task's criterion.

    With `horizon`, it is the best return of that many steps, undiscounted on average-reward tasks.

    Values (or the gain) are within `tolerance` of optimal: by default 1e-11 of the largest reward, or as near
    as rounding allows. At discount 1, and for average reward on a chain too slow or divided to certify, the
    policy is the optimal one at discount 1 - 1e-9 and its values are exact. Such a policy collects a
    final reward rather than stall for ever on the way to it.
    """
    if horizon is not None:
        return _backward_induction(mdp, horizon)
    task, transitions, rewards = mdp.task, mdp.transitions, mdp.expected_rewards
    if tolerance is None:
        tolerance = PRECISION * np.abs(rewards).max()
    ends = episodes_end(transitions, task)
    average = task.criterion == "average"
    model = kernel_model(transitions, rewards, task.allowed, 1 if average else min(task.discount, NEAR_ONE))
    plan = new_plan(model)
    values = plan.values[: task.n_states]

    if not average:
        optimise(transitions, model, plan, tolerance, ends=ends)
        if task.discount <= NEAR_ONE:
            return Solution(**vars(summarise(task, values, plan.q)), policy=task.policy(plan.actions))
    elif (gain := _optimise_gain(transitions, model, plan, tolerance, ends)) is not None:
        return Solution(**vars(relative_values(task, values, plan.q, gain)), policy=task.policy(plan.actions))
    policy = task.policy(plan.actions)
    return Solution(**vars(evaluate(mdp, policy)), policy=policy)


def _backward_induction(mdp: FiniteMDP, horizon: int) -> Solution:
    check_horizon(horizon)
    task = mdp.task
    discount = 1 if task.criterion == "average" else task.discount
    model = kernel_model(mdp.transitions, mdp.expected_rewards, task.allowed, discount)
    plan, policies = new_plan(model), list[Policy]()
    for _ in range(horizon):
        changed = backup(model, plan, 0)
        adopt(plan)
        policies.append(task.policy(plan.actions) if changed or not policies else policies[-1])
    values = summarise(task, plan.values[: task.n_states], plan.q)
    return Solution(**vars(values), policy=policies[-1], policies=tuple(reversed(policies)))


def optimise(transitions: Transitions, model: Model, plan: Plan, tolerance: float, *, ends: bool) -> None:
    """Make `plan` optimal for a discount below 1, starting from its values, by the cheapest sure method."""
    if suits_elimination(transitions) or iterate(transitions, model, plan, tolerance, ends=ends) is None:
        _optimise_exactly(transitions, model, plan)


def _optimise_gain(transitions: Transitions, model: Model, plan: Plan, tolerance: float, ends: bool) -> float | None:
    """Make `plan` optimal for average reward. Returns the gain, or None if it could not be certified."""
    if (
        not suits_elimination(transitions)
        and (gain := iterate(transitions, model, plan, tolerance, ends=ends)) is not None
    ):
        return gain
    discounted, values = model._replace(discount=NEAR_ONE), plan.values[: transitions.n_states]
    _optimise_exactly(transitions, discounted, plan)
    if not ends:  # Taking the best gain out of the rewards leaves small values, in which fine gaps show.
        discounted = discounted._replace(rewards=model.rewards - values.max() * (1 - NEAR_ONE))
        values -= values.max()
        _optimise_exactly(transitions, discounted, plan)
    actions = plan.actions.copy()
    if suits_elimination(transitions) and (gain := iterate(transitions, model, plan, tolerance, ends=ends)) is not None:
        return gain
    plan.actions[:] = actions
    return None


def _optimise_exactly(transitions: Transitions, model: Model, plan: Plan) -> None:
    n_states, n_actions = model.allowed.shape
    if suits_elimination(transitions, as_last_resort=True):
        policy_iteration(model, plan, new_band(n_states, transitions.bandwidth))
        return
    previous = np.full(n_states, -np.inf)
    for step in range(MAX_IMPROVEMENTS):
        chosen = plan.actions[:, None] == np.arange(n_actions)
        values = Chain(transitions.under(chosen)).discounted(model.rewards[chosen], model.discount)[:n_states]
        plan.values[:n_states] = values
        # Rounding in a general solve can swap tied actions for ever, so stop when the values stop rising.
        stalled = np.sum(values - previous) <= 1e-13 * np.abs(values).sum()
        if not backup(model, plan, (-1) ** step) or stalled:
            return
        previous = values
    raise RuntimeError(f"policy iteration did not settle in {MAX_IMPROVEMENTS:,} steps")
