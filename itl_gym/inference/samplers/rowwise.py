"""Algorithm 1 of Benac et al.: redraw each row until it meets its constraint, with V held fixed.

As printed, it redraws the expert's rows until an equality holds, which never ends. Here V comes from the
expert's rows as drawn, so equation 9 holds by construction. Every draw has the ε-ball property, but the
draws do not follow the constrained posterior: the expert's rows ignore what the constraints say of them.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from itl_gym.core.arrays import Array
from itl_gym.core.compiled import helper, kernel
from itl_gym.inference.behaviour.constraints import state_violation, violation
from itl_gym.inference.pool import Pool
from itl_gym.inference.samplers.rows import (
    Output,
    Rows,
    as_pool,
    dense_layout,
    keep,
    new_output,
    new_rows,
    redraw,
    redraw_all,
)
from itl_gym.inference.samplers.run import Diagnostics, Sample, Target, run
from itl_gym.planning.bellman import Model, Plan, kernel_model, new_plan, pair_value
from itl_gym.planning.elimination import Band, new_band, policy_iteration


@dataclass(frozen=True)
class Rowwise:
    """Algorithm 1. It needs the expert and ε, and raises naming the pair whose constraint failed most often.

    Args:
        row_tries: Redraws of one row, after which the model is given up.
        model_tries: Failed models in a row, after which the constraints count as impossible.
    """

    row_tries: int = 2000
    model_tries: int = 500

    def sample(self, target: Target, draws: int, rng: np.random.Generator) -> Sample:
        result = run(target, [partial(self._pool, target, rng)], draws)
        note = "Algorithm 1 draws the expert's rows without regard to the constraints"
        return Sample(
            *result.mean(), Diagnostics.without_chains("rowwise", target.unweighted, draws, 1, [note]), result
        )

    def _pool(self, target: Target, rng: np.random.Generator, size: int) -> Pool:
        task, constraints = target.unweighted.task, target.constraints
        if constraints is None or constraints.epsilon is None:
            raise ValueError("the rowwise sampler needs both `expert` and `epsilon`")
        tables, layout = dense_layout(target.unweighted, "rowwise")
        rows, chain, width = (
            new_rows(target.unweighted, tables, layout),
            layout.under(constraints.policy),
            task.n_states + 1,
        )
        model = kernel_model(
            chain, np.zeros((task.n_states, 1)), np.ones((task.n_states, 1), bool), rows.model.discount
        )
        slots = np.searchsorted(
            chain.rows * width + chain.indices, layout.rows // task.n_actions * width + layout.indices
        )
        epsilon, failures = float(constraints.epsilon), np.zeros(task.shape, np.int64)
        policy, margins = constraints.policy * task.active, np.full(task.shape, epsilon)
        followed = Followed(policy, epsilon, model, new_plan(model), slots, margins, failures)
        output, band = new_output(rows, size), new_band(task.n_states, layout.bandwidth)
        if not _sample(rows, followed, new_plan(rows.model), band, self.row_tries, self.model_tries, output, rng):
            raise ValueError(constraints.unmet_at(int(failures.argmax()), task, epsilon))
        return as_pool(target.unweighted, layout, output)


class Followed(NamedTuple):
    """The expert's `[S, A]` policy and its one-action model.

    Attributes:
        slots: Maps each slot of a row into that model.
        margins, failures: `[S, A]`: the paper's δ, and how often each pair's constraint has failed.
    """

    policy: Array
    epsilon: float
    model: Model
    plan: Plan
    slots: Array
    margins: Array
    failures: Array


@kernel
def _sample(
    rows: Rows,
    followed: Followed,
    plan: Plan,
    band: Band,
    row_tries: int,
    model_tries: int,
    output: Output,
    rng: np.random.Generator,
) -> bool:
    for draw in range(len(output.data)):
        for _ in range(model_tries):
            redraw_all(rows, rng)
            _follow(rows.model, followed)
            policy_iteration(followed.model, followed.plan, band)
            if _constrain(rows, followed, row_tries, rng):
                policy_iteration(rows.model, plan, band)
                if not _tighten(rows.model, followed, plan):
                    break
        else:
            return False
        keep(rows, output, draw)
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
            row, probability = state * n_actions + action, followed.policy[state, action]
            if probability > 0:
                rewards[state, 0] += probability * model.rewards[state, action]
                for slot in range(model.indptr[row], model.indptr[row + 1]):
                    data[followed.slots[slot]] += probability * model.data[slot]


@helper
def _constrain(rows: Rows, followed: Followed, tries: int, rng: np.random.Generator) -> bool:
    """Redraw rows until equation 10 holds for actions never taken, and equations 11 and 12 for the others."""
    values, margins = followed.plan.values, followed.margins
    for row in rows.tables.rows:
        state, action = divmod(row, margins.shape[1])
        probability = followed.policy[state, action]
        if probability == 1 or (probability > 0 and followed.epsilon == 0):
            continue
        for _ in range(tries):
            gap = values[state] - pair_value(rows.model, state, action, values)
            if abs(gap) < margins[state, action] if probability else gap > margins[state, action]:
                break
            redraw(rows, row, rng)
        else:
            followed.failures[state, action] += 1
            return False
    return True


@helper
def _tighten(model: Model, followed: Followed, plan: Plan) -> bool:
    """Return whether a solved model breaks the ε-ball property, and tune δ where it does.

    It goes up for actions never taken, and down for the others.
    """
    epsilon, margins, broken = followed.epsilon, followed.margins, False
    for state in range(len(margins)):
        policy, row = followed.policy[state], state * margins.shape[1]
        terminal = model.indptr[row] == model.indptr[row + margins.shape[1]]
        if terminal or state_violation(plan.q[state], policy, model.allowed[state], epsilon) == 0:
            continue
        broken = True
        for action in range(len(policy)):
            amount = violation(plan.q[state, action], policy[action] > 0, plan.q[state, plan.actions[state]], epsilon)
            if model.allowed[state, action] and amount > 0:
                followed.failures[state, action] += 1
                if policy[action] == 0:
                    margins[state, action] += 0.1 * amount
                    continue
                for other in range(len(policy)):
                    if policy[other] > 0:
                        margins[state, other] = max(0.97 * margins[state, other], 0.1 * epsilon)
    return broken
