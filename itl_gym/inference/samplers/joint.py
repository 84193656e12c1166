"""The exact joint posterior of a small model: Metropolis-within-Gibbs over its rows.

Every proposal keeps the posterior given the counts alone, so it is accepted on the expert's score only. A
row that is not greedy, and stays so, changes one Q-value. Any other needs the model re-solved (`pivots`).
"""

from typing import NamedTuple

import numpy as np

from itl_gym.core.arrays import Array
from itl_gym.core.compiled import inlined, kernel, uint64
from itl_gym.inference.likelihood import Evidence, Expert, accept, accept_in_state, move_expert, new_expert
from itl_gym.inference.samplers.dense import DenseRows, Output, Rows, Tables, keep, nudge, redraw, redraw_all
from itl_gym.inference.samplers.draws import Draws
from itl_gym.inference.samplers.mixture import draw_weights
from itl_gym.inference.samplers.pivots import Inverse, commit, new_inverse, rebuild, resolve
from itl_gym.planning.bellman import Plan, new_plan, pair_value
from itl_gym.planning.elimination import policy_iteration

MAX_TRIES = 12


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
    expert: Expert
    tries: Array
    successes: Array
    saved: Array


class JointChain:
    """One Markov chain on `DenseRows`."""

    warm_up_sweeps = 150
    approximation = None

    def __init__(self, space: DenseRows, evidence: Evidence, rng: np.random.Generator) -> None:
        self.space, self.evidence, self.rng = space, evidence, rng
        rows, n_states, n_pairs = space.new_rows(), space.task.n_states, space.layout.n_pairs
        self.plan, self.expert = new_plan(rows.model), new_expert(evidence, rng)
        self.state = State(
            rows,
            self.plan,
            new_plan(rows.model),
            new_inverse(n_states),
            self.expert,
            np.ones((n_pairs, 2), np.int64),
            np.zeros((n_pairs, 2)),
            np.zeros((2, n_states + 1)),
        )
        self.sweep_cost = n_states * (len(rows.alphas) + n_states**2) + 60 * len(rows.alphas)
        redraw_all(space.tables, rows, rng)

    def warm_up(self, weights: Array) -> None:
        """Make one sweep at each weight, and give rows that rarely move more tries."""
        for part in np.array_split(weights, 3):
            self._run(part, len(part), 1, 1)
            self._adapt()

    def sample(self, draws: int, thin: int, weight: float, of_total: int) -> Draws:
        """Return a draw after every `thin` sweeps."""
        result = self._run(np.full(draws * thin, weight), thin, draws, of_total)
        self._adapt()
        return result

    def _run(self, weights: Array, thin: int, draws: int, of_total: int) -> Draws:
        output, experts = self.space.new_output(draws, of_total), np.empty((draws, 3))
        policy_iteration(self.state.rows.model, self.plan, self.space.new_band())
        _run(self.space.tables, self.evidence, self.state, weights, thin, output, experts, self.rng)
        return self.space.collect(output, experts)

    def _adapt(self) -> None:
        tried, accepted = self.state.successes.T
        rate = (accepted + 0.5) / (tried + 0.5)
        self.state.tries[:, 0] = np.clip(np.rint(0.5 / rate), 1, MAX_TRIES)
        self.state.tries[:, 1] = np.clip(np.floor(0.1 / rate), 0, MAX_TRIES // 2)
        self.state.successes[:] = 0


@kernel
def _run(
    tables: Tables,
    evidence: Evidence,
    state: State,
    weights: Array,
    thin: int,
    output: Output,
    experts: Array,
    rng: np.random.Generator,
) -> None:
    rebuild(state.rows.model, state.plan, state.inverse)
    accept(evidence, state.expert, state.plan.q, np.inf)
    for sweep in range(len(weights)):
        for row in tables.rows:
            for attempt in range(state.tries[row, 0] + state.tries[row, 1]):
                whole = attempt < state.tries[row, 0]
                moved = _move(tables, evidence, state, row, whole, weights[sweep], rng)
                state.successes[row, 0] += whole
                state.successes[row, 1] += whole and moved
        draw_weights(state.rows.mixture, tables.rows, rng)
        move_expert(evidence, state.expert, state.plan.q, weights[sweep], rng)
        if (sweep + 1) % thin == 0:
            keep(state.rows, state.plan, output, sweep // thin)
            for i in range(3):
                experts[sweep // thin, i] = state.expert.parameters[i]


@inlined
def _move(
    tables: Tables, evidence: Evidence, chain: State, row: int, whole: bool, weight: float, rng: np.random.Generator
) -> bool:
    """Propose a new row, and keep it or put the old one back."""
    rows, model, plan, trial = chain.rows, chain.rows.model, chain.plan, chain.trial
    n_states, n_actions = model.allowed.shape
    state, action = divmod(row, n_actions)
    start = uint64(model.indptr[row])
    width = uint64(model.indptr[row + 1]) - start
    for k in range(width):
        chain.saved[0, k], chain.saved[1, k] = model.data[start + k], rows.alphas[start + k]
    component, reward, noise = rows.mixture.components[row], model.rewards[state, action], rows.noise[state, action]
    if whole:
        redraw(tables, rows, row, rng)
    else:
        nudge(tables, rows, row, rng)

    old, new = plan.q[state, action], pair_value(model, state, action, plan.values)
    if action != plan.actions[state] and new <= plan.values[state]:
        plan.q[state, action] = new
        if accept_in_state(evidence, chain.expert, plan.q, state, weight, rng):
            return True
        plan.q[state, action] = old
    else:
        updates = resolve(model, plan, trial, chain.inverse, state, action)
        if updates >= 0 and accept(evidence, chain.expert, trial.q, rng.standard_exponential() / weight):
            commit(model, chain.inverse, updates)
            for other in range(n_states):
                plan.values[other], plan.actions[other] = trial.values[other], trial.actions[other]
                for choice in range(n_actions):
                    plan.q[other, choice] = trial.q[other, choice]
            return True

    for k in range(width):
        model.data[start + k], rows.alphas[start + k] = chain.saved[0, k], chain.saved[1, k]
    rows.mixture.components[row], model.rewards[state, action], rows.noise[state, action] = component, reward, noise
    return False
