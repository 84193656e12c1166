"""Recorded decisions, and the one place where they are counted."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from itl_gym.core.arrays import Array, frozen, indices
from itl_gym.core.task import Task


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """One row per transition, in flat columns. States and actions are numbered from 0.

    `terminated` marks a step that ended its episode, and `truncated` one after which recording stopped.
    """

    states: Array
    actions: Array
    next_states: Array
    rewards: Array | None
    episodes: Array
    terminated: Array
    truncated: Array

    @classmethod
    def from_arrays(
        cls,
        states: ArrayLike,
        actions: ArrayLike,
        next_states: ArrayLike,
        *,
        rewards: ArrayLike | None = None,
        episodes: ArrayLike | None = None,
        terminated: ArrayLike | None = None,
        truncated: ArrayLike | None = None,
    ) -> "Dataset":
        """Return checked, read-only copies of the columns.

        Without `episodes`, a new one starts after each flagged step and wherever the states do not join up.
        """
        size = np.size(states)
        given = (states, actions, next_states, rewards, episodes, terminated, truncated)
        for field, column in zip(fields(cls), given, strict=True):
            if column is not None and np.shape(column) != (size,):
                raise ValueError(f"{field.name} has shape {np.shape(column)}, but {size} values in a row are needed")
        starts, ends = indices(states, "states"), indices(next_states, "next_states")
        ended, cut = _flags(terminated, "terminated", size), _flags(truncated, "truncated", size)
        if episodes is None:
            breaks = (ended | cut)[:-1] | (ends[:-1] != starts[1:])
            episodes = np.concatenate([[0], np.cumsum(breaks)])[:size]
        earned = None if rewards is None else frozen(rewards)
        if earned is not None and (bad := ~np.isfinite(earned)).any():
            raise ValueError(f"rewards[{bad.argmax()}] is {earned[bad.argmax()]}")
        return cls(starts, indices(actions, "actions"), ends, earned, indices(episodes, "episodes"), ended, cut)

    def __len__(self) -> int:
        return len(self.states)

    def __repr__(self) -> str:
        return f"Dataset({len(self):,} transitions in {self.n_episodes:,} episodes)"

    @property
    def n_episodes(self) -> int:
        return len(np.unique(self.episodes))

    def steps(self, task: Task) -> tuple[Array, Array]:
        """Return each row's pair, `s·A + a`, and its successor; `S` where it ended outside a terminal state.

        Raises at the first row that the task rules out.
        """
        for name, size in (
            ("states", task.n_states),
            ("actions", task.n_actions),
            ("next_states", task.n_states),
        ):
            if getattr(self, name).max(initial=0) >= size:
                indices(getattr(self, name), f"the dataset's {name}", size)
        pairs = self.states * task.n_actions + self.actions
        if (bad := ~task.active.ravel()[pairs]).any():
            row = bad.argmax()
            cause = "the state is terminal" if task.terminal[self.states[row]] else "the action is forbidden"
            raise ValueError(f"row {row} of the dataset is in {task.place(pairs[row])}, but {cause}")
        sunk = self.terminated & ~task.terminal[self.next_states]
        self._check_endings(task, pairs, np.flatnonzero(sunk & (self.next_states != self.states)))
        return pairs, np.where(sunk, task.n_states, self.next_states)

    def counts(self, task: Task) -> Any:
        """Return a sparse `[S·A, S + 1]`: how often each pair led to each state, or to the hidden sink."""
        n_pairs, width = task.n_states * task.n_actions, task.n_states + 1
        pairs, successors = self.steps(task)
        keys, counts = np.unique(pairs * width + successors, return_counts=True)
        rows, columns = np.divmod(keys, width)
        if task.successors is not None:
            feasible = (task.successors.reshape(n_pairs, -1)[rows] == columns[:, None]).any(axis=1)
            if (bad := ~feasible & (columns < task.n_states)).any():
                place, successor = task.place(rows[bad.argmax()]), task.state_name(columns[bad.argmax()])
                raise ValueError(f"the dataset goes from {place} to state {successor}, which the task rules out")
        starts = np.searchsorted(rows, np.arange(n_pairs + 1))
        return sparse.csr_array((counts.astype(float), columns, starts), shape=(n_pairs, width))

    def visits(self, task: Task) -> Array:
        """Return `[S, A]`: how often each action was taken in each state."""
        return self.counts(task).sum(axis=1).reshape(task.shape)

    def _check_endings(self, task: Task, pairs: Array, rows: Array) -> None:
        """Raise if counting `rows` into the sink, which forgets where they arrived, would change their reward."""
        if task.rewards is None or not len(rows):
            return
        in_sink = task.rewards.on_arrival(pairs[rows], np.full(len(rows), task.n_states))
        changed = in_sink != task.rewards.on_arrival(pairs[rows], self.next_states[rows])
        if self.rewards is not None:
            changed &= ~np.isclose(self.rewards[rows], task.rewards.pair.flat[pairs[rows]] + in_sink)
        if changed.any():
            row = rows[changed.argmax()]
            raise ValueError(
                f"row {row} of the dataset ends in state {task.state_name(self.next_states[row])}, which is not "
                "terminal, so the reward for arriving there would be lost; make that state terminal, or give "
                "rewards by state and action"
            )


def _flags(values: ArrayLike | None, name: str, size: int) -> Array:
    flags = np.zeros(size, bool) if values is None else np.asarray(values)
    if flags.dtype != bool and (bad := (flags != 0) & (flags != 1)).any():
        raise ValueError(f"{name}[{bad.argmax()}] is {flags.item(bad.argmax())!r}; it must be true or false")
    return frozen(flags, bool)
