"""What every sampler returns."""

from dataclasses import dataclass

import numpy as np

from itl_gym.core import Rewards, Task, Transitions
from itl_gym.core.arrays import Array
from itl_gym.planning.bellman import Plan, kernel_model, new_plan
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
        models: For some draws, by number: the transitions, and the `[S, A]` errors of estimated rewards.
        experts: `[draws, 3]`: ε, temperature and lapse, where there is a model of the expert.
    """

    q: Array
    models: dict[int, tuple[Transitions, Array]]
    experts: Array | None = None

    def take(self, size: int) -> "Draws":
        """Return `size` evenly spaced draws."""
        if size == len(self.q):
            return self
        chosen = np.arange(size) * len(self.q) // size
        models = {new: self.models[old] for new, old in enumerate(chosen.tolist()) if old in self.models}
        return Draws(self.q[chosen], models, None if self.experts is None else self.experts[chosen])


def joined(parts: list[Draws]) -> Draws:
    """Return runs of equal length, one after another."""
    models = {i * len(part.q) + draw: model for i, part in enumerate(parts) for draw, model in part.models.items()}
    experts = np.concatenate([part.experts for part in parts if part.experts is not None])
    return Draws(np.concatenate([part.q for part in parts]), models, experts)


def model_stride(draws: int, bytes_each: float) -> int:
    """Return n such that every nth of `draws` models fits in memory."""
    return int(np.ceil(draws * bytes_each / MODEL_MEMORY))


def sampling_discount(task: Task) -> float:
    """Return the discount at which draws are solved: below 1, so that every draw has finite values."""
    return AVERAGE_DISCOUNT if task.criterion == "average" else min(task.discount, 1 - 1e-8)


def known(task: Task) -> tuple[Rewards, Array]:
    """Return a task's rewards, and their `[S, A]` standard errors: 0 unless they were estimated."""
    assert task.rewards is not None
    return task.rewards, (0.0 if task.rewards.errors is None else task.rewards.errors) * task.active


def reward_noise(task: Task, rng: np.random.Generator) -> Array:
    """Return a draw of the `[S, A]` errors in a task's rewards."""
    errors = known(task)[1]
    return errors * rng.standard_normal(errors.shape) if errors.any() else errors


def solve_draw(
    task: Task,
    transitions: Transitions,
    noise: Array,
    start: Plan | None = None,
    *,
    following: Array | None = None,
    precision: float = 1e-12,
) -> Plan:
    """Return a drawn model's optimal plan, or with `following` the one-action plan of that `[S, A]` policy.

    `noise` is added to the rewards. `start`, the plan of an earlier draw, is improved in place. `precision` bounds the
    Bellman residual, as a share of the largest reward.
    """
    rewards, allowed = (known(task)[0].expected(transitions) + noise) * task.active, task.allowed
    if following is not None:
        transitions, rewards = transitions.under(following), (following * rewards).sum(axis=1, keepdims=True)
        allowed = np.ones(rewards.shape, bool)
    model = kernel_model(transitions, rewards, allowed, sampling_discount(task))
    plan = start or new_plan(model)
    tolerance = precision * np.abs(rewards).max() / (1 - model.discount)
    optimise(transitions, model, plan, tolerance, ends=episodes_end(transitions, task))
    return plan
