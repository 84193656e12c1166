"""The exact value of a policy."""

from dataclasses import dataclass

import numpy as np

from itl_gym.core import FiniteMDP, Policy, Task, Transitions
from itl_gym.core.arrays import Array
from itl_gym.planning.bellman import Plan, adopt, backup, kernel_model, new_plan
from itl_gym.planning.chains import Chain
from itl_gym.planning.elimination import new_band, policy_iteration, suits_elimination
from itl_gym.planning.iteration import iterate

PRECISION = 1e-11
"""The default tolerance on values, as a share of the largest reward."""
NEAR_ONE = 1 - 1e-9
"""Stands in for discount 1 where ties must favour finishing, and where a system must stay invertible."""


@dataclass(frozen=True, eq=False)
class Values:
    """What a policy is worth.

    Attributes:
        values: `[S]`. Under the average criterion, relative values whose start-weighted mean is 0.
        q: `[S, A]`; -inf for forbidden actions. Terminal states have 0, shifted like `values` if those are relative.
        value: The start-weighted return or, under the average criterion, gain.
    """

    values: Array
    q: Array
    value: float


def evaluate(mdp: FiniteMDP, policy: Policy, *, horizon: int | None = None, discount: float | None = None) -> Values:
    """Return a policy's exact values under the task's criterion, or at `discount` if that is given.

    With `horizon`, they are the expected return of that many steps, undiscounted by default on
    average-reward tasks. At discount 1, a policy that can loop for ever at a loss is worth -inf.
    """
    task = mdp.task
    table = task.table(policy)
    average = task.criterion == "average" and discount is None
    if discount is None:
        discount = 1 if average else task.discount
    if not 0 <= discount <= 1:
        raise ValueError(f"the discount must be from 0 to 1, not {discount}")
    if horizon is not None:
        check_horizon(horizon)

    chain = mdp.transitions.under(table)
    rewards = (table * mdp.expected_rewards).sum(axis=1)
    gains = None
    if horizon is not None:
        ahead = _finite_horizon(chain, rewards, discount, horizon - 1)
    elif average:
        ahead, gains = _average(chain, rewards, task)
    elif discount == 1:
        ahead = Chain(chain).totals(rewards)[: task.n_states]
    else:
        ahead = _discounted(chain, rewards, discount, task)

    q = _look_ahead(mdp, ahead, discount)
    if gains is not None:
        return relative_values(task, ahead, q - gains[:, None], float(task.initial @ gains))
    return summarise(task, ahead if horizon is None else (table * q).sum(axis=1), q)


def check_horizon(horizon: int) -> None:
    if not (isinstance(horizon, int | np.integer) and horizon >= 1):
        raise ValueError(f"the horizon must be at least 1, and a whole number of steps, not {horizon!r}")


def summarise(task: Task, values: Array, q: Array) -> Values:
    """Return state and action values in their public form."""
    starts = task.initial > 0
    if values[starts].max() == np.inf and values[starts].min() == -np.inf:
        raise ValueError(
            "at discount 1 the return is undefined, because the policy gains for ever from some starts and loses "
            "for ever from others; use a discount below 1 or the average criterion"
        )
    return Values(values, np.where(task.allowed, q, -np.inf), float(task.initial[starts] @ values[starts]))


def relative_values(task: Task, values: Array, q: Array, gain: float) -> Values:
    """Return the public form of average-reward values, which are defined up to a constant."""
    centre = task.initial @ values
    return Values(values - centre, np.where(task.allowed, q - centre, -np.inf), gain)


def episodes_end(transitions: Transitions, task: Task) -> bool:
    return bool(task.terminal.any()) or transitions.can_end


def _look_ahead(mdp: FiniteMDP, values: Array, discount: float) -> Array:
    model = kernel_model(mdp.transitions, mdp.expected_rewards, mdp.task.allowed, discount)
    plan = new_plan(model)
    plan.values[: len(values)] = values
    backup(model, plan, 0)
    return plan.q


def _one_action(chain: Transitions, rewards: Array, discount: float) -> tuple:
    model = kernel_model(chain, rewards[:, None], np.ones((len(rewards), 1), bool), discount)
    return model, new_plan(model)


def _states(plan: Plan) -> Array:
    return plan.values[: len(plan.actions)]


def _finite_horizon(chain: Transitions, rewards: Array, discount: float, steps: int) -> Array:
    model, plan = _one_action(chain, rewards, discount)
    for _ in range(steps):
        backup(model, plan, 0)
        adopt(plan)
    return _states(plan)


def _discounted(chain: Transitions, rewards: Array, discount: float, task: Task) -> Array:
    model, plan = _one_action(chain, rewards, discount)
    if suits_elimination(chain):
        policy_iteration(model, plan, new_band(task.n_states, chain.bandwidth))
    elif iterate(chain, model, plan, PRECISION * np.abs(rewards).max(), ends=episodes_end(chain, task)) is None:
        return Chain(chain).discounted(rewards, discount)[: task.n_states]
    return _states(plan)


def _average(chain: Transitions, rewards: Array, task: Task) -> tuple[Array, Array]:
    """Return each state's relative value and gain."""
    model, plan = _one_action(chain, rewards, 1)
    gain = iterate(chain, model, plan, PRECISION * np.abs(rewards).max(), ends=episodes_end(chain, task))
    if gain is not None:
        return _states(plan), np.full(task.n_states, gain)
    gains = Chain(chain).gains(rewards)[: task.n_states]
    return Chain(chain).discounted(rewards - gains, NEAR_ONE)[: task.n_states], gains
