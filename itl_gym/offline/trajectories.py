"""A log's episodes with their importance ratios, in flat arrays."""

from functools import cached_property

import numpy as np

from itl_gym.core import Dataset, Task
from itl_gym.core.arrays import Array


class Trajectories:
    """The steps of a log in order of episode, as seen from a target policy.

    Attributes:
        pairs, successors, rewards, episodes, stages: For each step. Episodes and stages are numbered from 0.
        forced: The steps that ended their episode only because episodes have a set length. `horizon` is at most that.
        counted: The steps that come before the horizon.
        longest: The most of those in an episode.
        is_cut_off: Whether recording stopped in some episode before it ended, and before any horizon.
    """

    def __init__(
        self, dataset: Dataset, task: Task, policy: Array, behaviour: Array | None, horizon: int | None
    ) -> None:
        if not len(dataset):
            raise ValueError("the dataset is empty")
        order = np.argsort(dataset.episodes, kind="stable")
        pairs, successors = dataset.steps(task)
        self.task, self.policy = task, policy
        self.discount = 1.0 if task.criterion == "average" else task.discount
        self.pairs, self.successors = pairs[order], successors[order]
        self.rewards = step_rewards(dataset, task)[order]
        self._chosen_with = _propensities(dataset, task, behaviour)[order]
        _, self.firsts, self.episodes = np.unique(dataset.episodes[order], return_index=True, return_inverse=True)
        self.n_episodes, self.stages = len(self.firsts), np.arange(len(order)) - self.firsts[self.episodes]
        self.episode_weights = dataset.step_weights[order][self.firsts]
        self.forced = _forced_endings(self.stages, self.successors == task.n_states)
        length = int(self.stages.max()) + 1
        self.horizon = horizon = min(horizon or length, length) if self.forced.any() else horizon
        self.counted = self.stages < (horizon or len(order))
        self._lengths = np.bincount(self.episodes[self.counted])
        self.longest, self._lasts = int(self._lengths.max()), self.firsts + self._lengths - 1
        ended = np.append(task.terminal, True)[self.successors[self._lasts]]
        cut = dataset.truncated[order][self._lasts] & ~ended & (self._lengths != horizon)
        self.is_cut_off, self._cut_early = bool(cut.any()), cut & (self._lengths < self.longest)

    def __len__(self) -> int:
        return len(self.pairs)

    def totals(self, by_step: Array) -> Array:
        return np.add.reduceat(by_step, self.firsts)

    @cached_property
    def returns(self) -> Array:
        return self.totals(self.counted * self.discount**self.stages * self.rewards)

    @cached_property
    def ratios(self) -> Array:
        """For each step, the product of π / b so far, over the Kaplan-Meier probability of not being cut off yet."""
        single = self.policy.ravel()[self.pairs] / self._chosen_with
        logs, zeros = (self._running(each) for each in (np.log(single + (single == 0)), single == 0))
        present = np.bincount(self.stages[self.counted])
        cut = np.bincount(self._lengths[self._cut_early], minlength=self.longest)[1:]
        recorded = np.cumprod(np.append(1, present[1:] / (present[1:] + cut)))
        return np.exp(np.where((zeros == 0) & self.counted, logs, -np.inf)) / recorded.take(self.stages, mode="clip")

    @cached_property
    def final_ratios(self) -> Array:
        """For each episode; 0 if it was cut off early, since others then stand in for it."""
        return self.ratios[self._lasts] * ~self._cut_early

    def weighted_sum(self, by_step: Array, times: Array, normalised: bool) -> float:
        """Return the mean over episodes of Σ γᵗ · ratio · value, with each episode counted so many `times`.

        If `normalised`, the ratios of each stage sum to 1, and an episode that has ended keeps its last.
        """
        weights = times * self.episode_weights
        ratios = weights[self.episodes] * self.ratios
        sums = np.bincount(self.stages, ratios * by_step)[: self.longest]
        totals = np.full(self.longest, weights.sum())
        if normalised:
            over = np.cumsum(np.bincount(self._lengths, weights * self.final_ratios))
            totals = np.bincount(self.stages, ratios)[: self.longest] + over[: self.longest]
        return float(self.discount ** np.arange(self.longest) @ (sums / np.where(totals > 0, totals, 1)))

    def _running(self, by_step: Array) -> Array:
        total = np.cumsum(by_step)
        return total - (total - by_step)[self.firsts][self.episodes]


def _forced_endings(stages: Array, sunk: Array) -> Array:
    """Return the steps of the last stage, if all end outside a terminal state, and too many to do so by chance."""
    last = stages == stages.max()
    hazard = (sunk[~last].sum() + 1) / (np.sum(~last) + 1)
    return last & sunk[last].all() & (hazard ** last.sum() < 1e-4)


def step_rewards(dataset: Dataset, task: Task) -> Array:
    """Return each step's reward: the logged one, or else the task's."""
    if dataset.rewards is not None:
        return dataset.rewards
    if task.rewards is None:
        raise ValueError("neither the task nor the dataset has rewards, so no policy has a value")
    pairs, successors = dataset.steps(task)
    return task.rewards.pair.ravel()[pairs] + task.rewards.on_arrival(pairs, successors)


def _propensities(dataset: Dataset, task: Task, behaviour: Array | None) -> Array:
    if behaviour is None and dataset.propensities is not None:
        return dataset.propensities
    table = task.policy(dataset.visits(task)).probabilities if behaviour is None else behaviour
    if not (chosen_with := table[dataset.states, dataset.actions]).all():
        row = int(chosen_with.argmin())
        place = task.place(dataset.states[row] * task.n_actions + dataset.actions[row])
        raise ValueError(f"row {row} of the dataset is in {place}, which the given behaviour never takes")
    return chosen_with
