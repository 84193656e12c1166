"""An approximate joint posterior for large models.

V is held at its posterior mean, which the warm-up finds. The states are then independent: for each draw, a
state's rows start afresh and make a fixed number of moves under that state's own score. This leaves out the
effect of a row, through V, on other states' scores, which shrinks as states become many. It also leaves out
explanations of the behaviour that need rows too unlikely to turn up in those moves.
"""

from typing import NamedTuple

import numpy as np

from itl_gym.core.arrays import Array
from itl_gym.core.compiled import inlined, kernel
from itl_gym.inference.likelihood import (
    HARD_WEIGHT,
    Evidence,
    Expert,
    accept,
    accept_in_state,
    impossible,
    move_expert,
    new_expert,
)
from itl_gym.inference.samplers.draws import ROUGH, Draws, known, sampling_discount, solve_draw
from itl_gym.inference.samplers.sparse import Rows, SparseRows, Tables, redraw

MOVES = 10
REPAIR_MOVES, REPAIRS, RESTARTS = 300, 8, 30
"""Under hard constraints: a state's moves to meet them under a draw's own V, the rounds of that, and fresh starts."""


class Scratch(NamedTuple):
    """What arriving in each state or base is `worth`, the rest of each reward, Q, and a copy of one row."""

    worth: Array
    rewards: Array
    errors: Array
    q: Array
    data: Array
    indices: Array


class LocalChain:
    """A sequence of draws on `SparseRows`, linked only by the expert's parameters."""

    warm_up_sweeps = 12
    approximation = f"each row makes {MOVES} moves under the logged actions, with V held at its posterior mean"

    def __init__(self, space: SparseRows, evidence: Evidence, rng: np.random.Generator) -> None:
        self.space, self.evidence, self.rng = space, evidence, rng
        self.rows, self.expert = space.new_rows(), new_expert(evidence, rng)
        self.sweep_cost = 15 * MOVES * len(self.rows.data)
        self.transitions, self.noise = space.redraw(self.rows, rng)
        self.plan = solve_draw(space.task, self.transitions, self.noise, precision=ROUGH)
        space.recent_values.append(self._values())

    def warm_up(self, weights: Array) -> None:
        """Make a draw at each weight, and let the mean of V, which all chains share, follow."""
        for weight in weights:
            self._advance(np.mean(self.space.recent_values, axis=0), weight)
            self.space.recent_values.append(self._values())

    def sample(self, draws: int, thin: int, weight: float, of_total: int) -> Draws:
        """Return every `thin`th draw."""
        values, experts = np.mean(self.space.recent_values, axis=0), np.empty((draws, 3))
        result = Draws(np.empty((draws, *self.space.task.shape)), {}, experts)
        for number in range(draws):
            for _ in range(thin):
                self._advance(values, weight)
            self.space.keep(result, number, of_total, self.transitions, self.noise, self.plan)
            experts[number] = self.expert.parameters
        return result

    def _values(self) -> Array:
        return self.plan.values[: self.space.task.n_states].copy()

    def _advance(self, values: Array, weight: float) -> None:
        for _ in range(RESTARTS):
            self.transitions, self.noise = self.space.redraw(self.rows, self.rng)
            q = self._move(values, MOVES, weight)
            for _ in range(4):
                move_expert(self.evidence, self.expert, q, weight, self.rng)
            if weight != HARD_WEIGHT:
                solve_draw(self.space.task, self.transitions, self.noise, self.plan, precision=ROUGH)
                return
            if self._repair():
                return
        raise impossible(self.evidence, self.expert, self.plan.q, self.space.task)

    def _repair(self) -> bool:
        """Try to make the hard constraints hold under the draw's own V, by moving rows that leave V alone."""
        task = self.space.task
        as_expert = task.replace(allowed=self.evidence.visits > 0)
        for _ in range(REPAIRS):
            self.plan = solve_draw(as_expert, self.transitions, self.noise)
            self._move(self._values(), REPAIR_MOVES, HARD_WEIGHT, fixed=self.plan.actions)
            if self.expert.scores.any():  # no other row can be bad enough, so the expert's own must change
                self._move(self._values(), REPAIR_MOVES, HARD_WEIGHT, fixed=np.full(task.n_states, -1))
            solve_draw(task, self.transitions, self.noise, self.plan)
            accept(self.evidence, self.expert, self.plan.q, np.inf)
            if not self.expert.scores.any():
                return True
        return False

    def _move(self, values: Array, moves: int, weight: float, fixed: Array | None = None) -> Array:
        """Move the rows with V held at `values`, and return Q. Given `fixed` actions, only mend broken constraints."""
        task, tables = self.space.task, self.space.tables
        rewards, errors = known(task)
        worth = np.zeros(task.n_states + 1 + len(tables.parents))
        worth[: task.n_states + 1] = sampling_discount(task) * np.append(values, 0) + rewards.arrival
        rest = rewards.pair.copy()
        if rewards.table is not None:  # taken at its mean under the rows as they start
            rest = rewards.expected(self.transitions) - self.transitions.expect(rewards.arrival)
        longest = np.diff(tables.indptr).max()
        scratch = Scratch(worth, rest, errors, np.zeros(task.shape), np.empty(longest), np.empty(longest, np.int32))
        kept = np.zeros(0, np.int64) if fixed is None else fixed
        _move(tables, self.rows, self.evidence, self.expert, self.noise, scratch, kept, moves, weight, self.rng)
        self.transitions = self.space.transitions(self.rows)
        return scratch.q


@kernel
def _move(
    tables: Tables,
    rows: Rows,
    evidence: Evidence,
    expert: Expert,
    noise: Array,
    scratch: Scratch,
    fixed: Array,
    moves: int,
    weight: float,
    rng: np.random.Generator,
) -> None:
    q, n_actions = scratch.q, noise.shape[1]
    for base in range(len(tables.parents)):
        scratch.worth[len(q) + 1 + base] = _worth(tables, rows, q.size + base, scratch.worth)
    for row in tables.rows:
        state, action = divmod(row, n_actions)
        q[state, action] = (
            scratch.rewards[state, action] + noise[state, action] + _worth(tables, rows, row, scratch.worth)
        )
    accept(evidence, expert, q, np.inf)
    for state in evidence.states:
        for move in range(moves * n_actions):
            action = move % n_actions
            if len(fixed) and expert.scores[state] == 0:
                break
            if not evidence.allowed[state, action] or (len(fixed) and action == fixed[state]):
                continue
            row = state * n_actions + action
            start, stop = tables.indptr[row], tables.indptr[row + 1]
            for k in range(start, stop):
                scratch.data[k - start], scratch.indices[k - start] = rows.data[k], rows.indices[k]
            old = q[state, action], noise[state, action]
            redraw(tables, rows, row, rng)
            if scratch.errors[state, action]:
                noise[state, action] = scratch.errors[state, action] * rng.standard_normal()
            q[state, action] = (
                scratch.rewards[state, action] + noise[state, action] + _worth(tables, rows, row, scratch.worth)
            )
            if not accept_in_state(evidence, expert, q, state, weight, rng):
                q[state, action], noise[state, action] = old
                for k in range(start, stop):
                    rows.data[k], rows.indices[k] = scratch.data[k - start], scratch.indices[k - start]


@inlined
def _worth(tables: Tables, rows: Rows, row: int, worth: Array) -> float:
    total = 0.0
    for k in range(tables.indptr[row], tables.indptr[row + 1]):
        total += rows.data[k] * worth[rows.indices[k]]
    return total
