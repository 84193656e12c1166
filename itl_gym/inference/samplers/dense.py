"""Exact draws of rows that list every feasible successor, for small models."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from itl_gym.core import Task, Transitions
from itl_gym.core.arrays import Array
from itl_gym.core.compiled import helper, inlined, int64, kernel, uint64
from itl_gym.inference.frequencies import feasible_lists
from itl_gym.inference.prior import Prior, row_concentrations
from itl_gym.inference.samplers.draws import Draws, known, model_stride, sampling_discount
from itl_gym.inference.samplers.mixture import Mixture, draw_component, draw_weights, new_mixture
from itl_gym.inference.samplers.variates import dirichlet, gamma, gammas
from itl_gym.planning.bellman import Model, Plan, kernel_model, new_plan
from itl_gym.planning.elimination import Band, new_band, policy_iteration


class Tables(NamedTuple):
    """The posterior given the counts alone. Slots are the entries of the layout; rows are pairs.

    Attributes:
        counts, arrivals: `[slots]`: the logged steps, and the reward that depends on the successor, if any does.
        bases: `[poolings, slots]` probabilities.
        concentrations: `[rows, C]`.
        base_of, supports: `[C]`, as in `Prior`.
        rewards, errors: `[S, A]`: the rest of the reward, and its standard error.
        rows, seen: The rows in use, and those with counts.
    """

    counts: Array
    arrivals: Array
    bases: Array
    concentrations: Array
    base_of: Array
    supports: Array
    rewards: Array
    errors: Array
    rows: Array
    seen: Array


class Rows(NamedTuple):
    """One draw: the model, each slot's Dirichlet parameter, and the `[S, A]` errors of estimated rewards."""

    model: Model
    alphas: Array
    noise: Array
    mixture: Mixture


class Output(NamedTuple):
    """Room for every draw's Q-values, and for the rows and reward errors of every `stride`th."""

    q: Array
    data: Array
    noise: Array
    stride: int


