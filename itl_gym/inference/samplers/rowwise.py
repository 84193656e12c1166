"""Algorithm 1 of Benac et al.: redraw each row until it meets its constraint, with V held fixed.

As printed, it redraws the expert's rows until an equality holds, which never ends. Here V comes from the
expert's rows as drawn, so equation 9 holds by construction. Every draw has the ε-ball property, but the
draws do not follow the constrained posterior: the expert's rows ignore what the constraints say of them.
"""

from typing import NamedTuple

import numpy as np

from itl_gym.core.arrays import Array
from itl_gym.core.compiled import helper, kernel
from itl_gym.inference.likelihood import Evidence, Expert, accept, breach, new_expert, unmet_constraint
from itl_gym.inference.samplers.dense import DenseRows, Output, Rows, Tables, keep, redraw, redraw_all
from itl_gym.inference.samplers.draws import Draws
from itl_gym.planning.bellman import Model, Plan, kernel_model, new_plan, pair_value
from itl_gym.planning.elimination import Band, policy_iteration

ROW_TRIES = 2000
MODEL_TRIES = 500
"""Failed models in a row after which the constraints count as impossible."""


class Followed(NamedTuple):
    """The expert's `[S, A]` policy and its one-action model; `slots` maps each slot of a row into that model."""

    policy: Array
    model: Model
    plan: Plan
    slots: Array


def rowwise_draws(space: DenseRows, evidence: Evidence, policy: Array, draws: int, rng: np.random.Generator) -> Draws:
    """Return models with the expert's ε-balls, or raise naming the pair whose constraint failed most often."""
    task, layout, rows = space.task, space.layout, space.new_rows()
    chain = layout.under(policy)
    model = kernel_model(chain, np.zeros((task.n_states, 1)), np.ones((task.n_states, 1), bool), rows.model.discount)
    width = task.n_states + 1
    slots = np.searchsorted(chain.rows * width + chain.indices, layout.rows // task.n_actions * width + layout.indices)
    followed = Followed(policy.copy(), model, new_plan(model), slots)

    epsilon, expert, output = evidence.given[0], new_expert(evidence, rng), space.new_output(draws, draws)
    margins, failures = np.full(task.shape, epsilon), np.zeros(task.shape, np.int64)
    plan, band = new_plan(rows.model), space.new_band()
    if not _sample(space.tables, rows, evidence, expert, followed, plan, band, margins, failures, output, rng):
        raise unmet_constraint(task, int(failures.argmax()), policy.flat[failures.argmax()] > 0, epsilon)
    return space.collect(output, np.tile(expert.parameters, (draws, 1)))


@kernel
def _sample(
    tables: Tables,
    rows: Rows,
    evidence: Evidence,
    expert: Expert,
    followed: Followed,
    plan: Plan,
    band: Band,
    margins: Array,
    failures: Array,
    output: Output,
    rng: np.random.Generator,
) -> bool:
    for draw in range(len(output.q)):
        for _ in range(MODEL_TRIES):
            redraw_all(tables, rows, rng)
            _follow(rows.model, followed)
            policy_iteration(followed.model, followed.plan, band)
            if _constrain(tables, rows, evidence, followed, margins, failures, rng):
                policy_iteration(rows.model, plan, band)
                if accept(evidence, expert, plan.q, 0.0):
                    break
                _tighten(evidence, plan, margins, failures)
        else:
            return False
        keep(rows, plan, output, draw)
    return True


@helper
def _follow(model: Model, followed: Followed) -> None:
    """Average the rows and rewards over the expert's policy."""
    n_states, n_actions = model.allowed.shape
    data, rewards = followed.model.data, followed.model.rewards
    for k in range(len(data)):
        data[k] = 0.0
    for state in range(n_states):
        rewards[state, 0] = 0.0
        for action in range(n_actions):
            row, chance = state * n_actions + action, followed.policy[state, action]
            if chance > 0:
                rewards[state, 0] += chance * model.rewards[state, action]
                for slot in range(model.indptr[row], model.indptr[row + 1]):
                    data[followed.slots[slot]] += chance * model.data[slot]


@helper
def _constrain(
    tables: Tables,
    rows: Rows,
    evidence: Evidence,
    followed: Followed,
    margins: Array,
    failures: Array,
    rng: np.random.Generator,
) -> bool:
    """Redraw rows until equation 10 holds for actions never taken, and equations 11 and 12 for the others."""
    values = followed.plan.values
    for row in tables.rows:
        state, action = divmod(row, margins.shape[1])
        chance = followed.policy[state, action]
        if chance == 1 or (chance > 0 and evidence.given[0] == 0):
            continue
        for _ in range(ROW_TRIES):
            gap = values[state] - pair_value(rows.model, state, action, values)
            if abs(gap) < margins[state, action] if chance else gap > margins[state, action]:
                break
            redraw(tables, rows, row, rng)
        else:
            failures[state, action] += 1
            return False
    return True


@helper
def _tighten(evidence: Evidence, plan: Plan, margins: Array, failures: Array) -> None:
    """Tune δ where the solved model broke the ε-ball property: up for actions never taken, down for the others."""
    epsilon = evidence.given[0]
    for state in evidence.states:
        best = plan.q[state, plan.actions[state]]
        for action in range(margins.shape[1]):
            amount = breach(evidence, plan.q, state, action, best, epsilon)
            if evidence.allowed[state, action] and amount > 0:
                failures[state, action] += 1
                if evidence.visits[state, action] == 0:
                    margins[state, action] += 0.1 * amount
                    continue
                for other in range(margins.shape[1]):
                    if evidence.visits[state, other] > 0:
                        margins[state, other] = max(0.97 * margins[state, other], 0.1 * epsilon)
