"""Fitted Q-evaluation with a table, which is evaluation in the model of the logged frequencies.

Where the policy takes an action that was never logged in its state, the state's logged mix of actions stands in. A
state that no step leaves is taken to be like the logged steps as a whole.
"""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from itl_gym.core.arrays import Array
from itl_gym.inference.draws import sampling_discount
from itl_gym.offline.trajectories import Trajectories
from itl_gym.planning.chains import resolve


class LoggedModel:
    """A log's distinct transitions, ready to be counted with any weights on its episodes."""

    def __init__(self, log: Trajectories) -> None:
        self.log, width = log, log.task.n_states + 1
        keys, which = np.unique(2 * (log.pairs * width + log.successors) + log.forced, return_inverse=True)
        self.pairs, self.successors = np.divmod(keys // 2, width)
        self.is_free = keys % 2 == 0  # a forced ending shows its reward, but not where its action leads
        self._counts, self._rewards = (
            sparse.csr_array((each * log.episode_weights[log.episodes], (which, log.episodes)))
            for each in (np.ones(len(log)), log.rewards)
        )

    def fit(self, times: Array) -> "FittedQ":
        return FittedQ(self, self._counts @ times, self._rewards @ times)


class FittedQ:
    """The policy's values in one counting of the log. Its nodes are the states, the sink, and "any logged state"."""

    def __init__(self, model: LoggedModel, counts: Array, rewards: Array) -> None:
        self._model, self._log, log = model, model.log, model.log
        task, (n_states, n_actions) = log.task, log.task.shape
        self._discount = log.discount if log.horizon else sampling_discount(task)
        visits = np.bincount(model.pairs, counts, n_states * n_actions)
        self._visits, by_state = visits.reshape(task.shape), visits.reshape(task.shape).sum(axis=1)
        moves = counts * model.is_free
        self._frequencies = moves / np.maximum(np.bincount(model.pairs, moves)[model.pairs], 1e-300)
        self._rewards = np.bincount(model.pairs, rewards, len(visits)) / np.maximum(visits, 1e-300)
        self._unlogged = (log.policy * (self._visits == 0)).sum(axis=1) * ~task.terminal
        usual = self._visits / np.maximum(by_state, 1e-300)[:, None]
        taken = (log.policy * (self._visits > 0) + self._unlogged[:, None] * usual).ravel()
        self._unvisited = (by_state == 0) & ~task.terminal

        stray, anywhere = np.flatnonzero(self._unvisited), n_states + 1
        rows = np.concatenate([model.pairs // n_actions, stray])
        columns = np.concatenate([model.successors, np.full(len(stray), anywhere)])
        data = np.concatenate([taken[model.pairs] * self._frequencies, np.ones(len(stray))])
        rows, columns = np.append(rows, np.full(len(counts), anywhere)), np.append(columns, model.successors)
        data = self._discount * np.append(data, moves / (moves.sum() or 1))
        self._matrix: Any = sparse.csr_array((data, (rows, columns)), (anywhere + 1,) * 2)
        average = rewards.sum() / counts.sum()
        earned = np.where(self._unvisited, average, (taken * self._rewards).reshape(task.shape).sum(axis=1))
        self._earned, self._start = np.append(earned, [0, average]), np.append(task.initial, [0, 0])

    @property
    def value(self) -> float:
        return float(self._start @ self._values[0])

    @property
    def uncovered(self) -> float:
        """The share of the policy's discounted decisions that fall on pairs that were never logged."""
        visits = self._occupancy.sum(axis=0)
        return float(
            (visits[:-2] @ self._unlogged + visits[-1]) / (visits[:-2] @ ~self._log.task.terminal + visits[-1])
        )

    def first_values(self) -> Array:
        """Return the value of each episode's first state."""
        return self._values[0, self._log.pairs[self._log.firsts] // self._log.task.n_actions]

    def errors(self) -> Array:
        """Return each step's r + γV(s′) − Q(s, a); 0 past the horizon."""
        log, errors = self._log, np.zeros(len(self._log))
        for stage, steps in enumerate(self._steps_by_stage()):
            now, ahead = self._values[stage], self._values[stage + bool(log.horizon)]
            following = self._frequencies * ahead[self._model.successors]
            q = self._rewards + self._discount * np.bincount(self._model.pairs, following, len(self._rewards))
            q = np.where(self._visits > 0, q.reshape(log.task.shape), self._stand_ins(q, now)[:, None]).ravel()
            errors[steps] = log.rewards[steps] + self._discount * ahead[log.successors[steps]] - q[log.pairs[steps]]
        return errors

    def occupancy_ratios(self) -> Array:
        """Return, for each step, the policy's discounted visits to its pair over the log's visits in each episode."""
        log, ratios = self._log, np.zeros(len(self._log))
        for visits, steps in zip(self._occupancy, self._steps_by_stage(), strict=False):
            pairs, weights = log.pairs[steps], log.episode_weights[log.episodes[steps]]
            logged = np.bincount(pairs, weights)[pairs] / log.episode_weights.sum()
            ratios[steps] = visits[pairs // log.task.n_actions] * log.policy.ravel()[pairs] / logged
        return ratios

    def _stand_ins(self, q: Array, values: Array) -> Array:
        """Return `[S]`: the Q-value of a state's unlogged actions."""
        mix = (q.reshape(self._visits.shape) * self._visits).sum(axis=1) / np.maximum(self._visits.sum(axis=1), 1e-300)
        return np.where(self._unvisited, values[:-2], mix)

    def _steps_by_stage(self) -> list[Array]:
        """Return the steps of each stage. With no horizon, all stages are one."""
        log = self._log
        if not log.horizon:
            return [np.arange(len(log))]
        return np.split(np.argsort(log.stages, kind="stable"), np.cumsum(np.bincount(log.stages)))[: log.longest]

    @cached_property
    def _values(self) -> Array:
        """`[stages, nodes]`, with a last row of zeros if there is a horizon."""
        if not self._log.horizon:
            return resolve(self._matrix, self._earned)[None]
        values = np.zeros((self._log.horizon + 1, len(self._earned)))
        for stage in reversed(range(self._log.horizon)):
            values[stage] = self._earned + self._matrix @ values[stage + 1]
        return values

    @cached_property
    def _occupancy(self) -> Array:
        """`[stages, nodes]` discounted visits."""
        if not self._log.horizon:
            return resolve(self._matrix.T, self._start)[None]
        visits = np.tile(self._start, (self._log.horizon, 1))
        for stage in range(1, self._log.horizon):
            visits[stage] = visits[stage - 1] @ self._matrix
        return visits
