"""The exact joint posterior of a small model: Metropolis-within-Gibbs over its rows.

Every proposal keeps the posterior given the counts alone, so it is accepted on the expert's score only. A
row that is not greedy, and stays so, changes one Q-value. Any other needs the model re-solved (`pivots`).
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from itl_gym.core.arrays import Array
from itl_gym.core.compiled import inlined, kernel, uint64
from itl_gym.inference.behaviour.expert import Expert
from itl_gym.inference.behaviour.likelihood import EXACT
from itl_gym.inference.behaviour.weighing import Weighing
from itl_gym.inference.convergence import Convergence, convergence
from itl_gym.inference.draws import Draws, joined, sampling_discount
from itl_gym.inference.pool import Pool
from itl_gym.inference.samplers.pivots import Inverse, commit, new_inverse, rebuild, resolve
from itl_gym.inference.samplers.repair import constrained_gap
from itl_gym.inference.samplers.reweighted import Reweighted
from itl_gym.inference.samplers.rows import (
    Output,
    Rows,
    as_pool,
    dense_layout,
    independent_pool,
    keep,
    new_output,
    new_rows,
    nudge,
    redraw,
    redraw_all,
    sweep_cost,
)
from itl_gym.inference.samplers.run import Diagnostics, NotConvergedError, Sample, Target, run
from itl_gym.inference.samplers.scores import (
    Scores,
    Scoring,
    accept,
    accept_in_state,
    move_setting,
    new_scores,
    new_scoring,
)
from itl_gym.planning.bellman import Plan, new_plan, pair_value
from itl_gym.planning.elimination import new_band, policy_iteration

MAX_TRIES = 12


@dataclass(frozen=True)
class Joint:
    """Markov chains over whole models. It raises `NotConvergedError` if they do not converge.

    With behaviour models, their evidence is found by reweighting. The chains draw the expert's share of the models,
    and the other shares are independent draws.

    Args:
        chains: How many run.
        checked_draws: The fewest draws on which convergence is judged, however few are asked for.
        warm_up: Sweeps in which the behaviour's weight rises to its full value.
        work: Roughly the arithmetic that one round may use. It is not a time, so results are reproducible.
        max_thinning: The most sweeps for each draw.
    """

    chains: int = 4
    checked_draws: int = 1000
    warm_up: int = 150
    work: float = 3e10
    max_thinning: int = 64

    def sample(self, target: Target, draws: int, rng: np.random.Generator) -> Sample:
        unweighted = target.unweighted
        dense_layout(unweighted, "joint")  # refuses a model that is too large, before any work
        if any(model.uses_values and type(model) is not Expert for model in target.models):
            raise ValueError("of the behaviour models that use Q-values, the joint sampler knows only `Expert`")
        weighing = None if target.constraints else Reweighted().weigh(target, rng)
        share = weighing.informative if weighing else 1.0
        parts, quality, from_chains = [], Convergence(1.0, draws, draws, 0, 0), round(share * draws)
        if from_chains:
            scoring = _scoring(target, weighing, rng)
            chains = [Chain(target, scoring, self.warm_up, stream) for stream in rng.spawn(self.chains)]
            found, quality = self._converged(target, chains, max(from_chains, self.checked_draws))
            parts.append(found.take(from_chains))
        if from_chains < draws:
            parts.append(run(target, [partial(independent_pool, unweighted, rng)], draws - from_chains))
        result, sizes = joined(parts), (min(quality.least_effective, draws), min(quality.median_effective, draws))
        discount, n_chains = sampling_discount(unweighted.task), self.chains * bool(from_chains)
        diagnostics = Diagnostics("joint", draws, n_chains, quality.r_hat, *sizes, discount, share, ())
        return Sample(*result.mean(), diagnostics, result, weighing)

    def _converged(self, target: Target, chains: list["Chain"], draws: int) -> tuple[Draws, Convergence]:
        """Thin more until the chains converge. Each round that falls short serves as warm-up for the next."""
        task, thinning = target.unweighted.task, 1
        most = int(np.clip(self.work / (sweep_cost(target.unweighted) * draws), 2, self.max_thinning))
        while True:  # `thinning` at least doubles until it is `most`
            result = run(target, [partial(chain.pool, thinning) for chain in chains], -(-draws // len(chains)))
            quality = convergence(result.q, task, len(chains))
            if quality.shortfall <= 1:
                return result, quality
            if thinning == most or (thinning > 1 and thinning * quality.shortfall > 2 * most):
                raise NotConvergedError(
                    f"the joint sampler did not converge (R-hat {quality.r_hat:.2f}, and {quality.least_effective:.0f} "
                    f"effective draws at {task.place(quality.slowest)}); the default sampler needs no chain"
                )
            thinning = min(int(np.ceil(thinning * np.clip(1.2 * quality.shortfall, 2, 6))), most)


def _scoring(target: Target, weighing: Weighing | None, rng: np.random.Generator) -> Scoring:
    task, constraints, one = target.unweighted.task, target.constraints, np.ones(1)
    if constraints is not None:
        settings = np.array([[constraints.epsilon, 0, 0, EXACT]], float)
        return new_scoring(task, constraints.taken, settings, one, one, constrained_gap(target, rng), hard=True)
    assert weighing is not None
    grids = [model.grid(weighing.choices) for model in target.models if model.uses_values]
    settings, prior = (np.concatenate(parts) for parts in zip(*grids, strict=True))
    # Settings are proposed mostly from their posterior by reweighting, and the chain corrects for that.
    found = sum(each.probability * (settings == each.setting).all(axis=1) for each in weighing.hypotheses)
    proposal = 0.3 * prior / prior.sum() + 0.7 * found / np.sum(found)
    return new_scoring(task, target.unweighted.visits, settings, prior, proposal, weighing.choices.scale, hard=False)


class State(NamedTuple):
    """A chain's position and scratch space.

    Attributes:
        tries: `[rows, 2]`: how many whole and partial redraws each row gets in a sweep.
        successes: `[rows, 2]`: the whole redraws tried and accepted.
        saved: `[2, slots of a row]`: what a rejected move restores.
    """

    rows: Rows
    plan: Plan
    trial: Plan
    inverse: Inverse
    scores: Scores
    tries: Array
    successes: Array
    saved: Array


class Chain:
    """One Markov chain, tempered towards the posterior. Raises if hard constraints cannot be met."""

    def __init__(self, target: Target, scoring: Scoring, warm_up: int, rng: np.random.Generator) -> None:
        self._unweighted, self._scoring, self._rng = target.unweighted, scoring, rng
        task, (tables, self._layout) = target.unweighted.task, dense_layout(target.unweighted, "joint")
        rows = new_rows(target.unweighted, tables, self._layout)
        self._state = state = State(
            rows,
            new_plan(rows.model),
            new_plan(rows.model),
            new_inverse(task.n_states),
            new_scores(scoring, rng),
            np.ones((task.active.size, 2), np.int64),
            np.zeros((task.active.size, 2)),
            np.zeros((2, task.n_states + 1)),
        )
        redraw_all(rows, rng)
        for patience in (1, 3, 9):
            for weights in np.array_split(scoring.warm_up_weights(patience * warm_up), 3):
                self._advance(weights, 1)
            if target.constraints is None or not state.scores.current.any():
                return
        assert target.constraints is not None
        raise NotConvergedError(target.constraints.unmet(state.plan.q, task, state.scores.setting[0]))

    def pool(self, thinning: int, size: int) -> Pool:
        """Return a draw after every `thinning` sweeps."""
        return self._advance(np.full(size * thinning, self._scoring.weight), size)

    def _advance(self, weights: Array, size: int) -> Pool:
        """Make one sweep at each weight, and then give rows that rarely moved more tries."""
        state, output = self._state, new_output(self._state.rows, size)
        policy_iteration(state.rows.model, state.plan, new_band(self._layout.n_states, self._layout.bandwidth))
        _run(self._scoring, state, weights, output, self._rng)
        tried, accepted = state.successes.T
        rate = (accepted + 0.5) / (tried + 0.5)
        state.tries[:, 0] = np.clip(np.rint(0.5 / rate), 1, MAX_TRIES)
        state.tries[:, 1] = np.clip(np.floor(0.1 / rate), 0, MAX_TRIES // 2)
        state.successes[:] = 0
        return as_pool(self._unweighted, self._layout, output)


@kernel
def _run(scoring: Scoring, state: State, weights: Array, output: Output, rng: np.random.Generator) -> None:
    rebuild(state.rows.model, state.plan, state.inverse)
    accept(scoring, state.scores, state.plan.q, np.inf)
    thinning = len(weights) // len(output.data)
    for sweep in range(len(weights)):
        for row in state.rows.tables.rows:
            for attempt in range(state.tries[row, 0] + state.tries[row, 1]):
                whole = attempt < state.tries[row, 0]
                moved = _move(scoring, state, row, whole, weights[sweep], rng)
                state.successes[row, 0] += whole
                state.successes[row, 1] += whole and moved
        move_setting(scoring, state.scores, state.plan.q, weights[sweep], rng)
        if (sweep + 1) % thinning == 0:
            keep(state.rows, output, sweep // thinning)


@inlined
def _move(scoring: Scoring, chain: State, row: int, whole: bool, weight: float, rng: np.random.Generator) -> bool:
    """Propose a new row, and keep it or put the old one back."""
    rows, model, plan, trial = chain.rows, chain.rows.model, chain.plan, chain.trial
    n_states, n_actions = model.allowed.shape
    state, action = divmod(row, n_actions)
    start = uint64(model.indptr[row])
    width = uint64(model.indptr[row + 1]) - start
    for k in range(width):
        chain.saved[0, k], chain.saved[1, k] = model.data[start + k], rows.alphas[start + k]
    reward, noise = model.rewards[state, action], rows.noise[state, action]
    if whole:
        redraw(rows, row, rng)
    else:
        nudge(rows, row, rng)

    old, new = plan.q[state, action], pair_value(model, state, action, plan.values)
    if action != plan.actions[state] and new <= plan.values[state]:
        plan.q[state, action] = new
        if accept_in_state(scoring, chain.scores, plan.q, state, weight, rng):
            return True
        plan.q[state, action] = old
    else:
        updates = resolve(model, plan, trial, chain.inverse, state, action)
        if updates >= 0 and accept(scoring, chain.scores, trial.q, rng.standard_exponential() / weight):
            commit(model, chain.inverse, updates)
            for other in range(n_states):
                plan.values[other], plan.actions[other] = trial.values[other], trial.actions[other]
                for choice in range(n_actions):
                    plan.q[other, choice] = trial.q[other, choice]
            return True

    for k in range(width):
        model.data[start + k], rows.alphas[start + k] = chain.saved[0, k], chain.saved[1, k]
    model.rewards[state, action], rows.noise[state, action] = reward, noise
    return False
