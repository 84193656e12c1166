"""Episodes of a set length. The stage joins the state, so that no policy can put off the end."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from itl_gym.core import Dataset, Rewards, Task
from itl_gym.core.arrays import Array, entry_rows
from itl_gym.inference.priors.bases import Base, pooled
from itl_gym.inference.priors.mixture import BASES, MixturePrior
from itl_gym.offline.panel import Panel

MAX_SUCCESSORS = 20_000_000


@dataclass(frozen=True, eq=False)
class Stages:
    """The states of a task with stages, in order of their original state and then their stage.

    Attributes:
        original: The task without stages.
        states, stages: For each new state. Terminal states have none of their own, and are at stage `horizon`.
    """

    original: Task
    horizon: int
    states: Array
    stages: Array

    @classmethod
    def of(cls, panel: Panel) -> "Stages":
        """Return each state at each stage where the log shows it."""
        assert panel.horizon
        task, width, going_on = panel.task, panel.horizon + 1, ~panel.ended
        if (going_on & (panel.stages == panel.stages.max())).any():
            raise ValueError(
                f"no logged episode goes past step {panel.stages.max() + 1:,}, so the log says nothing of the rest of a"
                f" horizon of {panel.horizon:,}; lower it"
            )
        keys = np.union1d(
            panel.dataset.states * width + panel.stages, (panel.successors * width + panel.stages + 1)[going_on]
        )
        absent = np.setdiff1d(np.arange(task.n_states), keys // width)
        keys = np.union1d(keys, absent * width + panel.horizon - ~task.terminal[absent])
        return cls(task, panel.horizon, *np.divmod(keys, width))

    @property
    def splits_states(self) -> bool:
        """Whether some state occurs at several stages. If none does, the states keep their numbers and labels."""
        return len(self.states) > self.original.n_states

    @property
    def prior(self) -> MixturePrior:
        return MixturePrior(bases=(*BASES, self.same_stage, self.same_state, self.other_stages))

    def number(self, states: Array, stages: Array | int) -> Array:
        """Return the new number of each state at a stage; -1 if the log never shows it there."""
        keys = self.states * (self.horizon + 1) + self.stages
        wanted = states * (self.horizon + 1) + np.where(self.original.terminal[states], self.horizon, stages)
        found = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
        return np.where(keys[found] == wanted, found, -1)

    def applied(self, panel: Panel) -> Panel:
        """Return the log in the new states."""
        data, sunk = panel.dataset, panel.successors == panel.task.n_states
        states = self.number(data.states, panel.stages)
        next_states = np.where(sunk, states, self.number(data.next_states, panel.stages + 1))
        dataset = Dataset.from_arrays(**vars(data) | {"states": states, "next_states": next_states})
        return replace(panel, dataset=dataset, task=self._task(panel, states))

    def same_stage(self, counts: Any, task: Task) -> Base | None:
        """The base for a prior in which a pair leads where the others of its stage do."""
        return pooled(counts, task.replace(successors=None), np.repeat(self.stages, task.n_actions))

    def same_state(self, counts: Any, task: Task) -> Base | None:
        """The base for a prior in which an action leads where the others of its state and stage do."""
        return pooled(counts, task.replace(successors=None), np.arange(counts.shape[0]) // task.n_actions)

    def other_stages(self, counts: Any, task: Task) -> Base | None:
        """The base for a prior in which an action leads where it does from the same state at other stages."""
        if not self.splits_states:
            return None
        n_actions, n_original = task.n_actions, self.original.n_states
        sources = (self.states[:, None] * n_actions + np.arange(n_actions)).ravel()
        rows, is_last = entry_rows(counts), np.repeat(self.stages >= self.horizon - 1, n_actions)
        entries = counts.data * ~is_last[rows], (sources[rows], np.append(self.states, n_original)[counts.indices])
        shared = sparse.csr_array(entries, (n_original * n_actions, n_original + 1))[sources].tocoo()
        landings = self.number(np.minimum(shared.col, n_original - 1), self.stages[shared.row // n_actions] + 1)
        landings = np.where(shared.col == n_original, task.n_states, landings)
        kept = (landings >= 0) & ~is_last[shared.row] & (shared.data > 0) & task.active.ravel()[shared.row]
        table = sparse.csr_array((shared.data[kept], (shared.row[kept], landings[kept])), counts.shape)
        return Base(table, own=1.0 * ~is_last)

    def _task(self, panel: Panel, states: Array) -> Task:
        old, first = self.original, panel.stages == panel.stages.min()
        offered = np.zeros((self.horizon + 1, old.n_actions), bool)
        offered[panel.stages, panel.dataset.actions] = True
        allowed = old.allowed[self.states] & offered[self.stages]
        labels = [f"{old.state_name(state)}|{stage}" for state, stage in zip(self.states, self.stages, strict=True)]
        terminal, successors, rewards = old.terminal[self.states], self._successors(panel), old.rewards
        if rewards is not None:
            table = None if rewards.table is None else rewards.table[self.states][:, :, self.states]
            rewards = Rewards(rewards.pair[self.states], rewards.arrival[np.append(self.states, -1)], table)
        initial = np.bincount(states[first], panel.dataset.step_weights[first], len(self.states))
        return Task(
            len(self.states),
            old.n_actions,
            rewards,
            discount=old.discount,
            initial=initial / initial.sum(),
            terminal=terminal,
            allowed=np.where(allowed.any(axis=1, keepdims=True), allowed, old.allowed[self.states]),
            state_labels=[
                label if self.splits_states and not ends else old.state_name(state)
                for label, state, ends in zip(labels, self.states, terminal, strict=True)
            ],
            action_labels=old.action_labels,
            successors=successors,
            coordinates=None
            if old.coordinates is None
            else np.column_stack([old.coordinates[self.states], self.stages]),
        )

    def _successors(self, panel: Panel) -> Array:
        """Return where each pair can lead: to the next stage, or to an ending of a kind that the log shows."""
        sink, last = len(self.states), panel.stages == self.horizon - 1
        numbers = np.append(self.number(np.arange(self.original.n_states), self.horizon), sink)
        early, final = (np.unique(numbers[panel.successors[panel.ended & each]]) for each in (~last, last))
        lists = [np.append(np.flatnonzero(self.stages == stage + 1), early) for stage in range(self.horizon - 1)]
        lists += [np.union1d(early, final), np.array([sink])]
        lists = [each if len(each) else lists[-1] for each in lists]
        width = max(map(len, lists))
        if (size := sink * self.original.n_actions * width) > MAX_SUCCESSORS:
            raise ValueError(
                f"with the stage as part of the state, this log has {size:,} possible transitions, and the limit is"
                f" {MAX_SUCCESSORS:,}; use fewer states or a shorter horizon"
            )
        by_stage = np.array([np.resize(each, width) for each in lists])
        return np.repeat(by_stage[self.stages, None], self.original.n_actions, axis=1)
