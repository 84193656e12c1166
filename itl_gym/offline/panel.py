"""A log as the verdict sees it: its steps in order, with what else is known of each."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from itl_gym.core import Dataset, Task
from itl_gym.core.arrays import Array
from itl_gym.core.compiled import kernel
from itl_gym.inference.draws import sampling_discount
from itl_gym.inference.priors.rewards import step_noise
from itl_gym.offline.trajectories import step_rewards

FEWEST_BLOCKS = 20


@dataclass(frozen=True, eq=False)
class Panel:
    """Steps in order of episode and time. Every array has an entry for each.

    Attributes:
        stages: The position in the episode.
        times: The calendar, if there is one.
        columns: Those that are not part of the state: floats, or whole numbers that stand for categories.
        horizon: The set length of an episode. The task's states then tell the stages apart.
    """

    dataset: Dataset
    task: Task
    stages: Array
    times: Array | None = None
    columns: Mapping[str, Array] = field(default_factory=dict)
    horizon: int | None = None

    def __len__(self) -> int:
        return len(self.dataset)

    @property
    def discount(self) -> float:
        return sampling_discount(self.task)

    @cached_property
    def pairs(self) -> Array:
        return self.dataset.states * self.task.n_actions + self.dataset.actions

    @cached_property
    def successors(self) -> Array:
        """The next state, or S where the episode ended outside a terminal one."""
        return self.dataset.steps(self.task)[1]

    @cached_property
    def ended(self) -> Array:
        return np.append(self.task.terminal, True)[self.successors]

    @cached_property
    def rewards(self) -> Array:
        return step_rewards(self.dataset, self.task)

    @cached_property
    def visits(self) -> Array:
        """`[S, A]`."""
        return np.bincount(self.pairs, self.dataset.step_weights, self.task.active.size).reshape(self.task.shape)

    @cached_property
    def same_episode(self) -> Array:
        """Whether the step before is of the same episode."""
        return np.diff(self.dataset.episodes, prepend=-1) == 0

    @cached_property
    def follows(self) -> Array:
        """Whether the step before led straight to this one."""
        joins = (self.successors[:-1] == self.dataset.states[1:]) & (np.diff(self.stages) == 1)
        return self.same_episode & np.append(False, joins)

    @cached_property
    def blocks(self) -> Array:
        """Numbers for runs of steps that are nearly independent: episodes, or parts of those that are very long."""
        position = np.arange(len(self))
        within = position - np.maximum.accumulate(position * ~self.same_episode)
        return np.cumsum(within % -(-len(self) // FEWEST_BLOCKS) == 0) - 1

    @cached_property
    def value_range(self) -> tuple[float, float]:
        """The least and the most that the log's rewards and lengths allow any policy to earn."""
        rewards, endings, known = self.rewards, int(self.ended.sum()), self.task.rewards
        if known is not None:
            beyond = [known.arrival] + ([] if known.table is None else [known.table])
            pair = known.pair[self.task.active]
            rewards = np.array([sum(extreme(part) for part in (pair, *beyond)) for extreme in (np.min, np.max)])
        if self.horizon:
            steps = float(np.sum(self.task.discount ** np.arange(self.horizon)))
        elif self.task.discount < 1:
            steps = 1 / (1 - self.task.discount)
        else:  # the longest episode, or about how long that would have been if none were cut off
            steps = max(self.stages.max() + 1, len(self) / endings * np.log1p(endings))
        totals = np.outer([rewards.min(), rewards.max()], [1 if endings else steps, steps])
        return float(totals.min()), float(totals.max())

    def sample(self, size: int, rng: np.random.Generator) -> "Panel":
        """Return up to about `size` steps, in random runs, with the episodes in random order.

        The checks take earlier rows for the past, which is wrong of a file that was sorted by its outcomes.
        """
        runs = np.cumsum(~self.same_episode | (self.stages % 1000 == 0)) - 1
        order = rng.permutation(runs[-1] + 1)
        rows = np.flatnonzero(np.isin(runs, order[np.cumsum(np.bincount(runs)[order]) <= size]))
        episodes = np.cumsum(~self.same_episode)[rows]
        rows = rows[np.argsort(rng.permutation(episodes[-1] + 1)[episodes], kind="stable")]
        times, columns = self.times, {name: column[rows] for name, column in self.columns.items()}
        times = None if times is None else times[rows]
        return replace(self, dataset=self.dataset[rows], stages=self.stages[rows], times=times, columns=columns)

    def residuals(self, values: Array) -> Array:
        """Return a quantity of each step, less its mean over the steps of the same pair."""
        return centred(values, self.pairs)

    def noise(self, values: Array) -> Array:
        """Return `[S·A]`: the variance of such a quantity. A pair that missed a rare value does not look precise."""
        unit, actions = values.std() or 1e-50, np.arange(self.task.active.size) % self.task.n_actions
        return unit**2 * step_noise(self.pairs, self.residuals(values) / unit, np.ones(len(self)), actions)[0]


def centred(values: Array, groups: Array) -> Array:
    """Return values less the mean of their group, and exactly 0 where that is only rounding."""
    residuals = values - (np.bincount(groups, values) / np.maximum(np.bincount(groups), 1))[groups]
    return np.where(np.abs(residuals) > 1e-10 * np.abs(values).max(), residuals, 0)


def earlier_sum(values: Array, continues: Array, decay: float = 1.0) -> Array:
    """Return, for each step, Σ decayᵏ · value over the steps k ≥ 1 places before it, as far back as its run goes."""
    sums = np.zeros(len(values))
    _accumulate(np.array(values, float), np.array(continues), float(decay), sums)
    return sums


@kernel
def _accumulate(values: Array, continues: Array, decay: float, sums: Array) -> None:
    for step in range(1, len(values)):
        if continues[step]:
            sums[step] = decay * (sums[step - 1] + values[step - 1])
