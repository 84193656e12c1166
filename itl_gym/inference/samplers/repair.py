"""Hard constraints with no chain, for models of any size: draw a model, then replace the rows that break them.

Given V, the states are independent, and a row that the best action does not use leaves V alone. So those rows are
replaced first, each by a fresh draw that complies. Only where that is not enough does the best action's row change,
and then V moves and the constraints are checked again. Every draw meets them under its own V. Like Algorithm 1, this
under-weighs what they say of the best actions' own rows.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from itl_gym.core import Task
from itl_gym.core.arrays import Array
from itl_gym.inference.behaviour.constraints import Constraints
from itl_gym.inference.behaviour.weighing import typical_gap
from itl_gym.inference.draws import known, sampling_discount, solve_draw
from itl_gym.inference.pool import Pool
from itl_gym.inference.samplers.run import Diagnostics, Sample, Target, run
from itl_gym.planning.bellman import Plan


@dataclass(frozen=True)
class Repair:
    """Mend independent draws until they meet hard constraints, or raise naming a pair that cannot be explained.

    If ε is not given, it is enough that the best action is one that the expert takes.

    Args:
        candidates: Fresh draws of each row in a round.
        patience: Rounds after which a state that still breaks its constraints starts again. What the expert knows may
            lie far in the posterior's tail, so each such start also widens the candidates, by `widening`.
        rounds: After so many, draws that are still broken give way to copies of others. If most are, the constraints
            count as impossible.
    """

    candidates: int = 64
    patience: int = 8
    widening: float = 0.3
    rounds: int = 100

    def sample(self, target: Target, draws: int, rng: np.random.Generator) -> Sample:
        if target.constraints is None or target.unweighted.dynamics.groups is not None:
            raise ValueError("the repair sampler needs an `expert`, and a prior whose rows are independent")
        result = run(target, [partial(self._pool, target, target.constraints, rng)], draws)
        note = "rows that broke the constraints were replaced, which under-weighs what those say of the best actions"
        return Sample(*result.mean(), Diagnostics.without_chains("repair", target.unweighted, draws, 1, [note]), result)

    def _pool(self, target: Target, constraints: Constraints, rng: np.random.Generator, size: int) -> Pool:
        unweighted, task = target.unweighted, target.unweighted.task
        pool, live = unweighted.draw(size, rng), np.flatnonzero(~task.terminal)
        as_expert, epsilon = task.replace(allowed=constraints.taken), constraints.epsilon or 0.0
        broken, plans = list(range(size)), dict[int, Plan]()
        for number in range(1, self.rounds + 1):
            fresh = unweighted.draw(min(self.candidates, unweighted.largest_pool), rng)
            fresh = _widened(fresh, self.widening * (number // self.patience), rng)
            for draw in broken.copy():
                plan = plans[draw] = solve_draw(as_expert, pool.model(draw), pool.pair_reward(draw), plans.get(draw))
                states = live[constraints.violations(plan.q[live, None], live, task, epsilon)[:, 0] > 0]
                if not len(states):
                    broken.remove(draw)
                    continue
                if number % self.patience == 0:  # it is stuck, so those states start again from another draw's rows
                    pairs = (states[:, None] * task.n_actions + np.arange(task.n_actions)).ravel()
                    other = rng.choice(np.setdiff1d(np.arange(size), broken) if len(broken) < size else size)
                    pool.take_rows(np.full(len(pairs), draw), pairs, pool, np.full(len(pairs), other))
                    continue
                candidates = fresh.q_values(known(task), sampling_discount(task) * plan.values[: task.n_states], states)
                order = rng.permutation(len(fresh))
                places, actions, sources = _replacements(plan, candidates[:, order], states, constraints, epsilon, task)
                pool.take_rows(
                    np.full(len(places), draw), states[places] * task.n_actions + actions, fresh, order[sources]
                )
            if not broken:
                return pool
        if 2 * len(broken) > size:
            raise ValueError(constraints.unmet(plans[broken[0]].q, task, epsilon))
        sources = np.arange(size)
        sources[broken] = rng.choice(np.setdiff1d(sources, broken), len(broken), replace=False)
        return pool.recombined(np.tile(sources[:, None], (task.n_states, 1, task.n_actions)))


def constrained_gap(target: Target, rng: np.random.Generator) -> float:
    """Return the typical gap between Q-values, under the values of the expert who sets the constraints."""
    assert target.constraints is not None
    unweighted, task = target.unweighted, target.unweighted.task
    ahead = sampling_discount(task) * unweighted.values_of(target.constraints.policy)
    return typical_gap(unweighted.draw(16, rng).q_values(known(task), ahead, np.flatnonzero(~task.terminal)))


def _widened(pool: Pool, spread: float, rng: np.random.Generator) -> Pool:
    """Return the draws flattened, and then multiplied by lognormal noise with this standard deviation."""
    if not spread:
        return pool
    data = pool.data ** (1 / (1 + spread)) * rng.lognormal(0, spread, pool.data.shape)
    totals = np.array([np.bincount(pool.rows, draw) for draw in data])
    return replace(pool, data=data / np.maximum(totals[:, pool.rows], 1e-300))


def _replacements(
    plan: Plan, candidates: Array, states: Array, constraints: Constraints, epsilon: float, task: Task
) -> tuple[Array, Array, Array]:
    """Return which rows of some states to replace, and by which of `[states, candidates, A]` Q-values.

    Each action in turn takes the first candidate that lowers its state's violation most, the best action last.
    """
    q, every = plan.q[states].copy(), np.arange(len(states))
    sources = np.full(q.shape, -1)
    for turn in range(1, task.n_actions + 1):
        actions = (plan.actions[states] + turn) % task.n_actions
        trials = np.repeat(q[:, None], 1 + candidates.shape[1], axis=1)
        trials[every, 1:, actions] = candidates[every, :, actions]
        chosen = constraints.violations(trials, states, task, epsilon).argmin(axis=1)
        q, sources[every, actions] = trials[every, chosen], chosen - 1
    places, actions = np.nonzero(sources >= 0)
    return places, actions, sources[places, actions]
