"""Garnet worlds: random sparse MDPs, the usual test of safe policy improvement (Laroche et al. 2019)."""

import numpy as np
from scipy import sparse

from itl_gym.core import FiniteMDP, Rewards
from itl_gym.planning import solve

MAX_PAIRS = 1_000_000
GOALS_TRIED = 50


def build(size: int = 50, actions: int = 4, successors: int = 4, world_seed: int = 0, goal: bool = True) -> FiniteMDP:
    """Return a world whose rows split their mass at random between `successors` random states.

    With `goal`, episodes start in state 0 and earn 1 on entering the terminal state, which is the reachable
    state that is hardest to reach. Without, they start anywhere, never end, and each pair earns from 0 to 1.
    """
    n_pairs = size * actions
    if size < 2 or not 1 <= successors <= size or not 0 < n_pairs <= MAX_PAIRS:
        raise ValueError(
            f"a Garnet needs 2 or more states, no more successors than states and from 1 to {MAX_PAIRS:,} pairs, "
            f"not {size} states, {actions} actions and {successors} successors"
        )
    rng = np.random.default_rng(world_seed)
    columns = np.concatenate([rng.choice(size, successors, replace=False) for _ in range(n_pairs)])
    chances = rng.dirichlet(np.ones(successors), size=n_pairs).ravel()
    transitions = sparse.csr_array((chances, columns, np.arange(0, len(columns) + 1, successors)), (n_pairs, size))
    if not goal:
        return FiniteMDP.from_arrays(transitions, rng.random((size, actions)))

    def ending_in(state: int) -> FiniteMDP:
        rewards = Rewards(np.zeros((size, actions)), np.arange(size + 1) == state)
        return FiniteMDP.from_arrays(transitions, rewards, initial=np.arange(size) == 0, terminal=[state])

    worlds = map(ending_in, 1 + rng.permutation(size - 1)[:GOALS_TRIED])
    return min(worlds, key=lambda world: value if (value := solve(world).value) > 0.95**50 else np.inf)
