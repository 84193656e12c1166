"""A task together with its dynamics."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from itl_gym.core.arrays import Array, assign, exact_divisors, frozen, row_sums
from itl_gym.core.foreign import read_model
from itl_gym.core.rewards import Rewards
from itl_gym.core.task import Criterion, Task
from itl_gym.core.transitions import Transitions


@dataclass(frozen=True, eq=False, init=False, repr=False)
class FiniteMDP:
    """A finite Markov decision process, true or learned.

    `rewards` are the task's, unless the task withholds them because stating them would reveal the dynamics.
    """

    task: Task
    transitions: Transitions
    rewards: Rewards

    def __init__(self, task: Task, transitions: Any, rewards: Rewards | None = None) -> None:
        """Join a task to `Transitions`, a dense `[S, A, S]` array or a SciPy sparse `[S·A, S]` matrix."""
        rewards = rewards or task.rewards
        if rewards is None:
            raise ValueError("a model needs rewards, and this task has none")
        transitions = _transitions(transitions)
        if (shape := (transitions.n_states, transitions.n_actions)) != task.shape:
            raise ValueError(f"the transitions are for {shape} states and actions, but the task has {task.shape}")
        assign(self, task=task, transitions=_checked(transitions, task), rewards=Rewards.of(rewards, task.shape))

    def __repr__(self) -> str:
        return f"FiniteMDP({self.task!r})"

    @classmethod
    def from_arrays(
        cls,
        transitions: Any,
        rewards: ArrayLike | Rewards,
        *,
        discount: float = 0.95,
        criterion: Criterion = "discounted",
        initial: ArrayLike | None = None,
        terminal: ArrayLike = (),
        allowed: ArrayLike | None = None,
        **structure: Any,
    ) -> "FiniteMDP":
        """Return the model of dense `[S, A, S]` or sparse `[S·A, S]` transitions. See `Task` for the rest."""
        dynamics = _transitions(transitions)
        task = Task(
            dynamics.n_states,
            dynamics.n_actions,
            rewards,
            discount=discount,
            criterion=criterion,
            initial=initial,
            terminal=terminal,
            allowed=allowed,
            **structure,
        )
        return cls(task, dynamics)

    @classmethod
    def from_env(cls, env: Any, *, discount: float | None = None) -> "FiniteMDP":
        """Return the model of one of our environments, one with a toy-text `P` table, or ICU-Sepsis.

        The model is the unwrapped environment's. `discount` defaults to its own, or to 0.99 if it has none.
        """
        mdp = getattr(env.unwrapped, "mdp", None)
        if not isinstance(mdp, FiniteMDP):
            mdp = cls(*read_model(env.unwrapped))
        if discount is None:
            return mdp
        return cls(mdp.task.replace(discount=discount, criterion="discounted"), mdp.transitions, mdp.rewards)

    @cached_property
    def expected_rewards(self) -> Array:
        """`[S, A]`: the mean reward of each pair; 0 in terminal states and for forbidden actions."""
        return frozen(self.rewards.expected(self.transitions) * self.task.active)

    def with_rewards(self, rewards: ArrayLike | Rewards) -> "FiniteMDP":
        """Return the same dynamics with other rewards."""
        return FiniteMDP(self.task.replace(rewards=rewards), self.transitions)

    def to_dense(self) -> Array:
        """Return the transitions as `[S, A, S]`.

        Terminal states and forbidden actions stay where they are. A row sums to less than 1 by its chance
        of ending the episode without entering a terminal state.
        """
        dense = self.transitions.to_dense()
        states, actions = np.nonzero(~self.task.active)
        dense[states, actions, states] = 1
        return dense


def _transitions(values: Any) -> Transitions:
    if isinstance(values, Transitions):
        return values
    if sparse.issparse(values):
        n_pairs, n_states = values.shape
        if not n_states or n_pairs % n_states:
            raise ValueError(f"sparse transitions must have shape [S·A, S], not {values.shape}")
        return Transitions.from_sparse(values, n_states, n_pairs // n_states)
    dense = np.asarray(values, dtype=float)
    if dense.ndim != 3 or dense.shape[0] != dense.shape[2] or not dense.size:
        raise ValueError(f"transitions must have shape [S, A, S], not {dense.shape}")
    return Transitions.from_sparse(dense.reshape(-1, len(dense)), *dense.shape[:2])


def _checked(transitions: Transitions, task: Task) -> Transitions:
    """Return the rows that the task uses, each checked and summing to 1."""
    n_pairs = transitions.n_pairs
    needed = np.concatenate([task.active.ravel(), np.ones(transitions.n_bases, bool)])
    rows, indices, data = transitions.rows, transitions.indices, transitions.data
    if not (keep := needed[rows] & (data != 0)).all():
        rows, indices, data = rows[keep], indices[keep], data[keep]
    sums = row_sums(rows, data, needed, lambda row: task.place(row) if row < n_pairs else f"base {row - n_pairs}")
    # Sampling and planning end only if each base uses none but earlier ones.
    limit = task.n_states + 1 + np.where(rows < n_pairs, transitions.n_bases, rows - n_pairs)
    if ((indices < 0) | (indices >= limit)).any():
        raise ValueError("the transitions name a successor that is neither a state nor an earlier base")
    indptr = np.searchsorted(rows, np.arange(len(needed) + 1)).astype(np.int32)
    return Transitions(*task.shape, indptr, indices.astype(np.int32), data / exact_divisors(sums)[rows])
