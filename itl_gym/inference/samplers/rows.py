"""One dense model whose rows are redrawn in place, as the joint and rowwise samplers need."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from itl_gym.core import Transitions
from itl_gym.core.arrays import Array
from itl_gym.core.compiled import helper, inlined, int64, kernel, uint64
from itl_gym.inference.draws import known, sampling_discount
from itl_gym.inference.pool import Pool
from itl_gym.inference.priors.dense import Tables, draw_row
from itl_gym.inference.priors.rows import DirichletRows
from itl_gym.inference.priors.variates import dirichlet, gamma, gammas
from itl_gym.inference.unweighted import Unweighted
from itl_gym.planning.bellman import Model, kernel_model

MAX_SWEEP_COST = 2e8


class Rows(NamedTuple):
    """A model, and the posterior from which its rows are redrawn. The prior's own estimates are held fixed.

    Attributes:
        alphas: Each slot's Dirichlet parameter.
        arrivals: `[slots]`: the reward that depends on the successor; empty if none does.
        rewards, errors, noise: `[S, A]`: the rest of the reward, its standard error, and its present error.
    """

    tables: Tables
    model: Model
    alphas: Array
    arrivals: Array
    rewards: Array
    errors: Array
    noise: Array


class Output(NamedTuple):
    """Room for the rows and the rewards of some draws."""

    data: Array
    rewards: Array


def sweep_cost(unweighted: Unweighted) -> float:
    """Return roughly the arithmetic of moving every row once, and solving the model after each move."""
    task = unweighted.task
    entries = task.active.size * (task.n_states if task.successors is None else task.successors.shape[2])
    return task.n_states * (entries + task.n_states**2) + 60 * entries


def dense_layout(unweighted: Unweighted, sampler: str) -> tuple[Tables, Transitions]:
    """Return the posterior with its rows written out, or raise if a sampler cannot have that."""
    if not isinstance(unweighted.dynamics, DirichletRows):
        raise ValueError(f"the {sampler} sampler needs a prior whose rows are Dirichlet")
    if sweep_cost(unweighted) > MAX_SWEEP_COST:
        raise ValueError(f"{unweighted.task.n_states:,} states are too many for the {sampler} sampler; leave it out")
    return unweighted.dynamics.dense.tables, unweighted.dynamics.dense.transitions


def new_rows(unweighted: Unweighted, tables: Tables, layout: Transitions) -> Rows:
    task, rewards = unweighted.task, known(unweighted.task)
    model = kernel_model(
        replace(layout, data=layout.data.copy()), rewards.pair * task.active, task.allowed, sampling_discount(task)
    )
    arrivals, errors = (
        rewards.on_arrival(layout.rows, layout.indices),
        0.0 if rewards.errors is None else rewards.errors,
    )
    parts = arrivals if arrivals.any() else np.zeros(0), rewards.pair * task.active, errors * task.active
    return Rows(tables, model, np.zeros_like(model.data), *parts, np.zeros(task.shape))


def new_output(rows: Rows, size: int) -> Output:
    return Output(np.empty((size, len(rows.alphas))), np.empty((size, *rows.noise.shape)))


def as_pool(unweighted: Unweighted, layout: Transitions, output: Output) -> Pool:
    return Pool(unweighted.task, layout.indptr, layout.indices[None], *output)


def independent_pool(unweighted: Unweighted, rng: np.random.Generator, size: int) -> Pool:
    """Return draws given the counts alone."""
    tables, layout = dense_layout(unweighted, "joint")
    rows = new_rows(unweighted, tables, layout)
    output = new_output(rows, size)
    for draw in range(size):
        redraw_all(rows, rng)
        output.data[draw], output.rewards[draw] = rows.model.data, rows.rewards + rows.noise
    return as_pool(unweighted, layout, output)


@inlined
def redraw(rows: Rows, row: int, rng: np.random.Generator) -> None:
    """Replace a row and its reward by a fresh draw given the counts."""
    draw_row(rows.tables, row, rows.alphas, rows.model.data, rng)
    _set_reward(rows, row, 1.0, rng)


@inlined
def nudge(rows: Rows, row: int, rng: np.random.Generator) -> None:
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
        _set_reward(rows, row, share, rng)


@inlined
def _set_reward(rows: Rows, row: int, step: float, rng: np.random.Generator) -> None:
    """Bring a pair's expected reward up to date, and move its error by `step`, from 0 (not) to 1 (afresh)."""
    model = rows.model
    state, action = divmod(np.uint32(row), np.uint32(model.allowed.shape[1]))
    if rows.errors[state, action] > 0:
        fresh = rows.errors[state, action] * rng.standard_normal()
        rows.noise[state, action] = (1 - step**2) ** 0.5 * rows.noise[state, action] + step * fresh
    reward = rows.rewards[state, action] + rows.noise[state, action]
    if len(rows.arrivals):
        for k in range(uint64(model.indptr[row]), uint64(model.indptr[row + 1])):
            reward += model.data[k] * rows.arrivals[k]
    model.rewards[state, action] = reward


@kernel
def redraw_all(rows: Rows, rng: np.random.Generator) -> None:
    """Replace the whole model by a fresh draw given the counts."""
    for row in rows.tables.rows:
        redraw(rows, row, rng)


@helper
def keep(rows: Rows, output: Output, draw: int) -> None:
    """Write the current model to `output` as draw number `draw`."""
    for k in range(len(rows.model.data)):
        output.data[draw, k] = rows.model.data[k]
    for state in range(len(rows.noise)):
        for action in range(rows.noise.shape[1]):
            output.rewards[draw, state, action] = rows.rewards[state, action] + rows.noise[state, action]
