"""An approximate joint posterior for large models.

With V held fixed, each state's rows are moved under that state's own score; then the model is solved
again. What this leaves out is the effect of a row, through V, on the scores of other states. That effect
shrinks as states become many, which is when the exact sampler becomes too slow.
"""

import numpy as np

from itl_gym.core.arrays import Array
from itl_gym.core.compiled import kernel
from itl_gym.inference.likelihood import Evidence, Expert, accept, accept_in_state, move_expert, new_expert
from itl_gym.inference.samplers.draws import Draws, known, sampling_discount
from itl_gym.inference.samplers.mixture import draw_weights
from itl_gym.inference.samplers.sparse import Rows, SparseRows, Tables, redraw, redraw_bases, redraw_pairs
from itl_gym.planning.bellman import Model, kernel_model, value_bases

TRIES = 3


class LocalChain:
    """One Markov chain on `SparseRows`."""

    warm_up_sweeps = 45
    approximation = "each state's actions inform its own rows only"

    def __init__(self, space: SparseRows, evidence: Evidence, rng: np.random.Generator) -> None:
        self.space, self.evidence, self.rng = space, evidence, rng
        self.rows, self.noise, self.expert = space.new_rows(), np.zeros(space.task.shape), new_expert(evidence, rng)
        self.sweep_cost = 150 * len(self.rows.data)
        redraw_bases(space.tables, self.rows, rng)
        redraw_pairs(space.tables, self.rows, rng)
        self.transitions, self.plan = space.solve(self.rows, self.noise, None)

    def warm_up(self, weights: Array) -> None:
        """Make one sweep at each weight."""
        for weight in weights:
            self._sweep(weight)

    def sample(self, draws: int, thin: int, weight: float, of_total: int) -> Draws:
        """Return a draw after every `thin` sweeps."""
        experts = np.empty((draws, 3))
        result = Draws(np.empty((draws, *self.space.task.shape)), {}, experts)
        for number in range(draws):
            self.warm_up(np.full(thin, weight))
            self.space.keep(result, number, of_total, self.transitions, self.noise, self.plan)
            experts[number] = self.expert.parameters
        return result

    def _sweep(self, weight: float) -> None:
        task, tables = self.space.task, self.space.tables
        rewards, errors = known(task)
        # What a step into each state, and so into each base, is worth.
        worth = sampling_discount(task) * self.plan.values
        worth[: task.n_states + 1] += rewards.arrival
        bases = kernel_model(self.transitions, errors, task.allowed, 1)
        fixed = (
            rewards.expected(self.transitions) - self.transitions.expect(rewards.arrival)
            if rewards.table is not None
            else rewards.pair.copy()
        )
        saved = np.empty(np.diff(tables.indptr).max()), np.empty(np.diff(tables.indptr).max(), np.int32)
        _sweep(
            tables,
            self.rows,
            self.evidence,
            self.expert,
            bases,
            worth,
            fixed,
            errors,
            self.noise,
            self.plan.q,
            *saved,
            weight,
            self.rng,
        )
        redraw_bases(tables, self.rows, self.rng)
        self.transitions, self.plan = self.space.solve(self.rows, self.noise, self.plan)


@kernel
def _sweep(
    tables: Tables,
    rows: Rows,
    evidence: Evidence,
    expert: Expert,
    model: Model,
    worth: Array,
    rewards: Array,
    errors: Array,
    noise: Array,
    q: Array,
    saved_data: Array,
    saved_indices: Array,
    weight: float,
    rng: np.random.Generator,
) -> None:
    value_bases(model, worth)
    accept(evidence, expert, q, np.inf)
    for state in range(len(q)):
        visits = 0.0
        for action in range(q.shape[1]):
            visits += evidence.visits[state, action]
        for attempt in range((TRIES if visits else 1) * q.shape[1]):
            action = attempt % q.shape[1]
            row = state * q.shape[1] + action
            if model.indptr[row] == model.indptr[row + 1]:
                continue
            start, stop = tables.indptr[row], tables.indptr[row + 1]
            for k in range(start, stop):
                saved_data[k - start], saved_indices[k - start] = rows.data[k], rows.indices[k]
            old = q[state, action], noise[state, action], rows.mixture.components[row]
            redraw(tables, rows, row, rng)
            noise[state, action] = errors[state, action] * rng.standard_normal() if errors[state, action] else 0.0
            q[state, action] = rewards[state, action] + noise[state, action]
            for k in range(start, stop):
                q[state, action] += rows.data[k] * worth[rows.indices[k]]
            if visits and not accept_in_state(evidence, expert, q, state, weight, rng):
                q[state, action], noise[state, action], rows.mixture.components[row] = old
                for k in range(start, stop):
                    rows.data[k], rows.indices[k] = saved_data[k - start], saved_indices[k - start]
    draw_weights(rows.mixture, tables.rows, rng)
    move_expert(evidence, expert, q, weight, rng)
