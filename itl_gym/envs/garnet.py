"""Garnet worlds: random sparse MDPs, the usual test of safe policy improvement (Laroche et al. 2019)."""

from typing import Any

import numpy as np
from scipy import sparse

from itl_gym.core import FiniteMDP, Policy, Rewards
from itl_gym.envs.behaviours import performance_ratio
from itl_gym.planning import solve

MAX_PAIRS = 1_000_000
GOALS_TRIED = 50


def build(
    size: int = 50,
    actions: int = 4,
    successors: int = 4,
    world_seed: int = 0,
    goal: bool = True,
    second_goal: bool = False,
) -> FiniteMDP:
    """Return a world whose rows split their mass at random between `successors` random states.

    With `goal`, episodes start in state 0 and earn 1 on entering the terminal state, which is the reachable
    state that is hardest to reach. Without, they start anywhere, never end, and each pair earns from 0 to 1.
    `second_goal` makes a random other state a goal too (Scholl et al. 2022).
    """
    n_pairs = size * actions
    if size < 2 or not 1 <= successors <= size or not 0 < n_pairs <= MAX_PAIRS:
        raise ValueError(
            f"a Garnet needs 2 or more states, no more successors than states and from 1 to {MAX_PAIRS:,} pairs, "
            f"not {size} states, {actions} actions and {successors} successors"
        )
    if second_goal and (not goal or size < 3):
        raise ValueError("a second goal needs a first one, and 3 or more states")
    rng = np.random.default_rng(world_seed)
    columns = np.concatenate([rng.choice(size, successors, replace=False) for _ in range(n_pairs)])
    chances = rng.dirichlet(np.ones(successors), size=n_pairs).ravel()
    transitions = sparse.csr_array((chances, columns, np.arange(0, len(columns) + 1, successors)), (n_pairs, size))
    if not goal:
        return FiniteMDP.from_arrays(transitions, rng.random((size, actions)))

    def ending_in(*goals: int) -> FiniteMDP:
        rewards = Rewards(np.zeros((size, actions)), np.isin(np.arange(size + 1), goals))
        return FiniteMDP.from_arrays(transitions, rewards, initial=np.arange(size) == 0, terminal=goals)

    candidates = 1 + rng.permutation(size - 1)[:GOALS_TRIED]
    hardest = min(
        candidates, key=lambda state: value if (value := solve(ending_in(state)).value) > 0.95**50 else np.inf
    )
    return ending_in(hardest, candidates[candidates != hardest][0]) if second_goal else ending_in(hardest)


def behaviour(ratio: float | None = None, second_goal: bool = False, **world: Any) -> Policy | None:
    """Return the behaviour with a performance `ratio`, if one is given. It does not know of the second goal."""
    return None if ratio is None else performance_ratio(build(**world), ratio, seed=world.get("world_seed", 0))