class DenseRows:
    """A posterior in which each row is its own mixture of Dirichlets."""

    approximation = None

    def __init__(self, counts: Any, task: Task, prior: Prior) -> None:
        self.task, self.prior = task, prior
        self.layout = Transitions.from_sparse(feasible_lists(counts, task), *task.shape)
        rows, columns, visits = self.layout.rows, self.layout.indices, counts.sum(axis=1)
        rewards, errors = known(task)
        seen, arrivals = counts[rows, columns], rewards.on_arrival(rows, columns)
        sizes = [
            row_concentrations(prior.poolings[b], c, visits)
            for b, c in zip(prior.bases, prior.concentrations, strict=True)
        ]
        self.tables = Tables(
            seen,
            arrivals if arrivals.any() else np.zeros(0),
            np.array([pooling.base(rows, columns, seen, visits) for pooling in prior.poolings]),
            np.column_stack(sizes),
            prior.bases,
            prior.supports,
            rewards.pair * task.active,
            errors,
            np.flatnonzero(task.active),
            np.flatnonzero(visits),
        )

    def independent(self, draws: int, rng: np.random.Generator) -> Draws:
        """Return draws given the counts alone."""
        rows, output = self.new_rows(), self.new_output(draws, draws)
        _draw_models(self.tables, rows, new_plan(rows.model), self.new_band(), output, rng)
        return self.collect(output)

    def mean(self) -> Transitions:
        """Return the posterior mean given the counts alone."""
        tables, rows = self.tables, self.layout.rows
        seen = tables.counts > 0
        visits, n_seen = np.bincount(rows, tables.counts)[rows], np.bincount(rows, seen)[rows]
        data = np.zeros(len(rows))
        for c, shares in enumerate(self.prior.memberships().T):
            base = tables.bases[tables.base_of[c]]
            if size := tables.supports[c]:
                unseen = np.maximum(np.bincount(rows, base * ~seen)[rows], 1e-300)
                alphas = np.where(seen, 1, (size - n_seen) * base / unseen)
            else:
                size = tables.concentrations[rows, c]
                alphas = size * base
            data += shares[rows] * (tables.counts + alphas) / (visits + size)
        return replace(self.layout, data=data)

    def new_rows(self) -> Rows:
        transitions = replace(self.layout, data=self.layout.data.copy())
        model = kernel_model(transitions, self.tables.rewards, self.task.allowed, sampling_discount(self.task))
        return Rows(model, np.zeros_like(model.data), np.zeros(self.task.shape), new_mixture(self.prior))

    def new_band(self) -> Band:
        return new_band(self.task.n_states, self.layout.bandwidth)

    def new_output(self, draws: int, of_total: int) -> Output:
        stride = model_stride(of_total, self.layout.data.nbytes)
        kept, shape = -(-draws // stride), self.task.shape
        return Output(
            np.empty((draws, *shape)), np.empty((kept, len(self.layout.data))), np.empty((kept, *shape)), stride
        )

    def collect(self, output: Output, experts: Array | None = None) -> Draws:
        layout = (*self.task.shape, self.layout.indptr, self.layout.indices)
        kept = zip(range(0, len(output.q), output.stride), output.data, output.noise, strict=True)
        return Draws(output.q, {draw: (Transitions(*layout, data), noise) for draw, data, noise in kept}, experts)


@inlined
def redraw(tables: Tables, rows: Rows, row: int, rng: np.random.Generator) -> None:
    """Replace a row, its component and its reward by a fresh draw given the counts."""
    start, stop = int64(rows.model.indptr[row]), int64(rows.model.indptr[row + 1])
    c = rows.mixture.components[row] = draw_component(rows.mixture, row, rng)
    missing, base = tables.supports[c], tables.bases[tables.base_of[c]]
    if missing:
        for k in range(start, stop):
            rows.alphas[k] = tables.counts[k] + (tables.counts[k] > 0)
            missing -= tables.counts[k] > 0
        for _ in range(10_000):
            if missing <= 0:
                break
            k = start + int(rng.random() * (stop - start))
            if rows.alphas[k] == 0 and base[k] > 0:
                rows.alphas[k], missing = 1.0, missing - 1
    else:
        size = tables.concentrations[row, c]
        for slot in range(uint64(start), uint64(stop)):
            rows.alphas[slot] = tables.counts[slot] + size * base[slot]
    dirichlet(rows.alphas, start, stop, rows.model.data, rng)
    _set_reward(tables, rows, row, 1.0, rng)


@inlined
def nudge(tables: Tables, rows: Rows, row: int, rng: np.random.Generator) -> None:
    """Redraw a few neighbouring slots of a row: a smaller move that, like `redraw`, keeps its distribution.

    A Dirichlet draw is a set of gamma variates divided by their sum, and the sum is independent of it. So
    restoring a fresh sum, redrawing some of the variates and dividing again is a Gibbs step.
    """
    data = rows.model.data
    start, stop = int64(rows.model.indptr[row]), int64(rows.model.indptr[row + 1])
    size = 0.0
    for k in range(start, stop):
        size += rows.alphas[k]
    size = gamma(size, rng)
    if size > 1e-200:
        share = rng.random() ** 2
        width = 1 + int(0.6 * share * (stop - start))
        first = start - width + 1 + int(rng.random() * (stop - start + width - 1))
        for k in range(start, stop):
            data[k] *= size
        gammas(rows.alphas, max(first, start), min(first + width, stop), data, rng)
        total = 0.0
        for k in range(start, stop):
            total += data[k]
        if total < 1e-290:
            dirichlet(rows.alphas, start, stop, data, rng)
            total = 1.0
        for k in range(start, stop):
            data[k] /= total
        _set_reward(tables, rows, row, share, rng)


@inlined
def _set_reward(tables: Tables, rows: Rows, row: int, step: float, rng: np.random.Generator) -> None:
    """Bring a pair's expected reward up to date, and move its error by `step`, from 0 (not) to 1 (afresh)."""
    model = rows.model
    state, action = divmod(np.uint32(row), np.uint32(model.allowed.shape[1]))
    if tables.errors[state, action] > 0:
        fresh = tables.errors[state, action] * rng.standard_normal()
        rows.noise[state, action] = (1 - step**2) ** 0.5 * rows.noise[state, action] + step * fresh
    reward = tables.rewards[state, action] + rows.noise[state, action]
    if len(tables.arrivals):
        for k in range(uint64(model.indptr[row]), uint64(model.indptr[row + 1])):
            reward += model.data[k] * tables.arrivals[k]
    model.rewards[state, action] = reward


@kernel
def redraw_all(tables: Tables, rows: Rows, rng: np.random.Generator) -> None:
    """Replace the whole model by a fresh draw given the counts."""
    for row in tables.seen:
        rows.mixture.components[row] = draw_component(rows.mixture, row, rng)
    draw_weights(rows.mixture, tables.seen, rng)
    for row in tables.rows:
        redraw(tables, rows, row, rng)


@helper
def keep(rows: Rows, plan: Plan, output: Output, draw: int) -> None:
    """Write the current model to `output` as draw number `draw`."""
    n_states, n_actions = plan.q.shape
    kept = draw // output.stride
    for state in range(n_states):
        for action in range(n_actions):
            output.q[draw, state, action] = plan.q[state, action]
    if draw % output.stride == 0:
        for k in range(len(rows.model.data)):
            output.data[kept, k] = rows.model.data[k]
        for state in range(n_states):
            for action in range(n_actions):
                output.noise[kept, state, action] = rows.noise[state, action]


@kernel
def _draw_models(tables: Tables, rows: Rows, plan: Plan, band: Band, output: Output, rng: np.random.Generator) -> None:
    for draw in range(len(output.q)):
        redraw_all(tables, rows, rng)
        policy_iteration(rows.model, plan, band)
        keep(rows, plan, output, draw)
