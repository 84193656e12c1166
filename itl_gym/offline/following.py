"""What following a policy leads to in a fitted model."""

from functools import cached_property

import numpy as np

from itl_gym.core import FiniteMDP
from itl_gym.core.arrays import Array
from itl_gym.inference.draws import sampling_discount
from itl_gym.offline.panel import Panel
from itl_gym.planning import evaluate
from itl_gym.planning.chains import Chain


class Following:
    """A policy's `[S, A]` table in a model, at a discount below 1.

    Attributes:
        values: `[S + 1]`, ending with the sink's 0.
        q: `[S, A]`; 0 where an action is not allowed.
    """

    def __init__(self, model: FiniteMDP, table: Array) -> None:
        self.model, self.table, self.discount = model, table, sampling_discount(model.task)
        found = evaluate(model, model.task.policy(table), discount=self.discount)
        self.values, self.q, self.value = (
            np.append(found.values, 0),
            np.where(model.task.allowed, found.q, 0),
            found.value,
        )

    @cached_property
    def visits(self) -> Array:
        """`[S]`: the expected discounted number of decisions in each state."""
        task = self.model.task
        visits = Chain(self.model.transitions.under(self.table)).visits(task.initial, self.discount)
        return visits[: task.n_states] * ~task.terminal

    def targets(self, panel: Panel) -> Array:
        """Return each step's r + γV(s′)."""
        return panel.rewards + self.discount * self.values[panel.successors]

    def shortfall(self, panel: Panel) -> float:
        """Return how much more than this value the logged steps imply, if the policy is the one that made them."""
        return float(self.step_weights(panel) @ (self.targets(panel) - self.values[panel.dataset.states]))

    def step_weights(self, panel: Panel) -> Array:
        """Return how many of these decisions each logged step stands for, by its state alone."""
        states = panel.dataset.states
        return self.visits[states] / panel.visits.sum(axis=1)[states] * panel.dataset.step_weights
