"""Solved draws from a posterior."""

from dataclasses import dataclass, replace

import numpy as np

from itl_gym.core import Rewards, Task, Transitions
from itl_gym.core.arrays import Array
from itl_gym.core.compiled import kernel
from itl_gym.inference.pool import Pool
from itl_gym.planning.bellman import Model, Plan, kernel_model, new_plan
from itl_gym.planning.elimination import Band, new_band, policy_iteration, suits_elimination
from itl_gym.planning.optimal import optimise
from itl_gym.planning.values import episodes_end

MODEL_MEMORY = 160e6
"""Bytes for the models that a posterior keeps. Past that, it keeps every second, every third, and so on."""
ROUGH = 3e-6
"""A precision far finer than the spread of the draws, even when summed over a long episode."""
AVERAGE_DISCOUNT = 0.99
"""The discount at which posteriors solve average-reward tasks."""


@dataclass(frozen=True)
class Draws:
    """Draws from a posterior.

    Attributes:
        q: `[draws, S, A]` optimal Q-values.
        models: For some draws, by number: the transitions, and the `[S, A]` rewards apart from those for arriving.
    """

    q: Array
    models: dict[int, tuple[Transitions, Array]]

    def take(self, size: int) -> "Draws":
        """Return `size` evenly spaced draws."""
        if size == len(self.q):
            return self
        chosen = np.arange(size) * len(self.q) // max(size, 1)
        return Draws(
            self.q[chosen], {new: self.models[old] for new, old in enumerate(chosen.tolist()) if old in self.models}
        )

    def mean(self) -> tuple[Transitions, Array]:
        """Return the mean of the models."""
        models, rewards = zip(*self.models.values(), strict=True)
        first, pair_reward = models[0], rewards[0] + np.mean([each - rewards[0] for each in rewards], axis=0)
        if not first.n_bases:  # then all list the same successors
            return replace(first, data=np.mean([model.data for model in models], axis=0)), pair_reward
        total = sum((model.matrix for model in models[1:]), first.matrix)
        return Transitions.from_sparse(total / len(models), first.n_states, first.n_actions), pair_reward


def joined(parts: list[Draws]) -> Draws:
    """Return runs of draws, one after another."""
    starts = np.cumsum([0, *(len(part.q) for part in parts)]).tolist()
    models = {
        start + draw: model for start, part in zip(starts, parts, strict=False) for draw, model in part.models.items()
    }
    return Draws(parts[0].q if len(parts) == 1 else np.concatenate([part.q for part in parts]), models)


def sampling_discount(task: Task) -> float:
    """Return the discount at which draws are solved: below 1, so that every draw has finite values."""
    return AVERAGE_DISCOUNT if task.criterion == "average" else min(task.discount, 1 - 1e-8)


def known(task: Task) -> Rewards:
    """Return the rewards of a task that is known to have some."""
    assert task.rewards is not None
    return task.rewards


def solve_draw(
    task: Task,
    transitions: Transitions,
    pair_reward: Array,
    start: Plan | None = None,
    *,
    following: Array | None = None,
    precision: float = 1e-12,
) -> Plan:
    """Return a drawn model's optimal plan, or with `following` the one-action plan of that `[S, A]` policy.

    `pair_reward` replaces the task's. `start`, the plan of an earlier draw, saves work. `precision` bounds
    the Bellman residual, as a share of the largest reward.
    """
    rewards = (known(task).expected(transitions) - known(task).pair + pair_reward) * ~task.terminal[:, None]
    allowed = task.allowed
    if following is not None:
        transitions, rewards = transitions.under(following), (following * rewards).sum(axis=1, keepdims=True)
        allowed = np.ones(rewards.shape, bool)
    model = kernel_model(transitions, rewards, allowed, sampling_discount(task))
    plan = new_plan(model)
    if start is not None:
        plan.values[: task.n_states], plan.actions[:] = start.values[: task.n_states], start.actions
    tolerance = precision * np.abs(rewards).max() / (1 - model.discount)
    optimise(transitions, model, plan, tolerance, ends=episodes_end(transitions, task))
    return plan


def solve_pool(task: Task, pool: Pool, of_total: int, precision: float) -> Draws:
    """Return the optimal Q-values of every draw, with as many models as `of_total` such draws have room for."""
    q, first = np.empty((len(pool), *task.shape)), pool.model(0)
    stride = int(np.ceil(of_total * (first.data.nbytes + bool(pool.priors) * first.indices.nbytes) / MODEL_MEMORY))
    if not pool.priors and suits_elimination(first):
        rewards = pool.q_values(known(task), np.zeros(task.n_states), np.arange(task.n_states))
        rewards = np.ascontiguousarray(np.where(task.active, rewards.transpose(1, 0, 2), 0))
        model = kernel_model(first, rewards[0], task.allowed, sampling_discount(task))
        _solve_each(model, pool.data, rewards, new_plan(model), new_band(task.n_states, first.bandwidth), q)
        return Draws(q, {draw: (pool.model(draw), pool.pair_reward(draw)) for draw in range(0, len(q), stride)})
    result, plan = Draws(q, {}), None
    for draw in range(len(pool)):
        transitions, pair_reward = pool.model(draw), pool.pair_reward(draw)
        plan = solve_draw(task, transitions, pair_reward, plan, precision=precision)
        q[draw] = plan.q
        if draw % stride == 0:
            result.models[draw] = transitions, pair_reward
    return result


@kernel
def _solve_each(model: Model, data: Array, rewards: Array, plan: Plan, band: Band, q: Array) -> None:
    for draw in range(len(q)):
        drawn = Model(model.indptr, model.indices, data[draw], rewards[draw], model.allowed, model.discount)
        policy_iteration(drawn, Plan(plan.values, q[draw], plan.actions), band)
