"""Recorded decisions, and the one place where they are counted."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from itl_gym.core.arrays import Array, Seed, frozen, generator, indices
from itl_gym.core.task import Task


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """One row per transition, in flat columns. States and actions are numbered from 0.

    `data[rows]` selects rows by a slice, a mask or their numbers.

    Attributes:
        terminated: Marks a step that ended its episode.
        truncated: Marks a step after which recording stopped.
        propensities: The probability with which the behaviour took each logged action, if that was recorded.
        weights: How many steps each row counts for. None means one each.
    """

    states: Array
    actions: Array
    next_states: Array
    rewards: Array | None
    episodes: Array
    terminated: Array
    truncated: Array
    propensities: Array | None = None
    weights: Array | None = None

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
        propensities: ArrayLike | None = None,
        weights: ArrayLike | None = None,
    ) -> "Dataset":
        """Return checked, read-only copies of the columns.

        Without `episodes`, a new one starts after each flagged step and wherever the states do not join up.
        """
        size = np.size(states)
        given = (states, actions, next_states, rewards, episodes, terminated, truncated, propensities, weights)
        for field, column in zip(fields(cls), given, strict=True):
            if column is not None and np.shape(column) != (size,):
                raise ValueError(f"{field.name} has shape {np.shape(column)}, but {size} values in a row are needed")
        starts, ends = indices(states, "states"), indices(next_states, "next_states")
        ended, cut = _flags(terminated, "terminated", size), _flags(truncated, "truncated", size)
        if episodes is None:
            breaks = (ended | cut)[:-1] | (ends[:-1] != starts[1:])
            episodes = np.concatenate([[0], np.cumsum(breaks)])[:size]
        return cls(
            starts,
            indices(actions, "actions"),
            ends,
            _numbers(rewards, "rewards", -np.inf, np.inf, "finite"),
            indices(episodes, "episodes"),
            ended,
            cut,
            _numbers(propensities, "propensities", 0, 1, "above 0 and at most 1"),
            _numbers(weights, "weights", 0, np.inf, "finite and above 0"),
        )

    @classmethod
    def join(cls, datasets: Iterable["Dataset"]) -> "Dataset":
        """Return several datasets as one, with their episodes numbered afresh so that they stay apart."""
        parts = [dict(vars(dataset)) for dataset in datasets]
        if not parts:
            raise ValueError("there are no datasets to join")
        first_episode = 0
        for part in parts:
            distinct, numbers = np.unique(part["episodes"], return_inverse=True)
            part["episodes"] = first_episode + numbers
            first_episode += len(distinct)
        columns = {}
        for field in fields(cls):
            present = [part[field.name] for part in parts if part[field.name] is not None]
            if 0 < len(present) < len(parts):
                raise ValueError(f"only some of the datasets have {field.name}, so they cannot be joined")
            if present:
                columns[field.name] = np.concatenate(present)
        return cls.from_arrays(**columns)

    def __len__(self) -> int:
        return len(self.states)

    def __getitem__(self, rows: slice | ArrayLike) -> "Dataset":
        chosen = np.atleast_1d(np.arange(len(self))[rows])  # type: ignore[index]
        columns = {name: column for name, column in vars(self).items() if column is not None}
        return replace(self, **{name: frozen(column[chosen], column.dtype) for name, column in columns.items()})

    def __repr__(self) -> str:
        return f"Dataset({len(self):,} transitions in {self.n_episodes:,} episodes)"

    @property
    def n_episodes(self) -> int:
        return len(np.unique(self.episodes))

    @property
    def step_weights(self) -> Array:
        """`weights`, or ones if there are none."""
        return np.ones(len(self)) if self.weights is None else self.weights

    def split(self, share: float, *, seed: Seed) -> tuple["Dataset", "Dataset"]:
        """Return a random `share` of the episodes, each of them whole, and then the rest."""
        distinct = np.unique(self.episodes)
        size = round(share * len(distinct))
        if not 0 < size < len(distinct):
            raise ValueError(f"a share of {share:g} of {len(distinct):,} episodes would leave one part empty")
        chosen = np.isin(self.episodes, generator(seed).choice(distinct, size, replace=False))
        return self[chosen], self[~chosen]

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
        if self.weights is None:
            keys, counts = np.unique(pairs * width + successors, return_counts=True)
        else:
            keys, which = np.unique(pairs * width + successors, return_inverse=True)
            counts = np.bincount(which, self.weights)
        rows, columns = np.divmod(keys, width)
        if task.successors is not None:
            feasible = (task.successors.reshape(n_pairs, -1)[rows] == columns[:, None]).any(axis=1)
            if (bad := ~feasible & ((columns < task.n_states) | task.lists_endings)).any():
                place, column = task.place(rows[bad.argmax()]), columns[bad.argmax()]
                successor = f"state {task.state_name(column)}" if column < task.n_states else "an ending"
                raise ValueError(f"the dataset goes from {place} to {successor}, which the task rules out")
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


def _numbers(values: ArrayLike | None, name: str, above: float, at_most: float, wanted: str) -> Array | None:
    if values is None:
        return None
    numbers = frozen(values)
    if (bad := ~(np.isfinite(numbers) & (numbers > above) & (numbers <= at_most))).any():
        raise ValueError(f"{name}[{bad.argmax()}] is {numbers[bad.argmax()]}; it must be {wanted}")
    return numbers


def _flags(values: ArrayLike | None, name: str, size: int) -> Array:
    flags = np.zeros(size, bool) if values is None else np.asarray(values)
    if flags.dtype != bool and (bad := (flags != 0) & (flags != 1)).any():
        raise ValueError(f"{name}[{bad.argmax()}] is {flags.item(bad.argmax())!r}; it must be true or false")
    return frozen(flags, bool)
